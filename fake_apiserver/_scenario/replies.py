"""A scenario's reply: what a simulated container answers to a command that a client runs in it."""

import dataclasses
from collections.abc import Mapping

from fake_apiserver._scenario import container_rules, outcomes

TEXT_FIELDS = ("command", "stdout", "stderr", *container_rules.TEXT_SELECTORS)


@dataclasses.dataclass(frozen=True)
class Reply:
    """Answers `kubectl exec` and the like, in the containers that all its selectors match.

    The selectors are those of a `Rule`, but any container of a pod will do unless one is named.

    Attributes:
        command: The words of the command, joined by spaces, or the script after `sh -c`.
            `*` and `?` are wildcards.
        exit: The command's exit code.
        reads_input: Whether it first waits for the end of the client's input.
        times: How often it is given; by default, always.
        ends_container: The exit code with which the container then ends, if it does.
    """

    command: str
    _: dataclasses.KW_ONLY
    stdout: str | bytes = ""
    stderr: str | bytes = ""
    exit: int = 0
    reads_input: bool = False
    times: int | None = None
    ends_container: int | None = None
    job: str | None = None
    role: str | None = None
    index: int | None = None
    name: str | None = None
    namespace: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    container: str | None = None
    image: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.command, str):
            raise TypeError(f'command must be text, such as "ls /data*", not {self.command!r}')
        if not self.command.strip():
            raise ValueError('command is empty; "*" stands for any')
        for key in ("stdout", "stderr"):
            if not isinstance(output := getattr(self, key), str | bytes):
                raise TypeError(f"{key} must be text or bytes, not {output!r}")
        for key, code in (("exit", self.exit), ("ends_container", self.ends_container)):
            is_code = type(code) is int and 0 <= code <= 255
            if not is_code and (code is not None or key == "exit"):
                raise ValueError(f"{key} must be an exit code from 0 to 255, not {code!r}")
        if self.times is not None and (type(self.times) is not int or self.times < 1):
            raise ValueError(f"times must be a whole number from 1 up, not {self.times!r}")
        self._as_rule()  # Which checks the selectors.

    def __str__(self) -> str:
        return f"the reply to `{self.command}`"

    def _as_rule(self) -> container_rules.Rule:
        """Returns a rule that picks the same containers."""
        keys = (*container_rules.TEXT_SELECTORS, "index", "labels")
        selectors = {key: getattr(self, key) for key in keys}
        if self.container is None:
            selectors["container"] = "*"
        return container_rules.Rule(outcome=outcomes.Run(), **selectors)
