"""What all the jobs of one connection share."""

import contextlib
import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence

from dist_test._api import access, background, clock, command_lines, discovery, informers, transport
from dist_test._kinds import catalog, kind
from dist_test._logs import pool
from dist_test._process import termination
from dist_test._values import Object

_logger = logging.getLogger("dist_test")

_LONGEST_WATCH = 20  # Seconds.


class Session:
    """The connection to one cluster, with its watches and clock. It lives on the background loop.

    Attributes:
        commands: Spells the commands that users are told to run against this cluster.
        closers: What to call when the connection closes.
    """

    def __init__(
        self,
        credentials: access.Credentials,
        commands: command_lines.CommandLines,
        kinds: Sequence[kind.JobKind],
        patience: float,
    ) -> None:
        self.commands = commands
        self.api = transport.Transport(credentials, patience)
        self.discovery = discovery.Discovery(self.api)
        self.informers = informers.Informers(self.api, _watch_seconds(patience))
        self.clock = clock.Clock(self.api, self.informers)
        self.log_pool = pool.Pool(self.clock)
        self.catalog = catalog.Catalog(kinds)
        self.closers: dict[Callable[[], None], None] = {}

    async def close(self) -> None:
        for closer in list(self.closers):
            closer()
        await self.api.close()

    def deletion_command(self, jobs: Sequence[Object], *flags: str) -> str:
        """Returns the command that deletes these jobs of one namespace, with their companions."""
        words = ("dist-test", "delete", *map(self.catalog.reference, jobs), *flags)
        return self.commands.spell(*words, namespace=jobs[0]["metadata"]["namespace"])

    async def as_served(self, job_kind: kind.JobKind, api_version: str) -> kind.JobKind | None:
        """Returns the kind in that version, or None if the server is found not to have it."""
        if api_version == job_kind.resource.api_version and job_kind.plural:
            return job_kind
        resource = await self.discovery.find(api_version, job_kind.resource.kind)
        return job_kind.served_as(resource) if resource else None


class Connection:
    """The callers' hold on a session, which ends once none of them is left."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.background = background.Background(session.close)
        self._clean_ups: dict[threading.Event, threading.Thread] = {}
        # Garbage collection must not block. At exit the second waits, so temporary logs go.
        weakref.finalize(self, self.background.close, wait=False).atexit = False
        weakref.finalize(self.background, _close, weakref.ref(self.background))

    @contextlib.contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """Encloses a clean-up, which neither a signal nor another thread's `close` cuts short."""
        done = threading.Event()
        with termination.postponed(_logger.warning):
            try:
                self._clean_ups[done] = threading.current_thread()
                yield
            finally:
                self._clean_ups.pop(done, None)
                done.set()

    def close(self) -> None:
        try:
            for done, thread in self._clean_ups.copy().items():
                # A signal handler may call this amid its own thread's. A fork has no other threads.
                if thread is not threading.current_thread() and thread.is_alive():
                    done.wait()
        finally:
            self.background.close(wait=True)


def _watch_seconds(patience: float) -> int:
    """A dead watch is noticed well within the time that a dead server is given."""
    return round(min(max(patience / 6, 1), _LONGEST_WATCH))


def _close(reference: "weakref.ref[background.Background]") -> None:
    if (running := reference()) is not None:
        running.close(wait=True)
