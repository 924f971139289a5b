"""All that the client knows of one kind of job, with the answers that suit most kinds."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from typing import ClassVar, Self

from dist_test._api import objects, resources
from dist_test._values import Object

LONGEST_LABEL = 63

_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_HELPER_ROLE = re.compile(
    r"ps|.*servers?|launcher|driver|coordinator|scheduler|evaluator|tensorboard|.*initializer"
)
_MULTI_KUEUE = "kueue.x-k8s.io/multikueue"


@dataclasses.dataclass(frozen=True)
class TerminalState:
    """A controller's last word on a job. With `is_invalid`, it never accepted the job."""

    succeeded: bool
    reason: str = ""
    message: str = ""
    at: float | None = None
    is_invalid: bool = False


@dataclasses.dataclass(frozen=True)
class Role:
    """The replicas that share a pod template, as the job's manifest asks for them."""

    name: str
    replicas: int
    template: Object


@dataclasses.dataclass(frozen=True)
class Identity:
    """Which replica a pod stands for."""

    replica: str
    role: str = ""
    index: int | None = None


@dataclasses.dataclass(frozen=True)
class JobKind:
    """A kind of job. Pass further ones to `connect(kinds=[...])`, or list them for `--kinds`.

    The built-in kinds are such records too. What the fields cannot say, a subclass says in the
    methods, which get the job as a dict and must cope with one that no server has validated.

    Example:
        JobKind("argoproj.io/v1alpha1", "Workflow", state_field="status.phase",
                succeeded=["Succeeded"], failed=["Failed", "Error"])

    Attributes:
        plural: The resource's name in paths; by default the server is asked.
        aliases: Short names, as in `js/NAME`.
        controller: What to install to run such jobs; "" if that is part of Kubernetes.
        succeeded: The condition types, or values of `state_field`, that mean success.
        failed: Those that mean failure for good.
        state_field: The dotted path of a field that holds the state, if conditions do not.
        policy_field: The path of the mapping that holds `suspend`, `activeDeadlineSeconds`,
            `ttlSecondsAfterFinished` and `managedBy`.
        roles_field: The path of the roles, each with `replicas` and a pod `template`: a mapping
            by name, or a list whose entries have a `name`. By default `spec.*ReplicaSpecs`.
        leaders: The first of these roles that a job has ends it. The others must then finish too.
        servers: The roles that run until they are stopped.
        trainers: The roles whose replicas share the computing. They make a benchmark's size.
            By default all do, but for `servers` and those with a helper's name, such as launcher.
        through: The resources whose objects stand between a job and its pods, as their owners.
        pod_selector: A label selector for the job's pods, in which `{name}` and `{uid}` stand
            for the job's. Without it, they are the pods that the job owns.
        name_label: The pod label that holds the job's name, by which watches are narrowed.
        role_label: The pod label that holds a replica's role.
        index_label: The pod label that holds its number within the role.
        container: The name of the main container; by default a pod's first.
        refusal_events: The reasons of Events which say that the controller may not create pods.
        succeeded_events: The reasons of Events which announce success. They outlast the job.
        failed_events: Those which announce failure for good.
    """

    api_version: str
    kind: str
    _: dataclasses.KW_ONLY
    plural: str | None = None
    aliases: Sequence[str] = ()
    controller: str = "its controller"
    succeeded: Sequence[str] = ("Succeeded", "Complete", "Completed")
    failed: Sequence[str] = ("Failed",)
    state_field: str | None = None
    policy_field: str = "spec"
    roles_field: str | None = None
    leaders: Sequence[str] = ()
    servers: Sequence[str] = ()
    trainers: Sequence[str] = ()
    through: Sequence[resources.Resource] = ()
    pod_selector: str | None = None
    name_label: str | None = None
    role_label: str | None = None
    index_label: str | None = None
    container: str | None = None
    refusal_events: Sequence[str] = ("FailedCreate", "FailedCreatePod")
    succeeded_events: Sequence[str] = ()
    failed_events: Sequence[str] = ()

    # It gives no verdict, so its pods are judged instead.
    is_judged_by_pods: ClassVar[bool] = False
    # It has the conditions Created and Running, and runPolicy.backoffLimit.
    reports_running: ClassVar[bool] = False
    # Of `through`, those that have the job's name, and those that have its pods' labels. The
    # watches on them can be narrow.
    namesakes: ClassVar[Sequence[resources.Resource]] = ()
    labelled_parts: ClassVar[Sequence[resources.Resource]] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.type == Sequence[str]:
                words = getattr(self, field.name)
                words = [words] if isinstance(words, str) else words
                is_roles = field.name in ("leaders", "servers", "trainers")
                object.__setattr__(
                    self, field.name, tuple(map(str.lower if is_roles else str, words))
                )
        for path in filter(None, (self.state_field, self.policy_field, self.roles_field)):
            if not re.fullmatch(r"[\w.-]+", path):
                raise ValueError(f"{path!r} is no dotted path, such as status.phase")
        if re.search(r"\{(?!name\}|uid\})", self.pod_selector or ""):
            raise ValueError("pod_selector can hold only the placeholders {name} and {uid}")
        if not self.succeeded:
            raise ValueError("succeeded must name at least one condition or state")

    @functools.cached_property
    def resource(self) -> resources.Resource:
        """Without `plural` it holds a guess, which serves as an alias."""
        plural = self.plural or f"{self.kind.lower()}s"
        return resources.Resource(self.api_version, self.kind, plural)

    @property
    def word(self) -> str:
        """What stands for it in KIND/NAME."""
        return self.kind.lower()

    def served_as(self, resource: resources.Resource) -> Self:
        """Returns this kind in the version, and under the plural, that a server has."""
        return dataclasses.replace(self, api_version=resource.api_version, plural=resource.plural)

    def terminal_state(self, job: Object) -> TerminalState | None:
        """Returns None while the controller has not ended the job."""
        if self.state_field is not None:
            *parents, last = _path(self.state_field)
            holder = objects.mapping(job, *parents)
            if (state := objects.text(holder, last)) not in (*self.succeeded, *self.failed):
                return None
            reason = objects.text(holder, "reason") or state
            return TerminalState(state in self.succeeded, reason, objects.text(holder, "message"))
        conditions = objects.conditions(job)
        for name in (*self.failed, *self.succeeded):
            if condition := conditions.get(name):
                return TerminalState(
                    name not in self.failed,
                    objects.text(condition, "reason"),
                    objects.text(condition, "message"),
                    objects.moment(condition, "lastTransitionTime"),
                )
        return None

    def state_of(self, job: Object) -> str:
        """Returns the value of `state_field`; "" if there is none."""
        return objects.text(job, *_path(self.state_field)) if self.state_field else ""

    def announced_state(self, event: Object) -> TerminalState | None:
        """Returns the end that an Event about the job announces, if it does."""
        reason = objects.text(event, "reason")
        if reason not in (*self.succeeded_events, *self.failed_events) or self.is_refusal(event):
            return None
        message, at = objects.text(event, "message"), objects.last_seen_at(event)
        return TerminalState(reason in self.succeeded_events, reason, message, at)

    def is_refusal(self, event: Object) -> bool:
        """Whether an Event about the job says that its pods, or their owners, cannot be created."""
        return event.get("reason") in self.refusal_events

    def policy(self, job: Object) -> Object:
        return objects.mapping(job, *_path(self.policy_field))

    def is_suspended(self, job: Object) -> bool:
        return self.policy(job).get("suspend") is True

    def runs_elsewhere(self, job: Object) -> bool:
        """Whether MultiKueue manages it, which makes the pods on another cluster."""
        return self.policy(job).get("managedBy") == _MULTI_KUEUE

    def is_active(self, job: Object) -> bool:
        """Whether it runs, going by its status alone."""
        has_started = "Running" in objects.conditions(job) or not self.reports_running
        return has_started and bool(job.get("status")) and not self.is_suspended(job)

    def serves(self, job: Object) -> bool:
        """Whether, as another job's companion, it is meant to run until it is stopped."""
        return False

    def only_serves(self, role: str) -> bool:
        return role in self.servers

    def roles(self, job: Object) -> list[Role]:
        return [
            Role(
                name.lower(),
                objects.number(spec, "replicas", default=1),
                objects.mapping(spec, "template"),
            )
            for name, spec in self._role_specs(job).items()
        ]

    def role_names(self, job: Object) -> list[str]:
        """Returns the names that `scale` takes."""
        return list(self._role_specs(job))

    def scale(self, job: Object, role: str, count: int) -> None:
        """Sets the count of a role, in place. A mapping of roles loses one that has none."""
        self._role_specs(job)[role]["replicas"] = count
        if count == 0:
            objects.mapping(job, *self._path_of_roles(job)).pop(role, None)

    def leader(self, roles: Sequence[Role]) -> str | None:
        """Returns the role whose end is the job's end; None if all must end."""
        present = {role.name for role in roles if role.replicas}
        return next((name for name in self.leaders if name in present), None)

    def awaits(self, job: Object, role: str) -> bool:
        """Whether the job surely cannot succeed while all pods of a role run."""
        return role == self.leader(self.roles(job))

    def tolerated_failures(self, job: Object) -> float:
        """Returns how many replicas may be down when a job succeeds.

        Without a leader, the controller has weighed them all by the job's own policy.
        """
        return 0 if self.leaders else math.inf

    def expected_pods(self, job: Object) -> int | None:
        """Returns how many pods should exist at once, where the job alone tells."""
        return sum(role.replicas for role in roles) if (roles := self.roles(job)) else None

    def total_pods(self, job: Object) -> int:
        """Returns how many pods a run without failures makes, as far as the job tells."""
        return sum(role.replicas for role in self.roles(job))

    def trainer_count(self, job: Object) -> int:
        def computes(name: str) -> bool:
            is_a_helper = name in self.servers or _HELPER_ROLE.fullmatch(name)
            return name in self.trainers if self.trainers else not is_a_helper

        return sum(role.replicas for role in self.roles(job) if computes(role.name))

    def selector_for(self, job: Object) -> str:
        """Returns a label selector that all its pods match; "" if none is known."""
        if self.pod_selector:
            selector = self.pod_selector.replace("{name}", objects.name(job))
            return selector.replace("{uid}", objects.uid(job))
        return selector_of({self.name_label: objects.name(job)}) if self.name_label else ""

    def identify(self, pod: Object, owner: Object) -> Identity:
        """Says which replica a pod is. `owner` is the job, or what the job owns it through."""
        marks = labels_and_annotations(pod)
        role = objects.text(marks, self.role_label or "").lower()
        return numbered(role, as_index(marks.get(self.index_label or "")), objects.name(pod))

    def group_name(self, jobs: Sequence[Object]) -> str:
        """Returns the name of objects that make one job and find one another by name; else ""."""
        return ""

    def ends_at_first_exit(self, pod: Object) -> bool:
        """Whether a pod's first exit is its outcome, although its containers restart."""
        return False

    def longest_name(self, job: Object) -> int:
        """Returns how long its name may be for the names derived from it to be valid."""
        return LONGEST_LABEL

    def name_problem(self, job: Object) -> str | None:
        if not _SUBDOMAIN.fullmatch(objects.name(job)):
            return "use lower-case letters, digits and '-', with a letter or digit at each end"
        return None

    def _path_of_roles(self, job: Object) -> list[str]:
        usual = (key for key in objects.mapping(job, "spec") if key.endswith("ReplicaSpecs"))
        return _path(self.roles_field) if self.roles_field else ["spec", next(usual, "")]

    def _role_specs(self, job: Object) -> dict[str, Object]:
        path = self._path_of_roles(job)
        by_name = objects.mapping(job, *path)
        specs = {name: spec for name, spec in by_name.items() if isinstance(spec, dict)}
        return specs or {objects.text(spec, "name"): spec for spec in objects.items(job, *path)}


def labels_and_annotations(pod: Object) -> Object:
    return objects.mapping(pod, "metadata", "annotations") | objects.labels(pod)


def numbered(role: str, index: int | None, otherwise: str) -> Identity:
    return Identity(f"{role}-{index}" if role and index is not None else otherwise, role, index)


def as_index(label: object) -> int | None:
    return int(label) if isinstance(label, str) and label.isdecimal() else None


def selector_of(labels: Object) -> str:
    """Spells labels as a selector, without those that are too long to be labels."""
    terms = [(key, str(value)) for key, value in labels.items()]
    return ",".join(f"{key}={value}" for key, value in terms if len(value) <= LONGEST_LABEL)


def _path(dotted: str) -> list[str]:
    return dotted.strip(".").split(".")
