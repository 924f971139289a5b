"""Exec in a simulated container: a command gets its scripted reply, or is refused."""

import dataclasses
import fnmatch
import functools
import re
from collections.abc import Sequence

from fake_apiserver._machinery import errors, streams
from fake_apiserver._node import containers, pod_worker, rules, runtime
from fake_apiserver._node.sessions import shells, waiting
from fake_apiserver._scenario import container_rules, replies

_EXIT = re.compile(r"exit(?: (\d{1,3}))?")


@dataclasses.dataclass
class _Entry:
    reply: replies.Reply
    rule: container_rules.Rule
    given: int = 0

    @property
    def precedence(self) -> tuple[int, bool]:
        return len(self.rule._selectors) - (self.reply.container is None), bool(self.reply.times)


class ReplyBook:
    """Of the replies that fit, the one with most selectors wins, then one with `times`.

    Among equals, those with `times` are given in their order, and of the others the latest.
    """

    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    @property
    def unmatched(self) -> list[replies.Reply]:
        return [entry.reply for entry in self._entries if not entry.given]

    def add(self, reply: replies.Reply) -> None:
        self._entries.insert(
            len(self._entries) if reply.times else 0, _Entry(reply, reply._as_rule())
        )

    def find(
        self, worker: pod_worker.PodWorker, container: containers.Container, spellings: list[str]
    ) -> _Entry | None:
        fitting = [
            entry
            for entry in self._entries
            if entry.given != entry.reply.times
            and any(_fits(entry.reply.command, each) for each in spellings)
            and rules.picks(entry.rule, worker.pod, worker.replica, container.spec)
        ]
        if not fitting and shells.stops_airflow_sidecar(container.name, spellings[0]):
            reply = replies.Reply("*", ends_container=0)
            return _Entry(reply, reply._as_rule())
        return max(fitting, key=lambda entry: entry.precedence, default=None)


class Exec:
    """One exec. It refuses a command before the upgrade, as many callers read no exit code."""

    def __init__(
        self,
        book: ReplyBook,
        worker: pod_worker.PodWorker,
        container: containers.Container,
        argv: Sequence[str],
        options: streams.StreamOptions,
    ) -> None:
        self._find = functools.partial(book.find, worker, container)
        self._pod_name = worker.pod["metadata"]["name"]
        self._container = container
        self._spellings = shells.spellings(argv)
        self._is_shell = self._find(self._spellings) is None
        if self._is_shell and not (options.stdin and shells.reads_commands(argv)):
            raise errors.bad_request(self._unscripted(self._spellings))

    async def run(self, client: streams.Client) -> int:
        work = self._be_a_shell(client) if self._is_shell else self._answer(self._spellings, client)
        code = await waiting.first(work, waiting.for_the_end(self._container))
        return runtime.KILLED if code is None else code

    async def _answer(self, spellings: list[str], client: streams.Client) -> int:
        if (entry := self._find(spellings)) is None:
            message = self._unscripted(spellings)
            await client.write(streams.STDERR, f"{message}\n".encode())
            raise streams.SessionFailed(message)
        entry.given += 1
        reply = entry.reply
        while reply.reads_input and await client.read():
            pass
        for stream, output in ((streams.STDOUT, reply.stdout), (streams.STDERR, reply.stderr)):
            data = output.encode(errors="backslashreplace") if isinstance(output, str) else output
            await client.write(stream, data)
        if reply.ends_container is not None:
            self._container.end(runtime.Ending(reply.ends_container))
        return reply.exit

    async def _be_a_shell(self, client: streams.Client) -> int:
        """Takes each line for a command."""
        code = 0
        async for line in shells.lines(client):
            if not self._container.is_running:
                return runtime.KILLED
            command = line.decode(errors="replace").strip()
            if leaving := _EXIT.fullmatch(command):
                return int(leaving[1] or code) % 256
            if command:
                code = await self._answer([command], client)
        return code

    def _unscripted(self, spellings: list[str]) -> str:
        return (
            f"dist-test simulates container {self._container.name} of pod {self._pod_name}, and "
            f"has no reply to the command `{spellings[-1]}`; script one under `replies:` in a "
            "scenario or with FakeCluster.reply, or run the real thing with --local"
        )


def _fits(pattern: str, command: str) -> bool:
    """Brackets are no wildcards here, as scripts are full of them."""
    return fnmatch.fnmatchcase(command.strip(), pattern.strip().replace("[", "[[]"))
