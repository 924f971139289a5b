"""What server-side apply does with values: check one, list its fields, merge and remove."""

from collections.abc import Iterator
from typing import Any

from fake_apiserver._machinery import fields
from fake_apiserver._schema import field_sets, go_json
from fake_apiserver._schema.field_sets import FieldSet
from fake_apiserver._schema.shapes import Shape

_SCALARS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int, float),
    "number": (int, float),
    "scalar": (str, bool, int, float),
}


def problems(shape: Shape, value: Any, path: str = "", *, repeats: bool = False) -> Iterator[str]:
    """Yields the ways in which a value does not fit its schema. List keys may have `repeats`."""
    if value is None or not shape.type:
        return
    if shape.type in _SCALARS:
        if type(value) not in _SCALARS[shape.type]:
            yield f"{path}: {_scalar_problem(shape.type, value)}"
    elif not isinstance(value, dict if shape.type == "object" else list):
        wanted = "map" if shape.type == "object" else "list"
        yield f"{path}: expected {wanted}, got &{{{go_json.sprint(value)}}}"
    elif isinstance(value, list):
        yield from _item_problems(shape, value, path, repeats)
    else:
        for key, item in value.items():
            if not shape.allows(key):
                yield f"{path}.{key}: field not declared in schema"
                return
            yield from problems(shape.child(key), item, f"{path}.{key}", repeats=repeats)


def fields_of(shape: Shape, value: Any) -> FieldSet:
    """Returns the fields below a value that applying it claims."""
    return {
        step: {**node, field_sets.SELF: {}} if node and not is_named else node
        for step, _, child, item, is_named in _parts(shape, value)
        if (node := fields_of(child, item)) or not (is_named and _claims_only_parts(child, item))
    }


def with_named_parents(shape: Shape, owned: FieldSet) -> FieldSet:
    """Adds each declared field that has members below it, so that it goes when they all do."""
    result = {}
    for step, node in owned.items():
        if step == field_sets.SELF or not node:
            result[step] = node
            continue
        is_field = step.startswith("f:")
        below = with_named_parents(shape.child(step[2:]) if is_field else shape.item, node)
        is_named = is_field and step[2:] in shape.properties
        result[step] = {**below, field_sets.SELF: {}} if is_named else below
    return result


def merge(shape: Shape, live: Any, applied: Any) -> Any:
    if _has_members(shape, live) and isinstance(applied, dict | None):
        changes = (applied or {}).items()
        return live | {key: merge(shape.child(key), live.get(key), item) for key, item in changes}
    if _has_items(shape, live) and isinstance(applied, list | None):
        return _merge_items(shape, live, applied or [])
    return applied


def remove(shape: Shape, value: Any, unwanted: FieldSet) -> Any:
    """Returns a value without some fields. What is emptied becomes None, as on the real server."""
    if not (_has_members(shape, value) or _has_items(shape, value)):
        return value
    kept = [
        (key, remove(child, item, unwanted[step]) if step in unwanted else item)
        for step, key, child, item, _ in _parts(shape, value)
        if not field_sets.is_member(unwanted.get(step))
    ]
    return (dict(kept) if isinstance(value, dict) else [item for _, item in kept]) or None


def _has_members(shape: Shape, value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and not shape.is_atomic_map


def _has_items(shape: Shape, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and shape.is_keyed_list


def _claims_only_parts(shape: Shape, value: Any) -> bool:
    """An empty map claims itself, but an empty keyed list claims nothing."""
    return _has_members(shape, value) or (shape.is_keyed_list and isinstance(value, list))


def _parts(shape: Shape, value: Any) -> Iterator[tuple[str, str, Shape, Any, bool]]:
    """Yields (step, key, shape, value, whether it is declared) for each separately owned part."""
    if _has_members(shape, value):
        for key, item in value.items():
            yield f"f:{key}", key, shape.child(key), item, key in shape.properties
    elif _has_items(shape, value):
        for item in value:
            yield shape.identify(item), "", shape.item, item, False


def _merge_items(shape: Shape, live: list[Any], applied: list[Any]) -> list[Any]:
    """Applied items come in their own order, and the others keep their places among them."""
    wanted = {shape.identify(item): item for item in applied}
    steps = [shape.identify(item) for item in live]
    existing: dict[str, Any] = {}
    for step, item in zip(steps, live, strict=True):
        existing[step] = None if step in existing else item
    pending = list(wanted)[::-1]
    shared = [step for step in pending if step in existing]
    result = []

    def take_applied() -> str:
        step = pending.pop()
        result.append(merge(shape.item, existing.get(step), wanted[step]))
        return step

    for step, item in zip(steps, live, strict=True):
        if step not in wanted:
            result.append(item)
        elif shared and step == shared[-1]:
            shared.pop()
            while take_applied() != step:
                pass
    while pending:
        take_applied()
    return result


def _item_problems(shape: Shape, items: list[Any], path: str, repeats: bool) -> Iterator[str]:
    seen = set()
    for index, item in enumerate(items):
        step = shape.identify(item) if shape.is_keyed_list else f"i:{index}"
        if shape.is_keyed_list and (problem := _key_problem(shape, item, step)):
            yield f"{path}: element {index}: {problem}"
            return
        if step in seen and not repeats:
            yield f"{path}: duplicate entries for key {field_sets.spell(step)}"
        seen.add(step)
        yield from problems(shape.item, item, path + field_sets.spell(step), repeats=repeats)


def _key_problem(shape: Shape, item: Any, step: str) -> str:
    if not shape.keys:
        found = {dict: "a map type", list: "a list type", type(None): "an explicit null"}
        if type(item) in found:
            return f"associative list without keys has an element that's {found[type(item)]}"
    elif item is None:
        return "associative list with keys may not have a null element"
    elif not isinstance(item, dict):
        return "associative list with keys may not have non-map elements"
    elif step == "k:{}":
        names = " ".join(map(fields.quote, shape.keys))
        return (
            f"associative list with keys has an element that omits all key fields [{names}] "
            "(and doesn't have default values for any key fields)"
        )
    return ""


def _scalar_problem(wanted: str, value: Any) -> str:
    if wanted == "string":
        return f"expected string, got &value.valueUnstructured{{Value:{_go_syntax(value)}}}"
    if wanted in ("boolean", "scalar"):
        return (
            f"expected {wanted.replace('scalar', 'any scalar')}, got &{{{go_json.sprint(value)}}}"
        )
    return f"expected numeric (int or float), got {go_json.go_type_name(value)}"


def _go_syntax(value: Any) -> str:
    """Spells a value as %#v does."""
    if isinstance(value, dict):
        members = (f"{fields.quote(key)}:{_go_syntax(value[key])}" for key in sorted(value))
        return f"map[string]interface {{}}{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[]interface {{}}{{{', '.join(map(_go_syntax, value))}}}"
    if value is None:
        return "interface {}(nil)"
    return fields.quote(value) if isinstance(value, str) else go_json.sprint(value)
