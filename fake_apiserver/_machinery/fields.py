"""What is wrong with one field of an object."""

import dataclasses


@dataclasses.dataclass(frozen=True, slots=True)
class FieldError:
    """One cause of an Invalid status."""

    reason: str  # Such as "FieldValueRequired".
    path: str  # Such as "spec.containers[0].image".
    message: str  # Without the path, such as "Required value".
