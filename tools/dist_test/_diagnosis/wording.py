"""Puts a failure into words, and says what to try about it."""

import dataclasses
import re
from collections.abc import Sequence

from dist_test._api import containers, objects
from dist_test._diagnosis import node_advice, probes
from dist_test._diagnosis.pod_history import FailureRecord
from dist_test._log_analysis import lines, readings

_SURVIVE = "To ride this out, save checkpoints and allow restarts."

_NODE_LOST = ("node_lost", "lost its node", f"See `kubectl get nodes`. {_SURVIVE}")
_PREEMPTED = ("preempted", "was preempted", f"Give the job a higher priority class. {_SURVIVE}")
_DISRUPTIONS = {
    "Evicted": (
        "evicted",
        "was evicted",
        "Request what it really uses: such pods are evicted last.",
    ),
    "EvictionByEvictionAPI": ("evicted", "was evicted", f"Its node was drained. {_SURVIVE}"),
    "TerminationByKubelet": ("evicted", "was evicted", _SURVIVE),
    "PreemptionByScheduler": _PREEMPTED,
    "Preempting": _PREEMPTED,
    "DeletionByTaintManager": _NODE_LOST,
    "DeletionByPodGC": _NODE_LOST,
    "NodeLost": _NODE_LOST,
    "Shutdown": _NODE_LOST,
    "Terminated": _NODE_LOST,
    "DeadlineExceeded": (
        "deadline_exceeded",
        "ran past its pod's deadline",
        "Raise activeDeadlineSeconds in the pod's spec, or find where it hangs.",
    ),
    "Deleted": ("pod_deleted", "was deleted while it ran", "Find who deleted it in the audit log."),
}
_BY_EXIT_CODE = {
    126: "The command cannot be executed: check its permissions and the image's architecture.",
    127: "The command was not found: check `command`, and the image's PATH.",
    137: "Find what killed it: often a node out of memory.",
}
_REJECTED = re.compile(
    r"AdmissionError$|^OutOf|^Node(Affinity|Ports)$|^TopologyAffinityError$|^PodOS"
)
_OVER_ITS_LIMIT = re.compile(r"exceed\w* (the|its) .{0,40}limit")
_NODE_IS_GONE = re.compile(r"(?i)node.{0,60}(no longer exists|shut|terminat|preempt|not found)")


@dataclasses.dataclass(frozen=True)
class Account:
    """`description` follows the replica's name in a sentence. `node` says that it is to blame."""

    cause: str
    description: str
    advice: str = ""
    node: bool = False


def account_of(failure: FailureRecord) -> Account:
    attempt = failure.attempt
    message = f": {lines.quote(failure.message)}" if failure.message.strip() else ""
    if failure.disruption or attempt is None:
        cause, verb, advice = _disruption(failure.disruption, failure.message)
        reason = "" if failure.disruption in ("Deleted", "Failed") else f" ({failure.disruption})"
        is_the_nodes = cause in ("node_lost", "rejected", "evicted")
        return Account(cause, f"{verb}{reason}{message}", advice, is_the_nodes)
    code = attempt.exit_code
    if attempt.reason == "OOMKilled":
        return _out_of_memory(failure, attempt)
    if attempt.reason in ("StartError", "ContainerCannotRun"):
        description = f"could not be started ({attempt.reason}, exit code {code}){message}"
        spec = containers.spec_of(failure.history.pod, attempt.container)
        return Account(
            "start_error", description, node_advice.on_start_error(failure.message, spec)
        )
    if probe := failure.failed_probe:
        advice = probes.advice(probe, failure.history.pod, failure.ran_for)
        return Account("probe", f"was stopped by the kubelet: {lines.quote(probe.message)}", advice)
    if signal := readings.SIGNALS.get(code - 128):
        advice = _BY_EXIT_CODE.get(code) or readings.ADVICE_BY_SIGNAL.get(signal, "")
        return Account("signal", f"was killed by SIG{signal} (exit code {code}){message}", advice)
    description = f"ended with exit code {code}"
    if attempt.reason not in ("", "Error"):
        description += f" ({attempt.reason})"
    log = failure.log or readings.Reading()
    if (child := log.child_exit) and child.code not in (None, code):
        # A rank often aborts on its way out, after the error that ended it.
        is_an_aftermath = child.signal == "ABRT" and log.own and log.own.is_uncaught
        description += "" if is_an_aftermath else f", as a worker process {child}"
    return Account("exit_code", description + message, _BY_EXIT_CODE.get(code, ""))


def _disruption(reason: str, message: str) -> tuple[str, str, str]:
    if reason == "Evicted" and _OVER_ITS_LIMIT.search(message):
        return "evicted", "was evicted", "Raise that limit, or write less to the pod's own disk."
    if _REJECTED.search(reason) or message.startswith("Pod was rejected"):
        return "rejected", "was rejected by its node", node_advice.on_rejection(reason, message)
    # Each cloud has a reason of its own.
    unknown = _NODE_LOST if _NODE_IS_GONE.search(message) else ("pod_failed", "failed", "")
    return _DISRUPTIONS.get(reason, unknown)


def _out_of_memory(failure: FailureRecord, attempt: containers.Attempt) -> Account:
    spec = containers.spec_of(failure.history.pod, attempt.container)
    limit = objects.field(spec, "resources", "limits", "memory")
    facts = f"exit code {attempt.exit_code}, " + (
        f"memory limit {limit}" if limit else "no memory limit"
    )
    if limit:
        advice = f"Raise resources.limits.memory of container {attempt.container} above {limit}"
    else:
        advice = f"The node ran out: set resources.requests.memory of container {attempt.container}"
    return Account("oom_killed", f"was OOMKilled ({facts})", f"{advice}, or use less memory.")


def repetition(streak: Sequence[FailureRecord]) -> str:
    """Returns what to add to the account of a replica's first failure about its later ones."""
    if len(streak) == 1:
        return ""
    first, last = account_of(streak[0]).description, account_of(streak[-1]).description
    odd = unlike(streak[1:-1], streak[0], streak[-1])
    others = [f"in between it {odd}"] * bool(odd) + [f"the last time it {last}"] * (first != last)
    text = f", {len(streak)} times in a row"
    if others:
        text = f", the first of {len(streak)} failures in a row ({'; '.join(others)})"
    backs_off = len(streak) > 2 and streak[-1].history is streak[-2].history
    return f"{text}, in a crash loop (CrashLoopBackOff)" if backs_off else text


def unlike(failures: Sequence[FailureRecord], *told: FailureRecord) -> str:
    """Describes the first of the failures that has another cause than those told, if any has."""
    causes = {account_of(each).cause for each in told}
    return next((a.description for a in map(account_of, failures) if a.cause not in causes), "")


def container_of(attempt: containers.Attempt) -> str:
    return f"{'init ' * attempt.is_init}container {attempt.container}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."
