"""Protects PersistentVolumeClaims that are in use, and stands in for a provisioner."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from fake_apiserver._accounting import claim_volumes
from fake_apiserver._machinery import component, objects, quantities, selectors, workqueue
from fake_apiserver._machinery.objects import Object

_CLAIMS = "persistentvolumeclaims"
_VOLUMES = "persistentvolumes"
_CLASSES = "storageclasses.storage.k8s.io"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"

_Key = tuple[str, str]


class StorageProtection:
    """Lets a deleted claim go once no pod uses it, and a deleted volume once it has no claim."""

    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._claims: workqueue.WorkQueue[_Key] = context.work.queue(self._release_claim)
        self._volumes: workqueue.WorkQueue[str] = context.work.queue(self._settle_volume)
        self._api.subscribe(_CLAIMS, self._notice_claim)
        self._api.subscribe("pods", self._notice_pod)
        self._api.subscribe(
            _VOLUMES, lambda change: self._volumes.add(change.obj["metadata"]["name"])
        )

    def _notice_claim(self, change: component.Change) -> None:
        self._claims.add(objects.key_of(change.obj))
        if volume := change.obj["spec"].get("volumeName"):
            self._volumes.add(volume)

    def _notice_pod(self, change: component.Change) -> None:
        if change.type == "DELETED":
            for name in named_by(change.obj):
                self._claims.add((change.obj["metadata"]["namespace"], name))

    def _release_claim(self, key: _Key) -> None:
        claim = self._api.get(_CLAIMS, *key)
        if claim is None or not objects.is_deleting(claim):
            return
        if not _is_in_use(self._api, *key):
            self._remove_finalizer(_CLAIMS, claim, "kubernetes.io/pvc-protection")

    def _settle_volume(self, name: str) -> None:
        volume = self._api.get(_VOLUMES, "", name)
        if volume is None:
            return
        phase = self._phase_of(volume)
        volume = self._api.set_status(_VOLUMES, volume, volume["status"] | {"phase": phase})
        if objects.is_deleting(volume):
            if phase != "Bound":
                self._remove_finalizer(_VOLUMES, volume, "kubernetes.io/pv-protection")
        elif phase == "Released" and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
            self._api.delete(_VOLUMES, volume)

    def _phase_of(self, volume: Object) -> str:
        reference = volume["spec"].get("claimRef", {})
        if "uid" not in reference:
            return "Available"
        claim = self._api.get(_CLAIMS, reference.get("namespace", ""), reference.get("name", ""))
        return "Bound" if claim and claim["metadata"]["uid"] == reference["uid"] else "Released"

    def _remove_finalizer(self, resource: str, obj: Object, finalizer: str) -> None:
        finalizers = obj["metadata"].get("finalizers", ())
        if finalizer in finalizers:
            kept = [each for each in finalizers if each != finalizer]
            self._api.update(resource, obj | {"metadata": obj["metadata"] | {"finalizers": kept}})


class Provisioner:
    """Binds a claim to the volume that it names, else to the smallest that suits, or a new one.

    The last two wait until a pod on a node uses the claim, which is how the default class of most
    clusters works. An Immediate class does not wait.
    """

    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._queue: workqueue.WorkQueue[_Key] = context.work.queue(self._bind)
        self._api.subscribe(_CLAIMS, lambda change: self._queue.add(objects.key_of(change.obj)))
        self._api.subscribe(_VOLUMES, self._notice_volume)
        self._api.subscribe("pods", self._notice_pod)

    def _notice_pod(self, change: component.Change) -> None:
        was_placed = change.old is not None and "nodeName" in change.old["spec"]
        if "nodeName" in change.obj["spec"] and not was_placed:
            for name in named_by(change.obj):
                self._queue.add((change.obj["metadata"]["namespace"], name))

    def _is_due(self, claim: Object) -> bool:
        storage_class = self._api.get(_CLASSES, "", claim["spec"].get("storageClassName", ""))
        return (
            "volumeName" in claim["spec"]
            or (storage_class is not None and storage_class["volumeBindingMode"] == "Immediate")
            or _is_in_use(self._api, *objects.key_of(claim))
        )

    def _notice_volume(self, change: component.Change) -> None:
        for claim in self._api.list(_CLAIMS) if change.type == "ADDED" else ():
            if claim["spec"].get("volumeName") == change.obj["metadata"]["name"]:
                self._queue.add(objects.key_of(claim))

    def _existing_volume(self, claim: Object) -> str | None:
        if "volumeName" in claim["spec"]:
            return None
        best = best_volume(claim, self._api.list(_VOLUMES))
        return best["metadata"]["name"] if best else None

    def _bind(self, key: _Key) -> None:
        claim = self._api.get(_CLAIMS, *key)
        if (
            not claim
            or claim["status"]["phase"] != "Pending"
            or objects.is_deleting(claim)
            or not self._is_due(claim)
        ):
            return
        name = self._existing_volume(claim) or claim_volumes.volume_name(claim)
        volume = self._api.get(_VOLUMES, "", name)
        if volume is None and "volumeName" not in claim["spec"]:
            volume = self._api.create(_VOLUMES, _new_volume(name, claim))
        if volume is None or not may_take(claim, volume):
            return
        reserved = volume["spec"] | {"claimRef": reference_to(claim)}
        self._api.update(_VOLUMES, volume | {"spec": reserved})
        claim = self._api.update(_CLAIMS, claim | {"spec": claim["spec"] | {"volumeName": name}})
        granted = {field: volume["spec"][field] for field in ("accessModes", "capacity")}
        self._api.set_status(_CLAIMS, claim, {"phase": "Bound", **granted})


def best_volume(claim: Object, volumes: Iterable[Object]) -> Object | None:
    """Returns the one that is set aside for the claim, or else the smallest that suits it."""
    return min(
        (each for each in volumes if _suits(each, claim)),
        key=lambda each: ("claimRef" not in each["spec"], _size(each["spec"]["capacity"])),
        default=None,
    )


def size_of(claim: Object) -> Fraction:
    return _size(claim["spec"]["resources"]["requests"])


def reference_to(claim: Object) -> Object:
    identity = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **identity}


def may_take(claim: Object, volume: Object) -> bool:
    """A volume that the claim names need not match its selector."""
    if reserved := volume["spec"].get("claimRef"):
        return bool(reserved.items() <= reference_to(claim).items())
    return _suits(volume, claim | {"spec": claim["spec"] | {"selector": {}}})


def _suits(volume: Object, claim: Object) -> bool:
    offered, wanted = volume["spec"], claim["spec"]
    if (
        objects.is_deleting(volume)
        or not set(wanted["accessModes"]) <= set(offered["accessModes"])
        or _size(offered["capacity"]) < size_of(claim)
        or offered.get("volumeMode") != wanted.get("volumeMode")
    ):
        return False
    if "claimRef" in offered:
        return bool(offered["claimRef"].items() <= reference_to(claim).items())
    selector = selectors.from_label_selector(wanted.get("selector", {}))
    is_of_its_class = offered.get("storageClassName", "") == wanted.get("storageClassName", "")
    return is_of_its_class and selector.matches(volume["metadata"].get("labels"))


def _size(amounts: Object) -> Fraction:
    return quantities.parse(amounts["storage"])


def _is_in_use(api: component.Api, namespace: str, claim: str) -> bool:
    pods = api.list("pods", namespace)
    return any("nodeName" in pod["spec"] and claim in named_by(pod) for pod in pods)


def named_by(pod: Object) -> Iterator[str]:
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]


def _new_volume(name: str, claim: Object) -> Object:
    wanted = claim["spec"]
    spec = {
        key: wanted[key]
        for key in ("accessModes", "volumeMode", "storageClassName")
        if key in wanted
    }
    spec["capacity"] = {"storage": wanted["resources"]["requests"]["storage"]}
    spec["csi"] = {"driver": claim_volumes.PROVISIONER, "volumeHandle": name}
    spec["persistentVolumeReclaimPolicy"] = "Delete"
    return {
        "metadata": {"name": name, "annotations": {_PROVISIONED_BY: claim_volumes.PROVISIONER}},
        "spec": spec,
    }
