"""Sharpens Kubernetes' timestamps, which are whole seconds, by when a change was seen."""

from collections.abc import Callable, Hashable

# A change that is seen later than this after its timestamp was not seen as it happened.
_LIVE = 1.25


class Sightings:
    """`wall_time` gives None in simulated time, where the moment of seeing means nothing."""

    def __init__(self, wall_time: Callable[[], float | None]) -> None:
        self._wall_time = wall_time
        self._first: dict[Hashable, float] = {}

    def note(self, *change: Hashable) -> None:
        if change not in self._first and (now := self._wall_time()) is not None:
            self._first[change] = now

    def sharpen(self, timestamp: float | None, *change: Hashable) -> float | None:
        seen = self._first.get(change)
        if timestamp is None or seen is None:
            return timestamp
        return seen if 0 <= seen - timestamp < _LIVE else timestamp
