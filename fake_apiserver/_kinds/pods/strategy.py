"""The strategy of Pods."""

from collections.abc import Mapping, Sequence

from fake_apiserver._kinds import base
from fake_apiserver._kinds.pods import admission, defaults, table
from fake_apiserver._machinery import pod_resources
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write


class Pods(base.BuiltIn):
    columns = table.COLUMNS

    def default(self, obj: Object) -> None:
        defaults.apply_to_pod(obj["spec"])

    def admit(self, obj: Object, write: Write) -> None:
        if write.old is None:
            admission.add_service_account(obj, write.cluster)
            admission.add_priority(obj, write.cluster)
            admission.add_tolerations(obj["spec"])

    def prepare(self, obj: Object, write: Write) -> None:
        if write.old is None:
            obj["status"] = {"phase": "Pending", "qosClass": pod_resources.qos_class(obj["spec"])}

    def grace_seconds(self, obj: Object, requested: int | None) -> int | None:
        if "nodeName" not in obj["spec"] or obj["status"].get("phase") in ("Succeeded", "Failed"):
            return 0
        seconds = obj["spec"]["terminationGracePeriodSeconds"] if requested is None else requested
        return 1 if seconds < 0 else int(seconds)

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        spec, status = obj.get("spec", {}), obj.get("status", {})
        return {
            "spec.nodeName": spec.get("nodeName", ""),
            "status.phase": status.get("phase", ""),
        }

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        return table.cells(obj, now)
