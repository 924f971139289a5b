"""Reads a benchmark config: our versioned mapping, or TensorFlow's bare list of entries."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from _dist_test_formats import documents, records
from _dist_test_formats.documents import Node
from _dist_test_formats.errors import FormatError
from dist_test._bench import metrics, points, sweeps, tensorflow_entries
from dist_test._manifest import overrides

_Entry = TypeVar("_Entry")

_VERSION = 1
_METHOD_KEYS = ("warmups", "trials", "timeout", "metrics")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ManifestEntry:
    name: str
    manifest: str
    params: Mapping[str, str] = dataclasses.field(default_factory=dict)
    sweep: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    scaling: sweeps.Scaling = dataclasses.field(default_factory=sweeps.Scaling)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Given:
    """What the command line says, which wins over the file.

    Attributes:
        method: Fields of `points.Method`. Its metrics are added to the file's.
    """

    method: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    params: Mapping[str, str] = dataclasses.field(default_factory=dict)
    changes: overrides.Overrides = dataclasses.field(default_factory=overrides.Overrides)
    site: tensorflow_entries.Site = dataclasses.field(default_factory=tensorflow_entries.Site)


def load(path: str, given: Given) -> list[points.Point]:
    """Returns every point, its manifest read too. Raises FormatError with the entry and key."""
    entries, method = _top_level(documents.read_one(path))
    reader = _Reader(method, given)
    found: dict[str, points.Point] = {}
    for node in entries:
        try:
            for point in reader.points_of(node):
                if found.setdefault(point.name, point) is not point:
                    raise node.error(f"there already is a '{point.name}'; each needs its own name")
        except FormatError as error:
            raise _naming_the_entry(error, node) from None
        except ValueError as error:
            raise _naming_the_entry(node.error(str(error)), node) from None
    return list(found.values())


def of_manifest(path: str, values: Mapping[str, Sequence[str]], given: Given) -> list[points.Point]:
    """Returns the points of a sweep that needs no config. Raises FormatError."""
    sweep = sweeps.Sweep(
        name=Path(path).name.partition(".")[0] or "job",
        manifest=path,
        method=_changed(points.Method(), given.method),
        values=values,
        params=given.params,
        changes=given.changes,
    )
    try:
        return sweeps.expand(sweep)
    except FormatError:
        raise
    except ValueError as error:
        raise FormatError(path, None, str(error)) from None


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


def _changed(method: points.Method, fields: Mapping[str, Any]) -> points.Method:
    merged = {**method.metrics, **fields.get("metrics", {})}
    return dataclasses.replace(method, **{**fields, "metrics": merged})


class _Reader:
    def __init__(self, method: points.Method, given: Given) -> None:
        self._method = method
        self._given = given
        self._series_by_family: dict[str, str] = {}

    def points_of(self, node: Node) -> Iterator[points.Point]:
        if "manifest" in (keys := records.entries(node)) or "sweep" in keys:
            yield from self._of_manifest(node)
            return
        entry, method = self._read(tensorflow_entries.Entry, node)
        series = self._series_by_family.setdefault(entry.family, entry.benchmark_name)
        yield from tensorflow_entries.expand(
            entry, node, method=method, series=series, site=self._given.site
        )

    def _of_manifest(self, node: Node) -> list[points.Point]:
        entry, method = self._read(_ManifestEntry, node)
        sweep = sweeps.Sweep(
            name=entry.name,
            manifest=str(Path(node.source).parent / entry.manifest),
            method=method,
            values=entry.sweep,
            params={**entry.params, **self._given.params},
            changes=self._given.changes,
            scaling=entry.scaling,
        )
        try:
            return sweeps.expand(sweep)
        except FormatError as error:
            raise node.children["manifest"].error(str(error)) from None

    def _read(self, shape: type[_Entry], node: Node) -> tuple[_Entry, points.Method]:
        own_keys = [field.name for field in dataclasses.fields(shape)]  # type: ignore[arg-type]
        children = records.entries(node, [*own_keys, *_METHOD_KEYS])
        own = {key: child for key, child in node.children.items() if key not in _METHOD_KEYS}
        entry = records.read(shape, dataclasses.replace(node, children=own))
        return entry, _changed(_changed(self._method, _method_fields(children)), self._given.method)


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


def _naming_the_entry(error: FormatError, node: Node) -> FormatError:
    entry = node.value if isinstance(node.value, dict) else {}
    if not (name := entry.get("name") or entry.get("benchmark_name")):
        return error
    return FormatError(error.source, error.line, f"benchmark {str(name)!r}: {error.problem}")
