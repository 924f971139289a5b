"""Finds the fields that a write changes."""

from typing import Any

from fake_apiserver._machinery.objects import Object
from fake_apiserver._schema import field_sets
from fake_apiserver._schema.field_sets import FieldSet
from fake_apiserver._schema.shapes import Shape

_ABSENT: Any = object()


class _Repeated(list[Any]):
    """Items of one list that have the same key. They are owned as one."""


def compare(shape: Shape, old: Object, new: Object) -> tuple[FieldSet, FieldSet]:
    """Returns the fields that were added or modified, and those that were removed."""
    return _compare_members(shape, old, new)


def same(left: Any, right: Any) -> bool:
    """Compares JSON values. To Python alone, True equals 1."""
    if left is right:
        return True
    if left != right:
        return False
    if isinstance(left, dict):
        return all(same(value, right[key]) for key, value in left.items())
    if isinstance(left, list):
        return all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool)


def differ_only_in_text(shape: Shape, left: Any, right: Any) -> bool:
    """Tells whether all that differs is strings that are neither empty nor the key of an item."""
    if type(left) is not type(right):
        return False
    if type(left) is dict:
        if left.keys() != right.keys():
            return False
        for key, one in left.items():
            if one != right[key] and not differ_only_in_text(shape.child(key), one, right[key]):
                return False
        return True
    if type(left) is list:
        if len(left) != len(right):
            return False
        for one, other in zip(left, right, strict=True):
            if one == other:
                continue
            if not differ_only_in_text(shape.item, one, other):
                return False
            if shape.is_keyed_list and not shape.have_one_key(one, other):
                return False
        return True
    return bool(left and right if type(left) is str else left == right)


def _everything(shape: Shape, value: Any) -> FieldSet:
    """Returns the node of a value that is there on one side only."""
    node: FieldSet = {field_sets.SELF: {}}
    if type(value) is dict and value and not shape.is_atomic_map:
        for key, item in value.items():
            is_leaf = type(item) is str or not item
            node[f"f:{key}"] = {} if is_leaf else _everything(shape.child(key), item)
    elif type(value) is list and value and shape.is_keyed_list:
        for step, item in _by_key(shape, value).items():
            node[step] = _everything(shape.item, item)
    else:
        return {}
    return node


def _compare(shape: Shape, old: Any, new: Any) -> tuple[FieldSet | None, FieldSet | None]:
    if old is _ABSENT:
        return _everything(shape, new), None
    if new is _ABSENT:
        return None, _everything(shape, old)
    if same(old, new):
        return None, None
    types = {type(old), type(new)} - {type(None)}
    if types == {dict} and not shape.is_atomic_map and (old or new):
        changed, removed = _compare_members(shape, old or {}, new or {})
    elif types == {list} and shape.is_keyed_list and (old or new):
        changed, removed = _compare_items(shape, old or [], new or [])
    else:
        # The value is replaced as a whole, even if it had or gets parts.
        gone = dict(_everything(shape, old))
        gone.pop(field_sets.SELF, None)
        return _everything(shape, new), gone or None
    return changed or None, removed or None


def _compare_members(shape: Shape, old: Object, new: Object) -> tuple[FieldSet, FieldSet]:
    changed: FieldSet = {}
    removed: FieldSet = {}
    for key in old | new:
        more, fewer = _compare(shape.child(key), old.get(key, _ABSENT), new.get(key, _ABSENT))
        if more is not None:
            changed[f"f:{key}"] = more
        if fewer is not None:
            removed[f"f:{key}"] = fewer
    return changed, removed


def _compare_items(shape: Shape, old: list[Any], new: list[Any]) -> tuple[FieldSet, FieldSet]:
    before, after = _by_key(shape, old), _by_key(shape, new)
    changed: FieldSet = {}
    removed: FieldSet = {}
    for step in before | after:
        more, fewer = _compare(shape.item, before.get(step, _ABSENT), after.get(step, _ABSENT))
        if more is not None:
            changed[step] = more
        if fewer is not None:
            removed[step] = fewer
    return changed, removed


def _by_key(shape: Shape, items: list[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for item in items:
        step = shape.identify(item)
        if step not in found:
            found[step] = item
        elif isinstance(found[step], _Repeated):
            found[step].append(item)
        else:
            found[step] = _Repeated([found[step], item])
    return found
