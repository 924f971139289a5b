"""Writes result files: whole or not at all, and never over a file of the user's."""

import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from dist_test import _errors

HEAD_BYTES = 1 << 16


def check_replaceable(
    path: str | os.PathLike[str],
    is_ours: Callable[[bytes], object],
    advice: str,
    read: Callable[[str], bytes] | None = None,
) -> None:
    """Raises UsageError if writing to `path` would replace a file that dist-test did not write.

    Args:
        path: It may be missing, empty, a pipe or a device. A link is judged by what it leads to.
        is_ours: Tells from a file's first 64 KiB whether dist-test wrote it.
        advice: Ends the message, such as "name another --junit_path".
        read: Stands in for `head`, for a path that is not on this machine.
    """
    try:
        start = (read or head)(os.fspath(path))
    except OSError as error:
        reason = error.strerror or error
        raise _errors.UsageError(f"cannot write {path}: {reason}; {advice}") from None
    if start and not is_ours(start):
        raise _errors.UsageError(
            f"{path} exists, and dist-test did not write it; move it away, or {advice}"
        )


def head(path: str | os.PathLike[str]) -> bytes:
    """Returns the start of a file, or nothing if it is missing or a stream. Raises OSError."""
    if is_stream(path):
        return b""
    with contextlib.suppress(FileNotFoundError), Path(path).open("rb") as file:
        return file.read(HEAD_BYTES)
    return b""


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Writes a file atomically, and makes its folder if need be. Raises OSError."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if is_stream(path):
        with Path(path).open("ab") as stream:
            stream.write(data)
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(lock: Path, *, wait: bool = False) -> Iterator[bool]:
    """Tries to lock a file, which it makes and removes, and says if it could. Raises OSError."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    while True:
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW  # A link may lead to a file of the user's.
        with os.fdopen(os.open(lock, flags, 0o666), "ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                if not os.fstat(file.fileno()).st_nlink:  # Its last holder has removed it.
                    continue
            except BlockingIOError:
                break
            except OSError:  # Some network file systems have no locks.
                pass
            try:
                yield True
            finally:
                lock.unlink(missing_ok=True)
            return
    yield False


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Tells whether a path is such as a pipe or /dev/stdout, which must not be replaced."""
    if os.fspath(path).startswith(("/dev/std", "/dev/fd/")):  # It may lead to a shell's log file.
        return True
    return os.path.exists(path) and (Path(path).is_fifo() or Path(path).is_char_device())  # noqa: PTH110


def as_json(value: object) -> str:
    """Returns indented JSON in ASCII, which is as safe on a terminal as in a file."""
    return json.dumps(value, indent=2) + "\n"
