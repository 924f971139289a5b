"""All the kinds of job that one connection knows."""

import dataclasses
from collections.abc import Sequence

from _dist_test_formats import errors
from dist_test import _errors
from dist_test._api import objects, resources
from dist_test._kinds import built_in, described, job_sets, kind, kubeflow
from dist_test._values import Object


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Described(kind.Kind):
    description: described.JobKind

    is_plural_known = False

    @property
    def finds_pods_by_label(self) -> bool:
        return bool(self.description.pod_selector)

    def outcome(self, job: Object) -> kind.Outcome | None:
        if self.description.state_field is None:
            return super().outcome(job)
        *parents, last = self.description.state_field.strip(".").split(".")
        holder = objects.mapping(job, *parents)
        state = objects.text(holder, last)
        if state not in (*self.succeeded, *self.failed):
            return None
        reason = objects.text(holder, "reason") or state
        return kind.Outcome(state in self.succeeded, reason, objects.text(holder, "message"))

    def pod_selector(self, job: Object) -> str:
        selector = self.description.pod_selector or ""
        return selector.replace("{name}", objects.name(job)).replace("{uid}", objects.uid(job))

    def identify(self, pod: Object, owner: Object) -> kind.Identity:
        marks = objects.mapping(pod, "metadata", "annotations") | objects.labels(pod)
        role = objects.text(marks, self.description.role_label or "").lower()
        index = kind.as_index(marks.get(self.description.index_label or ""))
        return kind.numbered(role, index, objects.name(pod))


class Catalog:
    """Attributes:
    kinds: Those that are more likely to be a manifest's job, and not its companion, come first.
    """

    def __init__(self, descriptions: Sequence[described.JobKind] = ()) -> None:
        self.kinds: tuple[kind.Kind, ...] = (
            *map(_from_description, descriptions),
            *kubeflow.KINDS,
            *job_sets.KINDS,
            built_in.JOB,
            built_in.REPLICATION_CONTROLLER,
            built_in.POD,
        )

    def of(self, obj: Object) -> kind.Kind | None:
        """Returns the kind of an object or an owner reference, whatever its version."""
        version = objects.text(obj, "apiVersion")
        matches = [
            each
            for each in self.kinds
            if (each.resource.group, each.resource.kind)
            == (resources.group_of(version), obj.get("kind"))
        ]
        exact = (each for each in matches if each.resource.api_version == version)
        return next(exact, matches[0] if matches else None)

    def named(self, word: str) -> list[kind.Kind]:
        """Returns the kinds that kubectl's `tfjob`, `tfjobs` or `jobs.batch` can mean."""
        name, _, group = word.lower().partition(".")
        matches = [
            each
            for each in self.kinds
            if name in (each.resource.kind.lower(), each.resource.plural, *each.aliases)
            and group in ("", each.resource.group, _version_and_group(each.resource))
        ]
        if not matches:
            known = dict.fromkeys(each.resource.kind.lower() for each in self.kinds)
            hint = errors.suggestion(word, known)
            raise _errors.UsageError(f"{word!r} is not a kind of job; {hint}")
        return matches


def _version_and_group(resource: resources.Resource) -> str:
    return ".".join(reversed(resource.api_version.split("/")))


def _from_description(description: described.JobKind) -> kind.Kind:
    # The plural is a guess that serves as an alias. Discovery gives the true one.
    plural = f"{description.kind.lower()}s"
    return _Described(
        resources.Resource(description.api_version, description.kind, plural),
        description=description,
        container=description.container,
        controller=f"the controller for {description.kind}",
        succeeded=description.succeeded,
        failed=description.failed,
    )
