"""How the resource of a CRD is served, changed and removed."""

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.cases.server.samples import CRDS, HOLD, widget
from e2e.conformance.session import Session

_SCALE = {
    "specReplicasPath": ".spec.size",
    "statusReplicasPath": ".status.size",
    "labelSelectorPath": ".status.selector",
}


def case_life(s: Session) -> None:
    widgets = samples.install_widgets(s)
    s.get(widgets)
    created = s.post(widgets, widget(s, "a", spec={"size": 1}, status={"size": 1}))
    s.post(widgets, widget(s, "a"))
    s.get(widgets)
    s.put(f"{widgets}/a", widget(s, "a"))
    s.put(f"{widgets}/a", created | {"status": {"size": 2}})
    s.put(f"{widgets}/a", created)
    s.put(f"{widgets}/b", widget(s, "b"))
    s.delete(f"{widgets}/a")
    s.get(f"{widgets}/a")


def case_true_is_not_one(s: Session) -> None:
    widgets = samples.install_widgets(s)
    s.post(widgets, widget(s, "a", spec=1))
    s.patch(f"{widgets}/a", {"spec": True})


def case_wrong_paths_and_methods(s: Session) -> None:
    widgets = samples.install_widgets(s)
    s.quiet.post(widgets, widget(s, "a"))
    for path in ("a/status", "a/scale", "a/nope", "a/status/more"):
        s.get(f"{widgets}/{path}")
    s.get(f"{s.group}/v2/widgets")
    s.get(f"{s.group}/v1/gadgets")
    s.get(f"/apis/{s.group}/v1/widgets/a")
    s.post(f"/apis/{s.group}/v1/widgets", widget(s, "b"))
    s.post(f"{widgets}/b", widget(s, "b"))
    s.put(widgets, widget(s, "a"))
    s.get(f"{widgets}?fieldSelector=spec.size%3D1")


def case_cluster_scope(s: Session) -> None:
    s.install_crd(samples.definition(s, scope="Cluster"))
    s.post(f"/apis/{s.group}/v1/widgets", widget(s, "a"))
    s.get(f"{s.group}/v1/widgets/a")
    s.get(f"{s.group}/v1/widgets")


def case_pages_and_collection(s: Session) -> None:
    widgets = samples.install_widgets(s)
    for name in "ab":
        s.quiet.post(widgets, widget(s, name))
    token = s.get(f"{widgets}?limit=1")["metadata"]["continue"]
    s.get(f"{widgets}?limit=1&continue={token}")
    s.delete(widgets)


def case_status(s: Session) -> None:
    widgets = samples.install_widgets(s, subresources={"status": {}})
    change = {"metadata": {"labels": {"a": "b"}}, "spec": {"size": 2}, "status": {"size": 2}}
    s.post(widgets, widget(s, "a", spec={"size": 1}, status={"size": 1}))
    s.patch(f"{widgets}/a/status", change)
    s.patch(f"{widgets}/a", change | {"status": {"size": 3}})
    s.put(f"{widgets}/a/status", widget(s, "a"))
    s.patch(f"{widgets}/a/status", {"status": None})
    s.delete(f"{widgets}/a/status")


def case_scale(s: Session) -> None:
    widgets = samples.install_widgets(s, subresources={"scale": _SCALE})
    s.quiet.post(widgets, widget(s, "a", status={"size": 1, "selector": "a=b"}))
    path = f"{widgets}/a/scale"
    s.get(path)
    s.patch(path, {"metadata": {"labels": {"a": "b"}}})
    s.patch(path, {"spec": {"replicas": 3}})
    s.get(path)
    s.patch(path, {"spec": {"replicas": -1}})
    scale = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "a"}}
    s.put(path, scale)
    s.get(f"{widgets}/a")


@case.table({"bare": "hold", "without-path": "example.com", "qualified": HOLD})
def case_finalizer(s: Session, finalizer: str) -> None:
    widgets = samples.install_widgets(s)
    s.post(widgets, widget(s, "a") | {"metadata": {"name": "a", "finalizers": [finalizer]}})
    s.delete(f"{widgets}/a")
    s.patch(f"{widgets}/a", {"metadata": {"finalizers": []}})
    s.get(f"{widgets}/a")


def case_two_versions(s: Session) -> None:
    old = samples.version("v1beta1", storage=False, deprecated=True)
    s.install_crd(samples.definition(s, samples.version("v1"), old))
    beta = f"{s.group}/v1beta1/widgets"
    with s.watch(f"{beta}?resourceVersion=0") as watch:
        s.post(beta, widget(s, "a") | {"apiVersion": f"{s.group}/v1beta1"})
        watch.take(1)
    s.get(f"{s.group}/v1/widgets/a")
    s.get(beta)


def case_later_default_shows_on_read(s: Session) -> None:
    widgets = samples.install_widgets(s)
    s.quiet.post(widgets, widget(s, "a", other=1))
    schema = {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}
    changed = samples.version(schema={"openAPIV3Schema": schema})
    s.quiet.patch(f"{CRDS}/widgets.{s.group}", {"spec": {"versions": [changed]}})
    s.note("read", s.wait(f"{widgets}/a", lambda found: "size" in found))


def case_removal(s: Session) -> None:
    widgets, crd = samples.install_widgets(s), f"{CRDS}/widgets.{s.group}"
    s.quiet.post(widgets, widget(s, "a"))
    with s.watch(f"{widgets}?resourceVersion=0") as watch:
        watch.take(1)
        s.delete(crd, pick=lambda found: [found["metadata"]["finalizers"], found["status"]])
        watch.take()
    s.wait_until_gone(crd)
    s.wait_until_gone(f"/apis/{s.group}")
    s.get(widgets)
    s.get(samples.install_widgets(s))


def case_removal_waits_for_finalizers(s: Session) -> None:
    widgets, crd = samples.install_widgets(s), f"{CRDS}/widgets.{s.group}"
    s.quiet.post(widgets, widget(s, "a") | {"metadata": {"name": "a", "finalizers": [HOLD]}})
    s.quiet.delete(crd)
    s.wait(f"{widgets}/a", lambda found: "deletionTimestamp" in found["metadata"])
    s.post(widgets, widget(s, "b"))
    s.get(crd, pick=lambda found: [samples.deletion_state(found), found["status"]])
    s.patch(f"{widgets}/a", {"metadata": {"finalizers": None}})
    s.wait_until_gone(crd)
