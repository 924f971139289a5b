"""What the waiter needs to know about a kind of job, with the answers that suit most kinds."""

import dataclasses
import re
from collections.abc import Sequence

from dist_test._api import objects, resources
from dist_test._values import Object

LONGEST_LABEL = 63

_ROLE_LABELS = ("training.kubeflow.org/replica-type", "replica-type", "job_type", "job")
_INDEX_LABELS = ("training.kubeflow.org/replica-index", "replica-index", "task_index")
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A controller's last word on a job."""

    succeeded: bool
    reason: str = ""
    message: str = ""
    at: float | None = None


@dataclasses.dataclass(frozen=True)
class Role:
    """Like replicas of a job, as its manifest asks for them."""

    name: str
    replicas: int
    template: Object


@dataclasses.dataclass(frozen=True)
class Identity:
    replica: str
    role: str = ""
    index: int | None = None


@dataclasses.dataclass(frozen=True)
class Kind:
    """A kind of job.

    Attributes:
        through: The resources of the objects that stand between a job and its pods.
        container: The name of a pod's main container; by default its first.
        controller: What to install to run such jobs; "" if it is part of Kubernetes.
    """

    resource: resources.Resource
    _: dataclasses.KW_ONLY
    aliases: Sequence[str] = ()
    through: Sequence[resources.Resource] = ()
    container: str | None = None
    controller: str = ""
    succeeded: Sequence[str] = ("Succeeded", "Complete", "Completed")
    failed: Sequence[str] = ("Failed",)

    # It gives no verdict, so its pods are judged instead.
    is_judged_by_pods = False
    is_plural_known = True
    reports_running = False

    @property
    def finds_pods_by_label(self) -> bool:
        """Whether the pods that match `pod_selector` are its, although it may not own them."""
        return False

    def outcome(self, job: Object) -> Outcome | None:
        conditions = objects.conditions(job)
        for name in (*self.failed, *self.succeeded):
            if condition := conditions.get(name):
                return Outcome(
                    name not in self.failed,
                    objects.text(condition, "reason"),
                    objects.text(condition, "message"),
                    objects.moment(condition, "lastTransitionTime"),
                )
        return None

    def roles(self, job: Object) -> list[Role]:
        """Must cope with a job that no server has validated."""
        return []

    def expected_pods(self, job: Object) -> int | None:
        """Returns how many pods should exist at once, where the job alone tells."""
        return sum(role.replicas for role in roles) if (roles := self.roles(job)) else None

    def total_pods(self, job: Object) -> int:
        """Returns how many pods a run without failures makes, as far as the job tells."""
        return sum(role.replicas for role in self.roles(job))

    def deciding_role(self, job: Object) -> str | None:
        """Returns the role whose end is the job's end; None if all must end."""
        return None

    def is_suspended(self, job: Object) -> bool:
        return objects.field(job, "spec", "suspend") is True

    def pod_selector(self, job: Object) -> str:
        """Returns labels that all its pods have, to narrow a watch; "" if there are none."""
        return ""

    def identify(self, pod: Object, owner: Object) -> Identity:
        role, index = role_and_index(pod)
        return Identity(objects.name(pod), role, index)

    def longest_name(self, job: Object) -> int:
        """Returns how long its name may be for the names derived from it to be valid."""
        return LONGEST_LABEL

    def name_problem(self, job: Object) -> str | None:
        if not _SUBDOMAIN.fullmatch(objects.name(job)):
            return "use lower-case letters, digits and '-', with a letter or digit at each end"
        return None


def role_and_index(pod: Object) -> tuple[str, int | None]:
    marks = objects.mapping(pod, "metadata", "annotations") | objects.labels(pod)
    role = next((str(marks[key]).lower() for key in _ROLE_LABELS if key in marks), "")
    keys = (*_INDEX_LABELS, _COMPLETION_INDEX, f"tf-{role}")
    return role, next(
        (index for key in keys if (index := as_index(marks.get(key))) is not None), None
    )


def numbered(role: str, index: int | None, otherwise: str) -> Identity:
    return Identity(f"{role}-{index}" if role and index is not None else otherwise, role, index)


def as_index(label: object) -> int | None:
    return int(label) if isinstance(label, str) and label.isdecimal() else None


def selector_of(labels: Object) -> str:
    """Spells labels as a selector, without those that are too long to be labels."""
    terms = [(key, str(value)) for key, value in labels.items()]
    return ",".join(f"{key}={value}" for key, value in terms if len(value) <= LONGEST_LABEL)
