"""Checks that a job which asks for restarts outlives one crash."""

from collections.abc import Iterator

from dist_test._api import objects
from dist_test._checks import calls, launchers, pods
from dist_test._checks.findings import Mistake, Spot
from dist_test._kinds import built_in

_DEFAULT_LIMIT_OF_A_JOB = 6
_LOOPS = ("while_statement", "for_statement", "c_style_for_statement")


def check(workload: pods.Workload) -> Iterator[Mistake]:
    """The training operator and the Job controller add up the restarts of all pods.

    They give up when that sum reaches the limit, or when a Job's failed pods exceed it.
    """
    policies = {objects.text(pod.spec, "restartPolicy") for pod in workload.pods}
    is_in_place = policies <= {"OnFailure", "Always"}
    if not policies or not (limit := _limit(workload, is_in_place=is_in_place)):
        return
    size = sum(each.at_once for each in workload.pod_sets)
    count = size if _fail_together(workload) else 1
    if limit >= (least := count + is_in_place):
        return
    cost = (
        f"one crash takes all {count} pods down, and each counts"
        if count > 1
        else "the first restart of a container reaches it"
    )
    yield Mistake(
        "backoff-limit",
        f"a backoffLimit of {limit} lets the job outlive no crash: {cost}.",
        f"Make that at least {least}, and {count} more for each further crash.",
        Spot("backoffLimit"),
    )


def _limit(workload: pods.Workload, *, is_in_place: bool) -> int:
    """Returns 0 if the job asks for no restarts, or if they are counted in another way."""
    spec = objects.mapping(workload.obj, "spec")
    if isinstance(workload.kind, built_in.BatchJob):
        if spec.keys() & {"backoffLimitPerIndex", "podFailurePolicy"}:
            return 0
        default = _DEFAULT_LIMIT_OF_A_JOB if is_in_place else 0
        return objects.number(spec, "backoffLimit", default=default)
    if workload.kind and workload.kind.reports_running and is_in_place:
        is_counted = "mpiReplicaSpecs" not in spec
        return objects.number(spec, "runPolicy", "backoffLimit", default=0) if is_counted else 0
    return 0


def _fail_together(workload: pods.Workload) -> bool:
    """Tells whether the pods form one process group, which nothing within them starts again."""
    spec = objects.mapping(workload.obj, "spec")
    containers = [each for pod in workload.pods for each in pod.containers if not each.is_init]
    steps = [call for each in containers for call in each.trace.calls]
    if "elasticPolicy" in spec or any(map(_may_be_retried, filter(launchers.computes, steps))):
        return False
    found = [launch for each in containers for launch in launchers.of(each)]
    ranges = {_span(each) for each in found if isinstance(each, launchers.Launch)} - {None}
    size = sum(each.at_once for each in workload.pod_sets)
    return (size, size) in ranges if ranges else "pytorchReplicaSpecs" in spec


def _span(launch: launchers.Launch) -> tuple[int, int] | None:
    """With --standalone no other pod can join, whatever count the operator gives."""
    is_alone = not launch.is_static and launch.endpoint.host == "localhost"
    return (1, 1) if is_alone else launch.node_range


def _may_be_retried(call: calls.Call) -> bool:
    given = launchers.options_of(call).get("max_restarts") if launchers.name_of(call)[0] else None
    restarts = given or call.env.values.get("PET_MAX_RESTARTS")
    around = list(call.site)
    while around and around[-1].type not in _LOOPS:
        around += filter(None, [around.pop().parent])
    return bool(around or (restarts and restarts.text != "0"))
