"""Turns a manifest and the values to try into points."""

import dataclasses
import itertools
import json
import math
from collections.abc import Mapping, Sequence

from _dist_test_formats import errors, scalars
from dist_test._bench import metrics, points
from dist_test._manifest import loading, overrides

_REPLICAS = "replicas."
_SIZE_WORDS = ("worker", "replica", "node", "rank", "gpu")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scaling:
    """Which swept parameter is the job's size, and which metric should follow it."""

    by: str | None = None
    metric: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    """Values are as they were typed. The key `replicas.ROLE` sets the count of a role."""

    name: str
    manifest: str
    method: points.Method
    values: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    params: Mapping[str, str] = dataclasses.field(default_factory=dict)
    changes: overrides.Overrides = dataclasses.field(default_factory=overrides.Overrides)
    scaling: Scaling = Scaling()


def expand(sweep: Sweep) -> list[points.Point]:
    """Returns a point for each combination. Raises ValueError, or FormatError for the manifest."""
    _check(sweep)
    axis = _size_axis(sweep)
    found: dict[str, points.Point] = {}
    for combination in itertools.product(*sweep.values.values()):
        chosen = dict(zip(sweep.values, combination, strict=True))
        point = points.Point(
            benchmark=sweep.name,
            params={key: _plain(text) for key, text in chosen.items()},
            workload=(manifest := _manifest(sweep, chosen)),
            method=sweep.method,
            scale=_scale(sweep, axis, chosen) if axis else None,
        )
        twin = found.setdefault(json.dumps(manifest.objects), point)
        if twin is not point:
            raise ValueError(
                f"'{twin.name}' and '{point.name}' are the same job: use each swept parameter in "
                f"{sweep.manifest}, as {{{{ NAME }}}}, or sweep replicas.ROLE"
            )
    return list(found.values())


def _check(sweep: Sweep) -> None:
    for key, values in sweep.values.items():
        if not values:
            raise ValueError(f"the sweep has no value for {key}")
        if key in sweep.params:
            raise ValueError(f"{key} is both swept and a fixed parameter")
        if key.startswith(_REPLICAS) and not all(value.isdecimal() for value in values):
            raise ValueError(f"the values of {key} must be whole numbers")
    if (count := math.prod(map(len, sweep.values.values()))) > points.MOST_POINTS:
        raise ValueError(f"the sweep has {count} points, and the limit is {points.MOST_POINTS}")
    known = [*sweep.method.metrics, metrics.RUN_SECONDS]
    if (metric := sweep.scaling.metric) and metric not in known:
        raise ValueError(
            f"scaling: no metric is named {metric!r}; {errors.suggestion(metric, known)}"
        )


def _size_axis(sweep: Sweep) -> str | None:
    numeric = [key for key, values in sweep.values.items() if all(map(_is_size, values))]
    if (named := sweep.scaling.by) is None:
        return next((key for word in _SIZE_WORDS for key in numeric if word in key.lower()), None)
    if named not in numeric:
        meant = errors.suggestion(named, numeric)
        raise ValueError(f"scaling: {named!r} is not swept over numbers above 0; {meant}")
    return named


def _scale(sweep: Sweep, axis: str, chosen: Mapping[str, str]) -> points.Scale:
    others = {key: value for key, value in chosen.items() if key != axis}
    return points.Scale(
        series=points.name_of(sweep.name, others),
        axis=axis,
        size=float(chosen[axis]),
        metric=sweep.scaling.metric,
    )


def _manifest(sweep: Sweep, chosen: Mapping[str, str]) -> loading.Manifest:
    params, replicas = {}, dict(sweep.changes.replicas)
    for key, value in {**sweep.params, **chosen}.items():
        if key.startswith(_REPLICAS):
            replicas[key.removeprefix(_REPLICAS)] = int(value)
        else:
            params[key] = _plain(value)  # So that a template can say `workers - 1`.
    changes = dataclasses.replace(sweep.changes, replicas=replicas)
    return loading.load(sweep.manifest, params, changes)


def _is_size(text: str) -> bool:
    value = _plain(text)
    return isinstance(value, int | float) and value > 0


def _plain(text: str) -> int | float | str:
    """Returns a number only where no spelling is lost, as it would be from `1.10` or `010`."""
    value = scalars.plain(text)
    if isinstance(value, int | float) and not isinstance(value, bool) and str(value) == text:
        return value if math.isfinite(value) else text
    return text
