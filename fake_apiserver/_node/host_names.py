"""The names by which a pod knows itself."""

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import layout

_LONGEST_LABEL = 63
_LONGEST_IN_THE_KERNEL = 64


def hostname(pod: Object) -> str:
    return full_name(pod) if pod["spec"].get("setHostnameAsFQDN") else short_name(pod)


def short_name(pod: Object) -> str:
    name: str = pod["spec"].get("hostname") or pod["metadata"]["name"]
    return name[:_LONGEST_LABEL].rstrip("-.")


def full_name(pod: Object) -> str:
    if not (subdomain := pod["spec"].get("subdomain")):
        return short_name(pod)
    return f"{short_name(pod)}.{subdomain}.{pod['metadata']['namespace']}.svc.{layout.DOMAIN}"


def problem(pod: Object) -> str:
    """Returns the kubelet's reason why the pod can get no sandbox, if there is one."""
    name = hostname(pod)
    if len(name) <= _LONGEST_IN_THE_KERNEL or pod["spec"].get("hostNetwork"):
        return ""
    return (
        f"failed to construct FQDN from pod hostname and cluster domain, FQDN {name} is too long "
        f"({_LONGEST_IN_THE_KERNEL} characters is the max, {len(name)} characters requested)"
    )
