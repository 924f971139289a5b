"""The folder of files that one run leaves for whoever must debug it."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import re
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dist_test import _errors, _values
from dist_test._log_analysis import log_files
from dist_test._logs import folders
from dist_test._manifest import loading
from dist_test._results import credentials, files, private_logs, results

if TYPE_CHECKING:
    from dist_test._cluster import Job

LOGS = "logs"

# Lists a digest of each saved file and a stamp of each log, so that a user's file is never removed.
# The first release left it empty, and its files other than logs are recognised by name.
_MARK = ".dist-test"
_MARK_HEADING = b"version 1\n"
_MARKING = threading.Lock()  # Trials that start at once share a mark.
_TRIAL = re.compile(r"trial-\d+")
_DEEPEST_RUN = 5  # As in downloads/ARTIFACT/out/STEP/job/trial-1. A link may form a loop.
_MANIFEST = "manifest.yaml"
OBJECTS = "objects.yaml"
EVENTS = "events.json"
DIAGNOSIS = "diagnosis.json"
_SAVED = (_MANIFEST, OBJECTS, EVENTS, DIAGNOSIS)


def prepare(root: Path, case: results.Case, note: Callable[[str], object] = lambda _: None) -> Path:
    """Returns the case's folder, cleared of an earlier run's files and of nothing else."""
    top = root / (case.folder or case.label)
    folder = top if case.trial is None else top / f"trial-{case.trial}"
    try:
        listed = _marked(top)
        for name in _SAVED:
            if (file := folder / name).exists() and not _is_ours(file, listed):
                raise _errors.UsageError(
                    f"dist-test did not write {file} as it stands; "
                    "move it away, or choose another --artifacts_path"
                )
        for earlier in _replaced_by(case, top):
            if moved := _clear(earlier, listed, root):
                note(f"Moved to {moved}: logs in {earlier / LOGS} that may be yours")
        folder.mkdir(exist_ok=True)
        if (case.trial or 1) == 1 and not case.spared_trials:
            (top / _MARK).write_bytes(_MARK_HEADING)
    except OSError as error:
        raise _errors.UsageError(f"cannot write to {folder}: {error.strerror or error}") from None
    return folder


def void(root: Path, case: results.Case) -> None:
    """Removes an earlier run's verdict, which would stand if the case never began. Logs stay."""
    top = root / (case.folder or case.label)
    for file in (folder / DIAGNOSIS for folder in _replaced_by(case, top)):
        with contextlib.suppress(OSError):
            if file.exists() and _is_ours(file, (top / _MARK).read_bytes()):
                file.unlink()


def remove(top: Path) -> None:
    """Removes a case's folder, but for what the user has put there."""
    with contextlib.suppress(OSError):
        listed = (top / _MARK).read_bytes()
        for folder in _replaced_by(results.Case(top.name, top.name), top):
            _clear(folder, listed, top.parent)
        if list(top.iterdir()) == [top / _MARK]:
            (top / _MARK).unlink()
            top.rmdir()


def runs_in(root: Path) -> list[Path]:
    """Returns the runs' folders at or under `root`, with those that have no verdict."""
    runs, queue = [], [root]
    for folder in itertools.islice(queue, log_files.MOST_FILES):
        if _is_of_a_run(folder):
            runs.append(folder)
            queue += _trials_in(folder)
        elif len(folder.parts) - len(root.parts) < _DEEPEST_RUN:
            queue += folder.glob("[!.]*/")
    return sorted(runs)


def _is_of_a_run(folder: Path) -> bool:
    def has(name: str) -> bool:
        return os.path.exists(folder / name)  # noqa: PTH110 (It raises nothing.)

    # An upload may drop the mark.
    if has(DIAGNOSIS) or all(map(has, (OBJECTS, EVENTS, LOGS))):
        return True
    is_a_trial = _TRIAL.fullmatch(folder.name)
    junit = f"../../junit_{folder.parent.name}.xml" if is_a_trial else f"../junit_{folder.name}.xml"
    if (has(_MANIFEST) and has(junit)) or (is_a_trial and has(f"../{_MARK}")):
        return True
    return has(_MARK) and not _trials_in(folder)


def save_manifest(
    folder: Path, objects: Sequence[_values.Object], redactor: credentials.Redactor
) -> None:
    _save(folder / _MANIFEST, loading.as_yaml(redactor.read(objects)))


def save_job(
    folder: Path,
    job: "Job",
    diagnosis: _values.Diagnosis,
    redactor: credentials.Redactor,
    private: private_logs.PrivateLogs | None = None,
) -> tuple[tuple[_values.Event, ...], tuple[_values.LogFile, ...]]:
    """Saves all that is known of a job but its credentials, and returns its events and logs."""
    redactor.read(job.submitted)
    objects = redactor.read(job.objects())
    _save(folder / DIAGNOSIS, files.as_json(redactor.hide(diagnosis).to_dict()))
    if job.submitted:
        save_manifest(folder, job.submitted, redactor)
    _save(folder / OBJECTS, loading.as_yaml(objects))
    if private:
        logs = private.publish(job.save_logs(private.path))
    else:
        logs = tuple(job.save_logs(folder / LOGS))
        for log in _logs_of(job, folder):
            redactor.hide_in_file(log)
    events = redactor.hide(tuple(job.events()))
    listed = [dataclasses.asdict(event) for event in events]
    _save(folder / EVENTS, files.as_json({"version": results.FORMAT_VERSION, "events": listed}))
    return events, logs


def list_logs(root: Path, folder: Path, job: "Job") -> None:
    """Lets the next run remove the job's logs, as long as they stay as they are now."""
    _list(folder, b"".join(_stamp(log, root) for log in _logs_of(job, folder)))


def _marked(top: Path) -> bytes:
    """Returns the content of the folder's mark, and makes both if the folder is new."""
    with _MARKING:
        if not (mark := top / _MARK).exists():
            top.mkdir(parents=True, exist_ok=True)
            if any(top.iterdir()):
                raise _errors.UsageError(
                    f"{top} holds files that dist-test did not write; "
                    "choose another --artifacts_path"
                )
            mark.write_bytes(_MARK_HEADING)
        return mark.read_bytes()


def _save(file: Path, text: str) -> None:
    data = text.encode(errors="replace")
    _list(file.parent, _digest(data))
    files.write(file, data)


def _list(folder: Path, lines: bytes) -> None:
    own_mark = folder / _MARK
    with (own_mark if own_mark.exists() else folder.with_name(_MARK)).open("ab") as mark:
        mark.write(lines)


def _stamp(log: Path, root: Path) -> bytes:
    """Goes by the path too, which tells a log from its copy. A log may be too long to read."""
    found = log.lstat()
    return _digest(os.fsencode(f"{log.relative_to(root)} {found.st_size} {found.st_mtime_ns}"))


def _digest(data: bytes) -> bytes:
    return f"{hashlib.sha256(data).hexdigest()}\n".encode()


def _is_ours(file: Path, listed: bytes) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    return not listed.startswith(b"version ") or _digest(file.read_bytes()) in listed


def _replaced_by(case: results.Case, top: Path) -> list[Path]:
    """Returns the folders whose files the case replaces."""
    if (case.trial or 1) > 1:
        return [top / f"trial-{case.trial}"]
    spared = {f"trial-{number}" for number in range(2, case.spared_trials + 1)}
    return [top, *(one for one in _trials_in(top) if one.name not in spared)]


def _trials_in(top: Path) -> list[Path]:
    return [one for one in top.glob("trial-*/") if _TRIAL.fullmatch(one.name)]


def _logs_of(job: "Job", folder: Path) -> list[Path]:
    return [log for name in job._log_names() if (log := folder / LOGS / name).is_file()]


def _logs_in(logs: Path) -> list[Path]:
    """Returns all that would pass for a run's logs. A link stands for the logs behind it."""

    def entry(log: Path) -> Path:
        inner = (logs / parent for parent in reversed(log.relative_to(logs).parents[:-1]))
        return next(filter(Path.is_symlink, inner), log)

    places = (logs, *logs.glob(f"{log_files.LATER_JOBS}/*"))
    return sorted({entry(log) for place in places for log in folders.logs_in(place)})


def _clear(folder: Path, listed: bytes, root: Path) -> Path | None:
    """Returns where the logs went that are not listed, if any: a user's, or a killed run's."""
    logs, stamps = folder / LOGS, set(listed.splitlines(keepends=True))
    found, aside = _logs_in(logs), None
    for log in found:
        if _stamp(log, root) in stamps:
            log.unlink()
        else:
            aside = aside or _unused(root / log_files.EARLIER_LOGS / folder.relative_to(root))
            (moved := aside / log.relative_to(logs)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(log, moved)
    for file in (folder / name for name in _SAVED if _is_ours(folder / name, listed)):
        file.unlink()
    inner = {parent for log in found for parent in log.parents if parent.is_relative_to(logs)}
    for emptied in sorted({*inner, logs, folder}, reverse=True):
        with contextlib.suppress(OSError):  # It is not there, or holds something of the user's.
            emptied.rmdir()
    return aside


def _unused(place: Path) -> Path:
    numbered = (place / f"{LOGS}-{number}" for number in itertools.count(1))
    return next(one for one in numbered if not os.path.lexists(one))
