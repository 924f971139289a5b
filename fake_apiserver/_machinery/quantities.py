"""Resource quantities, such as "500m" or "2Gi"."""

import functools
import math
import re
from fractions import Fraction

_SCHEMA_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
# What the schema of a custom resource says of a quantity, as controller-gen spells it.
SCHEMA_PATTERN = f"^{_SCHEMA_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_SCHEMA_NUMBER}))?$"

_DECIMAL_EXPONENTS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_DECIMAL_EXPONENTS["E"] = 18
_DECIMAL_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL_EXPONENTS.items()}
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SHAPE = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")
_EXPONENT = re.compile(r"[eE]([-+]?[0-9]{1,3})")
_MALFORMED = (
    "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
)
_NANO = 10**9
_LARGEST_BINARY = 2**63 - 1
_INT64_DIGITS = 18


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Fraction:
    """Returns the exact amount, or raises `ValueError` with the API server's message."""
    sign, whole, fraction, suffix = _split(text)
    amount = Fraction(int(whole + fraction or "0"), 10 ** len(fraction))
    if is_binary(suffix):
        amount = min(amount * 1024 ** _BINARY_SUFFIXES.index(suffix), Fraction(_LARGEST_BINARY))
    else:
        amount *= Fraction(10) ** _decimal_exponent(suffix)
    amount = Fraction(math.ceil(amount * _NANO), _NANO)
    return -amount if sign == "-" else amount


@functools.lru_cache(maxsize=1024)
def canonical(text: str) -> str:
    """Returns the spelling that the server stores: "0.5" is "500m", "1024Mi" is "1Gi"."""
    amount = parse(text)
    return text if _keeps_its_spelling(text) else spell(amount, like=text)


@functools.lru_cache(maxsize=1024)
def thousandths(text: str) -> int:
    """Returns the amount as the scheduler counts it, without any smaller part."""
    return int(parse(text) * 1000)


def spell(amount: Fraction | int, *, like: str = "") -> str:
    """Spells an amount in the notation (binary, decimal or exponent) of another quantity."""
    if not amount:
        return "0"
    if is_binary(like) and amount.denominator == 1 and abs(amount.numerator) >= 1024:
        number, power = int(amount), 0
        while number % 1024 == 0 and power < len(_BINARY_SUFFIXES) - 1:
            number, power = number // 1024, power + 1
        return f"{number}{_BINARY_SUFFIXES[power]}"
    number, exponent = math.ceil(amount * _NANO), -9
    while number % 1000 == 0:
        number, exponent = number // 1000, exponent + 3
    if _EXPONENT.search(like):
        return f"{number}e{exponent}" if exponent else str(number)
    return f"{number}{_DECIMAL_SUFFIXES.get(exponent, '')}"


def add(left: str, right: str) -> str:
    """Returns the sum, in the notation of the first term that is not zero."""
    return spell(parse(left) + parse(right), like=left if parse(left) else right)


def subtract(left: str, right: str) -> str:
    return spell(parse(left) - parse(right), like=left if parse(left) else right)


def round_up_to_milli(text: str) -> str:
    """Rounds away from zero, as the server does with every list of resources."""
    amount = parse(text)
    if 1000 % amount.denominator == 0:
        return text
    rounded = Fraction(math.ceil(abs(amount) * 1000), 1000)
    return spell(rounded if amount > 0 else -rounded, like=text)


def is_binary(text: str) -> bool:
    return text.endswith(_BINARY_SUFFIXES[1:])


def _split(text: str) -> tuple[str, str, str, str]:
    match = _SHAPE.fullmatch(text)
    if not text or not match:
        raise ValueError(_MALFORMED)
    sign, whole, fraction, suffix = match.groups("")
    if not (
        suffix in _BINARY_SUFFIXES or suffix in _DECIMAL_EXPONENTS or _EXPONENT.fullmatch(suffix)
    ):
        raise ValueError("unable to parse quantity's suffix")
    return sign, whole.lstrip("0"), fraction, suffix


def _decimal_exponent(suffix: str) -> int:
    return _DECIMAL_EXPONENTS[suffix] if suffix in _DECIMAL_EXPONENTS else int(suffix[1:])


def _keeps_its_spelling(text: str) -> bool:
    """Tells whether the server takes the text to be canonical already, as it does "1.125"."""
    _, whole, fraction, suffix = _split(text)
    if not whole:
        return False
    if is_binary(suffix):
        most_digits = 14 - 3 * _BINARY_SUFFIXES.index(suffix)
        return not fraction and len(whole) <= most_digits and int(whole) % 8 != 0
    digits = whole + fraction
    scale = _decimal_exponent(suffix) - len(fraction)
    fits = len(digits) <= _INT64_DIGITS and scale >= -9
    return fits and scale % 3 == 0 and not digits.endswith("000")
