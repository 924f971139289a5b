"""Small objects for cases to send, and ways to pick from answers."""

from typing import Any

from e2e.conformance.session import Session

HOLD = "example.com/hold"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}

Object = dict[str, Any]


def config_map(name: str, **metadata: object) -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}}


def pod_spec(**spec: object) -> Object:
    containers = [{"name": "main", "image": "busybox:1"}]
    return {"containers": containers, "automountServiceAccountToken": False, **spec}


def pod(name: str, **spec: object) -> Object:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(**spec)}


def placed_pod(s: Session, name: str, **spec: object) -> Object:
    """Returns a pod on a node of its own, without which the real cluster would collect it."""
    s.quiet.post("/api/v1/nodes", {"metadata": {"name": f"{s.namespace}-{name}"}})
    return pod(name, nodeName=f"{s.namespace}-{name}", **spec)


def replication_controller(name: str, replicas: int = 0) -> Object:
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec()}
    spec = {"replicas": replicas, "template": template}
    return {
        "apiVersion": "v1",
        "kind": "ReplicationController",
        "metadata": {"name": name},
        "spec": spec,
    }


def job(name: str) -> Object:
    spec = {"suspend": True, "template": {"spec": pod_spec(restartPolicy="Never")}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def owner(obj: Object, **flags: bool) -> Object:
    identity = {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity, **flags}


def version(name: str = "v1", *, storage: bool = True, **more: object) -> Object:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {"name": name, "served": True, "storage": storage, "schema": schema, **more}


def definition(s: Session, *versions: Object, scope: str = "Namespaced") -> Object:
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": s.group, "scope": scope, "names": names, "versions": versions or [version()]}
    return {"metadata": {"name": f"widgets.{s.group}"}, "spec": spec}


def install_widgets(s: Session, **details: object) -> str:
    """Returns the path of a new custom resource."""
    s.install_crd(definition(s, version("v1", storage=True, **details)))
    return f"{s.group}/v1/widgets"


def widget(s: Session, name: str, **content: object) -> Object:
    return {"apiVersion": f"{s.group}/v1", "kind": "Widget", "metadata": {"name": name}, **content}


def metadata(obj: Object) -> object:
    return obj["metadata"] if obj["kind"] != "Status" else obj


def names(listed: Object) -> object:
    return [listed["metadata"], [item["metadata"]["name"] for item in listed["items"]]]


def without_descriptions(table: Object) -> object:
    columns = [column | {"description": ""} for column in table["columnDefinitions"] or ()]
    return table | {"columnDefinitions": columns}


def brief(event: Object) -> object:
    return [event["type"], metadata(event["object"])]


def deletion_state(obj: Object) -> object:
    """Picks what a deletion sets, from an object that controllers may be writing too."""
    keys = ("deletionTimestamp", "deletionGracePeriodSeconds", "finalizers", "generation")
    return obj if obj["kind"] == "Status" else {key: obj["metadata"].get(key) for key in keys}
