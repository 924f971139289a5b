"""Writes result files so that a reader sees the old file or the new one, never a part."""

import json
import os
import uuid
from pathlib import Path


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


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Tells whether a path is such as a pipe or /dev/stdout, which must not be replaced."""
    if os.fspath(path).startswith(("/dev/std", "/dev/fd/")):  # It may lead to a shell's log file.
        return True
    return os.path.exists(path) and (Path(path).is_fifo() or Path(path).is_char_device())  # noqa: PTH110


def as_json(value: object) -> str:
    """Returns indented JSON in ASCII, which is as safe on a terminal as in a file."""
    return json.dumps(value, indent=2) + "\n"
