"""The files that pytest's options name."""

from pathlib import Path

import pytest

from _dist_test_formats import documents

_PIPES = pytest.StashKey[documents.Pipes]()


def path(config: pytest.Config, option: str) -> Path | None:
    """Returns a path that every test can read, even if the option names a pipe."""
    if not (typed := config.getoption(option)):
        return None
    named = config.invocation_params.dir / Path(typed).expanduser()
    return Path(config.stash.setdefault(_PIPES, documents.Pipes()).rereadable(str(named)))
