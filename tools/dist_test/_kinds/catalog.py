"""All the kinds of job that one connection knows."""

import re
from collections.abc import Sequence

from _dist_test_formats import errors
from dist_test import _errors
from dist_test._api import resources
from dist_test._kinds import built_in, first_tf_job, job_sets, kind, kubeflow, ray, volcano
from dist_test._values import Object

# If a manifest has several kinds, the first in this order is its job.
BUILT_IN = (
    *kubeflow.KINDS,
    *first_tf_job.KINDS,
    *job_sets.KINDS,
    ray.KIND,
    volcano.KIND,
    *built_in.KINDS,
)


class Catalog:
    """The built-in kinds, behind those that the user adds."""

    def __init__(self, further: Sequence[kind.JobKind] = ()) -> None:
        self.kinds: tuple[kind.JobKind, ...] = (*further, *BUILT_IN)
        self._by_name: dict[object, list[kind.JobKind]] = {}
        for each in self.kinds:
            self._by_name.setdefault(each.kind, []).append(each)

    def of(self, obj: Object) -> kind.JobKind | None:
        """Returns the kind of an object or an owner reference, whatever its version."""
        matches = [
            each for each in self._by_name.get(obj.get("kind"), ()) if each.resource.holds(obj)
        ]
        exact = (each for each in matches if each.api_version == obj.get("apiVersion"))
        return next(exact, matches[0] if matches else None)

    def for_scaling(self, obj: Object) -> kind.JobKind:
        """Returns the kind that knows the roles of any object of a manifest, if it has some."""
        others = (each for each in built_in.LONG_RUNNING if each.resource.holds(obj))
        if known := self.of(obj) or next(others, None):
            return known
        return kind.JobKind(obj["apiVersion"], obj["kind"])

    def reference(self, job: Object) -> str:
        """Returns the KIND/NAME by which any command finds a job."""
        words = (each.word for each in BUILT_IN if each.resource.holds(job))
        whole = ".".join([job["kind"], *reversed(job["apiVersion"].split("/"))])
        return f"{next(words, whole)}/{job['metadata']['name']}"

    def named(self, word: str) -> list[kind.JobKind]:
        """Returns the kinds that kubectl's `tfjob`, `tfjobs` or `jobs.batch` can mean."""
        name, _, group = word.lower().partition(".")
        matches = [
            each
            for each in self.kinds
            if name in (each.resource.kind.lower(), each.resource.plural, *each.aliases)
            and group in ("", each.resource.group, _version_and_group(each.resource))
            # A kind with a word of its own shares its name with a commoner one.
            and (group or name in each.aliases or each.word == each.kind.lower())
        ]
        # KIND.VERSION.GROUP, which printed commands use for a kind that the user described.
        if not matches and (whole := re.fullmatch(r"([A-Z]\w*)\.(v\d\w*)\.(.+)", word)):
            return [kind.JobKind(f"{whole[3]}/{whole[2]}", whole[1])]
        if not matches:
            known = dict.fromkeys(each.word for each in self.kinds)
            hint = errors.suggestion(word, known)
            raise _errors.UsageError(f"{word!r} is not a kind of job; {hint}")
        return matches


def _version_and_group(resource: resources.Resource) -> str:
    return ".".join(reversed(resource.api_version.split("/")))
