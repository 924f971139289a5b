"""Enforces ResourceQuotas on writes of any resource."""

from collections.abc import Mapping

import orjson

from fake_apiserver._accounting import pod_resources, quota_usage
from fake_apiserver._machinery import component, errors, quantities
from fake_apiserver._machinery.objects import Object

# On a quota: in JSON, what is used of it by objects that only the real cluster has.
USED_ELSEWHERE = "simulate.dist-test.dev/used-elsewhere"

# A quota on one of these obliges every container to declare it.
_MANDATORY = {
    "cpu": ("requests", "cpu"),
    "limits.cpu": ("limits", "cpu"),
    "limits.memory": ("limits", "memory"),
    "memory": ("requests", "memory"),
    "requests.cpu": ("requests", "cpu"),
    "requests.memory": ("requests", "memory"),
}


def charge(
    api: component.Api, resource: str, obj: Object, old: Object | None, *, dry_run: bool
) -> list[str]:
    """Books what a write adds in the status of each quota and names those, or refuses the write.

    Booking at once is what stops a burst of writes. Should the write then fail, the quota
    controller takes the charge back.
    """
    namespace, name = obj["metadata"]["namespace"], obj["metadata"].get("name", "")
    quotas = api.list("resourcequotas", namespace)
    if not quotas or resource.startswith("events"):
        return []
    usage = quota_usage.of(resource, obj)
    added = _increase(usage, quota_usage.of(resource, old) if old else {})
    charges = []
    for quota in quotas:
        if not quota_usage.is_in_scope(quota, resource, obj):
            continue
        if resource == "pods" and old is None and (why := _undeclared(quota, obj["spec"])):
            raise errors.forbidden(resource, name, why)
        hard = quota["status"].get("hard", {})
        # A pod that is given a deadline may move into a scope.
        enters = old is not None and not quota_usage.is_in_scope(quota, resource, old)
        due = _increase(usage, {}) if enters else added
        if requested := {key: amount for key, amount in due.items() if key in hard}:
            charges.append((quota, requested))
    for quota, requested in charges:
        if why := _excess(quota, requested):
            raise errors.forbidden(resource, name, why)
    for quota, requested in () if dry_run else charges:
        used = quota["status"]["used"]
        used = used | {key: quantities.add(used[key], amount) for key, amount in requested.items()}
        api.set_status("resourcequotas", quota, quota["status"] | {"used": used})
    return [quota["metadata"]["name"] for quota, _ in charges]


def _increase(usage: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str]:
    changes = {
        key: quantities.subtract(amount, before.get(key, "0")) for key, amount in usage.items()
    }
    return {key: change for key, change in changes.items() if quantities.parse(change) > 0}


def _undeclared(quota: Object, spec: Object) -> str:
    if spec.get("resources"):
        return ""
    containers = [*spec["containers"], *spec.get("initContainers", ())]
    gaps = []
    for key, (side, name) in _MANDATORY.items():
        lacking = [
            each["name"] for each in containers if name not in each["resources"].get(side, ())
        ]
        if lacking and key in quota["status"].get("hard", ()):
            gaps.append(f"{key} for: {','.join(sorted(lacking))}")
    return (
        f"failed quota: {quota['metadata']['name']}: must specify {'; '.join(gaps)}" if gaps else ""
    )


def _excess(quota: Object, requested: Mapping[str, str]) -> str:
    name, hard, used = (
        quota["metadata"]["name"],
        quota["status"]["hard"],
        quota["status"].get("used", {}),
    )
    if unknown := sorted(requested.keys() - used.keys()):
        return f"status unknown for quota: {name}, resources: {','.join(unknown)}"
    if elsewhere := quota["metadata"].get("annotations", {}).get(USED_ELSEWHERE):
        used = dict(used)
        pod_resources.add_to(used, orjson.loads(elsewhere))
    exceeded = [
        key
        for key, amount in requested.items()
        if quantities.parse(used[key]) + quantities.parse(amount) > quantities.parse(hard[key])
    ]
    if not exceeded:
        return ""
    figures = (
        f"{title}: {quota_usage.spell({key: amounts[key] for key in exceeded})}"
        for title, amounts in (("requested", requested), ("used", used), ("limited", hard))
    )
    return f"exceeded quota: {name}, {', '.join(figures)}"
