"""Finds the outcome of each attempt to run a container."""

import dataclasses
import fnmatch
from collections.abc import Iterable, Sequence

from _dist_test_formats import errors
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import attempts, conditions, images, replicas
from fake_apiserver._scenario import files, model, outcomes

ANNOTATION = "simulate.dist-test.dev/outcomes"


class BadAnnotation(Exception):
    """A pod's own script cannot be read."""


@dataclasses.dataclass(eq=False)
class _Entry:
    rule: model.Rule
    has_matched: bool = False


class RuleBook:
    """Of the rules that pick a container, the one with most selectors wins, then the latest."""

    def __init__(self, rules: Iterable[model.Rule]) -> None:
        self._entries: list[_Entry] = []
        self._by_precedence: list[_Entry] = []
        self._attempts = attempts.Attempts()
        for rule in rules:
            self.add(rule)

    @property
    def unmatched(self) -> list[model.Rule]:
        return [entry.rule for entry in self._entries if not entry.has_matched]

    def add(self, rule: model.Rule) -> None:
        self._entries.append(entry := _Entry(rule))
        self._by_precedence.insert(0, entry)
        self._by_precedence.sort(key=lambda entry: -len(entry.rule.selectors))

    def foresee(self, pod: Object) -> list[outcomes.Outcome]:
        """Returns all that may befall a pod. Its rules count as matched, even if it never runs."""
        if not self._entries and ANNOTATION not in (pod["metadata"].get("annotations") or {}):
            return []
        replica, spec = replicas.of(pod), pod["spec"]
        try:
            return [
                outcome
                for container in (*spec.get("initContainers", ()), *spec["containers"])
                for outcome in self._script(pod, replica, container)[1]
            ]
        except BadAnnotation:
            return []  # The kubelet reports it.

    def next_outcome(
        self, pod: Object, replica: replicas.Replica, container: Object
    ) -> outcomes.Outcome:
        """Counts an attempt and returns its outcome, or raises `BadAnnotation`."""
        author, script = self._script(pod, replica, container)
        if not script:
            return outcomes.Run()
        if isinstance(script[-1], outcomes.SlowPull):
            script = (*script, outcomes.Run())
        if len(script) == 1:
            return script[0]
        return _nth(script, self._attempts.count(pod, replica, (author, container["name"])))

    def take_over(
        self, rule: model.Rule, pod: Object, replica: replicas.Replica, container: Object
    ) -> outcomes.Logged | None:
        """Returns what a new rule makes of a container that runs already, if anything."""
        entry, first = self._winner(pod, replica, container), rule.outcomes[0]
        if entry is None or entry.rule is not rule or not isinstance(first, outcomes.Logged):
            return None
        self.next_outcome(pod, replica, container)
        return first

    def note(self, change: component.Change) -> None:
        """Must be told of every change to every object."""
        obj, is_gone = change.obj, change.type == "DELETED"
        if change.resource != "pods":
            if is_gone:
                self._attempts.forget_job(obj["metadata"]["uid"])
        elif change.type == "ADDED":
            self.foresee(obj)
        elif is_gone or "deletionTimestamp" in obj["metadata"] or conditions.is_terminal(obj):
            self._attempts.note_end_of_pod(obj)

    def _winner(self, pod: Object, replica: replicas.Replica, container: Object) -> _Entry | None:
        for entry in self._by_precedence:
            rule = entry.rule
            if _picks_pod(rule, pod, replica) and _picks_container(rule, pod, replica, container):
                return entry
        return None

    def _script(
        self, pod: Object, replica: replicas.Replica, container: Object
    ) -> tuple[object, Sequence[outcomes.Outcome]]:
        """Returns who scripts the container, and how."""
        if entry := self._winner(pod, replica, container):
            entry.has_matched = True
            return entry, entry.rule.outcomes
        text = (pod["metadata"].get("annotations") or {}).get(ANNOTATION)
        return text, () if text is None else _annotated(text, pod["spec"], container["name"])


def _nth(script: Sequence[outcomes.Outcome], attempt: int) -> outcomes.Outcome:
    for outcome in script:
        attempt -= outcome.times
        if attempt <= 0:
            return outcome
    return script[-1]


def _picks_pod(rule: model.Rule, pod: Object, replica: replicas.Replica) -> bool:
    metadata = pod["metadata"]
    labels = metadata.get("labels") or {}
    return (
        rule.index in (None, replica.index)
        and _fits(rule.role and rule.role.lower(), replica.role)
        and any(_fits(rule.job, name) for name in replica.jobs)
        and _fits(rule.name, metadata["name"])
        and _fits(rule.namespace, metadata["namespace"])
        and all(_fits(str(value), labels.get(key)) for key, value in rule.labels.items())
    )


def _picks_container(
    rule: model.Rule, pod: Object, replica: replicas.Replica, container: Object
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


def _fits(pattern: str | None, value: str | None) -> bool:
    return pattern is None or (value is not None and fnmatch.fnmatchcase(value, pattern))


def _annotated(text: str, spec: Object, container: str) -> Sequence[outcomes.Outcome]:
    names = [each["name"] for each in (*spec.get("initContainers", ()), *spec["containers"])]
    try:
        return files.parse_annotation(text, f"annotation {ANNOTATION}", names).get(container, ())
    except errors.FormatError as error:
        raise BadAnnotation(str(error)) from None
