"""What Kueue's webhooks, and the rules of its CRDs, refuse.

The rules are not CEL here, as loading that would slow the start of a cluster with queues.
"""

from collections.abc import Iterator
from fractions import Fraction

from fake_apiserver._job_framework import webhooks
from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import errors, fields, names, quantities
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import stand_ins
from fake_apiserver._scheduling.kueue import api as kueue

_QUEUE_PATH = f"metadata.labels[{kueue.QUEUE_LABEL}]"
_PRIORITY_PATH = f"metadata.labels[{kueue.PRIORITY_LABEL}]"


def admit_job(resource: str, job: Object, old: Object | None) -> None:
    served, kind = table.queued(resource, job)
    labels = job["metadata"].get("labels", {})
    queue = labels.get(kueue.QUEUE_LABEL)
    problems: list[FieldError] = []
    if old is not None:
        before = old["metadata"].get("labels", {})
        problems += _relabelling(labels, before, is_suspended=kind.is_suspended(job))
    elif queue is not None and (faults := names.dns_subdomain(queue)):
        problems.append(fields.invalid(_QUEUE_PATH, queue, ",".join(faults)))
    webhooks.deny_if_any(f"v{served.kind.lower()}.kb.io", problems)


def admit_local_queue(queue: Object, old: Object | None) -> None:
    if old is None or stand_ins.is_blank(old):
        return
    now, before = (each.get("spec", {}).get("clusterQueue") for each in (queue, old))
    if now and before and now != before:
        raise _invalid(queue, [fields.immutable("spec.clusterQueue", "string")])


def admit_cluster_queue(queue: Object, old: Object | None) -> None:
    spec, version = queue.get("spec", {}), queue["apiVersion"].partition("/")[2]
    # Nothing converts between the versions, so each schema has the other's field too.
    foreign = "cohortName" if version == "v1beta1" else "cohort"
    if spec.get(foreign) not in (None, (old or {}).get("spec", {}).get(foreign)):
        raise errors.bad_request(
            f'ClusterQueue in version "{version}" cannot be handled as a ClusterQueue: '
            f'strict decoding error: unknown field "spec.{foreign}"'
        )
    groups = spec.get("resourceGroups", [])
    has_cohort = bool(spec.get("cohortName") or spec.get("cohort"))
    if problems := list(_broken_rules(groups, has_cohort=has_cohort)):
        raise _invalid(queue, problems)
    webhooks.deny_if_any("vclusterqueue.kb.io", list(_wrong_groups(groups, has_cohort=has_cohort)))


def _relabelling(labels: Object, before: Object, *, is_suspended: bool) -> Iterator[FieldError]:
    queue, priority = labels.get(kueue.QUEUE_LABEL, ""), labels.get(kueue.PRIORITY_LABEL, "")
    if not is_suspended and queue != before.get(kueue.QUEUE_LABEL, ""):
        yield fields.immutable(_QUEUE_PATH, queue)
    had_priority = before.get(kueue.PRIORITY_LABEL)
    if priority and not had_priority and not is_suspended:
        detail = "WorkloadPriorityClass cannot be added to a non-suspended workload"
        yield fields.invalid(_PRIORITY_PATH, priority, detail)
    elif had_priority and not priority:
        detail = "WorkloadPriorityClass cannot be removed from a workload"
        yield fields.invalid(_PRIORITY_PATH, priority, detail)


def _broken_rules(groups: list[Object], *, has_cohort: bool) -> Iterator[FieldError]:
    quotas = (quota for g in groups for flavor in g["flavors"] for quota in flavor["resources"])
    if not has_cohort and any("borrowingLimit" in quota for quota in quotas):
        yield fields.invalid("spec", "object", "borrowingLimit must be nil when cohort is empty")
    for i, group in enumerate(groups):
        if any(len(f["resources"]) != len(group["coveredResources"]) for f in group["flavors"]):
            detail = "flavors must have the same number of resources as the coveredResources"
            yield fields.invalid(f"spec.resourceGroups[{i}]", "object", detail)


def _wrong_groups(groups: list[Object], *, has_cohort: bool) -> Iterator[FieldError]:
    resources, flavors = set(), set()
    for i, group in enumerate(groups):
        path, covered = f"spec.resourceGroups[{i}]", group["coveredResources"]
        for j, name in enumerate(covered):
            if name in resources:
                yield fields.duplicate(f"{path}.coveredResources[{j}]", name)
            resources.add(name)
        for j, flavor in enumerate(group["flavors"]):
            for k, quota in enumerate(flavor["resources"]):
                place = f"{path}.flavors[{j}].resources[{k}]"
                yield from _wrong_quota(place, quota, covered[k], has_cohort=has_cohort)
            if flavor["name"] in flavors:
                yield fields.duplicate(f"{path}.flavors[{j}].name", flavor["name"])
            flavors.add(flavor["name"])


def _wrong_quota(path: str, quota: Object, name: str, *, has_cohort: bool) -> Iterator[FieldError]:
    def amount(field: str) -> Fraction:
        return quantities.parse(str(quota.get(field, 0)))

    def invalid(field: str, detail: str) -> FieldError:
        return fields.invalid(f"{path}.{field}", str(quota[field]), detail)

    if quota["name"] != name:
        yield invalid("name", "must match the name in coveredResources")
    for field in ("nominalQuota", "borrowingLimit", "lendingLimit"):
        if amount(field) < 0:
            yield invalid(field, "must be greater than or equal to 0")
    if "lendingLimit" in quota:
        if not has_cohort:
            yield invalid("lendingLimit", "must be nil when cohort is empty")
        if amount("lendingLimit") > amount("nominalQuota"):
            yield invalid("lendingLimit", "must be less than or equal to the nominalQuota")


def _invalid(obj: Object, problems: list[FieldError]) -> errors.ApiError:
    return errors.invalid(f"{obj['kind']}.{kueue.GROUP}", obj["metadata"]["name"], problems)
