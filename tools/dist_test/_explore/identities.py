"""Tells which job of the undisturbed run each job of another run stands for.

Names may be random, and a retry may have other arguments. So a job is taken for a certain one only
if it has all that sets that one apart. Otherwise it may be any of its kind and images.
"""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence

from dist_test._api import objects
from dist_test._explore.launches import Launch, LaunchedJob

# A word of a job, with the flag or variable that it follows and its place after that.
_Word = tuple[tuple[str, int], str]
_Words = frozenset[_Word]

# A script's name counts as a flag, so that what a retry puts before it shifts nothing.
_FLAG_OR_WORD = re.compile(
    r"(?P<flag>(?<!\S)--?[a-zA-Z][\w.-]*|(?<!\w)\w+\.(?:py|sh)\b)|(?<![^\s=])-\d+|[^\W_]+"
)


@dataclasses.dataclass(frozen=True)
class Group:
    """Jobs that can stand in for one another.

    Attributes:
        meant: Those of the undisturbed run.
        possible: The run's jobs that may be among them.
        certain: Those of them that can be no others.
    """

    meant: Sequence[LaunchedJob]
    possible: Sequence[LaunchedJob]
    certain: Sequence[LaunchedJob]


def groups(launch: Launch) -> Iterator[Group]:
    """Yields for each kind and images the jobs with the same arguments, and then all together."""
    usual = launch.undisturbed or launch
    finals = usual.final_jobs, (usual.repeated or usual).final_jobs
    # A retry may have another image, or be of another kind.
    known = {job.work for job in finals[0]}
    strangers = [job for job in launch.jobs if job.work not in known]
    for work in dict.fromkeys(job.work for job in usual.jobs):
        meant, made, first, second = (
            [job for job in jobs if job.work == work] for jobs in (usual.jobs, launch.jobs, *finals)
        )
        tasks = _Tasks(first, second)
        intended = [(job, tasks.arguments(job)) for job in meant]
        found = [(job, tasks.of(job)) for job in made]
        for task in tasks.all if len(tasks.all) > 1 else ():
            yield Group(
                meant=[job for job, its in intended if its == task],
                possible=[*(job for job, its in found if task in its), *strangers],
                certain=[job for job, its in found if its == {task}],
            )
        yield Group(meant, [*made, *strangers], made)


class _Tasks:
    """The shards of a sweep or the stages of a pipeline, as two undisturbed runs show them."""

    def __init__(self, first: Sequence[LaunchedJob], second: Sequence[LaunchedJob]) -> None:
        self.arguments = _telling(_arguments, first, second)
        self._name = _telling(_name, first, second)
        self.all = dict.fromkeys(map(self.arguments, first))
        self._named = collections.defaultdict(set)
        for job in first:
            if name := self._name(job):
                self._named[name].add(self.arguments(job))

    def of(self, job: LaunchedJob) -> set[_Words]:
        """Returns those that a job may be meant for."""
        if (arguments := self.arguments(job)) not in self.all:
            return set(self.all)
        # A retry may look like another task, once it has a --resume or a smaller batch.
        return {task for task in self.all if task <= arguments} | self._named[self._name(job)]


def _telling(
    words: Callable[[LaunchedJob], _Words],
    first: Sequence[LaunchedJob],
    second: Sequence[LaunchedJob],
) -> Callable[[LaunchedJob], _Words]:
    """Narrows `words` to the places that differ from job to job, but not from run to run."""
    once, again = (
        collections.Counter(word for job in jobs for word in words(job)) for jobs in (first, second)
    )
    varying = {place for (place, _), count in once.items() if count < len(first)}
    places = varying - {place for place, _ in (once - again) + (again - once)}
    return lambda job: frozenset(word for word in words(job) if word[0] in places)


def _arguments(job: LaunchedJob) -> _Words:
    found: set[_Word] = set()
    for container in objects.all_mappings(job.manifest.get("spec")):
        if "image" in container:
            line = [*(container.get("command") or ()), *(container.get("args") or ())]
            found.update(_words("", " ".join(map(str, line))))
            for variable in objects.items(container, "env"):
                found.update(
                    _words(objects.text(variable, "name"), objects.text(variable, "value"))
                )
    return frozenset(found)


def _name(job: LaunchedJob) -> _Words:
    return frozenset(_words("", job.name))


def _words(label: str, line: str) -> Iterator[_Word]:
    """Splits finely, so that the random part of out/shard-a/3f2c does not hide the shard."""
    flag, number = "", 0
    for found in _FLAG_OR_WORD.finditer(line):
        flag, number = (found[0], 0) if found["flag"] else (flag, number + 1)
        yield (label + flag, number), found[0]
