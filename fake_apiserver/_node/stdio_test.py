"""The streams of a process that a client talks to."""

import subprocess
import sys

from test_support import command_line

# In a process of its own, as a child of pytest would go on to run the other tests.
FORKS = """
import asyncio, os
from fake_apiserver._machinery import streams
from fake_apiserver._node import stdio

async def main():
    pipes = stdio.Stdio(tty=False)
    (began, begin), (held, release) = os.pipe(), os.pipe()
    if not os.fork():
        os.close(release)
        os.write(begin, b".")
        os.read(held, 1)  # It lives for as long as its parent.
        os._exit(0)
    os.read(began, 1)
    await pipes.end_input()
    os.set_blocking(pipes.theirs[0], False)
    typed = os.read(pipes.theirs[0], 1)
    pipes.close_theirs()
    print(typed, pipes.read(streams.STDOUT))

asyncio.run(main())
"""


def test_a_forked_child_keeps_no_stream_from_ending():
    command = [sys.executable, "-c", FORKS]
    assert subprocess.check_output(command, env=command_line.environment()) == b"b'' b''\n"
