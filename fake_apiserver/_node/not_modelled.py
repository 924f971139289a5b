"""What a real kubelet could fail a pod for, and this one cannot tell.

Each note is printed beside the verdict, so only what is rare and can turn a pass into a failure
belongs here. A note names no pod, so that a job's replicas share one.
"""

import sys
from collections.abc import Iterator

from fake_apiserver._machinery import component, quantities
from fake_apiserver._machinery.objects import Object
from fake_apiserver._scenario import outcomes

_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_LEAST_MEMORY_TO_START = 6 * 2**20
_SAFE_SYSCTLS = {
    "kernel.shm_rmid_forced",
    *(f"net.ipv4.ip_{name}" for name in ("local_port_range", "local_reserved_ports")),
    *("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range"),
    *(f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")),
    *(f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")),
}


def record(api: component.Api, pod: Object, message: str) -> None:
    api.record_event(pod, source="dist-test", reason="NotModelled", message=message, warning=True)


def of_pod(pod: Object) -> Iterator[str]:
    for sysctl in pod["spec"].get("securityContext", {}).get("sysctls", ()):
        if sysctl["name"].replace("/", ".") not in _SAFE_SYSCTLS:
            yield (
                f"dist-test allowed the unsafe sysctl {sysctl['name']}; a real node rejects the "
                "pod unless its kubelet lists that in allowedUnsafeSysctls"
            )


def of_container(
    pod: Object, container: Object, outcome: outcomes.Outcome, *, is_real: bool
) -> Iterator[str]:
    name = f"container {container['name']}"
    if is_real and any("grpc" in container.get(key, ()) for key in _PROBES):
        yield f"dist-test took a gRPC probe of {name} to pass once its port was open"
    fatal = [key for key in ("startupProbe", "livenessProbe") if key in container]
    if fatal and not is_real and not isinstance(outcome, outcomes.Unhealthy):
        yield (
            f"dist-test took the {' and '.join(fatal)} of {name} to pass, "
            "except where a scenario has `slow_start` or `fail_probe`"
        )
    if "postStart" in container.get("lifecycle", {}) and not is_real:
        yield f"dist-test did not run the postStart hook of {name}, whose failure would kill it"
    context = security_context(pod, container)
    if context.get("runAsNonRoot") and "runAsUser" not in context:
        yield (
            f"dist-test did not look at the image of {name}: with runAsNonRoot and no runAsUser, "
            "it starts only if the image's USER is a number other than 0"
        )
    limit = container.get("resources", {}).get("limits", {}).get("memory", "0")
    millibytes = quantities.thousandths(limit)
    if is_real and millibytes and sys.platform != "linux":
        yield f"dist-test enforces memory limits only on Linux, so not that of {name}"
    elif 0 < millibytes < 1000 * _LEAST_MEMORY_TO_START:
        yield f"dist-test does not enforce limits: {name} could not start in {limit} of memory"


def security_context(pod: Object, container: Object) -> Object:
    return {**pod["spec"].get("securityContext", {}), **container.get("securityContext", {})}
