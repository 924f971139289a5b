import subprocess
import sys

import pytest

from test_support import command_line

# A script, as a child of pytest itself would go on to run the other tests.
SCRIPT = """
import asyncio, logging, os, sys, threading, time
from _dist_test_formats import forks, temporary, turns

lock, is_held = threading.Lock(), threading.Event()

def hold():
    with lock:
        is_held.set()
        time.sleep(0.05)
        with temporary.no_fork:
            logging.getLogger("takes the lock of its module")

def fork():
    if not (child := os.fork()):
        os._exit(lock.locked())
    print("held" if os.waitpid(child, 0)[1] else "free")

async def on_the_loop():
    hold()

async def without_rest():
    while True:
        hold()
        await asyncio.sleep(0)

async def beside_the_loop():
    await forks.to_thread(hold)

loop = asyncio.SelectorEventLoop(turns.Selector())
threading.Thread(target=loop.run_forever, daemon=True).start()
"""


def run(source):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT + source]
    env = command_line.environment()
    return subprocess.check_output(command, env=env, text=True, timeout=60)


@pytest.mark.parametrize("work", ["on_the_loop", "without_rest", "beside_the_loop"])
def test_a_child_inherits_no_lock_from_work_under_way(work):
    source = f"asyncio.run_coroutine_threadsafe({work}(), loop); is_held.wait(); fork(); fork()"
    assert run(source) == "free\nfree\n"


def test_a_loop_can_fork_and_goes_on():
    source = """
async def forking():
    for _ in range(10):
        fork()
        await asyncio.sleep(0)

asyncio.run_coroutine_threadsafe(forking(), loop).result()
"""
    assert run(source) == "free\n" * 10
