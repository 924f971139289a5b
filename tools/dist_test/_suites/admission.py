"""Cases about holding a job back: suspension and gang scheduling."""

import dist_test
from dist_test._suites import case_runs
from dist_test._suites.case_runs import CaseRun

TOO_MANY = 10

_POD_GROUP_APIS = ("scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1")
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_UNSCHEDULED_SECONDS = 10


def created_suspended(run: CaseRun) -> None:
    run.expect_conditions("Suspended")
    run.expect_still("the pods of a suspended job", run.phases, {})
    run.set_run_policy(suspend=False)
    _expect_success(run)


def suspended_while_running(run: CaseRun) -> None:
    run.expect_running()
    run.set_run_policy(suspend=True)
    run.expect_conditions("Suspended")
    run.expect_nothing_left()
    run.set_run_policy(suspend=False)
    _expect_success(run)


def lacks_gang_scheduler(cluster: "dist_test.Cluster") -> str | None:
    if cluster.mode != "real":
        # The embedded cluster always serves Volcano's PodGroups. A label marks those in use.
        if cluster.request("GET", f"{_CRDS}?labelSelector=dist-test.dev/gang-scheduler")["items"]:
            return None
        return "the cluster has no gang scheduler: add --gang_scheduler"
    if any(case_runs.find(cluster, f"/apis/{api}") for api in _POD_GROUP_APIS):
        return None
    return "the cluster serves no PodGroups: install Volcano or scheduler-plugins"


def gang_scheduling(run: CaseRun) -> None:
    """No pod gets a node while the gang is short of members. All do once it is not."""

    def minimum() -> object:
        path = f"namespaces/{run.namespace}/podgroups/{run.name}"
        groups = (case_runs.find(run.cluster, f"/apis/{api}/{path}") for api in _POD_GROUP_APIS)
        return next((group["spec"].get("minMember") for group in groups if group), "no PodGroup")

    def scheduled() -> list[str]:
        return [member for member, pod in run.pods().items() if pod["spec"].get("nodeName")]

    run.expect("the PodGroup's minMember", minimum, TOO_MANY)
    run.expect_still("the scheduled pods of a short gang", scheduled, [], _UNSCHEDULED_SECONDS)
    size = sum(run.shape.replicas.values())
    run.set_run_policy(schedulingPolicy={"minAvailable": size})
    run.expect("the PodGroup's minMember", minimum, size)
    _expect_success(run)
    run.expect("the finished job's PodGroup", minimum, "no PodGroup")


def _expect_success(run: CaseRun) -> None:
    run.expect_running()
    run.end("worker-0", 0)
    run.expect_conditions("Succeeded")
