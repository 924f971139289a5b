"""Keeps the status of each ResourceQuota true. Admission books increases; this recounts."""

from fake_apiserver._accounting import pod_resources, quota_usage
from fake_apiserver._machinery import component, objects, workqueue

_QUOTAS = "resourcequotas"


class QuotaController:
    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._queue: workqueue.WorkQueue[tuple[str, str]] = context.work.queue(self._recount)
        self._api.subscribe(None, self._notice)

    def _notice(self, change: component.Change) -> None:
        namespace = change.obj["metadata"].get("namespace")
        if not namespace or change.resource == "events":
            return
        if not (quotas := self._api.list(_QUOTAS, namespace)):
            return
        if change.type == "MODIFIED" and change.old and change.resource != _QUOTAS:
            before, after = (
                quota_usage.of(change.resource, each) for each in (change.old, change.obj)
            )
            if before == after:
                return
        for quota in quotas:
            self._queue.add(objects.key_of(quota))

    def _recount(self, key: tuple[str, str]) -> None:
        quota = self._api.get(_QUOTAS, *key)
        if quota is None:
            return
        hard = quota["spec"].get("hard", {})
        counted_by = {name: quota_usage.resource_counted_by(name) for name in hard}
        used = {name: "0" for name, resource in counted_by.items() if resource}
        for resource in set(filter(None, counted_by.values())):
            for obj in self._api.list(resource, key[0]):
                if quota_usage.is_in_scope(quota, resource, obj):
                    usage = quota_usage.of(resource, obj)
                    pod_resources.add_to(used, {name: usage[name] for name in usage.keys() & hard})
        status = {name: amounts for name, amounts in (("hard", hard), ("used", used)) if amounts}
        self._api.set_status(_QUOTAS, quota, status)
