"""Lets a file that came through a pipe be read more than once."""

import os
import sys
from pathlib import Path

from _dist_test_formats import encoding, temporary


class Pipes:
    """Keeps what came through pipes such as `<(...)` and /dev/stdin, which can be read only once.

    The copies are temporary files, so that other processes can read them. They go with this object.
    """

    def __init__(self) -> None:
        self._copies: dict[str, tuple[temporary.Folder, Path]] = {}

    def rereadable(self, path: str, *, dash_is_stdin: bool = False) -> str:
        """Returns the path of a pipe's copy, and any other path as it is. Raises FormatError."""
        if path not in self._copies:
            if path == "-" and dash_is_stdin:
                text = encoding.read_stream(sys.stdin.buffer, "<stdin>") if sys.stdin else ""
            elif _is_a_stream(path):
                text = encoding.read_file(path)
            else:
                return path
            folder = temporary.Folder()
            # The name stays, as its extension can mark a template.
            (copy := folder.path / Path(path).name).write_text(text, encoding="utf-8")
            self._copies[path] = folder, copy
        return str(self._copies[path][1])


def _is_a_stream(path: str) -> bool:
    # Unlike Path's methods, `exists` raises no error for a name that is too long.
    return os.path.exists(path) and (Path(path).is_fifo() or Path(path).is_char_device())  # noqa: PTH110
