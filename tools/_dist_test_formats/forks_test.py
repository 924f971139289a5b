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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
@pytest.mark.parametrize("work", ["leave_slowly()", "await forks.to_thread(leave_slowly)"])
def test_a_fork_waits_for_the_c_destructors_of_a_thread_that_was_joined(work):
    source = f"""
import ctypes

libc, key, ids = ctypes.CDLL(None), ctypes.c_uint(), []
libc.pthread_key_create(ctypes.byref(key), libc.usleep)

def leave_slowly():
    libc.pthread_setspecific(key, ctypes.c_void_p(100_000))
    ids.append(threading.get_native_id())

async def main():
    {work}

def serve():
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(turns.Selector())) as runner:
        runner.run(main())

(thread := threading.Thread(target=serve)).start()
thread.join()
fork()
print(os.path.exists(f"/proc/self/task/{{ids[0]}}"))
"""
    assert run(source) == "free\nFalse\n"
