"""A replica that waits for a peer's name which cannot resolve. Only the embedded cluster tells."""

import dataclasses
import re

from dist_test._api import objects
from dist_test._values import Object

CAUSE = "unresolved_name"
# Seconds for which a replica must go on asking, while the job makes no progress.
PATIENCE = 20

_MAY_PASS = "its pod is not ready"
# What a script writes at each try, or nslookup does. It follows a timestamp.
_OF_A_TRY = re.compile(
    r"(?i)\bwait(ing)? (for|on)\b|\bwaiting\b\W*$|resolv|retry|Name or service not known|NXDOMAIN"
    r"|unknown host|bad address|not (yet )?(ready|up)\b|^\S+ (Server:|Address:|\W*$)"
)


@dataclasses.dataclass(frozen=True, slots=True)
class Lookup:
    """One pod's tries at one name. `is_hopeless` unless time alone could make it resolve."""

    pod_uid: str
    message: str
    first_at: float
    last_at: float

    @property
    def is_hopeless(self) -> bool:
        return _MAY_PASS not in self.message


def read(event: Object) -> Lookup | None:
    if event.get("reason") != "NameNotResolved":
        return None
    last_at = objects.last_seen_at(event) or 0
    return Lookup(
        pod_uid=objects.text(event, "involvedObject", "uid"),
        message=objects.text(event, "message"),
        first_at=objects.moment(event, "firstTimestamp") or last_at,
        last_at=last_at,
    )


def is_of_a_try(stamped_line: str) -> bool:
    """Whether a log line only says that its writer still waits, and so is no progress."""
    return bool(_OF_A_TRY.search(stamped_line))
