"""Volcano's `minTaskMember`: how many pods of each task a gang needs before any may start."""

import collections
import math
from collections.abc import Iterable, Mapping

from fake_apiserver._job_framework import gangs
from fake_apiserver._machinery.objects import Object


def of(group_spec: Object) -> Mapping[str, int]:
    """Returns those that apply. Volcano drops them all if they add up to more than `minMember`."""
    minimums: Mapping[str, int] = group_spec.get("minTaskMember") or {}
    return minimums if sum(minimums.values()) <= (group_spec.get("minMember") or 0) else {}


def are_met(minimums: Mapping[str, int], tasks: Iterable[str]) -> bool:
    """`tasks` has the task of each pod that counts."""
    return not minimums or not collections.Counter(minimums) - collections.Counter(tasks)


def task_of(pod: Object) -> str:
    annotations, labels = (pod["metadata"].get(key, {}) for key in ("annotations", "labels"))
    task: str = annotations.get(gangs.VOLCANO_TASK) or labels.get(gangs.VOLCANO_TASK, "")
    return task


def index_of(pod: Object) -> float:
    """Volcano tries pods by the number that ends their names, so the tasks take turns."""
    last = pod["metadata"]["name"].rpartition("-")[2]
    return int(last) if last.isdecimal() else math.inf
