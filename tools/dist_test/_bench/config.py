"""Reads a benchmark config: our versioned mapping, or TensorFlow's bare list of entries."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from _dist_test_formats import documents, errors, records
from _dist_test_formats.documents import Node
from _dist_test_formats.errors import FormatError
from dist_test._bench import metrics, points, sweeps, tensorflow_entries
from dist_test._kinds import kind
from dist_test._manifest import overrides

_T = TypeVar("_T")

_VERSION = 1
_METHOD_KEYS = ("warmups", "trials", "timeout", "metrics")
_MOST_RUNS = 20_000


def _parameter(node: Node) -> sweeps.Value:
    text = records.read(str, node)
    return text if isinstance(node.value, str) else sweeps.unquoted(text)


_Parameter = Annotated[sweeps.Value, _parameter]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ManifestEntry:
    name: str
    manifest: str
    params: Mapping[str, _Parameter] = dataclasses.field(default_factory=dict)
    sweep: Mapping[str, tuple[_Parameter, ...]] = dataclasses.field(default_factory=dict)
    scaling: sweeps.Scaling = dataclasses.field(default_factory=sweeps.Scaling)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Given:
    """What the command line says, which wins over the file.

    Attributes:
        method: Fields of `points.Method`, whose metrics are added to the file's; and
            `metric_options`, which holds fields to change in metrics, by their names.
    """

    method: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    params: Mapping[str, sweeps.Value] = dataclasses.field(default_factory=dict)
    changes: overrides.Overrides = dataclasses.field(default_factory=overrides.Overrides)
    scaling: sweeps.Scaling = dataclasses.field(default_factory=sweeps.Scaling)
    site: tensorflow_entries.Site = dataclasses.field(default_factory=tensorflow_entries.Site)
    kinds: Sequence[kind.JobKind] = ()


def load(path: str, given: Given) -> list[points.Point]:
    """Returns every point, its manifest read too. Raises FormatError with the entry and key."""
    nodes, method = _top_level(documents.read_one(path, keys_as_typed=True))
    # The runs are counted before any manifest is rendered, which is what takes time.
    entries: list[tuple[Node, sweeps.Sweep | list[points.Point]]] = []
    series_by_family: dict[str, str] = {}
    runs = 0
    for node in nodes:
        with _naming_the_entry(node):
            if {"manifest", "sweep"} & records.entries(node).keys():
                entries.append((node, sweep := _sweep(node, method, given)))
                runs += sweep.point_count * sweep.method.runs
            else:
                entries.append(
                    (node, listed := _tensorflow_points(node, method, given, series_by_family))
                )
                runs += sum(point.method.runs for point in listed)
            _check_runs(runs)
    if (given.params or given.scaling.by) and all(isinstance(one, list) for _, one in entries):
        problem = "--param and --scaling_by are for entries with a `manifest`, and it has none"
        raise FormatError(path, None, problem)
    found: dict[str, points.Point] = {}
    for node, entry in entries:
        with _naming_the_entry(node):
            for point in entry if isinstance(entry, list) else _expand(entry, node):
                if found.setdefault(point.name, point) is not point:
                    raise node.error(f"there already is a '{point.name}'; each needs its own name")
    with _naming_the_file(path):
        _check_options(given, (point.method for point in found.values()))
    return list(found.values())


def of_manifest(
    path: str, values: Mapping[str, Sequence[sweeps.Value]], given: Given
) -> list[points.Point]:
    """Returns the points of a sweep that needs no config. Raises FormatError."""
    with _naming_the_file(path):
        sweep = sweeps.Sweep(
            name=Path(path).name.partition(".")[0] or "job",
            manifest=path,
            method=_changed(points.Method(), given.method),
            values=values,
            params=given.params,
            changes=given.changes,
            scaling=given.scaling,
            kinds=given.kinds,
        )
        _check_runs(sweep.point_count * sweep.method.runs)
        _check_options(given, [sweep.method])
        return sweeps.expand(sweep)


def _top_level(root: Node) -> tuple[Iterable[Node], points.Method]:
    method = points.Method()
    if not isinstance(root.value, list):
        # The version comes first: a later one's keys would be reported as misspelt.
        if (version := records.entries(root).get("version")) is None:
            raise root.error(f"the key 'version' is missing; start with `version: {_VERSION}`")
        if records.read(int, version) != _VERSION:
            raise version.error(f"this dist-test reads only version {_VERSION}")
        children = records.entries(root, ["version", "benchmarks", *_METHOD_KEYS])
        if "benchmarks" not in children:
            raise root.error("the key 'benchmarks' is missing")
        root, method = children["benchmarks"], _changed(method, _method_fields(children))
    if not isinstance(root.value, list) or not root.value:
        raise root.error("expected a list of at least one benchmark")
    return root.children.values(), method


def _sweep(node: Node, method: points.Method, given: Given) -> sweeps.Sweep:
    entry, method = _read_entry(_ManifestEntry, node, method)
    return sweeps.Sweep(
        name=entry.name,
        manifest=str(Path(node.source).parent / entry.manifest),
        method=_changed(method, given.method),
        values=entry.sweep,
        params={**entry.params, **given.params},
        changes=given.changes,
        kinds=given.kinds,
        scaling=sweeps.Scaling(
            by=given.scaling.by or entry.scaling.by,
            metric=given.scaling.metric or entry.scaling.metric,
        ),
    )


def _expand(sweep: sweeps.Sweep, node: Node) -> list[points.Point]:
    try:
        return sweeps.expand(sweep)
    except FormatError as error:
        raise node.children["manifest"].error(str(error)) from None


def _tensorflow_points(
    node: Node, method: points.Method, given: Given, series_by_family: dict[str, str]
) -> list[points.Point]:
    entry, method = _read_entry(tensorflow_entries.Benchmark, node, method)
    changes = given.changes
    if changes.images or changes.replicas or changes.literals:
        raise ValueError(
            "--image, --replicas and --literal change a manifest, and this entry has none; "
            "edit the entry instead"
        )
    if not (method.metrics or given.method.get("metrics")):
        method = dataclasses.replace(method, metrics=tensorflow_entries.THROUGHPUT)
    method = _changed(method, given.method)
    _check_runs(len(entry.worker_count) * method.runs)
    series = series_by_family.setdefault(entry.family, entry.benchmark_name)
    scale = points.Scale(series=series, axis="workers", size=0, metric=given.scaling.metric)
    given.scaling.check_metric(method)
    return list(tensorflow_entries.expand(entry, node, method=method, scale=scale, site=given.site))


def _read_entry(shape: type[_T], node: Node, method: points.Method) -> tuple[_T, points.Method]:
    own_keys = [field.name for field in dataclasses.fields(shape)]  # type: ignore[arg-type]
    children = records.entries(node, [*own_keys, *_METHOD_KEYS])
    own = {key: child for key, child in node.children.items() if key not in _METHOD_KEYS}
    entry = records.read(shape, dataclasses.replace(node, children=own))
    return entry, _changed(method, _method_fields(children))


def _changed(method: points.Method, fields: Mapping[str, Any]) -> points.Method:
    fields = dict(fields)
    merged = {**method.metrics, **fields.pop("metrics", {})}
    for name, options in fields.pop("metric_options", {}).items():
        if name in merged:
            try:
                node = documents.of_value(dataclasses.asdict(merged[name]) | options, name)
                merged[name] = records.read(metrics.Metric, node)
            except FormatError as error:
                raise FormatError(f"--metric_option {name}", None, error.problem) from None
    return dataclasses.replace(method, **fields, metrics=merged)


def _method_fields(children: Mapping[str, Node]) -> dict[str, Any]:
    shapes: dict[str, Any] = {
        "warmups": Annotated[int, points.count_from(0)],
        "trials": Annotated[int, points.count_from(1)],
        "timeout": records.Duration,
        "metrics": Mapping[str, Annotated[metrics.Metric, _metric]],
    }
    return {key: records.read(shapes[key], children[key]) for key in shapes.keys() & children}


def _metric(node: Node) -> metrics.Metric:
    metrics.check_name(str(node.path[-1]))
    return records.read(metrics.Metric, node)


def _check_runs(count: int) -> None:
    if count > _MOST_RUNS:
        raise ValueError(
            f"trials and warm-ups come to {count} runs, and the limit is {_MOST_RUNS}; "
            "lower their counts, or split the sweep"
        )


def _check_options(given: Given, methods: Iterable[points.Method]) -> None:
    known = dict.fromkeys(name for method in methods for name in method.metrics)
    for name in given.method.get("metric_options", ()):
        if name not in known:
            meant = errors.suggestion(name, known) if known else "add it with --metric"
            raise ValueError(f"--metric_option: no metric is named {name!r}; {meant}")


@contextlib.contextmanager
def _naming_the_file(path: str) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(path, None, str(error)) from None


@contextlib.contextmanager
def _naming_the_entry(node: Node) -> Iterator[None]:
    try:
        yield
    except ValueError as raised:
        error = raised if isinstance(raised, FormatError) else node.error(str(raised))
        entry = node.value if isinstance(node.value, dict) else {}
        name = entry.get("name") or entry.get("benchmark_name")
        problem = f"benchmark {str(name)!r}: {error.problem}" if name else error.problem
        raise FormatError(error.source, error.line, problem) from None
