"""Sets of completion indexes, such as "0,2-5"."""

import re

from fake_apiserver._machinery import fields


def count(text: str, completions: int) -> int:
    """Returns how many indexes there are, or raises `ValueError` with the real server's words."""
    total, last = 0, -1
    for interval in text.split(",") if text else ():
        parts = interval.split("-")
        if len(parts) > 2:
            raise ValueError(
                f"the fragment {fields.quote(interval)} violates the requirement that an index "
                "interval can have at most two parts separated by '-'"
            )
        bounds = [_index(part, completions) for part in parts]
        if len(bounds) == 2 and bounds[0] >= bounds[1]:
            raise ValueError(f"non-increasing order, previous: {bounds[0]}, current: {bounds[1]}")
        if last >= bounds[0]:
            raise ValueError(f"non-increasing order, previous: {last}, current: {bounds[0]}")
        total, last = total + bounds[-1] - bounds[0] + 1, bounds[-1]
    return total


def _index(text: str, completions: int) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError(f"cannot convert string to integer for index: {fields.quote(text)}")
    if int(text) >= completions:
        raise ValueError(f"too large index: {fields.quote(text)}")
    return int(text)
