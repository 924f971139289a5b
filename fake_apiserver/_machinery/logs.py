"""How the server asks a node for a container's log."""

import dataclasses
from collections.abc import AsyncIterator
from typing import Protocol

from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True)
class LogOptions:
    container: str  # The server has checked that the pod has it.
    previous: bool = False
    follow: bool = False
    timestamps: bool = False
    tail_lines: int | None = None
    since: float | None = None
    limit_bytes: int | None = None


class LogSource(Protocol):
    def stream(self, pod: Object, options: LogOptions) -> AsyncIterator[bytes]:
        """Returns the log of a scheduled pod, or raises the kubelet's `ApiError` at once."""
