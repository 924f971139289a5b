"""Diagnoses a run again from what was saved of it, with no cluster."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from _dist_test_formats import documents
from dist_test import _errors, _values
from dist_test._api import command_lines, objects
from dist_test._diagnosis import endings, explanation, job_state, report, stacks
from dist_test._kinds import catalog
from dist_test._log_analysis import folders, log_files, reader
from dist_test._results import artifacts
from dist_test._values import Verdict


def diagnose(
    folder: Path, kinds: catalog.Catalog, note: Callable[[str], object]
) -> tuple[list[_values.Diagnosis], list[_errors.UsageError]]:
    """Takes `--artifacts_path`, one run's folder in it, or any folder of logs.

    Returns the diagnoses, and an error for each run that has none.
    """
    if not (runs := artifacts.runs_in(folder)):
        if (aside := folder / log_files.EARLIER_LOGS).is_dir():
            raise _errors.UsageError(
                f"{folder} holds no run. For an earlier run's logs, name its folder in {aside}"
            )
        return [folders.diagnose(folder)], []
    found, errors = [], []
    if runs != [folder]:
        note(f"Reading what was saved in {_values.listing([str(run) for run in runs])}")
        # A saved pass must not hide a failure in other logs, which may be the ones meant.
        with contextlib.suppress(_errors.UsageError):
            if (loose := folders.diagnose(folder, set(runs))).verdict is Verdict.FAILED:
                found.append(loose)
    for run in runs:
        try:
            has_verdict = (run / artifacts.DIAGNOSIS).exists()
            found.append(_of_run(run, kinds) if has_verdict else _of_unjudged_run(run))
        except _errors.UsageError as error:
            errors.append(error)
    return found, errors


def _of_unjudged_run(folder: Path) -> _values.Diagnosis:
    logs = folder / artifacts.LOGS
    # The objects are saved after the verdict, so with them the logs are an earlier run's.
    if not (folder / artifacts.OBJECTS).exists():
        with contextlib.suppress(_errors.UsageError):
            if (found := folders.diagnose(logs)).verdict is Verdict.FAILED:
                return found
    advice = f" For the logs alone, which may be an earlier run's, name {logs}" * logs.is_dir()
    raise _errors.UsageError(
        f"{folder} has no verdict: its latest run started no job, was killed or goes on.{advice}"
    )


def _of_run(folder: Path, kinds: catalog.Catalog) -> _values.Diagnosis:
    try:
        before = json.loads((folder / artifacts.DIAGNOSIS).read_bytes())
        seen = [node.value for node in documents.read(str(folder / artifacts.OBJECTS))]
        events = json.loads((folder / artifacts.EVENTS).read_bytes())["events"]
        if not seen or (job_kind := kinds.of(seen[0])) is None:
            return folders.diagnose(folder / artifacts.LOGS)
        state = job_state.JobState(job_kind, before["name"], before["namespace"], kinds)
        uids = {objects.title(obj): objects.uid(obj) for obj in seen}
        now = before["ended_at"] or 0
        for obj in (*seen, *(_as_object(each, n, uids) for n, each in enumerate(events))):
            state.observe(job_state.Observation(obj, now, order=objects.revision(obj)))
        state.advance(now)
        _read_logs(state, folder / artifacts.LOGS, before)
        state.observe_stacks(map(stacks.from_dict, before.get("stacks", ())))
        found = explanation.explain(state, _ruling(state, before))
        found = dataclasses.replace(found, advice=tuple(map(command_lines.as_flags, found.advice)))
        again = report.diagnosis(state, found, simulated=before["simulated"], ruled_at=now)
        # Warnings tell of what happened on the way, which the objects' last state no longer shows.
        return dataclasses.replace(again, warnings=tuple(map(str, before["warnings"])))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _errors.UsageError(
            f"{folder} is not as dist-test saved it ({error}). For its logs alone, name "
            f"{folder / artifacts.LOGS}"
        ) from None


def _ruling(state: job_state.JobState, before: dict[str, Any]) -> endings.Ruling:
    """The objects tell how a job ended, but not which of a wait's limits had passed."""
    verdict = Verdict(before["verdict"])
    if (ending := endings.ending(state, may_wait=False)) and ending.verdict is verdict:
        return ending
    said = before["summary"].removeprefix(f"{before['kind']} {before['name']} ")
    headline = said.partition(": ")[0].removesuffix(".")
    return endings.Ruling(
        verdict, headline, "failed" if verdict is Verdict.FAILED else before["cause"]
    )


def _as_object(event: dict[str, Any], number: int, uids: dict[str, str]) -> _values.Object:
    kind, _, name = event["about"].partition("/")
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"uid": str(number)},
        "involvedObject": {"kind": kind, "name": name, "uid": uids.get(event["about"], "")},
        "lastTimestamp": event["at"] and objects.timestamp(event["at"]),
        **{key: event[key] for key in ("type", "reason", "message", "count")},
    }


def _read_logs(state: job_state.JobState, folder: Path, before: dict[str, Any]) -> None:
    silences = {each["name"]: each.get("silent_for") for each in before["replicas"]}
    for member in state.replicas.members.values():
        earlier: collections.Counter[str] = collections.Counter()  # Files count on across pods.
        for pod in member.pods:
            for (container, number), attempt in pod.attempts.items():
                file = folder / member.name / f"{container}.{earlier[container] + number}.log"
                with contextlib.suppress(_errors.UsageError):
                    pod.observe_log(attempt, log := reader.read(log_files.blocks_of(file)))
                    if (
                        attempt is pod.at_work
                        and (silence := silences.get(member.name)) is not None
                    ):
                        pod.observe_output(log.last_line, state.now - silence)
            earlier.update({name: last.number + 1 for name, last in pod.latest.items()})
