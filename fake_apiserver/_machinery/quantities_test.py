from fractions import Fraction

import hypothesis
import pytest
from hypothesis import strategies

from fake_apiserver._machinery import quantities
from test_support import properties

_QUANTITIES = strategies.builds(
    "{}{}{}{}".format,
    strategies.sampled_from(["", "+", "-"]),
    strategies.integers(0, 99_999),
    strategies.sampled_from(["", ".", ".5", ".001", ".125", ".0000000001"]),
    strategies.sampled_from(["", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "e3", "E-2"]),
)


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("2000", "2k"),
        ("1e3", "1e3"),
        ("0Gi", "0"),
        ("0.0000000001", "1n"),
    ],
)
def test_canonical_spelling(text, stored):
    assert quantities.canonical(text) == stored


@pytest.mark.parametrize("text", ["", "1GB", "1 Gi", "1gi", "1K", "one", "1.2.3", "1e99999"])
def test_malformed_quantity_is_refused(text):
    with pytest.raises(ValueError, match="quantit"):
        quantities.parse(text)


@properties.seeded()
@hypothesis.given(_QUANTITIES)
def test_canonical_spelling_keeps_the_amount(text):
    assert quantities.parse(quantities.canonical(text)) == quantities.parse(text)


@properties.seeded()
@hypothesis.given(_QUANTITIES, _QUANTITIES)
def test_arithmetic_is_exact(left, right):
    total = quantities.add(left, right)
    assert quantities.parse(total) == quantities.parse(left) + quantities.parse(right)
    assert quantities.parse(quantities.subtract(total, right)) == quantities.parse(left)


@properties.seeded()
@hypothesis.given(_QUANTITIES)
def test_rounding_goes_away_from_zero_to_the_next_thousandth(text):
    rounded = quantities.parse(quantities.round_up_to_milli(text))
    assert (rounded * 1000).denominator == 1
    assert 0 <= abs(rounded) - abs(quantities.parse(text)) < Fraction(1, 1000)


@properties.seeded()
@hypothesis.given(strategies.text("0123456789+-.eEinumkKMGTP", max_size=8))
def test_any_text_is_refused_or_can_be_read_back(text):
    try:
        stored = quantities.canonical(text)
    except ValueError:
        hypothesis.event("refused")
    else:
        assert isinstance(quantities.parse(stored), Fraction)
