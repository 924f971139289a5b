"""Records what a wait sees of a job, and replays that through the diagnosis with no cluster.

    python -m test_support.recordings SPEC OUT.jsonl [--local] [--scenario FILE] [--kubeconfig FILE]

A recording is JSON lines: a header, then observations, moments of time and logs.
"""

import argparse
import contextlib
import gzip
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import dist_test
from dist_test import _values
from dist_test._diagnosis import endings, explanation, job_state, judge, report
from dist_test._kinds import catalog
from dist_test._log_analysis import reader
from dist_test._manifest import loading

_VERSION = 1
# Where the recording machine keeps its Pythons and its checkout.
_LOCAL_FOLDER = re.compile(
    r"(?:(?<=\\n)|(?<![\w.]))/[\w./-]*?/(?=(?:lib/python3|bin/|e2e/|examples/))"
)
_UNREAD = {"env", "volumes", "volumeMounts", "tolerations", "allocatedResources", "user"}


def replay(path: Path) -> dist_test.Diagnosis:
    """Returns the diagnosis under the default deadlines."""
    header, *lines = read(path)
    if header["version"] != _VERSION:
        raise ValueError(f"{path} has an unknown version")
    kinds = catalog.Catalog()
    job_kind = kinds.of(header)
    assert job_kind is not None
    state = job_state.JobState(job_kind, header["name"], header["namespace"], kinds)
    referee, ruling = None, None
    for line in lines:
        if "obj" in line:
            state.observe(job_state.Observation(**line))
        elif "tail" in line:
            pod = state.replicas.pods[line["pod"]]
            attempt = pod.attempts[line["container"], line["attempt"]]
            pod.observe_log(attempt, log := reader.read_text(line["tail"]))
            if attempt is pod.at_work:
                pod.observe_output(log.last_line, line.get("at"))
        else:
            referee = referee or judge.Judge(state, _values.Deadlines(), line["now"])
            ruling = ruling or referee.rule(line["now"])[0]
    found = explanation.explain(state, ruling or endings.UNFINISHED)
    return report.diagnosis(state, found, simulated=False, ruled_at=state.now)


def record(
    cluster: dist_test.Cluster,
    spec: loading.Spec,
    path: Path | None,
    label: Mapping[str, str] = {},
    timeout: float | str = "auto",
) -> dist_test.Diagnosis:
    """Runs a job, and returns its diagnosis. The recording has `label` in its header."""
    lines: list[dict[str, Any]] = []
    states = []

    class Recorder(job_state.JobState):
        def observe(self, seen: job_state.Observation) -> Any:
            states.append(self)
            lines.append(_trimmed(seen._asdict()))
            return super().observe(seen)

        def advance(self, now: float) -> None:
            lines.append({"now": now})
            super().advance(now)

    with mock.patch.object(job_state, "JobState", Recorder):
        job = cluster.submit(spec, keep_name=True)
    with job:
        try:
            diagnosis = job.wait(timeout)
        except dist_test.JobError as error:
            diagnosis = error.diagnosis
        header = {key: job.submitted[-1][key] for key in ("apiVersion", "kind")} | dict(label)
        whole = [{"version": _VERSION, **header, "name": job.name, "namespace": job.namespace}]
        whole += lines
        for pod in list(states[0].replicas.pods.values()):
            for (container, number), attempt in list(pod.attempts.items()):
                if pod.log_of(attempt) is not None:
                    log = job.logs(pod.name, container=container, attempt=number)
                    place = {"pod": pod.uid, "container": container, "attempt": number}
                    whole += [{**place, "tail": log, "at": pod.output and pod.output[1]}]
    if path is not None:
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in whole)
        data = _LOCAL_FOLDER.sub("/app/", text).encode()
        path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    return diagnosis


def read(path: Path) -> list[dict[str, Any]]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return list(map(json.loads, data.splitlines()))


def _trimmed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_trimmed, value))
    if not isinstance(value, dict):
        return value
    return {key: _trimmed(each) for key, each in value.items() if key not in _UNREAD}


def main() -> None:
    import fake_apiserver

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec")
    parser.add_argument("out", type=Path)
    parser.add_argument("--local", action="store_true")
    parser.add_argument("--scenario")
    parser.add_argument("--kubeconfig", help="by default the embedded cluster is used")
    flags = parser.parse_args()
    with contextlib.ExitStack() as stack:
        if not (kubeconfig := flags.kubeconfig):
            fake = fake_apiserver.FakeCluster(
                flags.scenario, local=flags.local, simulated_time=not flags.local
            )
            kubeconfig = stack.enter_context(fake).kubeconfig
        record(stack.enter_context(dist_test.connect(kubeconfig)), flags.spec, flags.out)
    print(replay(flags.out))


if __name__ == "__main__":
    main()
