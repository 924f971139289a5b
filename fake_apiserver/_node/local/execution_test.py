"""A further command in a running container."""

import asyncio
import os

import pytest

from fake_apiserver._node import runtime
from fake_apiserver._node.local import child, commands, execution


def test_it_gets_its_own_streams_and_ends_with_the_container(tmp_path):
    (tmp_path / "in").write_text("typed")
    spec = child.ProcessSpec(["sleep", "600"], {"PATH": os.defpath, "WHO": "main"}, str(tmp_path))

    async def run(streams):
        plan = commands.Plan(spec, notes=(), adapt=list, connect=None, mounted=())
        container = execution.Execution(plan, on_output=print, on_end=print)
        script = ["sh", "-c", "cat; echo $WHO >&2; exit 3"]
        assert await container.exec(script, on_output=print, streams=streams) == 3
        endless = ["sh", "-c", "echo running; sleep 600"]
        kill = runtime.Ending(runtime.KILLED)
        assert await container.exec(endless, on_output=lambda _: container.end(kill)) == kill.code
        await container.ended
        with pytest.raises(OSError, match="not running"):
            await container.exec(["true"], on_output=print)

    stdin, stdout, stderr = (tmp_path / name for name in ("in", "out", "err"))
    with stdin.open() as first, stdout.open("w") as second, stderr.open("w") as third:
        asyncio.run(run([each.fileno() for each in (first, second, third)]))
    assert (stdout.read_text(), stderr.read_text()) == ("typed", "main\n")
