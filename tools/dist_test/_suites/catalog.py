"""Every case of every suite, and how a command line picks among them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import dist_test
from _dist_test_formats import errors
from dist_test._suites import admission, endings, ownership, processes
from dist_test._suites.case_runs import CaseRun
from dist_test._suites.manifests import PYTORCHJOB, JobShape


@dataclasses.dataclass(frozen=True)
class SuiteCase:
    """A job, and what must hold of it.

    Attributes:
        id: SUITE.CASE.
        why_skip: Says why the case must be skipped on a cluster.
        submits: False leaves it to `check` to send the job.
    """

    id: str
    shape: JobShape
    check: Callable[[CaseRun], None]
    why_skip: Callable[["dist_test.Cluster"], str | None] = lambda _: None
    submits: bool = True

    @property
    def suite(self) -> str:
        return self.id.partition(".")[0]


_AFTER_EXIT: Sequence[tuple[str, int, endings.AfterExit]] = (
    ("Always", 0, "restarted"),
    ("Always", 1, "restarted"),
    ("OnFailure", 0, "Succeeded"),
    ("OnFailure", 1, "restarted"),
    ("Never", 0, "Succeeded"),
    ("Never", 1, "Failed"),
    ("ExitCode", 1, "Failed"),
    ("ExitCode", 130, "replaced"),
)
_LEFT_BY_POLICY: Mapping[str, Mapping[str, str]] = {
    "All": {},
    "Running": {"chief-0": "Succeeded"},
    "None": {"chief-0": "Succeeded", "ps-0": "Running"},
}
_TENSORFLOW = JobShape({"Chief": 1, "PS": 1, "Worker": 2})
_PYTORCH = JobShape({"Master": 1, "Worker": 2}, kind=PYTORCHJOB)
_PS_AND_WORKER = JobShape({"PS": 1, "Worker": 1})

CASES = (
    SuiteCase("simple_job.tfjob", _TENSORFLOW, endings.simple_job),
    SuiteCase("simple_job.pytorchjob", _PYTORCH, endings.simple_job),
    SuiteCase(
        "pod_names.tfjob",
        JobShape({"Chief": 1, "PS": 1, "Worker": 2, "Evaluator": 1}),
        ownership.pod_names,
    ),
    *(
        SuiteCase(
            f"clean_pod_policy.{policy.lower()}",
            JobShape({"Chief": 1, "PS": 1}, run_policy={"cleanPodPolicy": policy}),
            partial(ownership.clean_pod_policy, left=left),
        )
        for policy, left in _LEFT_BY_POLICY.items()
    ),
    SuiteCase(
        "shutdown_policy.chief",
        JobShape({"Chief": 1, "PS": 1, "Worker": 1}),
        partial(endings.shutdown_policy, deciding="chief-0", other="worker-0"),
    ),
    SuiteCase(
        "shutdown_policy.worker_0",
        JobShape({"Worker": 3}),
        partial(endings.shutdown_policy, deciding="worker-0", other="worker-1"),
    ),
    *(
        SuiteCase(
            f"replica_restart_policy.{policy.lower()}_{code}",
            replace(_PS_AND_WORKER, restart_policies={"PS": policy}),
            partial(endings.restart_policy, code=code, wanted=wanted),
        )
        for policy, code, wanted in _AFTER_EXIT
    ),
    SuiteCase(
        "invalid_job.no_replica_specs", _PS_AND_WORKER, endings.without_replica_specs, submits=False
    ),
    SuiteCase(
        "invalid_job.no_main_container",
        _PS_AND_WORKER,
        endings.without_main_container,
        submits=False,
    ),
    *(
        SuiteCase(case_id, replace(shape, program=program), check, processes.lacks_processes)
        for case_id, shape, program, check in (
            ("cluster_config.tfjob", _TENSORFLOW, "report", processes.tensorflow_config),
            ("cluster_config.pytorchjob", _PYTORCH, "report", processes.pytorch_config),
            ("distributed_training.tfjob", _TENSORFLOW, "train", processes.training),
            ("distributed_training.pytorchjob", _PYTORCH, "train", processes.training),
        )
    ),
    *(
        SuiteCase(
            f"garbage_collection.{propagation.lower()}",
            _PS_AND_WORKER,
            partial(ownership.garbage_collection, propagation=propagation),
        )
        for propagation in ("Background", "Foreground")
    ),
    SuiteCase(
        "ttl.after_success",
        JobShape({"Worker": 1}, run_policy={"ttlSecondsAfterFinished": ownership.TTL_SECONDS}),
        ownership.time_to_live,
    ),
    SuiteCase(
        "suspend.at_creation",
        JobShape({"Worker": 2}, run_policy={"suspend": True}),
        admission.created_suspended,
    ),
    SuiteCase("suspend.while_running", JobShape({"Worker": 2}), admission.suspended_while_running),
    SuiteCase(
        "gang_scheduling.min_available",
        JobShape(
            {"Worker": 2}, run_policy={"schedulingPolicy": {"minAvailable": admission.TOO_MANY}}
        ),
        admission.gang_scheduling,
        admission.lacks_gang_scheduler,
    ),
)
SUITES = tuple(dict.fromkeys(case.suite for case in CASES))


def named(names: Sequence[str]) -> list[SuiteCase]:
    """Returns the cases that are named by SUITE or SUITE.CASE. Raises UsageError."""
    spelt = [name.replace("-", "_") for name in names]
    for name in spelt:
        known = [case.id for case in CASES] if "." in name else SUITES
        if name not in known:
            advice = errors.suggestion(name, known)
            raise dist_test.UsageError(f"{name!r} is no suite or case; {advice}")
    return [case for case in CASES if case.suite in spelt or case.id in spelt]
