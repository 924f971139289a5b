"""Reads and sets the conditions in a status, which may be missing."""

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object


def find(status: Object | None, condition_type: str) -> Object:
    """Returns the condition of that type, or an empty one."""
    conditions: list[Object] = (status or {}).get("conditions") or []
    for each in conditions:
        if each.get("type") == condition_type:
            return each
    return {}


def holds(status: Object | None, *types: str) -> bool:
    """Tells whether a condition of any of these types is true."""
    return any(find(status, each).get("status") == "True" for each in types)


def build(
    status: Object | None,
    condition_type: str,
    value: bool,
    now: float,
    reason: str = "",
    message: str = "",
) -> Object:
    """Returns a condition, which keeps its time in `status` unless its value changes."""
    return spell(condition_type, value, since(status, condition_type, value, now), reason, message)


def since(status: Object | None, condition_type: str, value: bool, now: float) -> str:
    """Returns the `lastTransitionTime` of a condition that is given this value now."""
    old = find(status, condition_type)
    kept = old.get("lastTransitionTime") if old.get("status") == str(value) else None
    return kept or objects.format_time(now)


def spell(condition_type: str, value: bool, at: str, reason: str = "", message: str = "") -> Object:
    condition = {"type": condition_type, "status": str(value), "lastTransitionTime": at}
    return condition | {k: text for k, text in (("reason", reason), ("message", message)) if text}


def put(status: Object, condition: Object) -> Object:
    """Returns `status` with the condition in the place of the one of its type, or else last."""
    by_type = {each["type"]: each for each in status.get("conditions") or ()}
    return status | {"conditions": list((by_type | {condition["type"]: condition}).values())}


def turn(
    status: Object, condition_type: str, value: bool, now: float, reason: str, message: str
) -> bool:
    """Changes `status` if the condition's value is another, and tells if so. Absent means false."""
    if value == holds(status, condition_type):
        return False
    status |= put(status, build(status, condition_type, value, now, reason, message))
    return True
