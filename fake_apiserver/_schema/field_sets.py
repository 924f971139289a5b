"""Sets of field paths, held just as `managedFields` spells them.

A set is a tree of steps such as "f:spec". A path is a member if its node is empty or has the key
".". The empty tree is the empty set. Sets share nodes, so none is ever changed.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import orjson

from fake_apiserver._machinery import fields
from fake_apiserver._schema import go_json

FieldSet: TypeAlias = dict[str, Any]

SELF = "."


def is_member(node: FieldSet | None) -> bool:
    return node is not None and (not node or SELF in node)


def node_of(children: FieldSet, *, member: bool) -> FieldSet | None:
    """Returns the node of a path, or None if neither it nor anything below it is in the set."""
    if not children:
        return {} if member else None
    return {SELF: {}, **children} if member else children


def union(left: FieldSet, right: FieldSet) -> FieldSet:
    return _combine(left, right, lambda in_left, in_right: in_left or in_right)


def difference(left: FieldSet, right: FieldSet) -> FieldSet:
    return _combine(left, right, lambda in_left, in_right: in_left and not in_right)


def intersection(left: FieldSet, right: FieldSet) -> FieldSet:
    return _combine(left, right, lambda in_left, in_right: in_left and in_right)


def without_subtrees(fields: FieldSet, cut: FieldSet) -> FieldSet:
    """Removes the leaves of `cut`, with all that is below them."""
    result = dict(fields)
    for step, below in cut.items():
        if (node := result.pop(step, None)) is not None and below:
            rest = without_subtrees(node, below)
            if (kept := _normal(rest, member=is_member(node))) is not None:
                result[step] = kept
    return result


def paths(fields: FieldSet, prefix: str = "") -> Iterator[str]:
    """Spells the members as conflict messages do, and in their order."""
    steps = sorted(fields.keys() - {SELF})
    yield from (prefix + spell(step) for step in steps if is_member(fields[step]))
    for step in steps:
        yield from paths(fields[step], prefix + spell(step))


def spell(step: str) -> str:
    kind, text = step[0], step[2:]
    if kind == "f":
        return f".{text}"
    value = orjson.loads(text)
    if kind == "k":
        return f"[{','.join(f'{key}={_show(item)}' for key, item in value.items())}]"
    return f"[={_show(value)}]" if kind == "v" else f"[{value}]"


def is_well_formed(fields: Any) -> bool:
    """Checks a set that a client wrote."""
    return isinstance(fields, dict) and all(
        _is_step(step) and is_well_formed(below) for step, below in fields.items()
    )


def _is_step(step: str) -> bool:
    if step == SELF or step.startswith("f:"):
        return True
    try:
        value = orjson.loads(step[2:])
    except orjson.JSONDecodeError:
        return False
    return isinstance(value, {"k:": dict, "v:": object, "i:": int}.get(step[:2], ()))


def _show(value: Any) -> str:
    return fields.quote(value) if isinstance(value, str) else go_json.sprint(value)


def _normal(node: FieldSet, *, member: bool) -> FieldSet | None:
    return node_of({step: below for step, below in node.items() if step != SELF}, member=member)


def _combine(left: FieldSet, right: FieldSet, keeps: Callable[[bool, bool], bool]) -> FieldSet:
    result = {}
    for step in left | right:
        if step == SELF:
            continue
        ours, theirs = left.get(step), right.get(step)
        if ours is None or theirs is None:
            kept = keeps(ours is not None, theirs is not None)
            node = (theirs if ours is None else ours) if kept else None
        else:
            member = keeps(is_member(ours), is_member(theirs))
            node = node_of(_combine(ours, theirs, keeps), member=member)
        if node is not None:
            result[step] = node
    return result
