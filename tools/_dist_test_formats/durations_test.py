from datetime import timedelta

import hypothesis
import pytest
from hypothesis import strategies

from _dist_test_formats import durations
from test_support import properties


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("90", 90),
        (90, 90),
        ("0", 0),
        (".5s", 0.5),
        ("250ms", 0.25),
        ("1h30m", 5400),
        (" 1H 30 min ", 5400),
        ("2 days", 172800),
        (timedelta(minutes=2), 120),
    ],
)
def test_reads(typed, seconds):
    assert durations.parse(typed) == seconds


@pytest.mark.parametrize(
    "typed", ["", "soon", "-1", "-5m", "1h30", "5x", "1:30", "1,5h", "nan", True, None, -1]
)
def test_refuses_what_is_no_duration(typed):
    with pytest.raises(ValueError, match="not a duration"):
        durations.parse(typed)


@pytest.mark.parametrize("typed", ["9" * 400, "40000d", float("inf"), 10**400])
def test_refuses_what_no_clock_can_hold(typed):
    with pytest.raises(ValueError, match="100 years"):
        durations.parse(typed)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "250ms"), (1.54, "1.5s"), (59.6, "1m"), (5400, "1h30m"), (-3, "0s")],
)
def test_spells(seconds, text):
    assert durations.text(seconds) == text


@properties.seeded()
@hypothesis.given(strategies.floats(0, 10**9))
def test_reads_back_what_it_spells(seconds):
    assert durations.parse(durations.text(seconds)) == pytest.approx(seconds, abs=0.5)


@properties.seeded()
@hypothesis.given(strategies.text("0123456789. -+edhmsµ²٣") | strategies.text())
def test_any_text_is_read_or_refused(typed):
    try:
        seconds = durations.parse(typed)
    except ValueError as error:
        assert "duration" in str(error)  # noqa: PT017
    else:
        assert 0 <= seconds < float("inf")
