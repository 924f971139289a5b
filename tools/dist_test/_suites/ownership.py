"""Cases about what a job owns: its names, and when it goes."""

from collections.abc import Mapping

from dist_test._suites.case_runs import CaseRun, Unmet, require

TTL_SECONDS = 5


def pod_names(run: CaseRun) -> None:
    """Pods and Services are named JOB-TYPE-INDEX, and labelled to match."""
    members = sorted(run.shape.members())
    run.expect("the names of the pods", lambda: sorted(run.pods()), members)
    run.expect("the names of the Services", run.services, members)
    for member, pod in run.pods().items():
        labels = pod["metadata"]["labels"]
        parts = [labels.get(f"training.kubeflow.org/replica-{key}") for key in ("type", "index")]
        require(f"the type and index labels of {member}", parts, member.split("-"))


def clean_pod_policy(run: CaseRun, left: Mapping[str, str]) -> None:
    """Once the job has succeeded, exactly these pods are left, each with its Service."""
    run.expect_running()
    run.end("chief-0", 0)
    run.expect_conditions("Succeeded")
    what = f"what cleanPodPolicy {run.shape.run_policy['cleanPodPolicy']} leaves"
    wanted = {"pods": left, "services": sorted(left)}
    for expect in (run.expect, run.expect_still):
        expect(what, lambda: {"pods": run.phases(), "services": run.services()}, wanted)


def garbage_collection(run: CaseRun, propagation: str) -> None:
    """Deleting a running job takes its pods and Services with it."""
    run.expect_running()
    run.expect("the Services", run.services, sorted(run.shape.members()))
    run.delete(propagation)
    run.expect("the job exists", run.exists, False)
    run.expect_nothing_left()


def time_to_live(run: CaseRun) -> None:
    """The job is deleted that long after it has ended, and no sooner."""
    run.expect_running()
    run.expect_still("the running job exists", run.exists, True)
    told = run.cluster.now()
    run.end("worker-0", 0)
    run.expect("the job exists past its TTL", run.exists, False)
    # completionTime is cut to a whole second.
    if (lasted := run.cluster.now() - told) < TTL_SECONDS - 1:
        raise Unmet(f"the job was deleted within {lasted:.1f} s, before its TTL of {TTL_SECONDS} s")
    run.expect_nothing_left()
