"""Reads Kubernetes' quantities, such as `500m` and `64Gi`."""

import re
from fractions import Fraction

BINARY_UNITS = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}

_DECIMAL_UNITS = {
    letter.strip(): Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)
}
_UNITS = BINARY_UNITS | _DECIMAL_UNITS
_QUANTITY = re.compile(r"\+?([0-9.]{1,30}(?:[eE][-+]?[0-9]{1,2})?)([numkMGTPE]|[KMGTPE]i|)")


def parse(quantity: object) -> Fraction:
    """Returns 0 for what is missing, negative or no quantity."""
    parts = _QUANTITY.fullmatch(str(quantity))
    try:
        return Fraction(parts[1]) * _UNITS[parts[2]] if parts else Fraction()
    except ValueError:
        return Fraction()
