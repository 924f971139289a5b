"""Has `time` and `datetime` go by the cluster's clock."""

from __future__ import annotations

import datetime
import functools
import math
import sys
import time
from typing import Any

from dist_test._fast_forward import heap
from dist_test._fast_forward import patches as patching
from dist_test._fast_forward import scheduler as schedulers
from dist_test._fast_forward.patches import Function
from dist_test._fast_forward.waits import MICROSECONDS, Wait

_ESCAPES = ("time", "perf_counter", "sleep")
# As `default_factory=datetime.now` keeps one.
_KEPT_METHODS = heap.DatetimeMethods()


def install(patches: patching.Patches, scheduler: schedulers.Scheduler) -> None:
    if timing := sys.modules.get("_pytest.timing"):  # pytest's durations, on the test's thread.
        for name in _ESCAPES:
            patches.attribute(timing, name, patching.original)
    if time_machine := sys.modules.get("_time_machine"):
        patches.attribute(time_machine, "patch", lambda _: _refuse_time_machine)
    for name in ("time", "monotonic", "perf_counter"):
        # From a whole second, so that differences round the same way in every run.
        start = math.ceil(getattr(time, name)()) * MICROSECONDS
        offset = 0 if name == "time" else start - scheduler.now()
        patches.builtin(getattr(time, name), functools.partial(_seconds, scheduler, offset))
        patches.builtin(getattr(time, f"{name}_ns"), functools.partial(_nanos, scheduler, offset))
    for convert in (time.gmtime, time.localtime, time.ctime):
        patches.builtin(convert, _converter)
    patches.builtin(time.strftime, lambda real: lambda form, *at: real(form, *at or _local()))
    patches.builtin(time.asctime, lambda real: lambda *at: real(*at or _local()))
    patches.builtin(time.sleep, functools.partial(_sleep, scheduler))
    _install_datetime(patches, scheduler)


def _refuse_time_machine() -> None:
    raise RuntimeError("time-machine cannot travel under fast-forward, which has the clock.")


def _seconds(scheduler: schedulers.Scheduler, offset: int, real: Function) -> Function:
    return lambda: (scheduler.tell_time() + offset) / MICROSECONDS if scheduler.member() else real()


def _nanos(scheduler: schedulers.Scheduler, offset: int, real: Function) -> Function:
    return lambda: (scheduler.tell_time() + offset) * 1000 if scheduler.member() else real()


def _converter(real: Function) -> Function:
    return lambda seconds=None: real(time.time() if seconds is None else seconds)


def _local() -> list[time.struct_time]:
    return [time.localtime()]


def _sleep(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def sleep(seconds: float) -> None:
        member = scheduler.member()
        if member is None or not hasattr(seconds, "__float__") or not 0 < seconds < math.inf:
            real(seconds)
            return
        deadline = scheduler.deadline(float(seconds))
        scheduler.park(member, Wait(deadline=deadline))
        if left := scheduler.left(deadline):
            real(left)

    return sleep


def _install_datetime(patches: patching.Patches, scheduler: schedulers.Scheduler) -> None:
    def now(cls: Any, real: Function, tz: datetime.tzinfo | None = None) -> Any:
        if scheduler.member() is None:
            return real(tz)
        return cls.fromtimestamp(scheduler.tell_time() / MICROSECONDS, tz)

    def utcnow(cls: Any, real: Function) -> Any:
        if scheduler.member() is None:
            return real()
        return now(cls, real, datetime.timezone.utc).replace(tzinfo=None)  # noqa: UP017

    def today(cls: Any, real: Function) -> Any:
        return cls.fromtimestamp(time.time())

    readers: dict[str, Function] = {"now": now, "utcnow": utcnow, "today": today}
    for held in _KEPT_METHODS.find():
        if held.__name__ in readers:
            reader = functools.partial(readers[held.__name__], held.__self__)
            patches.builtin(held, functools.partial(functools.partial, reader))
    for name, read in readers.items():
        owner = datetime.date if name == "today" else datetime.datetime
        if name in vars(owner):
            patches.attribute(owner, name, functools.partial(_class_method, owner, read))


def _class_method(owner: type, read: Function, real: Function) -> Any:
    name = real.__name__
    built_in = vars(owner)[name]

    def method(cls: type, *args: Any, **kwargs: Any) -> Any:
        if (current := vars(owner)[name]) is not replacement:  # It was kept beyond this run.
            return current.__get__(None, cls)(*args, **kwargs)
        return read(cls, built_in.__get__(None, cls), *args, **kwargs)

    method.__name__ = name
    replacement: Any = classmethod(method)
    return replacement
