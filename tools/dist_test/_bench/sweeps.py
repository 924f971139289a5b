"""Turns a manifest and the values to try into points."""

import collections
import contextlib
import dataclasses
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from _dist_test_formats import errors, scalars
from dist_test._bench import metrics, points
from dist_test._kinds import catalog, kind
from dist_test._manifest import loading, overrides
from dist_test._results import credentials

Value: TypeAlias = int | float | str

_MOST_POINTS = 1000
_REPLICAS = "replicas."
_SIZE_WORDS = ("worker", "replica", "node", "rank", "gpu")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scaling:
    """Which swept parameter is the job's size, and which metric should follow it."""

    by: str | None = None
    metric: str | None = None

    def check_metric(self, method: points.Method) -> None:
        if self.metric and self.metric not in (known := [*method.metrics, metrics.RUN_SECONDS]):
            meant = errors.suggestion(self.metric, known)
            raise ValueError(f"scaling: no metric is named {self.metric!r}; {meant}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    """A manifest and the values to try. The key `replicas.ROLE` sets the count of a role."""

    name: str
    manifest: str
    method: points.Method
    values: Mapping[str, Sequence[Value]] = dataclasses.field(default_factory=dict)
    params: Mapping[str, Value] = dataclasses.field(default_factory=dict)
    changes: overrides.Overrides = dataclasses.field(default_factory=overrides.Overrides)
    scaling: Scaling = Scaling()
    kinds: Sequence[kind.JobKind] = ()

    @property
    def point_count(self) -> int:
        return math.prod(map(len, self.values.values()))

    def __post_init__(self) -> None:
        for key, values in self.values.items():
            if not values:
                raise ValueError(f"the sweep has no value for {key}")
            if len(set(map(str, values))) < len(values):
                raise ValueError(f"the sweep has a value of {key} twice")
            if key in self.params:
                raise ValueError(f"{key} is both swept and a fixed parameter")
            if key.lower() in (_REPLICAS + role.lower() for role in self.changes.replicas):
                raise ValueError(f"{key} is both swept and set by --replicas")
        fixed = {key: [value] for key, value in self.params.items()}
        for key, values in {**fixed, **self.values}.items():
            if key.startswith(_REPLICAS) and not all(str(value).isdecimal() for value in values):
                raise ValueError(f"the values of {key} must be whole numbers")
        if (count := self.point_count) > _MOST_POINTS:
            raise ValueError(f"the sweep has {count} points, and the limit is {_MOST_POINTS}")
        self.scaling.check_metric(self.method)


def expand(sweep: Sweep) -> list[points.Point]:
    """Returns a point for each combination. Raises ValueError, or FormatError for the manifest."""
    axis = _size_axis(sweep)
    found: dict[str, points.Point] = {}
    for combination in itertools.product(*map(_with_names, sweep.values.values())):
        chosen = {key: value for key, (value, _) in zip(sweep.values, combination, strict=True)}
        shown = {key: name for key, (_, name) in zip(sweep.values, combination, strict=True)}
        point = points.Point(
            benchmark=sweep.name,
            params=shown,
            workload=(manifest := _manifest(sweep, chosen)),
            method=sweep.method,
            scale=_scale(sweep, axis, shown) if axis else None,
        )
        twin = found.setdefault(json.dumps(manifest.objects), point)
        if twin is not point:
            raise ValueError(
                f"'{twin.name}' and '{point.name}' are the same job: use each swept parameter in "
                f"{sweep.manifest}, as {{{{ NAME }}}}, or sweep replicas.ROLE"
            )
    return _with_uncounted_trainers(list(found.values()), catalog.Catalog(sweep.kinds))


def _with_names(values: Sequence[Value]) -> list[tuple[Value, Value]]:
    """Pairs each value with what results and file names show of it, which has no credential."""
    shown = credentials.Redactor().hide(list(values))
    counts = collections.Counter(map(str, shown))
    return [
        (value, name if counts[str(name)] == 1 else f"{name} ({number})")
        for number, (value, name) in enumerate(zip(values, shown, strict=True), 1)
    ]


def _with_uncounted_trainers(
    swept: list[points.Point], kinds: catalog.Catalog
) -> list[points.Point]:
    """Adds to each size the replicas that compute beside the swept ones, such as a master."""
    extras: dict[str, set[float]] = collections.defaultdict(set)
    counts: dict[str, set[int]] = collections.defaultdict(set)
    for point in swept:
        if point.scale and isinstance(point.workload, loading.Manifest):
            count = _trainer_count(point.workload, kinds)
            counts[point.scale.series].add(count)
            extras[point.scale.series].add(count - point.scale.size)

    def resized(scale: points.Scale) -> points.Scale | None:
        # If the difference varies, the swept number counts something else, such as GPUs.
        extra, *others = extras[scale.series]
        if scale.axis.startswith(_REPLICAS) and others and len(counts[scale.series] - {0}) == 1:
            return None  # More parameter servers make no larger job.
        if extra > 0 and not others:
            return dataclasses.replace(scale, axis="replicas that compute", size=scale.size + extra)
        return scale if scale.size else None

    return [dataclasses.replace(one, scale=one.scale and resized(one.scale)) for one in swept]


def _trainer_count(manifest: loading.Manifest, kinds: catalog.Catalog) -> int:
    """Counts those of the manifest's job, and none of a companion's."""
    known = [(job_kind, obj) for obj in manifest.objects if (job_kind := kinds.of(obj))]
    of_the_job = min((job_kind for job_kind, _ in known), key=kinds.kinds.index, default=None)
    return sum(job_kind.trainer_count(obj) for job_kind, obj in known if job_kind is of_the_job)


def _size_axis(sweep: Sweep) -> str | None:
    numeric = [key for key, values in sweep.values.items() if _are_sizes(key, values)]
    if (named := sweep.scaling.by) is None:
        return next((key for word in _SIZE_WORDS for key in numeric if word in key.lower()), None)
    if named not in numeric:
        meant = errors.suggestion(named, numeric)
        raise ValueError(f"scaling: {named!r} is not swept over numbers above 0; {meant}")
    return named


def _scale(sweep: Sweep, axis: str, chosen: Mapping[str, Value]) -> points.Scale:
    others = {key: value for key, value in chosen.items() if key != axis}
    return points.Scale(
        series=points.name_of(sweep.name, others),
        axis=axis,
        size=float(chosen[axis]),
        metric=sweep.scaling.metric,
    )


def _manifest(sweep: Sweep, chosen: Mapping[str, Value]) -> loading.Manifest:
    params, replicas = {}, {}
    for key, value in {**sweep.params, **chosen}.items():
        if key.startswith(_REPLICAS):
            replicas[key.removeprefix(_REPLICAS)] = int(value)
        else:
            params[key] = value
    changes = dataclasses.replace(sweep.changes, replicas={**replicas, **sweep.changes.replicas})
    return loading.load(sweep.manifest, params, changes, sweep.kinds)


def _are_sizes(key: str, values: Sequence[Value]) -> bool:
    """A role may have no replicas, which leaves the work to a master."""
    numbers = (unquoted(str(value)) for value in values)
    return key.startswith(_REPLICAS) or all(isinstance(n, int | float) and n > 0 for n in numbers)


def unquoted(text: str) -> Value:
    """Reads a value that was typed without quotes.

    It becomes a number, so that a template can say `workers - 1`, unless its spelling would be
    lost, as that of `1.10` or `010` would.
    """
    for number in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(value := number(text)) and str(scalars.plain(text)) == text:
                return value
    return text
