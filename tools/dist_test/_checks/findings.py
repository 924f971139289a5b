"""What a check finds, and the names of all checks."""

import dataclasses
from typing import Any, Literal, NamedTuple

# Stands for a stretch of text that only the running container will know.
UNKNOWN = "\ufffc"
# Unknown too, but surely not the same in two pods. To a shell, the brackets are mere letters.
OWN_ADDRESS = f"{UNKNOWN}\u27e8its-own-address\u27e9"
RANDOM = f"{UNKNOWN}\u27e8random\u27e9"

SILENCING_ANNOTATION = "dist-test.dev/skip-checks"
NAMES = (
    *("node-count", "node-rank", "ranks-per-gpu", "master-address", "mpi-slots"),
    *("rendezvous-id", "launcher-usage", "no-sshd"),
    *("one-string-command", "unexpanded-variable", "undefined-variable", "broken-line"),
    *("hidden-exit-code", "shell-syntax", "script-file", "missing-key", "object-name"),
    *("unfilled-placeholder", "image-name", "cannot-start"),
    *("peer-name", "parallelism", "backoff-limit"),
    *("absurd-amount", "accelerator-name", "no-shm", "shared-claim", "never-ends"),
    *("job-name", "refused", "unknown-kind", "unknown-check"),
)


class Spot(NamedTuple):
    """Finds a field in the manifest by its key, its value or both.

    Checks look at pods, in which a controller has moved and merged the manifest's fields.
    `line` counts from 0 within a value of several lines.
    """

    key: str | None = None
    value: object = None
    line: int = 0


NOWHERE = Spot()


class Word(NamedTuple):
    """A word of a command, or a value. `unset` has the variables in it that nothing sets."""

    text: str
    spot: Spot = NOWHERE
    unset: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Mistake:
    """A finding that has yet to be placed in the file.

    Attributes:
        is_certain: It breaks the job on any cluster.
        lacks_service: It is certain on a cluster that has no Services but the manifest's.
    """

    check: str
    reason: str
    remedy: str
    spot: Spot = NOWHERE
    is_certain: bool = False
    lacks_service: bool = False


@dataclasses.dataclass(frozen=True)
class Finding:
    check: str
    severity: Literal["error", "warning"]
    file: str
    line: int | None
    reason: str
    remedy: str

    @property
    def headline(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.reason} [{self.check}]"

    def __str__(self) -> str:
        return f"{self.headline}\n  {self.remedy}"

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def shown(text: str) -> str:
    """Returns a user's text for a message, on one short line."""
    text = text.replace(OWN_ADDRESS, "<its-own-address>").replace(RANDOM, "<random>")
    line = " ".join(text.replace(UNKNOWN, "...").split())
    return line if len(line) <= 80 else f"{line[:77]}..."
