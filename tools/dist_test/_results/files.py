"""Writes result files so that a reader sees the old file or the new one, never a part."""

import json
import os
import uuid
from pathlib import Path


def write(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Writes a file atomically, and makes its folder if need be. Raises OSError."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(data)  # A pipe or /dev/null must not be replaced by a file.
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def as_json(value: object) -> str:
    """Returns indented JSON in ASCII, which is as safe on a terminal as in a file."""
    return json.dumps(value, indent=2) + "\n"
