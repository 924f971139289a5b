"""Settings for all of this repository's tests under plain pytest."""

from collections.abc import Generator

import pytest

from dist_test._process import collector


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol() -> Generator[None, object, object]:
    """The plugin does this only for its fixtures, and most tests here start their own cluster."""
    with collector.seldom():
        return (yield)
