"""Keeps track of the threads of the code under test, and moves the clock when all of them wait."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from dist_test._fast_forward import children, hurry, waits
from dist_test._fast_forward import lease as leases
from dist_test._fast_forward.waits import MICROSECONDS, Member, Wait

MAY_BE_COUNTING = (
    "It may be counting its waits, of which it has had fewer than at their true length."
)

# Longer than most launchers' own limits, and yet soon reached by one that polls.
_DEFAULT_TIME_LIMIT = 48 * 3600
# Real seconds. A waiting thread looks for itself this often, as long as others are running.
_FIRST_LOOK = 0.001
_LAST_LOOK = 0.05
# How often the scheduler looks at what cannot tell it that it has changed, as a subprocess.
_TICK = 0.005
# After so many, each reading of the clock takes a microsecond.
_READINGS_OF_AN_INSTANT = 10_000


@dataclasses.dataclass(frozen=True)
class Settings:
    """How a run is limited, and how it is told.

    Attributes:
        time_limit: The seconds of the cluster's time after which the code must be done.
            None stands for 48 hours.
        advice: Says how to raise that limit.
        give_up: Is told why the run cannot go on, on the scheduler's thread. The exception that
            it returns is raised in the first thread, and the other threads exit.
        warn: Is told why time passes no faster than real time.
        patience: The real seconds for which time stands still while the code is busy. After
            that it runs at its real pace, since the code may be busy waiting for it.
        read_clock: Reads a cluster of this process, whose clock a test may move by itself.
        before_raising: Is called on the first thread, with what `give_up` has returned.
        simulates_network: Reads from the cluster time out by its clock, as does kubectl, and a loop
            of requests that never sleeps uses up its time.
        hurry_after: After so many seconds, waits last ever longer than was asked, so that a loop
            soon comes to its own deadline. The limit then moves back, to 30 days at most.
    """

    time_limit: float | None
    advice: str
    give_up: Callable[[str], BaseException]
    warn: Callable[[str], object]
    patience: float = 10.0
    read_clock: Callable[[], float] | None = None
    before_raising: Callable[[BaseException], object] | None = None
    simulates_network: bool = False
    hurry_after: float | None = None


class _Local(threading.local):
    member: Member | None = None


class Scheduler:
    """Takes no lock, since a signal handler or a finalizer may wait in the middle of any call.

    Of the threads whose time has come it wakes one, and the next when all wait again. So their
    order does not depend on the machine.
    """

    def __init__(self, lease: leases.Lease, settings: Settings) -> None:
        self.cluster_address = lease.address
        self.children = children.Children()
        self.members: dict[threading.Thread, Member] = {}
        self.is_running = True
        self.simulates_network = settings.simulates_network
        self._lease = lease
        self._settings = settings
        self._local = _Local()
        self._bell = waits.Bell()
        self._turns = itertools.count(1)
        self._turn = 0  # Changes whenever a thread begins or ends a wait.
        self._settled_turn = -1  # The cluster has answered all that was sent before this turn.
        self._began = self._now = waits.microseconds(lease.now)
        time_limit = _DEFAULT_TIME_LIMIT if settings.time_limit is None else settings.time_limit
        self._allowance = round(time_limit * MICROSECONDS)
        self._limit = self._began + self._allowance
        self._rested_at = self._paced_to = waits.real_monotonic()
        self._most_modules = len(sys.modules)
        self._told = self._readings = self._spun_to = 0
        self._last_reads: list[Wait] | None = None
        self._hurry: hurry.Hurry | None = None
        if settings.hurry_after is not None:
            self._hurry = hurry.Hurry(self._began, round(settings.hurry_after * MICROSECONDS))
        self._is_jumping = False
        self._adopted: dict[int, Member] = {}
        self._warned_of: set[str] = set()
        self._first = self._local.member = self.enrol(threading.current_thread())
        self._thread = threading.Thread(target=self._run, name="fast-forward", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Lets the threads that still wait go on in real time."""
        self.is_running = False
        self._bell.ring()
        for member in list(self.members.values()):
            member.bell.ring()
        self._thread.join()

    def member(self) -> Member | None:
        """Returns the calling thread, unless it keeps real time."""
        if not self.is_running:
            return None
        if self._adopted and (member := self._adopted.pop(threading.get_ident(), None)):
            self._local.member, member.is_dormant = member, None
            self._turn = next(self._turns)
        return self._local.member

    def enrol(self, thread: threading.Thread) -> Member:
        """Counts a thread as running, from before its start."""
        member = self.members[thread] = Member(thread)
        return member

    def adopt(self, thread: threading.Thread, is_dormant: Callable[[], bool]) -> None:
        """Takes in an older thread, which joins at its next wait or reading of the clock."""
        if thread not in self.members and thread.ident is not None and thread.is_alive():
            member = Member(thread)
            member.is_adopted, member.is_dormant = True, is_dormant
            self.members[thread] = self._adopted[thread.ident] = member

    @contextlib.contextmanager
    def acting_as(self, member: Member | None) -> Iterator[None]:
        """Has the calling thread count as that member, or keep real time."""
        before, self._local.member = self._local.member, member
        try:
            yield
        finally:
            self._local.member = before

    def note_end(self, member: Member) -> None:
        member.has_ended = True
        self._bell.ring()

    def note_write(self, sort: str) -> None:
        """Is told of a request or a kubectl that changes something in the cluster."""
        if self._hurry:
            self._hurry.note_write(sort, self.now())

    def now(self) -> int:
        """Returns the cluster's time, in microseconds since the epoch."""
        read = self._settings.read_clock
        return max(self._now, self._spun_to, waits.microseconds(read()) if read else 0)

    def tell_time(self) -> int:
        """Returns `now` to the code under test, for which it must not stand still for ever.

        A loop that ends only once `now > deadline`, and has nothing left to sleep, would spin.
        """
        now = self.now()
        self._readings = self._readings + 1 if now == self._told else 0
        if self._readings > _READINGS_OF_AN_INSTANT:
            now = self._spun_to = now + 1
        self._told = now
        return now

    def deadline(self, seconds: float | None) -> int | None:
        if seconds is None or math.isinf(seconds):
            return None
        return self.now() + max(1, round(seconds * MICROSECONDS))

    def left(self, deadline: int | None) -> float | None:
        """Returns the seconds to a deadline, for a wait that goes on in real time."""
        return None if deadline is None else max(0, deadline - self._now) / MICROSECONDS

    def park(self, member: Member, wait: Wait) -> bool:
        """Blocks the calling thread. Returns False if the wait times out, or the run is over."""
        outer = member.wait  # A signal handler may wait in the middle of a wait.
        try:
            member.turn = self._turn = next(self._turns)
            member.wait = wait
            self._bell.ring()
            return self._block(member, wait)
        finally:
            # In this order: either the scheduler sees the new turn, or this thread sees the jump.
            member.wait, member.ending, self._turn = None, None, next(self._turns)
            while self._is_jumping:  # An event may arrive before the time at which it happened.
                member.bell.listen(_LAST_LOOK)
            member.wait = outer

    def _block(self, member: Member, wait: Wait) -> bool:
        look = _FIRST_LOOK if wait.is_ready else _LAST_LOOK
        while self.is_running or member.ending:
            member.bell.listen(look, wait.files)
            look = min(2 * look, _LAST_LOOK)
            ended, error = member.ending or (None, None)
            if ended is wait and error is not None:
                if member is self._first and self._settings.before_raising:
                    self._settings.before_raising(error)
                raise error
            if wait.is_over():
                return True
            if ended is wait and wait.deadline is not None and wait.deadline <= self._now:
                return False
            if ended is not None:  # Too late, or another thread took what it was woken for.
                member.ending = None
                self._bell.ring()
            if wait.real_deadline is not None and wait.real_deadline <= waits.real_monotonic():
                return False
        return False

    def _run(self) -> None:
        try:
            while self.is_running:
                if not self._take_turn():
                    self._keep_pace()
                    self._bell.listen(_TICK)
        except Exception as error:  # Whatever it is, no thread may be left waiting.
            if self.is_running:
                self._give_up(f"The cluster's clock can no longer be moved: {error!r}.")
                self.is_running = False

    def _take_turn(self) -> bool:
        """Wakes a thread or moves the clock. Returns False if something is still at work."""
        turn = self._turn
        waiting = self._waiting()
        if waiting is None:
            return False
        self._now = self.now()
        for member, wait in waiting:
            if wait.is_over():
                return self._wake(member, wait)
        for member, wait in waiting:
            if wait.deadline is not None and wait.deadline <= self._now:
                # What the cluster does at that very instant comes first.
                return self._settle(turn, waiting) or self._wake(member, wait)
        if any(wait.is_in_flight for _, wait in waiting):
            return False
        if self._settle(turn, waiting):
            return True
        followers = self._idle_followers()
        if followers is None or any(wait.is_over() for _, wait in waiting):
            return False
        self._is_jumping = True
        try:
            # The threads were not looked at all at once, so one may have run in between.
            return turn != self._turn or self._jump([wait for _, wait in waiting], followers)
        finally:
            self._is_jumping = False
            for member, _ in waiting:
                if member.wait is None:
                    member.bell.ring()

    def _waiting(self) -> list[tuple[Member, Wait]] | None:
        """Returns the waits, oldest first, or None if a thread is running."""
        found = []
        for member in list(self.members.values()):
            wait, is_dormant = member.wait, member.is_dormant
            if member.has_ended or (member.is_adopted and not member.thread.is_alive()):
                if member.thread.ident is not None:
                    member.thread.join(_TICK)
                if member.thread.is_alive():
                    return None
                del self.members[member.thread]
                self._adopted.pop(member.thread.ident or 0, None)
            elif wait is not None and member.ending is None:
                found.append((member, wait))
            elif is_dormant is None or not is_dormant():
                return None
        return sorted(found, key=lambda each: each[0].turn)

    def _settle(self, turn: int, waiting: list[tuple[Member, Wait]]) -> bool:
        """Lets the cluster answer what was sent. Returns False if there was no need."""
        is_only_sleep = not any(wait.is_ready or wait.files for _, wait in waiting)
        if self._settled_turn == turn or (is_only_sleep and not self.children):
            return False
        # A socket must not time out because the cluster is slow to come to rest.
        timed = [(wait, wait.real_deadline) for _, wait in waiting if wait.real_deadline]
        began = waits.real_monotonic()
        for wait, _ in timed:
            wait.real_deadline = math.inf
        self._move(0)
        for wait, deadline in timed:
            wait.real_deadline = deadline + waits.real_monotonic() - began
        self._settled_turn = turn
        return True

    def _idle_followers(self) -> list[children.Follower] | None:
        """Returns None unless all subprocesses sleep on while the cluster sends what it has."""
        if not (followers := self.children.followers()):
            return followers
        self._move(0)
        return followers if followers == self.children.followers() else None

    def _jump(self, blocked: list[Wait], followers: list[children.Follower]) -> bool:
        deadlines = [wait.deadline for wait in blocked if wait.deadline is not None]
        deadlines += [each.deadline for each in followers if each.deadline is not None]
        clients = len({id(wait.client) for wait in blocked if wait.client is not None})
        is_reading = bool(clients or followers) or any(wait.reads_cluster for wait in blocked)
        if min(deadlines, default=math.inf) <= self._now:
            return self._time_out(followers)
        if self._now >= self._limit:
            return self._enforce_limit(blocked)
        if not (deadlines or is_reading) and not self._is_out_of_patience():
            return False  # Time cannot end these waits, but a signal or an unknown thread may.
        start, due = self._now, min([*deadlines, self._limit])
        least = self._hurry.shortest_wait_ends(self.members, start) if self._hurry else start
        is_at_rest = self._move(
            max(due, least) if due < self._limit else due,
            seen=self._lease.revision if is_reading else None,
            clients=clients,
            followers=len(followers),
            has_socket_timeout=any(wait.real_deadline is not None for wait in blocked),
        )
        asked_until = min(self._now, due)
        if is_at_rest and is_reading and not clients and start < self._now < least:
            # The server ends a watch, so a loop of watches has no timer that could be made longer.
            is_at_rest = self._move(min([least, *_strict_deadlines(blocked, followers)]))
        if is_at_rest:
            self._rested_at = self._paced_to = waits.real_monotonic()
        if self._hurry and (deadlines or is_reading):
            spared = self._now - start - self._hurry.counted(start, asked_until)
            self._limit = min(self._limit + spared, max(self._limit, self._began + hurry.LIMIT))
        return is_at_rest

    def _time_out(self, followers: list[children.Follower]) -> bool:
        if not self.simulates_network:
            return self._stand_still("kubectl has reached its --timeout")
        for each in followers:
            if each.deadline is not None and each.deadline <= self._now:
                each.time_out()
        return False

    def _may_be_counting(self) -> bool:
        """Whether a loop may have met the limit only because its waits were drawn out."""
        if self._hurry is None or self._limit < self._began + hurry.LIMIT:
            return False  # The waits that it asked for add up to the limit.
        return self._hurry.has_met_a_counter(self.members, self._now)

    def _enforce_limit(self, blocked: list[Wait]) -> bool:
        if self._last_reads is None:  # The code may count on a socket's timeout to end its wait.
            self._last_reads = [wait for wait in blocked if wait.real_deadline is not None]
        if any(wait in blocked for wait in self._last_reads):
            return self._stand_still("Only a socket's timeout can end this wait")
        hours = (self._now - self._began) / MICROSECONDS / 3600
        reason = f"The code under test still waits after {hours:g} h of the cluster's time."
        doubts = [MAY_BE_COUNTING] if self._may_be_counting() else []
        self._give_up(reason, self._settings.advice, *doubts)
        self._limit, self._last_reads = self._now + self._allowance, None  # Its clean-up may wait.
        return True

    def _stand_still(self, reason: str) -> bool:
        if self._is_news(reason):
            self._settings.warn(f"{reason}, and that runs in real time.")
        self._rested_at = self._paced_to = waits.real_monotonic()
        return False

    def _move(self, until: int, **conditions: Any) -> bool:
        began = waits.real_monotonic()
        is_at_rest = self._lease.move(until / MICROSECONDS, **conditions)
        self._now = max(self._now, waits.microseconds(self._lease.now))
        if is_at_rest and not self._is_out_of_patience(at=began):
            # The cluster's work does not use up the patience with the code under test.
            self._rested_at += waits.real_monotonic() - began
        return is_at_rest

    def _is_out_of_patience(self, at: float | None = None) -> bool:
        return (at or waits.real_monotonic()) - self._rested_at > self._settings.patience

    def _keep_pace(self) -> None:
        """Lets time pass as it really does, once the code has been busy for too long."""
        real_now = waits.real_monotonic()
        if (modules := len(sys.modules)) > self._most_modules:
            # Imports can take long on a cold or crowded machine, but they wait for no clock.
            self._most_modules, self._rested_at = modules, real_now
        if not self._is_out_of_patience():
            self._paced_to = real_now
        if real_now - self._paced_to < _LAST_LOOK:
            return
        if self._is_news("busy"):
            self._settings.warn(self._why_busy())
        self._move(self.now() + round((real_now - self._paced_to) * MICROSECONDS))
        self._paced_to = real_now
        for member in list(self.members.values()):
            wait = member.wait
            if wait is not None and wait.deadline is not None and wait.deadline <= self._now:
                self._wake(member, wait)

    def _why_busy(self) -> str:
        busy = [
            member.place()
            for member in list(self.members.values())
            if not member.is_dormant and ((wait := member.wait) is None or wait.is_in_flight)
        ]
        names = ", and ".join([*self.children.names(), *busy]) or "a client of the cluster"
        return (
            f"Time has stood still for {self._settings.patience:g} s because of {names}. "
            "It now runs at its real pace, until the code under test only waits."
        )

    def _wake(self, member: Member, wait: Wait, error: BaseException | None = None) -> bool:
        member.ending = wait, error
        member.bell.ring()
        return True

    def _is_news(self, topic: str) -> bool:
        is_news = topic not in self._warned_of
        self._warned_of.add(topic)
        return is_news

    def _give_up(self, reason: str, *advice: str) -> None:
        blocked = [
            (member, wait)
            for member in list(self.members.values())
            if (wait := member.wait) is not None and not wait.is_for_work
        ]
        places = [f"  {place}" for member, _ in blocked for place in member.places_of_wait()]
        error = self._settings.give_up("\n".join([reason, *places, *advice]))
        for member, wait in blocked:
            self._wake(member, wait, error if member is self._first else SystemExit())


def _strict_deadlines(blocked: list[Wait], followers: list[children.Follower]) -> list[int]:
    """Returns those that would end a read with a timeout, although its answer had come in time."""
    deadlines = [each.deadline for each in followers]
    deadlines += [wait.deadline for wait in blocked if wait.is_selector or followers]
    return [each for each in deadlines if each is not None]
