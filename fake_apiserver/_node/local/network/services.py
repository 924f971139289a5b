"""What cluster DNS and kube-proxy make of Services and the pods that they select."""

import ipaddress
import re
from collections.abc import Iterator

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component, conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import layout

_SERVICE_NAME = re.compile(r"(?:([^.]+)\.)?([^.]+)\.([^.]+)\.svc\.cluster\.local")
_POD_NAME = re.compile(r"(\d+-\d+-\d+-\d+)\.[^.]+\.pod\.cluster\.local")
_SLICES = "endpointslices.discovery.k8s.io"


def addresses_of(api: component.Api, name: str) -> list[str] | str:
    """Returns the addresses of a name in the cluster's domain, or the name that it stands for."""
    if match := _POD_NAME.fullmatch(name):
        try:
            return [str(ipaddress.IPv4Address(match[1].replace("-", ".")))]
        except ValueError:
            return []
    match = _SERVICE_NAME.fullmatch(name)
    if not match or not (service := api.get("services", match[3], match[2])):
        return []
    spec, host = service["spec"], match[1]
    if spec.get("type") == "ExternalName":
        return [] if host else str(spec["externalName"]).rstrip(".").lower()
    if not host and has_cluster_ip(service):
        return [spec["clusterIP"]]
    return [ip for ip, label, _ in _endpoints(api, service) if host in (None, label)]


def names_of(api: component.Api, address: str) -> Iterator[str]:
    for service in api.list("services"):
        namespace, name = objects.key_of(service)
        if service["spec"].get("clusterIP") == address:
            yield f"{name}.{namespace}.svc.{layout.DOMAIN}"
        for ip, label, _ in _endpoints(api, service):
            if ip == address:
                yield f"{label}.{name}.{namespace}.svc.{layout.DOMAIN}"


def backends(api: component.Api, service: Object, port: int) -> list[tuple[str, int]]:
    """Returns where a TCP connection to a port of the Service's cluster IP may lead."""
    return [
        (ip, ports[entry.get("name", "")])
        for entry in service["spec"].get("ports", ())
        if (entry["port"], entry["protocol"]) == (port, "TCP")
        for ip, _, ports in _endpoints(api, service)
        if entry.get("name", "") in ports
    ]


def uses_cluster_dns(pod: Object) -> bool:
    policy = pod["spec"].get("dnsPolicy", "ClusterFirst")
    return policy != "Default" and not (policy == "ClusterFirst" and pod["spec"].get("hostNetwork"))


def has_cluster_ip(service: Object) -> bool:
    return service["spec"].get("clusterIP", "None") not in ("", "None")


def awaited_by(api: component.Api, pod: Object, name: str) -> tuple[str, str] | None:
    """Returns the missing Service in a name, if the pod can only have meant one of its job's."""
    match = _SERVICE_NAME.fullmatch(name)
    if not match or match[3] != pod["metadata"]["namespace"] or _is_found_by_search(api, pod, name):
        return None
    host, service, namespace = match.groups()
    if host:
        is_meant = service == pod["spec"].get("subdomain") or _pod_called(api, namespace, host)
        is_meant = is_meant and service not in (namespace, "svc")
    else:
        owner = (objects.controller_of(pod) or {}).get("name")
        is_meant = bool(owner) and service.startswith(f"{owner}-")
    return (
        (namespace, service) if is_meant and not api.get("services", namespace, service) else None
    )


def why_unknown(api: component.Api, pod: Object, name: str) -> str | None:
    """Explains a name without an address, unless waiting for a pod to start would cure it."""
    if missing := awaited_by(api, pod, name):
        return (
            f'there is no Service "{missing[1]}". A pod has a DNS name only through a headless '
            "Service (clusterIP: None) that selects it and is named as its subdomain"
        )
    match = _SERVICE_NAME.fullmatch(name)
    service = match and api.get("services", match[3], match[2])
    peer = match and match[1] and _pod_called(api, match[3], match[1])
    if not (match and service and peer):
        return None
    if peer["spec"].get("subdomain") != match[2]:
        return f'the pod "{peer["metadata"]["name"]}" lacks `subdomain: {match[2]}`'
    selector = service["spec"].get("selector")
    if not selector or not selector.items() <= peer["metadata"].get("labels", {}).items():
        return f'the Service "{match[2]}" does not select the pod "{peer["metadata"]["name"]}"'
    is_probed = any("readinessProbe" in each for each in peer["spec"]["containers"])
    if is_probed and peer["status"].get("phase") == "Running":
        return f'its pod is not ready, and the Service "{match[2]}" lacks publishNotReadyAddresses'
    return None


def variables(api: component.Api, pod: Object) -> dict[str, str]:
    """Returns the variables by which the kubelet tells a container of Services."""
    services = [api.get("services", "default", "kubernetes")]
    if pod["spec"].get("enableServiceLinks", True):
        services += api.list("services", pod["metadata"]["namespace"])
    env = {}
    for service in filter(has_cluster_ip, filter(None, services)):
        prefix, ip = _variable(service["metadata"]["name"]), service["spec"]["clusterIP"]
        env[f"{prefix}_SERVICE_HOST"] = ip
        for entry in reversed(service["spec"]["ports"]):  # The first port is the Service's own.
            port, protocol = str(entry["port"]), entry["protocol"].lower()
            url, link = f"{protocol}://{ip}:{port}", f"{prefix}_PORT_{port}_{protocol.upper()}"
            env |= {f"{prefix}_SERVICE_PORT": port, f"{prefix}_PORT": url, link: url}
            env |= {f"{link}_PROTO": protocol, f"{link}_PORT": port, f"{link}_ADDR": ip}
            if "name" in entry:
                env[f"{prefix}_SERVICE_PORT_{_variable(entry['name'])}"] = port
    return env


def _is_found_by_search(api: component.Api, pod: Object, name: str) -> bool:
    """Whether the name is only a first guess, after which the pod tries a domain of its own."""
    short = name.removesuffix(f".{pod['metadata']['namespace']}.svc.{layout.DOMAIN}")
    domains = pod["spec"].get("dnsConfig", {}).get("searches", ())
    later = (_SERVICE_NAME.fullmatch(f"{short}.{each.rstrip('.')}") for each in domains)
    return any(api.get("services", each[3], each[2]) for each in later if each)


def _variable(name: str) -> str:
    return name.upper().replace("-", "_")


def _pod_called(api: component.Api, namespace: str, hostname: str) -> Object | None:
    pods = api.list("pods", namespace)
    named = (
        pod for pod in pods if pod["spec"].get("hostname", pod["metadata"]["name"]) == hostname
    )
    return next(named, None)


def _endpoints(api: component.Api, service: Object) -> Iterator[tuple[str, str, dict[str, int]]]:
    """Yields the address, DNS label and ports, by name, of each ready endpoint."""
    (namespace, name), spec = objects.key_of(service), service["spec"]
    if not spec.get("selector"):
        yield from _listed_by_hand(api, namespace, name)
        return
    for pod in api.list("pods", namespace, spec["selector"]):
        is_ready = conditions.holds(pod["status"], "Ready") and not objects.is_deleting(pod)
        is_listed = is_ready or spec.get("publishNotReadyAddresses")
        if is_listed and (ip := pod["status"].get("podIP")) and not pod_phases.is_terminal(pod):
            hostname = pod["spec"].get("subdomain") == name and pod["spec"].get("hostname")
            named = {
                port.get("name"): port["containerPort"]
                for each in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
                for port in each.get("ports", ())
            }
            targets = {
                each.get("name", ""): named.get(each["targetPort"], each["targetPort"])
                for each in spec.get("ports", ())
            }
            ports = {key: port for key, port in targets.items() if isinstance(port, int)}
            yield ip, hostname or ip.replace(".", "-"), ports


def _listed_by_hand(
    api: component.Api, namespace: str, name: str
) -> Iterator[tuple[str, str, dict[str, int]]]:
    for each in api.list(_SLICES, namespace, {"kubernetes.io/service-name": name}):
        ports = {port.get("name", ""): port.get("port") for port in each.get("ports") or ()}
        for endpoint in each.get("endpoints") or () if each["addressType"] == "IPv4" else ():
            if endpoint.get("conditions", {}).get("ready", True):
                ip = endpoint["addresses"][0]
                yield ip, endpoint.get("hostname") or ip.replace(".", "-"), ports
