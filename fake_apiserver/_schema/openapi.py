"""The OpenAPI documents, with what kubectl reads: schemas, and the operations that name them.

Built-in schemas have no descriptions. The protobuf form of version 2 is an empty document, which
makes kubectl leave validation to the server.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Protocol

import orjson

from fake_apiserver._machinery import errors
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import codecs, tables

_JSON = "application/json"
_KINDS = "x-kubernetes-group-version-kind"
_V2_REFERENCES, _V3_REFERENCES = "#/definitions/", "#/components/schemas/"
_NOT_IN_V2 = ("allOf", "anyOf", "oneOf", "not", "nullable")


class Described(Protocol):
    """A resource, as far as the documents describe it."""

    @property
    def api_version(self) -> str: ...
    @property
    def plural(self) -> str: ...
    @property
    def namespaced(self) -> bool: ...
    @property
    def served(self) -> bool: ...
    @property
    def codec(self) -> codecs.Codec: ...


def answer(path: str, accept: str, resources: Iterable[Described]) -> tuple[bytes, str]:
    """Returns the body and the content type for a GET under /openapi."""
    roots: dict[str, list[Described]] = {}
    for resource in resources:
        if resource.served:
            roots.setdefault(_root(resource), []).append(resource)
    if path == "/openapi/v2":
        if "protobuf" in accept:
            return b"", "application/octet-stream"
        return orjson.dumps(_document([r for each in roots.values() for r in each], 2)), _JSON
    if path.rstrip("/") == "/openapi/v3":
        index = {root: {"serverRelativeURL": _url(root, each)} for root, each in roots.items()}
        return orjson.dumps({"paths": index}), _JSON
    if (root := path.removeprefix("/openapi/v3/")) not in roots:
        raise errors.no_such_path()
    return orjson.dumps(_document(roots[root], 3)), _JSON


def _root(resource: Described) -> str:
    return f"{'apis' if '/' in resource.api_version else 'api'}/{resource.api_version}"


def _url(root: str, resources: Sequence[Described]) -> str:
    """Clients cache a document under its hash."""
    content = orjson.dumps([(each.plural, each.codec.schema) for each in resources])
    return f"/openapi/v3/{root}?hash={hashlib.sha512(content).hexdigest().upper()}"


def _document(resources: Sequence[Described], version: int) -> Object:
    schemas = _Schemas(version)
    paths: Object = {}
    for resource in resources:
        group, _, group_version = resource.api_version.rpartition("/")
        kind = {"group": group, "version": group_version, "kind": resource.codec.kind}
        schemas.add_kind(resource.codec.schema, kind)
        scope = "/namespaces/{namespace}" if resource.namespaced else ""
        collection = f"/{_root(resource)}{scope}/{resource.plural}"
        paths[collection] = _operations(resource, kind, version, {"get": "list", "post": "post"})
        actions = {method: method for method in ("get", "put", "patch", "delete")}
        paths[f"{collection}/{{name}}"] = _operations(resource, kind, version, actions)
    common = {"info": {"title": "Kubernetes", "version": "v1.34.3"}, "paths": paths}
    if version == 2:
        return {"swagger": "2.0", **common, "definitions": schemas.by_name}
    return {"openapi": "3.0.0", **common, "components": {"schemas": schemas.by_name}}


def _operations(resource: Described, kind: Object, version: int, actions: dict[str, str]) -> Object:
    string = {"type": "string"} if version == 2 else {"schema": {"type": "string"}}
    operations: Object = {}
    for method, action in actions.items():
        operation = {"responses": {"200": {"description": "OK"}}, "x-kubernetes-action": action}
        operations[method] = operation | {_KINDS: kind}
        if method in ("post", "put", "patch"):
            names = ("dryRun", "fieldManager", "fieldValidation")
            operations[method]["parameters"] = [{"name": n, "in": "query"} | string for n in names]
    if "patch" in operations:
        types = resource.codec.patch_types
        body = {"content": {each: {"schema": {"type": "object"}} for each in types}}
        operations["patch"] |= {"consumes": types} if version == 2 else {"requestBody": body}
    return operations


class _Schemas:
    """The named schemas of one document: those of its kinds, and all that they refer to."""

    def __init__(self, version: int) -> None:
        self.by_name: Object = {}
        self._version = version

    def add_kind(self, schema: Object, kind: Object) -> None:
        if "$ref" in schema:
            self._refer(schema["$ref"])
            return
        name = ".".join([*reversed(kind["group"].split(".")), kind["version"], kind["kind"]])
        published = self._publish(schema) | {_KINDS: [kind]}
        del published["x-kubernetes-embedded-resource"]
        self.by_name[name] = published

    def _refer(self, name: str) -> Object:
        if name not in self.by_name:
            self.by_name[name] = {}  # A schema may refer to itself.
            self.by_name[name] = self._publish(tables.definitions()[name])
        return {"$ref": (_V2_REFERENCES if self._version == 2 else _V3_REFERENCES) + name}

    def _publish(self, schema: Object) -> Object:
        result = {k: v for k, v in schema.items() if self._version > 2 or k not in _NOT_IN_V2}
        if properties := tables.properties_of(schema):
            result["properties"] = {key: self._publish(each) for key, each in properties.items()}
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                result[key] = self._publish(schema[key])
        if name := result.pop("$ref", None):
            reference = self._refer(name)
            result |= reference if self._version == 2 else {"allOf": [reference]}
        return result
