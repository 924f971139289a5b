"""The files that pytest's options name."""

from pathlib import Path

import pytest

from _dist_test_formats import piped_files

_PIPES = pytest.StashKey[piped_files.Pipes]()


def path(config: pytest.Config, option: str) -> Path | None:
    """Returns a path that every test can read, even if the option names a pipe."""
    if not (typed := config.getoption(option)):
        return None
    named = config.invocation_params.dir / Path(typed).expanduser()
    return Path(config.stash.setdefault(_PIPES, piped_files.Pipes()).rereadable(str(named)))
