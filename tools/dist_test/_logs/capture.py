"""Decides which of a job's logs to copy, and when."""

import asyncio
import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path

from _dist_test_formats import temporary
from dist_test._api import containers, objects, transport
from dist_test._kinds import kind
from dist_test._logs import folders, log_copy, pool, source
from dist_test._values import Object

# With no folder to fill, further logs that were not followed and ended well are fetched only when
# they are asked for, or their pod is about to go.
_MOST_EAGER_SUCCESSES = 512
_MOST_FETCHES_ON_DEMAND = 16
_MOST_NAMES = 3
_FAILED, _LEAVING, _RUNNING, _SUCCEEDED, _FOLLOWED = range(5)


@dataclasses.dataclass(frozen=True, eq=False)
class AttemptLog:
    """The log of one attempt of one container.

    Attributes:
        attempt: Counts from 0 across the pods of a replica.
    """

    identity: kind.Identity
    pod: str
    container: str
    attempt: int
    is_main: bool
    copy: log_copy.Copy

    @property
    def title(self) -> str:
        return self.identity.replica + ("" if self.is_main else f"/{self.container}")

    @property
    def file_name(self) -> Path:
        replica, container = (
            folders.as_file_name(name) for name in (self.identity.replica, self.container)
        )
        return Path(replica, f"{container}.{self.attempt}.log")

    @property
    def sort_key(self) -> tuple[str, int, str, bool, str, int]:
        who = self.identity
        return who.role, who.index or 0, who.replica, self.is_main, self.container, self.attempt


class Capture:
    """The logs of one job.

    Attributes:
        locate: Turns a log's `file_name` into its path. Without it the files are temporary.
    """

    def __init__(
        self,
        api: transport.Transport,
        chores: pool.Pool,
        locate: Callable[[Path], Path] | None,
        on_pod: Callable[[Object], None],
        count_pods: Callable[[], int],
    ) -> None:
        self.entries: list[AttemptLog] = []
        self.locate = locate
        self._api = api
        self._pool = chores
        self._on_pod = on_pod
        self._count_pods = count_pods
        self._temporary: temporary.Folder | None = None
        self._is_on = False
        self._by_attempt: dict[tuple[str, str, int], AttemptLog] = {}
        # Of each pod, the attempts that its status can still show.
        self._recent: dict[str, list[AttemptLog]] = {}
        self._first_attempt: dict[tuple[str, str], int] = {}
        self._attempts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._followed: dict[AttemptLog, None] = {}
        self._leaving: set[str] = set()
        self._successes: set[AttemptLog] = set()
        self._deferred: set[AttemptLog] = set()  # A verdict does not wait for these.
        self._unseen: collections.Counter[str] = collections.Counter()
        self._settling: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        """Begins to copy logs without being asked."""
        if not self._is_on:
            self._is_on = True
            for entry in self.entries:
                self._schedule(entry)

    def pause(self) -> None:
        """Takes on no more, but goes on with what is followed."""
        self._is_on = False

    def close(self) -> None:
        """Also forgets the copies, which refer back to it and would wait for the collector."""
        self.pause()
        for entry in self.entries:
            entry.copy.close()
        self.entries, self._by_attempt, self._recent, self._followed = [], {}, {}, {}
        self._successes, self._deferred = set(), set()
        if self._temporary is not None:
            self._temporary.remove()

    def note(
        self,
        pod: Object,
        identity: kind.Identity,
        main: str,
        changed: Iterable[containers.Attempt],
        *,
        gone: bool,
    ) -> None:
        """Takes a newer state of a pod, with the attempts that have begun or ended."""
        uid = objects.uid(pod)
        recent = self._recent.setdefault(uid, [])
        for entry in recent:
            entry.copy.note(pod)
        for attempt in changed:
            entry = self.find(uid, attempt) or self._add(pod, identity, main, attempt)
            entry.copy.has_ended |= attempt.has_ended
            self._schedule(entry)
        newest = {each.container: each.copy.source.number for each in recent}
        for entry in list(recent):
            is_past = entry.copy.source.number < newest[entry.container] - 1
            if is_past:
                recent.remove(entry)
            if entry.copy.is_misled or (is_past and not entry.copy.has_ended):
                entry.copy.has_ended |= is_past
                self._schedule(entry)
        if gone or (objects.is_terminating(pod) and uid not in self._leaving):
            self._leaving.add(uid)
            for entry in recent:
                self._note_leaving(entry, gone=gone)

    def followed(self) -> list[AttemptLog]:
        self._followed = {each: None for each in self._followed if each.copy.is_followed}
        return list(self._followed)

    def find(self, pod_uid: str, attempt: containers.Attempt) -> AttemptLog | None:
        return self._by_attempt.get((pod_uid, attempt.container, attempt.number))

    async def refresh(self, entries: Iterable[AttemptLog], *, but_followed: bool = False) -> None:
        """Brings these copies up to date."""
        pending = iter([entry.copy for entry in entries if not entry.copy.is_done])

        async def work() -> None:
            for copy in pending:
                if not (but_followed and copy.is_followed and not copy.has_ended):
                    await copy.fetch()

        await asyncio.gather(*(work() for _ in range(_MOST_FETCHES_ON_DEMAND)))

    async def settle(self) -> None:
        """Finds out which logs have a gap. The work goes on if the caller stops waiting."""
        unsure = [
            entry
            for entry in (self.entries if self._is_on else ())
            if entry.copy.gap
            or (
                entry.copy.is_in_doubt
                and (entry not in self._deferred or entry.copy.source.is_gone)
            )
        ]
        work = asyncio.create_task(self.refresh(unsure))
        self._settling.add(work)
        work.add_done_callback(self._settling.discard)
        await asyncio.shield(work)

    def warnings(self) -> tuple[str, ...]:
        """Says which logs are known not to be whole, in a few lines however many they are."""
        lacking = sorted((each for each in self.entries if each.copy.gap), key=lambda e: e.sort_key)
        lines = []
        for words, has_lines in (("cannot be read", False), ("is not whole", True)):
            if alike := [each for each in lacking if bool(each.copy.size) == has_lines]:
                first, others = alike[0], [each.title for each in alike[1:]]
                line = f"The log of {first.title} {words}: {first.copy.gap}"
                lines.append(line + f". Nor are these whole: {_listed(others)}" * bool(others))
        if self._unseen and self._is_on:
            lines.append(
                f"The logs of earlier attempts of {_listed(sorted(self._unseen))} were gone before"
                f" they could be read ({self._unseen.total()} in all): a node keeps the last two"
            )
        return tuple(lines)

    def _add(
        self, pod: Object, identity: kind.Identity, main: str, attempt: containers.Attempt
    ) -> AttemptLog:
        uid, name = objects.uid(pod), attempt.container
        series = (identity.replica, name)
        number = (
            self._first_attempt.setdefault((uid, name), self._attempts[series]) + attempt.number
        )
        origin = source.Source(pod, attempt, self._on_pod)
        path = functools.partial(self._path, len(self.entries))
        copy = log_copy.Copy(self._api, self._pool.clock, origin, path)
        entry = AttemptLog(identity, objects.name(pod), name, number, name == main, copy)
        if number > self._attempts[series]:
            self._unseen[entry.title] += number - self._attempts[series]
        self._attempts[series] = max(self._attempts[series], number + 1)
        self.entries.append(entry)
        self._recent[uid].append(entry)
        self._by_attempt[uid, name, attempt.number] = entry
        return entry

    def _path(self, position: int) -> Path:
        if self.locate is not None:
            return self.locate(self.entries[position].file_name)
        if self._temporary is None:
            self._temporary = temporary.Folder()
        return self._temporary.path / f"{position}.log"  # A folder for each replica would be slow.

    def _schedule(self, entry: AttemptLog) -> None:
        copy = entry.copy
        if not self._is_on or copy.is_done:
            return
        if not copy.has_ended:
            main_first = (_RUNNING, (not entry.is_main, entry.sort_key))
            self._pool.add(main_first, functools.partial(self._follow, entry), follows=True)
            return
        if (attempt := copy.source.attempt) is None or attempt.has_failed:
            self._queue_fetch(_FAILED, entry)
        elif copy.follower is not None:
            self._queue_fetch(_FOLLOWED, entry)
        elif self.locate is not None:
            self._queue_fetch(_SUCCEEDED, entry)
        else:
            self._schedule_success(entry)

    def _schedule_success(self, entry: AttemptLog) -> None:
        is_large = self._count_pods() > _MOST_EAGER_SUCCESSES
        has_room = len(self._successes) < _MOST_EAGER_SUCCESSES
        if is_large or not has_room:
            self._deferred.add(entry)
        # Init containers end first, and in a large job would leave no room for the main ones.
        if has_room and (entry.is_main or not is_large):
            self._successes.add(entry)
            self._queue_fetch(_SUCCEEDED, entry)

    def _queue_fetch(self, urgency: int, entry: AttemptLog) -> None:
        self._pool.add((urgency, entry.sort_key), functools.partial(self._fetch, entry))

    def _note_leaving(self, entry: AttemptLog, *, gone: bool) -> None:
        copy = entry.copy
        copy.has_ended |= gone
        copy.source.is_gone |= gone
        # Once the pod is gone, a fetch only finishes the stream, or marks the gap in the file.
        is_of_use = copy.is_followed or self.locate is not None if gone else not copy.is_followed
        if self._is_on and is_of_use and not copy.is_done:
            self._queue_fetch(_LEAVING, entry)

    async def _fetch(self, entry: AttemptLog) -> None:
        if self._is_on:
            await entry.copy.fetch()

    async def _follow(self, entry: AttemptLog) -> None:
        copy = entry.copy
        if self._is_on and not (copy.is_done or copy.has_ended or copy.is_followed):
            opened = asyncio.Event()
            self._pool.count_follower(copy.follow(opened))
            self._followed[entry] = None
            await opened.wait()


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else shown
