"""Reads where a container's Python processes are, from /proc and from their start-up hook.

It needs no right to ptrace. `programs/python_hook/dist_test_stacks.py` is the other side.
"""

import asyncio
import contextlib
import dataclasses
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node.local.programs import boot, linux
from fake_apiserver._node.local.programs.python_hook import dist_test_stacks as hook

# In real seconds. A process that has not answered after the first is in C code with the GIL. Only
# then is it safe to read its frames without that, as no thread can change them.
_TIME_TO_WATCH = 1
_TIME_TO_INSIST = 5
_POLL_PERIOD = 0.02

_VARIABLES = {
    "rank": (b"RANK", b"OMPI_COMM_WORLD_RANK", b"PMI_RANK"),
    "localRank": (b"LOCAL_RANK",),
    "worldSize": (b"WORLD_SIZE", b"OMPI_COMM_WORLD_SIZE", b"PMI_SIZE"),
}
_THREAD = re.compile(r"^(?:Current thread|Thread) 0x([0-9a-f]+).*\n((?:  .*\n)*)", re.MULTILINE)
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?+) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}))")
# Kernel functions in which a thread waits for time, a pipe, a child or a file's lock.
_LOCAL_WAIT = re.compile("nanosleep|pipe|wait_for_partner|do_wait|locks_|fcntl_setlk")


@dataclasses.dataclass(frozen=True)
class _Listener:
    """The hook's thread in one process. `main` is Python's number for the main thread."""

    pid: int
    thread: int
    main: int
    answers: BinaryIO


async def below(supervisor: int) -> list[Object]:
    """Describes each Python process among the descendants, parents first."""
    if sys.platform != "linux":
        return []
    found = await asyncio.to_thread(lambda: list(_pythons(supervisor, _children(), None)))
    return list(filter(None, await asyncio.gather(*(_describe(*each) for each in found))))


def _children() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid in sorted(int(each.name) for each in Path("/proc").iterdir() if each.name.isdecimal()):
        with contextlib.suppress(OSError):
            children.setdefault(int(_status(pid)["PPid"]), []).append(pid)
    return children


def _pythons(
    pid: int, children: dict[int, list[int]], parent: int | None
) -> Iterator[tuple[int, int | None]]:
    """Yields each with the id that the nearest Python above it has in the container."""
    for child in children.get(pid, ()):
        own_id = _own_id(_status(child)) if _is_python(child) else None
        if own_id is not None:
            yield child, parent
        yield from _pythons(child, children, own_id or parent)


def _is_python(pid: int) -> bool:
    """Leaves out dist-test's own programs, such as the stand-in for sshd."""
    try:
        is_ours = os.fsencode(boot.__file__) in Path(f"/proc/{pid}/cmdline").read_bytes()
        return not is_ours and "python" in Path(f"/proc/{pid}/exe").readlink().name
    except OSError:
        return False


async def _describe(pid: int, parent: int | None) -> Object | None:
    """Returns None if the process ends meanwhile."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as files:
        before = _status(pid)
        is_stopped = before["State"][0] in "Tt"
        listener = None if is_stopped else _listener(pid, files)
        if listener:
            linux.signal_thread(pid, listener.thread, hook.ASK)
        await asyncio.sleep(_TIME_TO_WATCH)
        after = _status(pid)
        state = _state(pid, after)
        switches = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        return {
            "pid": _own_id(after),
            "parent": parent,
            **_numbers(pid),
            "state": state,
            "isStill": state != "running" and all(before[key] == after[key] for key in switches),
            "threads": await _threads(listener) if listener else [],
        }
    return None


def _listener(pid: int, files: contextlib.ExitStack) -> _Listener | None:
    """A forked process also has the files of its ancestors, which name other threads."""
    threads = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            threads[_own_id(_status(pid, int(task.name)))] = int(task.name)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError, ValueError):
            if re.match(f"/(memfd:|dev/shm/){hook.FILE_NAME}", str(link.readlink())):
                file = files.enter_context(link.open("rb"))
                process, thread, main = map(int, file.readline().split())
                if threads.get(process) == pid and thread in threads:
                    file.seek(0, os.SEEK_END)
                    return _Listener(pid, threads[thread], main, file)
    return None


async def _threads(listener: _Listener) -> list[list[Object]]:
    """Returns the frames of each thread, the main thread first and the innermost frame first."""
    dump = listener.answers.read()
    if hook.END not in dump:
        dump += await _insist(listener)
    text = dump.partition(hook.END)[0].decode(errors="replace")
    threads = {int(ident, 16): _frames(lines) for ident, lines in _THREAD.findall(text)}
    if listener.main not in threads:  # faulthandler gives up after the newest 100.
        return []
    return [threads.pop(listener.main), *filter(None, threads.values())]


async def _insist(listener: _Listener) -> bytes:
    def is_held_up() -> bool:
        """The signal is blocked while its handler runs, and for good if it is the program's."""
        status = _status(listener.pid, listener.thread)
        return any(int(status[key], 16) >> (hook.INSIST - 1) & 1 for key in ("SigPnd", "SigBlk"))

    if is_held_up():
        return b""
    linux.signal_thread(listener.pid, listener.thread, hook.INSIST)
    dump = b""
    for _ in range(int(_TIME_TO_INSIST / _POLL_PERIOD)):
        await asyncio.sleep(_POLL_PERIOD)
        if (dump := dump + listener.answers.read()) and not is_held_up():
            return dump + listener.answers.read()
    return b""


def _frames(lines: str) -> list[Object]:
    def unescaped(text: str) -> str:
        return _ESCAPE.sub(lambda found: chr(int(found[found.lastindex or 0], 16)), text)

    def clean(text: str) -> str:
        return unescaped(text).encode(errors="replace").decode()

    return [
        {"file": clean(file), "line": int(line.strip("?") or 0), "function": clean(function)}
        for file, line, function in _FRAME.findall(lines)
        if not file.endswith(Path(hook.__file__).name)
    ]


def _state(pid: int, status: dict[str, str]) -> str:
    """Of the main thread. "waiting" is for a lock or a socket, and so perhaps for a peer."""
    by_letter = {"R": "running", "T": "stopped", "t": "stopped", "D": "sleeping"}
    with contextlib.suppress(OSError):
        if _LOCAL_WAIT.search(Path(f"/proc/{pid}/wchan").read_text()):
            by_letter["S"] = "sleeping"
    return by_letter.get(status["State"][0], "waiting")


def _numbers(pid: int) -> dict[str, int | None]:
    """Takes nothing else from the variables, which may hold credentials."""
    entries = (
        each.partition(b"=") for each in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    )
    numbers = {name: int(value) for name, _, value in entries if re.fullmatch(rb"\d{1,9}", value)}
    return {
        key: next((numbers[name] for name in names if name in numbers), None)
        for key, names in _VARIABLES.items()
    }


def _status(pid: int, thread: int | None = None) -> dict[str, str]:
    text = Path(f"/proc/{pid}/task/{thread or pid}/status").read_text(errors="replace")
    return {key: value for key, _, value in (line.partition(":\t") for line in text.splitlines())}


def _own_id(status: dict[str, str]) -> int:
    """Returns the id by which a process or a thread knows itself, in its PID namespace."""
    return int(status.get("NSpid", status["Pid"]).split()[-1])
