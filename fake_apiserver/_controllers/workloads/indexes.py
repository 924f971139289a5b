"""The completion indexes of an Indexed Job."""

import itertools
from collections.abc import Iterable

from fake_apiserver._machinery.objects import Object

INDEX_KEY = "batch.kubernetes.io/job-completion-index"
_VARIABLE = "JOB_COMPLETION_INDEX"
_LONGEST_NAME_PREFIX = 58


def parse(text: str, completions: int) -> set[int]:
    """Reads such as "1,3-5", and drops the indexes that the Job no longer has."""
    found: set[int] = set()
    for interval in filter(None, text.split(",")):
        first, _, last = interval.partition("-")
        found.update(range(int(first), min(int(last or first) + 1, completions)))
    return found


def spell(indexes: Iterable[int]) -> str:
    parts = []
    for _, pairs in itertools.groupby(enumerate(sorted(indexes)), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else [str(index) for index in run]
    return ",".join(parts)


def of_pod(pod: Object, completions: int) -> int | None:
    text = pod["metadata"].get("annotations", {}).get(INDEX_KEY, "")
    return int(text) if text.isdecimal() and int(text) < completions else None


def name_prefix(job_name: str, index: int) -> str:
    suffix = f"-{index}-"
    return job_name[: _LONGEST_NAME_PREFIX - len(suffix)] + suffix


def stamp(template: Object, job_name: str, index: int) -> None:
    """Tells the pod of a template its index. Changes `template`."""
    metadata, spec = template["metadata"], template["spec"]
    for field in ("labels", "annotations"):
        metadata.setdefault(field, {})[INDEX_KEY] = str(index)
    spec["hostname"] = f"{job_name}-{index}"
    source = {"fieldRef": {"fieldPath": f"metadata.labels['{INDEX_KEY}']"}}
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        env = container.setdefault("env", [])
        if all(entry["name"] != _VARIABLE for entry in env):
            env.append({"name": _VARIABLE, "valueFrom": source})
