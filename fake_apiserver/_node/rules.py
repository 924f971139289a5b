"""Finds the outcome of each attempt to run a container."""

import collections
import contextlib
import copy
import dataclasses
import fnmatch
from collections.abc import Callable, Hashable, Iterable, Sequence

from _dist_test_formats import errors
from fake_apiserver._accounting import pod_phases
from fake_apiserver._job_framework import replicas
from fake_apiserver._machinery import component, conditions, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import images
from fake_apiserver._scenario import container_rules, outcomes, resource_bounds

ANNOTATION = "simulate.dist-test.dev/outcomes"

# The conditions and phases by which jobs of any kind usually say that they have succeeded.
_SUCCESSES = ("Succeeded", "Complete", "Completed")
# A bare pod has no job whose deletion would say when to forget its attempts.
_MOST_BARE_PODS = 10_000

_Counts = collections.Counter[Hashable]


class BadScript(Exception):
    """A pod's own script cannot be read, or a rule's `when` has raised an error."""


@dataclasses.dataclass(eq=False)
class _RuleState:
    rule: container_rules.Rule
    has_matched: bool = False
    has_struck: bool = False
    was_outrun: bool = False  # By its job's success.
    was_dropped: bool = False  # With its job.
    is_unmended: bool = False  # Its fault has struck, and no sound attempt has followed.
    last_attempt: int = 1  # The highest that any count has reached.
    error: str | None = None  # The latest that its `when` has raised.
    # Of all that it picks, if it counts them together.
    attempts: _Counts = dataclasses.field(default_factory=_Counts)

    @property
    def script(self) -> Sequence[outcomes.Outcome]:
        return _completed(self.rule._outcomes)

    def complaint(self, *, is_cut_short: bool) -> str | None:
        """Says why the rule has not had its effect, if it has not."""
        if self.error and not self.has_matched:
            return f"{self.rule} raised {self.error}"
        if not self.has_matched or ((self.was_outrun or is_cut_short) and not self.has_struck):
            # One sentence for all, as explore compares those of a run with those of its start.
            return f"{self.rule} matched no container, or the run was over before it struck"
        return self._unreached_fault()

    def _unreached_fault(self) -> str | None:
        attempt = 1
        for outcome in self.script:
            if attempt > self.last_attempt and _is_a_fault(outcome):
                name = type(outcome).__name__
                return f"{self.rule} never came to attempt {attempt}, for which it scripts {name}"
            is_trouble = _is_a_fault(outcome) or isinstance(outcome, outcomes.SlowPull)
            if is_trouble and self.rule.count_by != "rule":
                break  # Whether a replica gets any further is up to its job.
            attempt += outcome.times or 1
        return None


class RuleBook:
    """Of the rules that pick a container, the one with most selectors wins, then the latest."""

    def __init__(
        self, rules: Iterable[container_rules.Rule], identify: Callable[[Object], replicas.Replica]
    ) -> None:
        self._identify = identify
        self._entries: list[_RuleState] = []
        self._by_precedence: list[_RuleState] = []
        self._attempts = _AttemptCounter()
        self._pending_faults: dict[
            str, set[_RuleState]
        ] = {}  # By the UID of a job, or of a bare pod.
        for rule in rules:
            self.add(rule)

    @property
    def unmatched(self) -> list[container_rules.Rule]:
        """The rules that picked no container, or whose fault never struck."""
        return [entry.rule for entry in self._complaints()]

    @property
    def complaints(self) -> list[str]:
        return list(self._complaints().values())

    def add(self, rule: container_rules.Rule) -> None:
        self._entries.append(entry := _RuleState(rule))
        self._by_precedence.insert(0, entry)
        self._by_precedence.sort(key=lambda entry: -len(entry.rule._selectors))

    def foresee(self, pod: Object) -> list[outcomes.Outcome]:
        """Returns all that may befall a pod. Its rules count as matched, even if it never runs."""
        if not self._may_script(pod):
            return []
        replica = self._identify(pod)
        try:
            return [
                outcome
                for container in _containers(pod["spec"])
                for outcome in self._script(pod, replica, container)[1]
            ]
        except BadScript:
            return []  # The kubelet reports it.

    def rejection(self, pod: Object, replica: replicas.Replica) -> outcomes.Reject | None:
        """Counts an attempt for a pod that has come to its node, if that is to be rejected."""
        for container in _containers(pod["spec"]) if self._may_script(pod) else ():
            with contextlib.suppress(BadScript):
                author, script = self._script(pod, replica, container)
                if any(isinstance(each, outcomes.Reject) for each in script):
                    counts, what = self._counts(author, pod, replica, container)
                    if isinstance(outcome := _nth(script, counts[what] + 1), outcomes.Reject):
                        _count(author, counts, what)
                        return outcome
        return None

    def next_outcome(
        self, pod: Object, replica: replicas.Replica, container: Object
    ) -> outcomes.Outcome:
        """Counts an attempt and returns its outcome, or raises `BadScript`."""
        author, script = self._script(pod, replica, container)
        if not script:
            return outcomes.Run()
        outcome = script[0]
        if len(script) > 1:
            counts, what = self._counts(author, pod, replica, container)
            _count(author, counts, what)
            outcome = _nth(script, counts[what])
        if isinstance(author, _RuleState):
            author.is_unmended &= _is_a_fault(outcome)
            if outcomes.ends_in_a_fault(outcome):
                self._pending_faults.setdefault(_job_uid(pod, replica), set()).add(author)
        return outcome

    def note_scripted_end(
        self, pod: Object, replica: replicas.Replica, container: Object, outcome: outcomes.Outcome
    ) -> None:
        if not outcomes.ends_in_a_fault(outcome):
            # Whoever scripts a success may well mean it to come before a fault.
            self._pending_faults.pop(_job_uid(pod, replica), None)
            return
        with contextlib.suppress(BadScript):
            if entry := self._winner(pod, replica, container):
                entry.has_struck = entry.is_unmended = True

    def take_over(
        self, rule: container_rules.Rule, pod: Object, replica: replicas.Replica, container: Object
    ) -> outcomes.Logged | None:
        """Returns what a new rule makes of a container that runs already, if anything."""
        try:
            entry = self._winner(pod, replica, container)
        except BadScript:
            return None  # The next attempt reports it.
        if entry is None or entry.rule is not rule:
            return None
        counts, what = self._counts(entry, pod, replica, container)
        first = _nth(entry.script, counts[what] + 1)
        if not isinstance(first, outcomes.Logged) or _needs_a_new_attempt(first, container):
            return None
        self._pending_faults.pop(_job_uid(pod, replica), None)  # It may call a fault off.
        self.next_outcome(pod, replica, container)
        return first

    def note(self, change: component.Change) -> None:
        """Must be told of every change to every object."""
        obj, is_gone = change.obj, change.type == "DELETED"
        uid = obj["metadata"]["uid"]
        if uid in self._pending_faults and (is_gone or _has_succeeded(obj)):
            for entry in self._pending_faults.pop(uid):
                entry.was_outrun |= not is_gone
                entry.was_dropped |= is_gone
        if change.resource != "pods":
            if is_gone:
                self._attempts.forget_job(uid)
        elif change.type == "ADDED":
            self.foresee(obj)
        elif is_gone or objects.is_deleting(obj) or pod_phases.is_terminal(obj):
            self._attempts.note_end_of_pod(uid)

    def _complaints(self) -> dict[_RuleState, str]:
        """A fault that has yet to strike is excused if another one may have ended the run."""
        pending = set().union(*self._pending_faults.values())
        is_excused = any(entry.is_unmended for entry in self._entries)
        found = {}
        for entry in self._entries:
            is_cut_short = (entry in pending or entry.was_dropped) and not is_excused
            if complaint := entry.complaint(is_cut_short=is_cut_short):
                found[entry] = complaint
        return found

    def _may_script(self, pod: Object) -> bool:
        return bool(self._entries) or ANNOTATION in (pod["metadata"].get("annotations") or {})

    def _counts(
        self, author: object, pod: Object, replica: replicas.Replica, container: Object
    ) -> tuple[_Counts, Hashable]:
        """Returns where a container's attempts are counted, and under which key."""
        if isinstance(author, _RuleState) and author.rule.count_by == "rule":
            return author.attempts, None
        return self._attempts.of(pod, replica), (author, container["name"])

    def _winner(
        self, pod: Object, replica: replicas.Replica, container: Object
    ) -> _RuleState | None:
        for entry in self._by_precedence:
            try:
                if picks(entry.rule, pod, replica, container):
                    return entry
            except BadScript as failure:
                entry.error = repr(failure.__cause__)
                raise
        return None

    def _script(
        self, pod: Object, replica: replicas.Replica, container: Object
    ) -> tuple[object, Sequence[outcomes.Outcome]]:
        """Returns who scripts the container, and how."""
        if entry := self._winner(pod, replica, container):
            entry.has_matched = True
            return entry, entry.script
        text = (pod["metadata"].get("annotations") or {}).get(ANNOTATION)
        if text is None:
            return None, ()
        return text, _completed(_annotated(text, pod["spec"], container["name"]))


def picks(
    rule: container_rules.Rule, pod: Object, replica: replicas.Replica, container: Object
) -> bool:
    return (
        _picks_index(rule, replica)
        and _picks_pod(rule, pod, replica)
        and _picks_container(rule, pod, replica, container)
        and _meets_conditions(rule, pod, container)
    )


def _count(author: object, counts: _Counts, what: Hashable) -> None:
    counts[what] += 1
    if isinstance(author, _RuleState):
        author.last_attempt = max(author.last_attempt, counts[what])


def _containers(spec: Object) -> tuple[Object, ...]:
    return (*spec.get("initContainers", ()), *spec["containers"])


def _completed(script: Sequence[outcomes.Outcome]) -> Sequence[outcomes.Outcome]:
    """Returns a script whose last outcome may repeat for ever."""
    is_open = script and (isinstance(script[-1], outcomes.SlowPull) or script[-1].times)
    return (*script, outcomes.Run()) if is_open else script


def _is_a_fault(outcome: outcomes.Outcome) -> bool:
    is_stuck = isinstance(outcome, outcomes.PullError | outcomes.Reject | outcomes.Hang)
    return is_stuck or outcomes.ends_in_a_fault(outcome)


def _needs_a_new_attempt(outcome: outcomes.Outcome, container: Object) -> bool:
    """A start is over by now. A probe that the container lacks is reported at the next one."""
    return isinstance(outcome, outcomes.Unhealthy) and (
        "startup" in outcome._probes or f"{outcome._probes[0]}Probe" not in container
    )


def _nth(script: Sequence[outcomes.Outcome], attempt: int) -> outcomes.Outcome:
    for outcome in script:
        attempt -= outcome.times or 1
        if attempt <= 0:
            return outcome
    return script[-1]


def _job_uid(pod: Object, replica: replicas.Replica) -> str:
    return replica.job_uid or str(pod["metadata"]["uid"])


def _has_succeeded(job: Object) -> bool:
    status = job.get("status") or {}
    state = status.get("state")
    phase = (state if isinstance(state, dict) else status).get("phase")
    said = (phase, status.get("jobDeploymentStatus"))
    return any(each in _SUCCESSES for each in said) or conditions.holds(status, *_SUCCESSES)


def _picks_index(rule: container_rules.Rule, replica: replicas.Replica) -> bool:
    """Counts on through the inner jobs of a role, unless the rule names one of them."""
    if rule.index is None:
        return True
    return replica.index == rule.index - (
        replica.first_index if _fits(rule.job, replica.jobs[0]) else 0
    )


def _picks_pod(rule: container_rules.Rule, pod: Object, replica: replicas.Replica) -> bool:
    metadata = pod["metadata"]
    labels = metadata.get("labels") or {}
    return (
        _fits(rule.role and rule.role.lower(), replica.role)
        and any(_fits(rule.job, name) for name in replica.jobs)
        and _fits(rule.name, metadata["name"])
        and _fits(rule.namespace, metadata["namespace"])
        and all(_fits(str(value), labels.get(key)) for key, value in rule.labels.items())
    )


def _picks_container(
    rule: container_rules.Rule, pod: Object, replica: replicas.Replica, container: Object
) -> bool:
    name: str = container["name"]
    if rule.init:
        names = [each["name"] for each in pod["spec"].get("initContainers", ())]
        if name not in (names if rule.container or rule.image else names[:1]):
            return False
    elif rule.container is None and rule.image is None:
        return name == replica.main_container
    return _fits(rule.container, name) and (
        rule.image is None or images.matches(rule.image, container.get("image", ""))
    )


def _meets_conditions(rule: container_rules.Rule, pod: Object, container: Object) -> bool:
    if not (
        resource_bounds.hold(rule.limits, "limits", pod, container)
        and resource_bounds.hold(rule.requests, "requests", pod, container)
    ):
        return False
    try:
        return rule.when is None or bool(rule.when(copy.deepcopy(pod)))
    except Exception as error:
        raise BadScript(f"in a scenario, {rule} raised {error!r}") from error


def _fits(pattern: str | None, value: str | None) -> bool:
    return pattern is None or (value is not None and fnmatch.fnmatchcase(value, pattern))


def _annotated(text: str, spec: Object, container: str) -> Sequence[outcomes.Outcome]:
    from fake_apiserver._scenario import rule_files  # It loads YAML, which slows the start.

    names = [each["name"] for each in _containers(spec)]
    try:
        return rule_files.parse_annotation(text, f"annotation {ANNOTATION}", names).get(
            container, ()
        )
    except errors.FormatError as error:
        raise BadScript(str(error)) from None


class _AttemptCounter:
    """Replicas with no index have no lasting name: a new pod carries on for one that has ended."""

    def __init__(self) -> None:
        # Both by the job's UID, then by slot.
        self._counts: dict[str, dict[str, _Counts]] = {}
        self._vacated: dict[str, dict[str, list[_Counts]]] = {}
        # For each pod with no index: its counts, and where they go at its end.
        self._by_pod: dict[str, tuple[_Counts, list[_Counts]]] = {}

    def of(self, pod: Object, replica: replicas.Replica) -> _Counts:
        """Returns the counts of a pod's replica, for the caller to add to."""
        if replica.index is not None or not replica.job_uid:
            by_slot = self._counts.setdefault(replica.job_uid, {})
            if not replica.job_uid and len(by_slot) >= _MOST_BARE_PODS:
                del by_slot[next(iter(by_slot))]
            return by_slot.setdefault(replica.slot, _Counts())
        if (uid := pod["metadata"]["uid"]) not in self._by_pod:
            vacated = self._vacated.setdefault(replica.job_uid, {}).setdefault(replica.slot, [])
            self._by_pod[uid] = vacated.pop(0) if vacated else _Counts(), vacated
        return self._by_pod[uid][0]

    def note_end_of_pod(self, pod_uid: str) -> None:
        if entry := self._by_pod.pop(pod_uid, None):
            counts, vacated = entry
            vacated.append(counts)

    def forget_job(self, uid: str) -> None:
        self._counts.pop(uid, None)
        self._vacated.pop(uid, None)
