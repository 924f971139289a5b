"""Tells the scheduler of each subprocess, and of the waits for its output and its end."""

from __future__ import annotations

import functools
import io
import os
import re
import select
import subprocess
import weakref
from typing import Any

from dist_test._fast_forward import children, waits
from dist_test._fast_forward import patches as patching
from dist_test._fast_forward import scheduler as schedulers
from dist_test._fast_forward.patches import Function

# The words with which kubectl or Helm makes or removes a job.
_WRITE = re.compile(r"\b(create|apply|run|replace|patch|delete|install|upgrade|uninstall)\b")


def install(patches: patching.Patches, scheduler: schedulers.Scheduler) -> None:
    if not hasattr(subprocess.Popen, "_execute_child"):  # The test has put a mock in its place.
        return
    patches.attribute(subprocess.Popen, "_execute_child", functools.partial(_execute, scheduler))
    patches.attribute(subprocess.Popen, "wait", functools.partial(_wait, scheduler))
    if hasattr(os, "waitid"):
        patches.builtin(os.waitpid, functools.partial(_waitpid, scheduler))


def _execute(scheduler: schedulers.Scheduler, real: Function) -> Function:
    def execute(process: Any, *args: Any, **kwargs: Any) -> None:
        real(process, *args, **kwargs)
        if scheduler.member() is None:
            return
        scheduler.children.add(process, scheduler.now())
        if write := _WRITE.search(str(process.args)):
            scheduler.note_write(write[0])
        for stream in (process.stdout, process.stderr):
            buffered = getattr(stream, "buffer", stream)
            if isinstance(pipe := getattr(buffered, "raw", buffered), io.FileIO):
                _announce_reads(scheduler, pipe)

    return execute


def _announce_reads(scheduler: schedulers.Scheduler, pipe: io.FileIO) -> None:
    """Gives the pipe methods of its own, which the buffer above it then calls."""
    reference = weakref.ref(pipe)  # A cycle would keep it open.

    def when_readable(real: Function, *args: Any) -> Any:
        file: Any = reference()
        if (member := scheduler.member()) and os.get_blocking(file.fileno()):
            wait = waits.Wait(files={file.fileno(): select.POLLIN})
            if not wait.is_over():
                scheduler.park(member, wait)
        return real(file, *args)

    def readall() -> bytes | None:
        chunks = []
        while chunk := when_readable(io.FileIO.read, io.DEFAULT_BUFFER_SIZE):
            chunks.append(chunk)
        return b"".join(chunks) if chunks else chunk

    def read(size: int | None = -1) -> Any:
        return readall() if size is None or size < 0 else when_readable(io.FileIO.read, size)

    readinto = functools.partial(when_readable, io.FileIO.readinto)
    vars(pipe).update(read=read, readall=readall, readinto=readinto)


def _wait(scheduler: schedulers.Scheduler, real: Function) -> Function:
    """With a timeout it would sleep in a loop, and so move the clock by chance."""

    def wait(process: subprocess.Popen[Any], timeout: float | None = None) -> Any:
        member = scheduler.member()
        if member is None or process.poll() is not None or not (timeout is None or timeout > 0):
            return real(process, timeout)
        ending = waits.Wait(
            lambda: process.poll() is not None, deadline=scheduler.deadline(timeout)
        )
        ending.is_in_flight = not scheduler.children.has(process.pid)
        if not scheduler.park(member, ending) and scheduler.is_running:
            raise subprocess.TimeoutExpired(process.args, timeout or 0)
        return real(process, scheduler.left(ending.deadline))

    return wait


def _waitpid(scheduler: schedulers.Scheduler, real: Function) -> Function:
    """asyncio has a thread wait in it for each subprocess."""

    def waitpid(pid: int, options: int) -> Any:
        if (member := scheduler.member()) and pid > 0 and not options:
            wait = waits.Wait(functools.partial(children.has_exited, pid))
            wait.is_in_flight = not scheduler.children.has(pid)
            scheduler.park(member, wait)
        return real(pid, options)

    return waitpid
