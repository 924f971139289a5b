"""Shows a wait on stderr: as a live table on a terminal, and as plain lines elsewhere."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

import dist_test
from _dist_test_formats import durations
from dist_test._cli import console as consoles
from dist_test._running import runs

_LINE_SECONDS = 2
_LAST_LINES_SECONDS = 3
_HEARTBEAT_SECONDS = 60  # Some CI systems end a step that prints nothing for long.


class Display(runs.RunListener):
    """Tells the user how a run goes. Runs that share a terminal must set `live` to False."""

    def __init__(self, console: consoles.Console, *, live: bool = True) -> None:
        self._console = console
        self._live = live and console.is_interactive
        self._has_told_local_changes = False

    def note(self, message: str) -> None:
        self._console.progress(message)

    def ran_locally(self, job: "dist_test.Job") -> None:
        """Processes get other addresses and paths than the manifest says. One example will do."""
        if self._has_told_local_changes:
            return
        if event := next((one for one in job.events() if one.reason == "RunningLocally"), None):
            self._has_told_local_changes = True
            self.note(f"For example, in {event.about}: {event.message}")

    @contextlib.contextmanager
    def watching(self, job: "dist_test.Job") -> Iterator[Callable[[dist_test.Progress], object]]:
        if not self._live:
            yield _Lines(self._console, job.name).show
            return
        from dist_test._cli import replica_table  # rich takes long to import.

        with replica_table.shown(self._console, f"{job.kind} {job.name}") as show:
            yield show


class LogDisplay(Display):
    """Also prints the replicas' logs.

    In simulated time it must do so `afterwards`, as a second waiter would move the clock too.
    """

    def __init__(self, console: consoles.Console, *, afterwards: bool) -> None:
        super().__init__(console, live=False)
        self._afterwards = afterwards

    @contextlib.contextmanager
    def watching(self, job: "dist_test.Job") -> Iterator[Callable[[dist_test.Progress], object]]:
        follower = threading.Thread(target=self._follow, args=[job], name="logs", daemon=True)
        if not self._afterwards:
            follower.start()
        try:
            with super().watching(job) as show:
                yield show
        finally:
            if self._afterwards:
                self._follow(job)
            else:
                follower.join(_LAST_LINES_SECONDS)  # After a timeout, it ends with the job.

    def _follow(self, job: "dist_test.Job") -> None:
        # Log trouble never changes a verdict, and the wait reports a lost cluster itself.
        with contextlib.suppress(Exception):
            for line in job.follow_logs(timeout=0 if self._afterwards else None):
                self._console.progress(str(line))


class _Lines:
    """Prints each new phase, but spaces out the lines in between: a job may have 5,000 replicas."""

    def __init__(self, console: consoles.Console, name: str) -> None:
        self._console = console
        self._name = name
        self._shown: dist_test.Progress | None = None
        self._shown_at = -math.inf

    def show(self, progress: dist_test.Progress) -> None:
        shown = self._shown
        if shown and shown.phase == progress.phase:
            pause = _HEARTBEAT_SECONDS if shown.summary == progress.summary else _LINE_SECONDS
            if time.monotonic() - self._shown_at < pause:
                return
        self._shown, self._shown_at = progress, time.monotonic()
        elapsed = durations.text(progress.elapsed)
        self._console.progress(f"[{elapsed:>6}] {self._name}: {progress.summary}")
