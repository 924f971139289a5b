"""What each replica has to say of a failure, and the finding that is made of it."""

import collections
import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal

from dist_test import _values
from dist_test._log_analysis import readings
from dist_test._log_analysis.readings import Error, Reading

Fate = Literal["killed", "failed", "succeeded", "running", "absent", "unknown"]

# Seconds within which timestamps prove nothing.
TOO_CLOSE_TO_TELL = 1


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Witness:
    """One replica's part in a failure.

    Attributes:
        fate: "killed" is by the kernel or the cluster, and "running" includes the clean-up's stop.
        at: When it ended, or else last wrote; and `order` breaks ties.
        log: None if that has not been read.
        addresses: The names and IPs by which its peers may know it.
        serves: It takes no part in collectives, so its silence means nothing.
    """

    name: str
    fate: Fate
    log: Reading | None = None
    at: float = math.inf
    order: int = 0
    addresses: frozenset[str] = frozenset()
    serves: bool = False

    @property
    def suffered(self) -> tuple[Error, ...]:
        return self.log.suffered if self.log else ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """Who began a failure.

    Attributes:
        culprit: None if the fault is the job's, or the evidence does not decide.
        host: Where the process at fault ran, if that is no replica that is known.
        teller: The replica whose log holds `error`.
        account: Follows the culprit's name, or stands alone if there is none. It is "" where the
            culprit's own end says it all.
        alike: The replicas that have this same error of their own.
        is_open: Replicas that still run may yet change it.
    """

    cause: str
    culprit: Witness | None = None
    rank: int | None = None
    host: str = ""
    teller: Witness | None = None
    error: Error | None = None
    child_exit: readings.ChildExit | None = None
    account: str = ""
    advice: str = ""
    suspects: tuple[Witness, ...] = ()
    alike: tuple[Witness, ...] = ()
    is_open: bool = False

    @property
    def is_of_a_killed_child(self) -> bool:
        return self.child_exit is not None and self.child_exit.is_kill

    @property
    def excerpt(self) -> str:
        """The traceback of the culprit's own error, or else the end of the log that tells most."""
        own = self.error.traceback if self.error and not self.account else ""
        shown = self.culprit if self.account and self.culprit and self.culprit.log else self.teller
        return own or (shown.log.tail if shown and shown.log else "")

    @property
    def quotation(self) -> str:
        if self.error is None or self.teller is None:
            return ""
        if self.alike and self.culprit is None:
            return f"Their logs say: {self.error.text}"
        whose = (
            "Its" if self.teller is self.culprit and not self.account else f"{self.teller.name}'s"
        )
        return f"{whose} log says: {self.error.text}"


class AddressBook:
    """Pods that share an address, as on the host's network, cannot be told apart by it."""

    def __init__(self, witnesses: Sequence[Witness]) -> None:
        self._witnesses = witnesses
        self._owners: dict[str, set[Witness]] = collections.defaultdict(set)
        for each in witnesses:
            for address in each.addresses | (each.log.addresses if each.log else set()):
                self._owners[address].add(each)

    def find(self, address: str) -> Witness | None:
        """Takes an IP address, or a host's name with or without its domain."""
        owners = self._owners.get(address) or self._owners.get(address.partition(".")[0], set())
        return next(iter(owners)) if address and len(owners) == 1 else None

    def find_task(self, fields: Mapping[str, str]) -> Witness | None:
        """Takes TensorFlow's `job` and `task`, which end the name of a replica or of its pod."""
        if "job" not in fields:
            return None
        name = re.compile(rf"(?i)(?<![a-z\d]){fields['job']}[-_.]?{fields['task']}(?:/|$)")
        named = [each for each in self._witnesses if name.search(each.name)]
        named = [each for each in named if not each.serves] or named
        return named[0] if len(named) == 1 else None


def in_time(witness: Witness) -> tuple[float, int]:
    return witness.at, witness.order


def listing(witnesses: Sequence[Witness], most: int = 3) -> str:
    return _values.listing([each.name for each in witnesses], most)
