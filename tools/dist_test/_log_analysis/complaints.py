"""What a job's replicas say that they have suffered from their peers."""

from collections.abc import Sequence
from typing import NamedTuple

from dist_test._log_analysis.readings import Error
from dist_test._log_analysis.witnesses import AddressBook, Witness, in_time

UNDECIDED_ADVICE = (
    "Compare the replicas' last lines for one that hangs or took another branch, or look at the "
    "network. TORCH_DISTRIBUTED_DEBUG=DETAIL makes PyTorch name a rank."
)


class Complaint(NamedTuple):
    teller: Witness
    error: Error


class Complaints:
    """Those of all replicas, which come in the order of their ranks."""

    def __init__(self, witnesses: Sequence[Witness]) -> None:
        self.everyone = witnesses
        self.peers = [each for each in witnesses if not each.serves]
        self.victims = sorted((each for each in witnesses if each.suffered), key=in_time)
        self.quiet = [each for each in self.peers if not each.suffered]
        self.all = [
            Complaint(each, error) for each in self.victims for error in _complaints_of(each)
        ]
        self.addresses = AddressBook(witnesses)

    def of_cause(self, *causes: str) -> list[Complaint]:
        return [each for each in self.all if each.error.signature.cause in causes]

    def replica_at(self, host: str) -> Witness | None:
        """A file's name may lack the job's, with which that of its pod begins."""
        label = "-" + host.partition(".")[0]
        files = (each for each in self.everyone if each.fate == "unknown")
        named = (each for each in files if label.endswith("-" + each.name.partition("/")[0]))
        return self.addresses.find(host) or next(named, None)

    def sought(self) -> set[Witness | None]:
        """Returns the replicas that others could not reach, with None for any that is not known."""
        hosts = {each.error.fields.get("host", "") for each in self.of_cause("unreachable")}
        return set(map(self.replica_at, hosts))


def _complaints_of(victim: Witness) -> list[Error]:
    """Leaves out that its launcher, after a peer was lost, waited in vain to start again."""
    first, *later = victim.suffered
    is_after_a_loss = first.signature.cause == "lost_peer" and first.rank is not None
    return [first, *(each for each in later if each.rank is not None or not is_after_a_loss)]


def number(digits: str) -> int:
    return int(digits[:18])
