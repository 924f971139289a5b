"""How long ago something was, as `kubectl get` shows it."""

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_YEAR = 365 * _DAY
_UNIT_SECONDS = {"s": 1, "m": _MINUTE, "h": _HOUR, "d": _DAY, "y": _YEAR}
# The units in which a duration below each bound is shown.
_PRECISIONS = (
    (2 * _MINUTE, "s"),
    (10 * _MINUTE, "ms"),
    (3 * _HOUR, "m"),
    (8 * _HOUR, "hm"),
    (2 * _DAY, "h"),
    (8 * _DAY, "dh"),
    (2 * _YEAR, "d"),
    (8 * _YEAR, "yd"),
)


def duration(seconds: float) -> str:
    """Spells a duration to two or three significant figures."""
    whole = int(seconds)
    if whole < -1:
        return "<invalid>"
    units = next((units for bound, units in _PRECISIONS if whole < bound), "y")
    major, rest = divmod(max(whole, 0), _UNIT_SECONDS[units[0]])
    minor = rest // _UNIT_SECONDS[units[-1]]
    return f"{major}{units[0]}{minor}{units[-1]}" if minor else f"{major}{units[0]}"
