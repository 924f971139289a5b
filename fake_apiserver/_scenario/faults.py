"""Misbehaviour that the API server can be told to show."""

import dataclasses
import datetime
from typing import Literal, get_args

from _dist_test_formats import durations

Effect = Literal[
    "error",
    "throttle",
    "latency",
    "lost_reply",
    "expired_token",
    "drop_watch",
    "silent_watch",
    "expire_watch",
    "cut_log",
]
Verb = Literal["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"]

WATCH_EFFECTS = frozenset({"drop_watch", "silent_watch", "expire_watch"})
_ERROR_CODES = range(400, 600)
# The effects that read each setting.
_SETTINGS = {
    "code": {"error"},
    "retry_after": {"throttle"},
    "delay": {"latency"},
    "real_time": {"latency"},
    "after_events": WATCH_EFFECTS,
    "after_bytes": {"cut_log"},
}


@dataclasses.dataclass(frozen=True)
class ApiFault:
    """One way in which the server misbehaves, and the requests that meet it.

    Example: `ApiFault("error", verb="create", resource="tfjobs", code=503, times=2)`.

    Attributes:
        effect: What happens; docs/api-faults.md describes each.
        verb: Only requests with this verb.
        resource: Only requests for this resource: "pods", "jobs.batch", "pods/log".
        namespace: Only requests in this namespace.
        name: Only requests whose path has this name; `*` and `?` are wildcards.
        skip: How many matching requests pass first.
        times: How many are then hit; None for all.
        code: The status code of an "error".
        retry_after: The Retry-After of a "throttle", in seconds.
        delay: How long a "latency" holds a request back.
        real_time: If False, that delay jumps by under fast-forward, as a sleep does.
        after_events: How many events a watch delivers before its fault.
        after_bytes: How many bytes of a log arrive before "cut_log".
        clients: "all" also hits the embedded operator.
    """

    effect: Effect
    _: dataclasses.KW_ONLY
    verb: Verb | None = None
    resource: str | None = None
    namespace: str | None = None
    name: str | None = None
    skip: int = 0
    times: int | None = 1
    code: int = 500
    retry_after: int = 1
    delay: str | float | datetime.timedelta = 1.0
    real_time: bool = True
    after_events: int = 0
    after_bytes: int = 0
    clients: Literal["user", "all"] = "user"

    def __post_init__(self) -> None:
        _check_choice("effect", self.effect, get_args(Effect))
        _check_choice("clients", self.clients, ("user", "all"))
        if self.verb is not None:
            _check_choice("verb", self.verb, get_args(Verb))
        if self.code not in _ERROR_CODES:
            raise ValueError(f"code must be from 400 to 599, not {self.code!r}")
        if self.times is not None and self.times < 1:
            raise ValueError(f"times must be at least 1, not {self.times!r}")
        for count in ("skip", "retry_after", "after_events", "after_bytes"):
            if getattr(self, count) < 0:
                raise ValueError(f"{count} must not be negative")
        durations.parse(self.delay)
        self._refuse_what_would_be_ignored()

    def _refuse_what_would_be_ignored(self) -> None:
        if self.effect in WATCH_EFFECTS and self.verb not in (None, "watch"):
            raise ValueError(f"{self.effect} hits only watches, so verb cannot be {self.verb!r}")
        if self.effect == "cut_log" and self.resource not in (None, "pods/log"):
            raise ValueError(f"cut_log hits only pods/log, so resource cannot be {self.resource!r}")
        for setting, effects in _SETTINGS.items():
            if self.effect not in effects and getattr(self, setting) != getattr(ApiFault, setting):
                raise ValueError(f"{setting} has no meaning for {self.effect}")


def _check_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
