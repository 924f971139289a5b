"""What ends a process runs in one of its own, which imports next to nothing."""

import concurrent.futures
import signal
import subprocess
import sys
import textwrap

import pytest

from dist_test._process import termination
from test_support import command_line

HEADER = """
import os, signal, time
from dist_test._process.termination import deferred, postponed
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def run(source):
    command = [sys.executable, "-uc", HEADER + textwrap.dedent(source)]
    done = subprocess.run(
        command, env=command_line.environment(), capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout.split()


@pytest.fixture(autouse=True)
def usual_handlers():
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_kills_once_the_last_block_has_ended_even_if_it_was_caught(name):
    source = f"""
        with deferred():
            try:
                with deferred():
                    signal.raise_signal(signal.{name})
                    print("undisturbed")
            except KeyboardInterrupt:
                signal.raise_signal(signal.{name})  # An echo.
                print("cleaned")
        print("survived")
    """
    assert run(source) == (-signal.Signals[name], ["cleaned"])


def test_a_block_that_is_never_ended_does_not_change_how_the_process_dies():
    source = "(block := deferred()).__enter__(); signal.raise_signal(signal.SIGTERM)"
    assert run(source) == (-signal.SIGTERM, [])


@pytest.mark.parametrize(("first", "second"), [(2, 2), (2, 1), (15, 2)])
def test_a_signal_waits_for_a_clean_up_and_one_more_abandons_it(first, second):
    source = f"""
        with postponed(lambda _: print("told")):
            signal.raise_signal({first})
            print("continued")
            time.monotonic = lambda: float("inf")
            signal.raise_signal({second})
            print("finished")
    """
    fatal = second if first == signal.SIGINT else first
    assert run(source) == (-fatal, ["told", "continued"])


def test_a_forked_child_dies_at_once_however_early_the_signal_comes():
    source = """
        with deferred():
            for _ in range(10):
                if not (child := os.fork()):
                    try:
                        time.sleep(5)
                    finally:
                        os._exit(0)
                os.kill(child, signal.SIGTERM)
                print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            signal.raise_signal(signal.SIGTERM)
    """
    assert run(source) == (-signal.SIGTERM, ["-15"] * 10)


def test_a_child_that_is_forked_during_a_clean_up_postpones_nothing():
    source = """
        with postponed(print):
            if not (child := os.fork()):
                signal.raise_signal(signal.SIGTERM)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(source) == (0, ["-15"])


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's /proc")
def test_a_handler_that_python_does_not_know_of_is_left_alone():
    source = """
        import faulthandler
        faulthandler.register(signal.SIGTERM)
        with deferred():
            pass
        signal.raise_signal(signal.SIGTERM)
    """
    assert run(source) == (0, [])


def test_the_handler_is_restored_in_whatever_order_blocks_end():
    blocks = [termination.deferred(), termination.deferred()]
    for block in blocks:
        block.__enter__()
    for block in blocks:
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
        block.__exit__(None, None, None)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize("own", [signal.SIG_IGN, lambda *_: None], ids=["ignored", "handled"])
def test_a_programs_handler_is_left_alone(own):
    with termination.deferred():
        signal.signal(signal.SIGTERM, own)
    with termination.postponed(print):
        assert signal.getsignal(signal.SIGTERM) is own
    assert signal.getsignal(signal.SIGTERM) is own


def test_another_thread_touches_no_handler():
    def handler():
        with termination.postponed(print):
            return signal.getsignal(signal.SIGTERM)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(handler).result() is signal.SIG_DFL
