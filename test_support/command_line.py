"""Runs the project's programs as processes, as a shell would."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

# Taken at import, as a test may change the working directory.
_PYTHON_PATH = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)

PYTEST = (sys.executable, "-m", "pytest", "-p", "test_support.quick")


def environment(**variables: str) -> dict[str, str]:
    """Returns variables under which a new Python imports what this one can."""
    return {**os.environ, "PYTHONPATH": _PYTHON_PATH, **variables}


@contextlib.contextmanager
def started(
    *arguments: object, module: str = "dist_test", env: Mapping[str, str] = {}, **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Runs `python -m MODULE` with its output in pipes, and kills it if it outlives the block."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    streams: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    with subprocess.Popen(
        command, env=environment(**env), text=True, **streams | options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream: IO[str], text: str) -> str:
    """Returns the lines up to the first that holds `text`."""
    lines = []
    for line in stream:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"The output ended without {text!r}:\n{''.join(lines)}")
