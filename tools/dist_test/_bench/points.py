"""One thing to measure: a benchmark, with one value for each parameter that it sweeps."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from _dist_test_formats import records
from _dist_test_formats.documents import Node
from dist_test._bench import metrics as metrics_module
from dist_test._bench import replica_sets
from dist_test._manifest import loading

_LARGEST_COUNT = 5000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """How a point is measured. With no `timeout`, the command's holds."""

    warmups: int = 0
    trials: int = 1
    timeout: float | None = None
    metrics: Mapping[str, metrics_module.Metric] = dataclasses.field(default_factory=dict)

    @property
    def runs(self) -> int:
        return self.warmups + self.trials


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scale:
    """Places a point among those of its series, which differ from it only in size.

    Attributes:
        axis: What `size` counts, such as "workers".
        metric: The figure that should improve in proportion; None for the likeliest.
    """

    series: str
    axis: str
    size: float
    metric: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class DockerBuild:
    """An image to build.

    Attributes:
        place: The file, line and key that ask for it.
        has_stand_in: The entry names an image too, for clusters that no image can be loaded into.
    """

    file: Path
    context: Path
    place: str
    has_stand_in: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Point:
    """A job to measure. `params` holds the swept values that tell it from the others."""

    benchmark: str
    params: Mapping[str, object]
    workload: loading.Manifest | replica_sets.ReplicaSet
    method: Method
    scale: Scale | None = None
    build: DockerBuild | None = None

    @property
    def name(self) -> str:
        return name_of(self.benchmark, self.params)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was odd about its manifest, such as a parameter that is not used."""
        return self.workload.warnings if isinstance(self.workload, loading.Manifest) else ()

    @property
    def fingerprint(self) -> str:
        """Changes with whatever would make earlier trials of this point stale."""
        workload = self.workload
        objects = workload.objects if isinstance(workload, loading.Manifest) else workload.objects()
        metrics = {name: dataclasses.asdict(one) for name, one in self.method.metrics.items()}
        for fields in metrics.values():
            if fields["decimal"] == "point":  # Stored fingerprints may be older than this key.
                del fields["decimal"]
        text = json.dumps([objects, metrics], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def name_of(benchmark: str, params: Mapping[str, object]) -> str:
    """Returns `allreduce workers=2`."""
    return " ".join([benchmark, *(f"{key}={value}" for key, value in params.items())])


def count_from(least: int) -> Callable[[Node], int]:
    """Returns a reader for a config's counts of trials or replicas."""

    def read(node: Node) -> int:
        if not least <= (count := records.read(int, node)) <= _LARGEST_COUNT:
            raise ValueError(f"expected a count from {least} to {_LARGEST_COUNT}, found {count}")
        return count

    return read
