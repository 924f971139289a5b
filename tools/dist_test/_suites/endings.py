"""Cases about how a job and its replicas end."""

import copy
import http
from typing import Literal

import dist_test
from dist_test._suites import manifests
from dist_test._suites.case_runs import CaseRun, Unmet, require

AfterExit = Literal["restarted", "replaced", "Succeeded", "Failed"]


def simple_job(run: CaseRun) -> None:
    """Every replica gets a pod, a Service and events for both, and the job succeeds."""
    run.expect_running()
    run.expect("the Services", run.services, sorted(run.shape.members()))
    creations = {"SuccessfulCreatePod", "SuccessfulCreateService"}
    run.expect("the job's events", lambda: run.event_reasons() & creations, creations)
    for member in reversed(list(run.shape.members())):
        run.end(member, 0)
    run.expect_conditions("Succeeded")
    require("has a completionTime", "completionTime" in run.status(), True)


def shutdown_policy(run: CaseRun, deciding: str, other: str) -> None:
    """The exit of one replica ends the job, while the rest still run; that of another does not."""
    run.expect_running()
    run.end(other, 0)
    run.expect(f"the phase of {other}", lambda: run.phases().get(other), "Succeeded")
    run.expect_still(f"the conditions after {other}", run.conditions, ["Created", "Running"])
    run.end(deciding, 0)
    run.expect_conditions("Succeeded")


def restart_policy(run: CaseRun, code: int, wanted: AfterExit) -> None:
    run.expect_running()
    first_uid = run.pods()["ps-0"]["metadata"]["uid"]

    def fate() -> str:
        pod = run.pods().get("ps-0")
        if pod is None:
            return "deleted"
        if pod["status"]["phase"] != "Running":
            return str(pod["status"]["phase"])
        if pod["metadata"]["uid"] != first_uid:
            return "replaced"
        status = pod["status"]["containerStatuses"][0]
        return "restarted" if status["restartCount"] and "running" in status["state"] else "Running"

    what = f"ps-0 after exit code {code} under {run.shape.restart_policies['PS']}"
    run.end("ps-0", code)
    run.expect(what, fate, wanted)
    run.expect_conditions("Failed" if wanted == "Failed" else "Running")
    run.expect_still(what, fate, wanted)


def without_replica_specs(run: CaseRun) -> None:
    """The CRD's schema refuses a job that has no replicas."""
    manifest = copy.deepcopy(run.manifest)
    del manifest["spec"]["tfReplicaSpecs"]
    try:
        run.send(manifest)
    except dist_test.ApiError as error:
        if "spec.tfReplicaSpecs: Required value" not in str(error):
            raise
    else:
        raise Unmet("a TFJob without tfReplicaSpecs was accepted")


def without_main_container(run: CaseRun) -> None:
    """A webhook refuses the job, or else the operator says in an event that it will not run it."""
    manifest = copy.deepcopy(run.manifest)
    template = manifest["spec"]["tfReplicaSpecs"]["Worker"]["template"]
    template["spec"]["containers"][0]["name"] = "misnamed"
    try:
        run.send(manifest)
    except dist_test.ApiError as error:
        is_refusal = error.code < http.HTTPStatus.INTERNAL_SERVER_ERROR
        if is_refusal and manifests.TFJOB.container in str(error):
            return
        raise
    run.expect(
        "the events of a TFJob with no container named tensorflow",
        run.event_reasons,
        {"TFJobFailedValidation"},
    )
    run.expect_still("the pods of an invalid job", run.phases, {})
