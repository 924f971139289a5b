"""When to kill a replica. By default that is halfway through the work of an undisturbed run."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import dist_test
from _dist_test_formats import durations
from dist_test._chaos import losses
from dist_test._running import runs

_PROGRESS = re.compile(
    rb"(?i)(?<![a-z])(?:step|epoch|iter|iteration|batch|loss)['\"]?[\s:=#\[]{0,4}['\"]?"
    rb"(?:tensor\()?-?\d[\d.]*"
)
# Fewer may be settings that a program prints as it starts.
_FEWEST_STEPS = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Moment:
    """Comes once all replicas run, and then all of these hold.

    Attributes:
        on_log: Some replica has written this text.
        teller: This replica has logged half of its `steps`.
        after: This many seconds have passed since then.
        lasts: For how many seconds the victim ran with the others in the undisturbed run.
    """

    on_log: str | None = None
    teller: str | None = None
    steps: int = 0
    after: float = 0
    lasts: float

    def __str__(self) -> str:
        if self.teller:
            return f"once {self.teller} has logged {self.steps // 2} of its {self.steps} steps"
        delay = f"{durations.text(round(self.after, 1))} after" if self.after else "once"
        return f"{delay} {f'a replica logs {self.on_log!r}' if self.on_log else 'all replicas run'}"


class Steps:
    """Counts the training steps in a job's logs, and reads each line once."""

    def __init__(self) -> None:
        self._offsets: dict[Path, int] = {}
        self._seen: dict[str, set[int]] = {}

    def of(self, job: "dist_test.Job") -> dict[str, int]:
        """Lines with the same figures count once, as several ranks may write to one log."""
        for log in (each for each in job.save_logs() if each.main):
            figures = filter(None, map(_PROGRESS.findall, self._new_lines(log.path)))
            self._seen.setdefault(log.replica, set()).update(hash(tuple(one)) for one in figures)
        return {replica: len(seen) for replica, seen in self._seen.items()}

    def _new_lines(self, path: Path) -> Iterator[bytes]:
        """A progress bar ends its lines with a carriage return."""
        with path.open("rb") as file:
            offset = file.seek(self._offsets.get(path, 0))
            for chunk in file:
                whole = chunk[: max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1]
                self._offsets[path] = offset = offset + len(whole)
                yield from whole.splitlines()
                if whole != chunk:
                    return


class Baseline:
    """What the undisturbed run shows of a job's course."""

    def __init__(self) -> None:
        self._steps: dict[str, int] = {}

    def watch(self, live: runs.Live) -> dist_test.Diagnosis:
        """Is a check for `runs.run`."""
        diagnosis = live.wait()
        counts = Steps().of(live.job).items()
        self._steps = {replica: count for replica, count in counts if count >= _FEWEST_STEPS}
        return diagnosis

    def moment(
        self, run: dist_test.Diagnosis, loss: losses.Loss, on_log: str | None, after: float | None
    ) -> Moment:
        victim = next(each for each in run.replicas if loss.matches(each))
        lasts = _time_with_the_others(run, victim)
        if on_log or after is not None:
            return Moment(on_log=on_log, after=after or 0, lasts=lasts)
        # Replicas that train together keep step, and often only one of them logs.
        teller = max(
            self._steps, key=lambda name: (name == victim.name, self._steps[name]), default=None
        )
        if teller is None or (teller != victim.name and not _overlap(run, teller, victim)):
            return Moment(after=lasts / 2, lasts=lasts)
        return Moment(teller=teller, steps=self._steps[teller], lasts=lasts)


def _time_with_the_others(run: dist_test.Diagnosis, victim: dist_test.Replica) -> float:
    start, end = _last_run(run, victim)
    return max(end - max(start, run.started_at or 0), 0)


def _overlap(run: dist_test.Diagnosis, teller: str, victim: dist_test.Replica) -> bool:
    """Whether the victim ran in the middle of the teller's run. A Job's pods may take turns."""
    start, end = _last_run(run, victim)
    return (
        start <= sum(_last_run(run, next(r for r in run.replicas if r.name == teller))) / 2 <= end
    )


def _last_run(run: dist_test.Diagnosis, replica: dist_test.Replica) -> tuple[float, float]:
    ended_at = run.ended_at or 0
    spans = (each for each in reversed(replica.timeline) if each.state == "running")
    return next(((each.start, min(each.end or ended_at, ended_at)) for each in spans), (0, 0))
