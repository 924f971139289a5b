"""The Job controller."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.operator import workloads
from e2e.conformance.cases.operator.workloads import end, live_pods, note_event, note_status
from e2e.conformance.session import Session

_JOB = "batch/v1/jobs/j"


def _create(s: Session, restart: str = "Never", **spec: object) -> None:
    spec["template"] = {"spec": {"restartPolicy": restart, "containers": workloads.CONTAINERS}}
    s.quiet.post("batch/v1/jobs", {"metadata": {"name": "j"}, "spec": spec})


def _create_indexed(s: Session, count: int, **spec: Any) -> list[Any]:
    _create(s, completionMode="Indexed", completions=count, parallelism=count, **spec)
    return live_pods(s, count)


def _note_condition(s: Session, *types: str, holds: str = "True") -> None:
    note_status(
        s,
        _JOB,
        lambda status: any(
            c["type"] in types and c["status"] == holds for c in status.get("conditions", ())
        ),
    )


def _note_end(s: Session) -> None:
    _note_condition(s, "Complete", "Failed")


def case_runs_to_completion(s: Session) -> None:
    _create(s)
    (pod,) = live_pods(s, 1)
    s.note("metadata", pod["metadata"] | {"resourceVersion": ""})
    note_status(s, _JOB, lambda status: status.get("active"))
    workloads.run(s, pod)
    note_status(s, _JOB, lambda status: status["ready"])
    end(s, pod, 0)
    _note_end(s)
    s.get(f"pods/{pod['metadata']['name']}", pick=lambda p: p["metadata"].get("finalizers"))
    note_event(s, "SuccessfulCreate")
    note_event(s, "Completed")


def case_parallelism_is_capped_by_what_remains(s: Session) -> None:
    _create(s, completions=3, parallelism=2)
    for pod in live_pods(s, 2):
        end(s, pod, 0)
    note_status(s, _JOB, lambda status: (status.get("succeeded"), status.get("active")) == (2, 1))
    end(s, live_pods(s, 1)[0], 0)
    _note_end(s)


def case_work_queue(s: Session) -> None:
    _create(s, parallelism=2)
    first, second = live_pods(s, 2)
    end(s, first, 0)
    note_status(s, _JOB, lambda status: status.get("succeeded"))
    end(s, second, 1)
    _note_end(s)


def case_indexed(s: Session) -> None:
    pods = _create_indexed(s, 5)
    metadata, spec = pods[1]["metadata"], pods[1]["spec"]
    s.note("metadata", {key: metadata[key] for key in ("generateName", "labels", "annotations")})
    s.note("spec", [spec["hostname"], spec["containers"][0]["env"]])
    for index in (0, 1, 2, 4):
        end(s, pods[index], 0)
    note_status(s, _JOB, lambda status: status.get("succeeded") == 4)
    end(s, pods[3], 0)
    _note_end(s)


def case_backoff_limit(s: Session) -> None:
    _create(s, backoffLimit=1)
    end(s, live_pods(s, 1)[0], 1)
    end(s, live_pods(s, 1)[0], 1)
    _note_end(s)
    note_event(s, "BackoffLimitExceeded")


def case_a_failure_stops_the_other_pods(s: Session) -> None:
    end(s, _create_indexed(s, 3, backoffLimit=0)[0], 1)
    _note_end(s)


def case_restarts_count_towards_the_limit(s: Session) -> None:
    _create(s, restart="OnFailure", backoffLimit=2)
    workloads.run(s, live_pods(s, 1)[0], restarts=2)
    _note_end(s)


def case_deadline(s: Session) -> None:
    _create(s, activeDeadlineSeconds=2)
    _note_end(s)


_ON_42 = {"onExitCodes": {"operator": "In", "values": [42]}}


@case.table({"exit-code": _ON_42, "condition": {"onPodConditions": [{"type": "DisruptionTarget"}]}})
def case_fail_job_rule(s: Session, rule: Any) -> None:
    _create(s, podFailurePolicy={"rules": [{"action": "FailJob", **rule}]})
    end(s, live_pods(s, 1)[0], 42, conditions=[{"type": "DisruptionTarget", "status": "True"}])
    _note_end(s)


def case_ignore_rule(s: Session) -> None:
    _create(s, backoffLimit=0, podFailurePolicy={"rules": [{"action": "Ignore", **_ON_42}]})
    end(s, live_pods(s, 1)[0], 42)
    end(s, live_pods(s, 1)[0], 0)
    _note_end(s)


def case_backoff_limit_per_index(s: Session) -> None:
    first, second = _create_indexed(s, 2, backoffLimitPerIndex=1)
    end(s, first, 0)
    end(s, second, 1)
    (retry,) = live_pods(s, 1)
    s.note("annotations", retry["metadata"]["annotations"])
    end(s, retry, 1)
    _note_end(s)


def case_max_failed_indexes(s: Session) -> None:
    end(s, _create_indexed(s, 2, backoffLimitPerIndex=0, maxFailedIndexes=0)[1], 1)
    _note_end(s)


def case_success_policy(s: Session) -> None:
    end(s, _create_indexed(s, 3, successPolicy={"rules": [{"succeededIndexes": "0"}]})[0], 0)
    _note_end(s)


def case_suspend_and_resume(s: Session) -> None:
    _create(s, suspend=True)
    _note_condition(s, "Suspended")
    s.quiet.patch(_JOB, {"spec": {"suspend": False}})
    _note_condition(s, "Suspended", holds="False")
    note_event(s, "Resumed")
    live_pods(s, 1)
    s.quiet.patch(_JOB, {"spec": {"suspend": True}})
    s.wait(_JOB, lambda job: job["status"]["conditions"][0]["status"] == "True")
    note_status(s, _JOB, lambda status: not status.get("active") and not status["terminating"])
    note_event(s, "SuccessfulDelete")


def case_ttl(s: Session) -> None:
    _create(s, ttlSecondsAfterFinished=0)
    end(s, live_pods(s, 1)[0], 0)
    s.wait_until_gone(_JOB)
    s.get("pods", pick=lambda listing: listing["items"])


def case_a_deleted_pod_has_failed(s: Session) -> None:
    _create(s, backoffLimit=0)
    s.quiet.delete(f"pods/{live_pods(s, 1)[0]['metadata']['name']}")
    _note_end(s)


def case_orphans_lose_their_finalizer(s: Session) -> None:
    _create(s)
    path = f"pods/{live_pods(s, 1)[0]['metadata']['name']}"
    s.quiet.delete(_JOB)
    s.wait_until_gone(_JOB)
    s.note(
        "keys", sorted(s.wait(path, lambda pod: "finalizers" not in pod["metadata"])["metadata"])
    )
