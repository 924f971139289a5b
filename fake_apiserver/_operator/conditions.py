"""The conditions of a job's status, and their standard form (metav1.Condition)."""

from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import schemas
from fake_apiserver._operator.schemas import INT64, STRING, TIME


def find(status: Object, condition_type: str) -> Object | None:
    conditions: list[Object] = status.get("conditions", [])
    return next((c for c in conditions if c["type"] == condition_type), None)


def holds(status: Object, condition_type: str) -> bool:
    return (find(status, condition_type) or {}).get("status") == "True"


def put(
    status: Object, condition_type: str, value: bool, reason: str, message: str, now: float
) -> bool:
    """Sets a condition in `status`, and tells whether it has turned. A false one is not added."""
    if value == holds(status, condition_type):
        return False
    condition = {"type": condition_type, "status": str(value), "reason": reason}
    condition |= {"message": message, "lastTransitionTime": objects.format_time(now)}
    by_type = {each["type"]: each for each in status.get("conditions", ())}
    status["conditions"] = list((by_type | {condition_type: condition}).values())
    return True


def schema() -> Object:
    condition = schemas.record(
        *("lastTransitionTime", "message", "reason", "status", "type"),
        lastTransitionTime=TIME,
        message=STRING,
        observedGeneration=INT64,
        reason=STRING,
        status=schemas.one_of("True", "False", "Unknown"),
        type=STRING,
    )
    return schemas.list_of(condition, key="type")
