"""Runs a test on its cluster's clock."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from dist_test._fast_forward import lease, patches, scheduler, session
from dist_test._fixtures import escape

if TYPE_CHECKING:
    from dist_test._fixtures import exploring

_ADVICE = "If it is meant to wait longer, mark the test with fake_cluster(time_limit=...)."
_HOPELESS = 3  # After so many time limits, the test's report may never come.


@contextlib.contextmanager
def running(
    config: pytest.Config,
    kubeconfig: Path,
    read_clock: Callable[[], float],
    time_limit: float | None,
    failures: list[str],
    explored: "exploring.Run | None" = None,
) -> Iterator[None]:
    """Adds to `failures` what it raises in the test, since the code under test may catch that."""

    def give_up(reason: str) -> BaseException:
        failures.append(reason)
        if explored and not explored.gave_up:
            explored.gave_up = read_clock(), reason
        return pytest.fail.Exception(reason, pytrace=False)

    def insist(error: BaseException) -> None:
        if len(failures) > 1:  # The code has waited through a second limit.
            stack.callback(escape.raise_again_once_swallowed(error))
        if len(failures) == _HOPELESS:
            _print_at_once(config, f"{failures[0]}\nIt catches every exception, and may never end.")

    settings = scheduler.Settings(
        time_limit,
        _ADVICE,
        give_up,
        warn=lambda message: print(f"dist-test: {message}", file=sys.stderr),
        read_clock=read_clock,
        before_raising=insist,
        simulates_network=explored is not None,
        hurry_after=explored.hurry_after if explored else None,
    )
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(session.running(kubeconfig, settings))
        except (lease.Refused, patches.Unsupported) as error:
            raise pytest.fail.Exception(f"Cannot fast-forward: {error}.", pytrace=False) from None
        yield


def _print_at_once(config: pytest.Config, message: str) -> None:
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        print(f"\ndist-test: {message}", file=sys.stderr, flush=True)
