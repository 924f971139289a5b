"""Objects and shorthands that the cases of this area share."""

from typing import Any

from e2e.conformance.session import APPLY_PATCH, Session

Json = dict[str, Any]

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_SET_BY_SERVER = ("uid", "creationTimestamp", "namespace", "managedFields")


def content(obj: Json) -> Json:
    """Leaves out what every answer has."""
    metadata = {key: value for key, value in obj["metadata"].items() if key not in _SET_BY_SERVER}
    metadata.pop("resourceVersion", None)
    rest = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind")}
    return rest | {"metadata": metadata}


def owners(obj: Json) -> Json:
    """Returns each manager's fields. The order of the entries depends on the second of a write."""
    return {
        " ".join(filter(None, map(entry.get, ("manager", "operation", "subresource")))): entry[
            "fieldsV1"
        ]
        for entry in obj["metadata"].get("managedFields", ())
    }


def content_and_owners(obj: Json) -> Json:
    return content(obj) | {"owners": owners(obj)}


def apply(s: Session, path: str, manager: str, body: object, query: str = "") -> Any:
    url = f"{path}?fieldManager={manager}{query}"
    return s.patch(url, body, content_type=APPLY_PATCH, pick=content_and_owners)


def config_map(**members: object) -> Json:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}} | members


def record(**properties: object) -> Json:
    return {"type": "object", "properties": properties}


def array(items: Json, list_type: str = "", *keys: str) -> Json:
    schema: Json = {"type": "array", "items": items}
    schema |= {"x-kubernetes-list-type": list_type} if list_type else {}
    return schema | ({"x-kubernetes-list-map-keys": keys} if keys else {})


def mapping(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def ruled(schema: Json, *rules: str | Json) -> Json:
    spelled = [{"rule": rule} if isinstance(rule, str) else rule for rule in rules]
    return schema | {"x-kubernetes-validations": spelled}


def version(root: Json, name: str = "v1", **members: object) -> Json:
    basics = {"name": name, "served": True, "storage": name == "v1"}
    return basics | {"schema": {"openAPIV3Schema": root}} | members


def crd(s: Session, *versions: Json, **spec: object) -> Json:
    names = {"plural": "widgets", "kind": "Widget"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{s.group}"},
        "spec": {"group": s.group, "scope": "Namespaced", "names": names, "versions": versions}
        | spec,
    }


def install(s: Session, spec: Json, **members: Any) -> str:
    """Installs Widget with this schema for its spec, and returns the path of the collection."""
    s.install_crd(crd(s, version(record(spec=spec, status=ANYTHING), **members)))
    return f"{s.group}/v1/widgets"


def widget(s: Session, spec: object, **members: object) -> Json:
    basics = {"apiVersion": f"{s.group}/v1", "kind": "Widget", "metadata": {"name": "a"}}
    return basics | {"spec": spec} | members
