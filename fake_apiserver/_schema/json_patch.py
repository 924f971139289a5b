"""JSON patch (RFC 6902) and merge patch (RFC 7386), with the liberties that the real server takes.

It lets `replace` set a key that is absent, `test` find null there, and an index count from the
end. A strict library would refuse patches that work on a cluster.
"""

import re
from typing import Any

import orjson

from fake_apiserver._machinery import errors, fields, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import comparison, go_json

_MOST_OPERATIONS = 10_000
_MOST_COPIED_BYTES = 3 * 2**20
_INDEX = re.compile(r"[-+]?[0-9]{1,18}")


class _Rejected(Exception):
    """The real server does not say why."""


def merge(target: Any, patch: Any) -> Any:
    """Applies a merge patch. The result shares parts with both arguments."""
    if isinstance(patch, list):
        return [merge(None, item) for item in patch]
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merge(result.get(key), value)
    return result


def check(operations: Any) -> list[str]:
    """Returns findings about unknown and duplicate fields, or raises `go_json.DecodeError`."""
    if not isinstance(operations, list | None):
        raise _mismatch(operations, "value of type []handlers.jsonPatchOp")
    findings = []
    for index, operation in enumerate(operations or ()):
        if not isinstance(operation, dict | None):
            raise _mismatch(operation, "value of type handlers.jsonPatchOp")
        for key, value in (operation or {}).items():
            if key not in ("op", "path", "from", "value"):
                findings.append(f"unknown field {fields.quote(f'[{index}].{key}')}")
            elif key != "value" and not isinstance(value, str | None):
                raise _mismatch(value, f"struct field jsonPatchOp.{key} of type string")
        findings += go_json.duplicate_fields(operation, f"[{index}]")
    return [f"json patch {finding}" for finding in findings]


def apply(target: Object, operations: list[Object]) -> Any:
    if len(operations) > _MOST_OPERATIONS:
        raise errors.too_large(
            f"The allowed maximum operations in a JSON patch is {_MOST_OPERATIONS}, "
            f"got {len(operations)}"
        )
    document = _Document(objects.clone(target))
    try:
        for operation in operations:
            document.perform(operation or {})
        go_json.check_depth(document.root)
    except (_Rejected, go_json.DecodeError, orjson.JSONEncodeError):
        message = "the server rejected our request due to an error in our request"
        raise errors.ApiError(422, "Invalid", message, {}) from None
    return document.root


def _mismatch(value: Any, target: str) -> go_json.DecodeError:
    found = go_json.type_name(value)
    return go_json.DecodeError(f"json: cannot unmarshal {found} into Go {target}")


class _Document:
    def __init__(self, root: Any) -> None:
        self.root = root
        self._copied_bytes = 0

    def perform(self, operation: Object) -> None:
        path, value = operation.get("path"), operation.get("value")
        match operation.get("op"):
            case "add":
                self._put(path, value, insert=True)
            case "remove":
                self._remove(path)
            case "replace" if path == "" and isinstance(value, dict | list):
                self.root = value
            case "replace":
                self._put(path, value, insert=False)
            case "move":
                self._put(path, self._remove(operation.get("from")), insert=True)
            case "copy":
                self._put(path, self._copy(operation.get("from")), insert=True)
            case "test" if comparison.same(self.root if path == "" else self._get(path), value):
                pass
            case _:
                raise _Rejected

    def _get(self, path: str | None) -> Any:
        return _child(*self._locate(path))

    def _copy(self, path: str | None) -> Any:
        encoded = orjson.dumps(self._get(path))
        self._copied_bytes += len(encoded)
        if self._copied_bytes > _MOST_COPIED_BYTES:
            raise _Rejected
        return orjson.loads(encoded)

    def _put(self, path: str | None, value: Any, *, insert: bool) -> None:
        parent, key = self._locate(path)
        if isinstance(parent, dict):
            parent[key] = value
        elif not insert:
            parent[_index(key, len(parent))] = value
        else:
            parent.insert(len(parent) if key == "-" else _index(key, len(parent) + 1), value)

    def _remove(self, path: str | None) -> Any:
        parent, key = self._locate(path)
        if isinstance(parent, list):
            return parent.pop(_index(key, len(parent)))
        if key not in parent:
            raise _Rejected
        return parent.pop(key)

    def _locate(self, path: str | None) -> tuple[Any, str]:
        """Returns the object or list that a path leads into, and the last step."""
        if not path or "/" not in path:
            raise _Rejected
        *steps, last = (s.replace("~1", "/").replace("~0", "~") for s in path.split("/")[1:])
        parent = self.root
        for step in steps:
            if not isinstance(parent := _child(parent, step), dict | list):
                raise _Rejected
        return parent, last


def _child(parent: Any, key: str) -> Any:
    return parent.get(key) if isinstance(parent, dict) else parent[_index(key, len(parent))]


def _index(key: str, length: int) -> int:
    if not _INDEX.fullmatch(key) or not -length <= int(key) < length:
        raise _Rejected
    return int(key) % length
