"""Cases of several steps: tables, deletion answers, and what one object does to another."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.kinds import variations
from e2e.conformance.session import Session

_TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
_VALID = variations.read("valid")
_SECURITY = "pod-security.kubernetes.io"
_ENDED = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}


def _pod(name: str, container: Any = None, **spec: Any) -> dict[str, Any]:
    containers = [{"name": "c", "image": "i:1", **(container or {})}]
    spec |= {"containers": containers, "automountServiceAccountToken": False}
    return {"metadata": {"name": name}, "spec": spec}


def _table(table: Any) -> object:
    keys = ("name", "type", "format", "priority")
    columns = [" ".join(str(column[key]) for key in keys) for column in table["columnDefinitions"]]
    rows = [{key: row.get(key) for key in ("cells", "conditions")} for row in table["rows"]]
    return {"columns": columns, "rows": rows}


def _enforce_quota(s: Session, **spec: Any) -> None:
    """Admission learns of quotas in order, so it knows this one once it enforces a later one."""
    for name, each in (("q", spec), ("marker", {"hard": {"secrets": "0"}})):
        s.quiet.post("resourcequotas", {"metadata": {"name": name}, "spec": each})
        s.wait(f"resourcequotas/{name}", _is_counted)
    s.post_until(403, "secrets?dryRun=All", {"metadata": {"name": "a"}})


def _is_counted(quota: Any) -> bool:
    return len(quota["status"].get("used", ())) == len(quota["spec"]["hard"])


def _create_print_delete(s: Session, path: str, obj: Any) -> None:
    s.post(path, obj | {"metadata": {"name": s.namespace}})
    s.get(f"{path}/{s.namespace}", headers=_TABLE, pick=_table)
    s.delete(f"{path}/{s.namespace}", pick=lambda answer: answer["kind"])


@case.table({path.rpartition("/")[2]: (path, obj) for path, obj in _VALID["modelled"].items()})
def case_modelled(s: Session, row: tuple[str, Any]) -> None:
    _create_print_delete(s, *row)


def case_address_outside_the_range(s: Session) -> None:
    spec = {"clusterIP": "192.0.2.1", "ports": [{"port": 80}]}
    s.post("services", {"metadata": {"name": "a"}, "spec": spec})


def case_stored(s: Session) -> None:
    for path, obj in _VALID["stored"].items():
        _create_print_delete(s, path, obj)


@case.table(
    {
        "crashing": ("Running", {"waiting": {"reason": "CrashLoopBackOff"}}),
        "running": ("Running", {"running": {}}),
        "killed": ("Failed", _ENDED),
        "done": ("Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}}),
    }
)
def case_pod_row(s: Session, row: tuple[str, Any]) -> None:
    s.quiet.post("pods", _pod("a"))
    status = {"name": "c", "state": row[1], "ready": "running" in row[1], "restartCount": 2}
    s.quiet.patch("pods/a/status", {"status": {"phase": row[0], "containerStatuses": [status]}})
    s.get("pods?fieldSelector=status.phase!%3DPending", headers=_TABLE, pick=_table)


def case_gpu_quota(s: Session) -> None:
    _enforce_quota(s, hard={"requests.nvidia.com/gpu": "4", "pods": "5", "count/jobs.batch": "1"})
    gpus = {"resources": {"limits": {"nvidia.com/gpu": 3}}}
    s.quiet.post("pods", _pod("a", gpus))
    s.post("pods", _pod("b", gpus))
    s.get("resourcequotas/q", headers=_TABLE, pick=_table)
    s.quiet.delete("pods/a")
    s.note(
        "freed", s.wait("resourcequotas/q", lambda q: q["status"]["used"]["pods"] == "0")["status"]
    )


def case_full_quota_and_taken_name(s: Session) -> None:
    _enforce_quota(s, hard={"pods": "1"})
    s.quiet.post("pods", _pod("a"))
    s.post("pods", _pod("a"))


def case_quota_needs_requests(s: Session) -> None:
    _enforce_quota(s, hard={"requests.cpu": "1", "limits.memory": "1Gi"})
    s.post("pods", _pod("a"))
    s.post("pods", _pod("a", {"resources": {"limits": {"cpu": "1500m", "memory": "2Gi"}}}))


def case_deadline_moves_a_pod_into_a_quota(s: Session) -> None:
    _enforce_quota(s, hard={"pods": "0"}, scopes=["Terminating"])
    s.quiet.post("pods", _pod("a"))
    s.patch("pods/a", {"spec": {"activeDeadlineSeconds": 500}})


def case_system_priority_stays(s: Session) -> None:
    s.delete("/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical?dryRun=All")


def case_limit_range(s: Session) -> None:
    limits = [{"type": "Container", "max": {"cpu": "2"}, "defaultRequest": {"memory": "1Mi"}}]
    s.quiet.post("limitranges", {"metadata": {"name": "l"}, "spec": {"limits": limits}})
    s.post("pods", _pod("a"), pick=variations.essence)
    s.post("pods", _pod("b", {"resources": {"limits": {"cpu": "3"}}}))


@case.table({level: level for level in ("baseline", "restricted")})
def case_pod_security(s: Session, level: str) -> None:
    namespace = f"{s.namespace}-secure"
    labels = {f"{_SECURITY}/enforce": level}
    s.quiet.post("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    s.wait(f"/api/v1/namespaces/{namespace}/serviceaccounts/default")
    container = {
        "securityContext": {
            "privileged": True,
            "runAsUser": 0,
            "capabilities": {"add": ["IPC_LOCK"]},
        },
        "ports": [{"containerPort": 1, "hostPort": 1}],
    }
    pod = _pod("a", container, hostIPC=True, volumes=[{"name": "v", "hostPath": {"path": "/a"}}])
    s.post(f"/api/v1/namespaces/{namespace}/pods", pod)


def case_event_in_both_groups(s: Session) -> None:
    about = {"kind": "Pod", "name": "p", "namespace": s.namespace}
    event = {"involvedObject": about, "message": "m", "source": {"component": "c"}, "count": 2}
    s.post("events", event | {"metadata": {"name": "a"}})
    s.get("events.k8s.io/v1/events?fieldSelector=regarding.name%3Dp", pick=lambda got: got["items"])
    s.get("events?fieldSelector=source%3Dc", headers=_TABLE, pick=_table)


def case_unused_claim_goes(s: Session) -> None:
    path = "persistentvolumeclaims"
    s.quiet.post(path, _VALID["modelled"][path] | {"metadata": {"name": "a"}})
    s.delete(f"{path}/a", pick=variations.essence)
    s.wait_until_gone(f"{path}/a")


def case_service_allocation(s: Session) -> None:
    def service(name: str, **spec: Any) -> dict[str, Any]:
        return {"metadata": {"name": name}, "spec": {"ports": [{"port": 1}], **spec}}

    first = s.post("services", service("a", type="NodePort"))["spec"]
    s.post("services", service("b", clusterIP=first["clusterIP"]))
    s.post("services", service("b", type="NodePort", ports=first["ports"]))
    s.post("services", service("b", type="NodePort", ports=[{"port": 1, "nodePort": 80}]))
    s.put("services/a", service("a", type="NodePort"))


def case_debug_container(s: Session) -> None:
    s.quiet.post("pods", _pod("a"))
    for containers in ([{"name": "e", "image": "i"}], None):
        change = {"spec": {"ephemeralContainers": containers}}
        s.patch("pods/a/ephemeralcontainers", change, pick=variations.essence)
