"""kubectl, with its default flags."""

import json

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session

_SETTINGS = samples.config_map("settings") | {"data": {"rate": "0.1"}}
_CHANGED = _SETTINGS | {"data": {"rate": "0.2"}}


def case_create(s: Session) -> None:
    s.kubectl("create", "-f", "-", stdin=_SETTINGS)
    s.kubectl("create", "-f", "-", stdin=_SETTINGS)
    s.kubectl("create", "-f", "-", stdin=samples.config_map("typo") | {"date": {}})


@case.table(
    {
        "configmap": ["configmap", "a", "--from-literal=k=v"],
        "secret": ["secret", "generic", "a", "--from-literal=k=v"],
        "job": ["job", "a", "--image=busybox:1", "--dry-run=server"],
        "account": ["serviceaccount", "a"],
    }
)
def case_create_by_protobuf(s: Session, arguments: list[str]) -> None:
    s.kubectl("create", *arguments, "-o", "yaml")


def case_create_namespace(s: Session) -> None:
    s.kubectl("create", "namespace", f"{s.namespace}-b")
    s.kubectl("get", "namespace", f"{s.namespace}-b")
    s.kubectl("delete", "namespace", f"{s.namespace}-b", "--wait=false")


@case.table({"client-side": [], "server-side": ["--server-side"]})
def case_apply_and_diff(s: Session, flags: list[str]) -> None:
    s.kubectl("apply", *flags, "-f", "-", stdin=_SETTINGS)
    s.kubectl("apply", *flags, "-f", "-", stdin=_SETTINGS)
    s.kubectl("diff", *flags, "-f", "-", stdin=_CHANGED)
    s.kubectl("apply", *flags, "-f", "-", stdin=_CHANGED)


def case_apply_kustomization_and_list(s: Session) -> None:
    kustomization = {"resources": ["a.json"], "namePrefix": "my-"}
    files = {"kustomization.yaml": json.dumps(kustomization), "a.json": json.dumps(_SETTINGS)}
    s.kubectl("apply", "-k", "{dir}", files=files)
    listed = {"apiVersion": "v1", "kind": "List", "items": [_SETTINGS, samples.pod("a")]}
    s.kubectl("apply", "-f", "-", stdin=listed)


def case_get(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.quiet.post("pods", samples.pod("b"))
    s.kubectl("get", "all")
    s.kubectl("get", "po", "-o", "wide", "--show-labels", "--chunk-size=1")
    s.kubectl("get", "pod", "absent")
    s.kubectl("get", "nonsense")


def case_describe(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.kubectl("describe", "pod", "a")
    s.kubectl("describe", "namespace", s.namespace)


def case_explain(s: Session) -> None:
    printed = s.quiet.kubectl("explain", "pod.spec.containers.ports", "--recursive")
    s.note("fields", printed.partition("FIELDS:")[2].split())


def case_label_annotate_and_patch(s: Session) -> None:
    s.quiet.post("configmaps", _SETTINGS)
    s.kubectl("label", "configmap", "settings", "tier=web")
    s.kubectl("annotate", "configmap", "settings", "note=hello")
    s.kubectl("patch", "configmap", "settings", "-p", '{"data":{"rate":"0.1"}}')
    s.kubectl("patch", "configmap", "settings", "-p", '{"data":{"rate":null}}', "-o", "yaml")


def case_scale(s: Session) -> None:
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    s.kubectl("scale", "rc", "a", "--replicas=2")
    s.kubectl("scale", "rc", "a", "--current-replicas=5", "--replicas=0")
    s.kubectl("get", "rc", "a", "-o", "jsonpath={.spec.replicas}")


def case_wait(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.quiet.patch(
        "pods/a/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    )
    s.wait_for_cache("pods/a")
    s.kubectl("wait", "pod/a", "--for=condition=Ready")
    s.kubectl("wait", "pod/absent", "--for=delete")


def case_logs(s: Session) -> None:
    s.quiet.post("pods", samples.pod("a"))
    s.kubectl("logs", "a")
    s.kubectl("logs", "a", "-c", "nope")


def case_events(s: Session) -> None:
    subject = {"apiVersion": "v1", "kind": "Pod", "namespace": s.namespace, "name": "p"}
    now = s.quiet.post("configmaps", _SETTINGS)["metadata"]["creationTimestamp"]
    event = {"involvedObject": subject, "type": "Normal", "reason": "Seen", "message": "Hello"}
    s.quiet.post("events", {"metadata": {"name": "a"}, "firstTimestamp": now, **event})
    s.kubectl("events", "--for", "pod/p")
    s.kubectl("get", "events")


def case_delete(s: Session) -> None:
    s.quiet.post("configmaps", _SETTINGS)
    s.quiet.post("pods", samples.pod("a"))
    s.quiet.post("batch/v1/jobs", samples.job("a"))
    s.kubectl("delete", "-f", "-", "--cascade=foreground", stdin=_SETTINGS)
    s.kubectl("delete", "pods,jobs", "--all")
    s.kubectl("delete", "pod", "a")


def case_auth(s: Session) -> None:
    s.kubectl("auth", "can-i", "create", "pods")
    s.note("user", s.quiet.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"))
    s.note("may list", "*.*" in s.quiet.kubectl("auth", "can-i", "--list"))


def case_custom_resource(s: Session) -> None:
    samples.install_widgets(s)
    s.kubectl("apply", "-f", "-", stdin=samples.widget(s, "a"))
    s.kubectl("get", f"widgets.{s.group}")
    s.kubectl("delete", f"widgets.{s.group}/a")


def case_get_subresources(s: Session) -> None:
    s.quiet.post("replicationcontrollers", samples.replication_controller("a"))
    s.kubectl("get", "rc", "a", "--subresource=scale")
    s.kubectl("get", "rc", "a", "--subresource=status")


def case_run_expose_and_replace(s: Session) -> None:
    s.kubectl("run", "a", "--image=busybox:1", "--port=80")
    s.kubectl("expose", "pod", "a", "--cluster-ip=None")
    s.kubectl("replace", "-f", "-", stdin=_SETTINGS)
    s.kubectl("replace", "--force", "-f", "-", stdin=_SETTINGS)
    s.kubectl("replace", "-f", "-", stdin=_CHANGED)


def case_drain(s: Session) -> None:
    s.quiet.post("pods", samples.placed_pod(s, "a", terminationGracePeriodSeconds=0))
    s.kubectl("drain", f"{s.namespace}-a", "--force")
    s.kubectl("get", "pods")
