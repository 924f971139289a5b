"""The folder of files that one run leaves for whoever must debug it."""

import dataclasses
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dist_test import _errors, _values
from dist_test._manifest import loading
from dist_test._results import files, results

if TYPE_CHECKING:
    from dist_test._cluster import Job

LOGS = "logs"

_MARK = ".dist-test"
_MANIFEST = "manifest.yaml"
_OBJECTS = "objects.yaml"
_EVENTS = "events.json"
_DIAGNOSIS = "diagnosis.json"


def prepare(root: Path, case: results.Case) -> Path:
    """Returns the case's folder, cleared of an earlier run's files and of nothing else."""
    top = root / case.label
    folder = top if case.trial is None else top / f"trial-{case.trial}"
    try:
        if top.exists() and any(top.iterdir()) and not (top / _MARK).exists():
            raise _errors.UsageError(
                f"{top} holds files that dist-test did not write; choose another --artifacts_path"
            )
        if (case.trial or 1) == 1:
            for earlier in (top, *top.glob("trial-*/")):
                _clear(earlier)
        folder.mkdir(parents=True, exist_ok=True)
        (top / _MARK).touch()
    except OSError as error:
        raise _errors.UsageError(f"cannot write to {folder}: {error.strerror}") from None
    return folder


def save_manifest(folder: Path, objects: Sequence[_values.Object]) -> None:
    files.write(folder / _MANIFEST, loading.as_yaml(_without_secrets(objects)))


def save_job(
    folder: Path, job: "Job", diagnosis: _values.Diagnosis
) -> tuple[tuple[_values.Event, ...], tuple[_values.LogFile, ...]]:
    """Saves all that is known of a job, and returns its events and logs."""
    files.write(folder / _DIAGNOSIS, files.as_json(diagnosis.to_dict()))
    if job.submitted:
        save_manifest(folder, job.submitted)
    logs = tuple(job.save_logs(folder / LOGS))
    files.write(folder / _OBJECTS, loading.as_yaml(_without_secrets(job.objects())))
    events = tuple(job.events())
    listed = [dataclasses.asdict(event) for event in events]
    files.write(
        folder / _EVENTS, files.as_json({"version": results.FORMAT_VERSION, "events": listed})
    )
    return events, logs


def _clear(folder: Path) -> None:
    for name in (_MANIFEST, _OBJECTS, _EVENTS, _DIAGNOSIS):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / LOGS, ignore_errors=True)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _without_secrets(objects: Iterable[_values.Object]) -> list[_values.Object]:
    return [_redacted(obj) if obj.get("kind") == "Secret" else obj for obj in objects]


def _redacted(secret: _values.Object) -> _values.Object:
    def blank(values: object) -> object:
        return dict.fromkeys(values, "REDACTED") if isinstance(values, dict) else "REDACTED"

    # Annotations can hold a copy of the values, and so can a misspelt field.
    metadata = {k: blank(v) if k == "annotations" else v for k, v in secret["metadata"].items()}
    public = ("apiVersion", "kind", "type", "immutable")
    return {k: v if k in public else blank(v) for k, v in secret.items()} | {"metadata": metadata}
