"""Resolves what a pod's spec refers to: ConfigMaps, Secrets, and the pod's own fields."""

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from fake_apiserver._machinery import component, quantities
from fake_apiserver._machinery.objects import Object

FILLED = frozenset({"configMap", "secret", "downwardAPI", "projected"})  # By the kubelet.

_VARIABLE = re.compile(r"\$\$|\$\(([^)]*)\)")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")
_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}


class Unresolved(Exception):
    """Something that the pod needs is missing. The message is the kubelet's."""


def environment(api: component.Api, pod: Object, container: Object) -> dict[str, str]:
    """Returns the variables of `envFrom` and `env`, or raises `Unresolved`."""
    env: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        for kind in _KINDS:
            if reference := source.get(f"{kind}Ref"):
                for key, value in (_contents(api, pod, kind, reference) or {}).items():
                    env[source.get("prefix", "") + key] = _text(value)
    for variable in container.get("env", ()):
        if source := variable.get("valueFrom"):
            if (found := _value_from(api, pod, container, source)) is not None:
                env[variable["name"]] = found
        else:
            env[variable["name"]] = expand(variable.get("value", ""), env)
    return env


def check_sub_paths(container: Object, env: Mapping[str, str]) -> None:
    """Raises `Unresolved` if a `subPathExpr` lacks a variable, or comes to leave its volume."""
    paths = (mount.get("subPathExpr") for mount in container.get("volumeMounts", ()))
    for path in filter(None, paths):
        names = set(filter(None, _VARIABLE.findall(path)))
        if missing := sorted(name for name in names if not env.get(name)):
            raise Unresolved(f"missing value for {', '.join(missing)}")
        if (part := expand(path, env)).startswith("/"):
            raise Unresolved(f"error SubPath `{part}` must not be an absolute path")
        if ".." in part.split("/"):
            raise Unresolved(f"unable to provision SubPath `{part}`: must not contain '..'")


def sub_path(mount: Object, env: Mapping[str, str]) -> str:
    return mount.get("subPath") or expand(mount.get("subPathExpr", ""), env)


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replaces each `$(NAME)` that is defined, and turns `$$` into `$`."""
    if "$" not in text:
        return text
    return _VARIABLE.sub(
        lambda match: "$" if match[1] is None else env.get(match[1], match[0]), text
    )


def mounted_volumes(pod: Object) -> list[Object]:
    """Returns the volumes that a container mounts, less the service account's token."""
    spec = pod["spec"]
    names = {
        mount["name"]
        for container in (*spec.get("initContainers", ()), *spec["containers"])
        for mount in container.get("volumeMounts", ())
        if not mount["name"].startswith("kube-api-access-")
    }
    return [volume for volume in spec.get("volumes", ()) if volume["name"] in names]


def nested_mounts(pod: Object, container: Object) -> Iterator[tuple[str, str, Object]]:
    """Yields a volume that the kubelet fills, a path in it, and the mount that lies there.

    The kubelet makes a folder at that path, even if the volume has a file of that name.
    """
    if len(mounts := container.get("volumeMounts", ())) < 2:
        return
    filled = {each["name"] for each in pod["spec"].get("volumes", ()) if each.keys() & FILLED}
    by_path = {PurePosixPath("/", each["mountPath"]): each for each in mounts}
    for path, mount in by_path.items():
        if around := next((each for each in path.parents if each in by_path), None):
            outer = by_path[around]
            if outer["name"] in filled and not sub_path(outer, {}):
                yield outer["name"], str(path.relative_to(around)), mount


def files_of(api: component.Api, pod: Object, volume: Object) -> dict[str, tuple[bytes, int]]:
    """Returns the content and mode of each file that a volume begins with.

    Raises:
        Unresolved: An object or a key is missing.
    """
    projected = volume.get("projected") or {}
    files: dict[str, tuple[bytes, int]] = {}
    for holder in projected.get("sources") or [volume]:
        for kind in (*_KINDS, "downwardAPI"):
            if source := holder.get(kind):
                mode = (projected or source).get("defaultMode", 0o644)
                for item, content in _items(api, pod, kind, source):
                    files[item["path"]] = (content, item.get("mode", mode))
    return files


def _items(
    api: component.Api, pod: Object, kind: str, source: Object
) -> list[tuple[Object, bytes]]:
    items = source.get("items") or []
    if kind == "downwardAPI":
        return [(item, (_value_from(api, pod, {}, item) or "").encode()) for item in items]
    contents = _contents(api, pod, kind, source, binary=True) or {}
    for item in items:
        if item["key"] not in contents and not source.get("optional"):
            raise Unresolved(
                f"references non-existent secret key: {item['key']}"
                if kind == "secret"
                else f"configmap references non-existent config key: {item['key']}"
            )
    items = items or [{"key": key, "path": key} for key in contents]
    return [(item, contents[item["key"]]) for item in items if item["key"] in contents]


def _contents(
    api: component.Api, pod: Object, kind: str, reference: Object, *, binary: bool = False
) -> dict[str, bytes] | None:
    """Returns the data of a ConfigMap or Secret, or None if an optional one is missing."""
    name = reference.get("name") or reference.get("secretName", "")
    obj = api.get(f"{kind.lower()}s", pod["metadata"]["namespace"], name)
    if obj is None:
        if reference.get("optional"):
            return None
        raise Unresolved(f'{kind.lower()} "{name}" not found')
    data = obj.get("data") or {}
    if kind == "secret":
        return {key: base64.b64decode(value or "") for key, value in data.items()}
    encoded = obj.get("binaryData", {}) if binary else {}
    return {key: value.encode() for key, value in data.items()} | {
        key: base64.b64decode(value or "") for key, value in encoded.items()
    }


def _value_from(api: component.Api, pod: Object, container: Object, source: Object) -> str | None:
    if reference := source.get("fieldRef"):
        return _field(pod, reference["fieldPath"])
    if reference := source.get("resourceFieldRef"):
        return _resource(api, pod, container, reference)
    for kind, title in _KINDS.items():
        if reference := source.get(f"{kind}KeyRef"):
            contents, key = _contents(api, pod, kind, reference) or {}, reference["key"]
            if key in contents:
                return _text(contents[key])
            if not reference.get("optional"):
                where = f"{pod['metadata']['namespace']}/{reference['name']}"
                raise Unresolved(f"couldn't find key {key} in {title} {where}")
    return None


def _field(pod: Object, path: str) -> str:
    if match := _SUBSCRIPT.fullmatch(path):
        return str((pod["metadata"].get(match[1]) or {}).get(match[2], ""))
    section, _, name = path.partition(".")
    value = pod.get(section, {}).get(name, "")
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(value[key])}" for key in sorted(value))
    return ",".join(entry["ip"] for entry in value) if isinstance(value, list) else str(value)


def _resource(api: component.Api, pod: Object, container: Object, reference: Object) -> str:
    spec = pod["spec"]
    for candidate in (*spec.get("initContainers", ()), *spec["containers"]):
        if candidate["name"] == reference.get("containerName"):
            container = candidate
    side, _, name = reference["resource"].partition(".")
    amount = container.get("resources", {}).get(side, {}).get(name)
    if amount is None and side == "limits":
        node = api.get("nodes", "", spec["nodeName"]) or {}
        amount = node.get("status", {}).get("allocatable", {}).get(name)
    divisor = quantities.parse(reference.get("divisor", "0")) or 1
    return str(math.ceil(quantities.parse(amount or "0") / divisor))


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")
