"""The pauses of a container that waits to be pulled or started again."""

import dataclasses
from collections.abc import Callable

_FIRST = 10.0
_LONGEST = 300.0
# A real kubelet shows a failure as it is, and the back-off only at its next periodic look.
_TIME_TO_SHOW = 12.0


@dataclasses.dataclass(frozen=True, slots=True)
class Pause:
    """`then` is called at its end, and may return a further one."""

    until: float
    then: Callable[[], "Pause | None"] = lambda: None


def doubled(seconds: float) -> float:
    return min(2 * seconds or _FIRST, _LONGEST)


def sit_out(since: float, seconds: float, show: Callable[[], None]) -> Pause:
    """Returns a back-off, part of the way through which `show` is called."""

    def show_and_wait() -> Pause:
        show()
        return Pause(since + seconds)

    return Pause(since + min(_TIME_TO_SHOW, seconds / 2), show_and_wait)


def go_duration(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{f'{hours}h' if hours else ''}{f'{minutes}m' if hours or minutes else ''}{rest:g}s"
