"""The defaults of a pod, and of a pod template."""

import re

from fake_apiserver._kinds import base
from fake_apiserver._machinery import pod_resources, quantities
from fake_apiserver._machinery.objects import Object

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

_FILE_MODE = 0o644
_SOURCE_DEFAULTS: dict[str, Object] = {
    "azureDisk": {
        "cachingMode": "ReadWrite",
        "fsType": "ext4",
        "readOnly": False,
        "kind": "Shared",
    },
    "configMap": {"defaultMode": _FILE_MODE},
    "downwardAPI": {"defaultMode": _FILE_MODE},
    "hostPath": {"type": ""},
    "iscsi": {"iscsiInterface": "default"},
    "projected": {"defaultMode": _FILE_MODE},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
    "secret": {"defaultMode": _FILE_MODE},
}
_IMAGE = re.compile(
    r"(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?(?::[0-9]+)?/)?"
    r"[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?P<digest>@sha(?:256|384|512):[0-9a-f]{64,128})?",
    re.ASCII,
)


def apply_to_pod(spec: Object) -> None:
    """Adds the defaults that only a pod gets to those of a template."""
    apply_to_spec(spec)
    spec.setdefault("enableServiceLinks", True)
    for container in running_containers(spec):
        resources = container["resources"]
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                if port["containerPort"]:
                    port.setdefault("hostPort", port["containerPort"])
    if "limits" in spec.get("resources", ()):
        _default_pod_requests(spec)


def apply_to_spec(spec: Object) -> None:
    spec.setdefault("dnsPolicy", "ClusterFirst")
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("schedulerName", "default-scheduler")
    spec.setdefault("securityContext", {})
    spec.setdefault("terminationGracePeriodSeconds", 30)
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in (*running_containers(spec), *spec.get("ephemeralContainers", ())):
        _default_container(container)
    for volume in spec.get("volumes", ()):
        _default_volume(volume)
    round_resources(spec, "overhead")
    round_resources(spec.get("resources", {}), "limits", "requests")


def apply_to_claim_spec(spec: Object) -> None:
    spec.setdefault("volumeMode", "Filesystem")
    round_resources(spec["resources"], "limits", "requests")


def apply_to_volume_sources(holder: Object) -> None:
    for source in holder.keys() & _SOURCE_DEFAULTS.keys():
        holder[source] = _SOURCE_DEFAULTS[source] | holder[source]


def round_resources(holder: Object, *keys: str) -> None:
    for key in keys:
        amounts = holder.get(key) or {}
        for name, amount in amounts.items():
            amounts[name] = quantities.round_up_to_milli(amount)


def running_containers(spec: Object) -> list[Object]:
    """Returns the init containers and the main ones."""
    return [*spec.get("initContainers", ()), *(spec.get("containers") or ())]


def _default_container(container: Object) -> None:
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = _pull_policy(container.get("image", ""))
    container.setdefault("terminationMessagePath", "/dev/termination-log")
    container.setdefault("terminationMessagePolicy", "File")
    round_resources(container.setdefault("resources", {}), "limits", "requests")
    for port in container.get("ports", ()):
        port.setdefault("protocol", "TCP")
    for variable in container.get("env", ()):
        if "valueFrom" in variable:
            _default_reference(variable["valueFrom"])
    for key in PROBES:
        if key in container:
            probe = container[key]
            base.fill(
                probe, timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3
            )
            _default_handler(probe)
    for hook in ("postStart", "preStop"):
        _default_handler(container.get("lifecycle", {}).get(hook, {}))


def _pull_policy(image: str) -> str:
    match = _IMAGE.fullmatch(image)
    is_latest = match and (match["tag"] == "latest" or not (match["tag"] or match["digest"]))
    return "Always" if is_latest else "IfNotPresent"


def _default_handler(handler: Object) -> None:
    if "httpGet" in handler:
        base.fill(handler["httpGet"], path="/", scheme="HTTP")
    if "grpc" in handler:
        base.fill(handler["grpc"], service="")


def _default_reference(holder: Object) -> None:
    if "fieldRef" in holder:
        holder["fieldRef"].setdefault("apiVersion", "v1")


def _default_volume(volume: Object) -> None:
    if volume.keys() <= {"name"}:
        volume["emptyDir"] = {}
    apply_to_volume_sources(volume)
    for holder in (volume, *(volume.get("projected", {}).get("sources") or ())):
        for item in holder.get("downwardAPI", {}).get("items", ()):
            _default_reference(item)
        if "serviceAccountToken" in holder:
            holder["serviceAccountToken"].setdefault("expirationSeconds", 3600)
    if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
        apply_to_claim_spec(template["spec"])


def _default_pod_requests(spec: Object) -> None:
    resources = spec["resources"]
    candidates = resources["limits"] | pod_resources.of_containers(spec, "requests")
    requests = {
        name: amount
        for name, amount in candidates.items()
        if name in ("cpu", "memory")
        or (name.startswith("hugepages-") and name in resources["limits"])
    } | resources.get("requests", {})
    if requests:
        resources["requests"] = requests
