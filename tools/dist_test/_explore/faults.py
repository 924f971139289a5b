"""A fault as the part of a scenario that causes it."""

import dataclasses
import os
from collections.abc import Sequence

from _dist_test_formats import documents
from dist_test._values import Object

API_EFFECTS = (
    *("error", "lost_reply", "throttle", "expired_token", "latency"),
    *("drop_watch", "expire_watch", "silent_watch", "cut_log"),
)
FATES = (
    *("crash", "oom_kill", "evict", "preempt", "lose_node", "reject", "bad_image", "slow_pull"),
    *("no_room", "queue", "deletion", "hang"),
)
NAMES = (*API_EFFECTS, *FATES)


@dataclasses.dataclass(frozen=True)
class Fault:
    """One thing that goes wrong in a run.

    Attributes:
        name: One of `NAMES`, by which it is turned off.
        description: Such as "worker-0 is OOM-killed after 45s".
        family: Faults of one family tend to meet the same code of a launcher.
    """

    name: str
    description: str
    family: str
    scenario: Object


def described(faults: Sequence[Fault]) -> str:
    return ", and ".join(fault.description for fault in faults) or "none"


def read(path: str | os.PathLike[str]) -> Object:
    """Returns the content of a scenario file that is known to be valid."""
    return dict(documents.read_one(path).value)


def merged(*scenarios: Object) -> Object:
    """Returns one scenario with the lists of all. Of any other key, the last value wins."""
    whole: Object = {"version": 1}
    for scenario in scenarios:
        for key, value in scenario.items():
            if isinstance(value, list) and (before := whole.get(key)):
                # A file may give a list of one without the brackets.
                value = [*(before if isinstance(before, list) else [before]), *value]
                value = _by_name(value) if key == "queues" else value
            whole[key] = value
    return whole


def _by_name(queues: Sequence[Object]) -> list[Object]:
    found: dict[str, Object] = {}
    for queue in queues:
        found[queue["name"]] = found.get(queue["name"], {}) | queue
    return list(found.values())
