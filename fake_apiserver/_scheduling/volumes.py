"""What a pod's PersistentVolumeClaims mean for where it can run."""

import dataclasses
from collections.abc import Sequence

from fake_apiserver._accounting import claim_volumes, quota_admission
from fake_apiserver._controllers import claims
from fake_apiserver._kinds.pods import limits
from fake_apiserver._kinds.storage import volumes as storage
from fake_apiserver._machinery import component, errors, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement
from fake_apiserver._registry import stand_ins
from fake_apiserver._scenario import model
from fake_apiserver._scheduling import capacities, static_volumes

CLAIMS = "persistentvolumeclaims"
VOLUMES = "persistentvolumes"
CLASSES = "storageclasses.storage.k8s.io"
CAPACITIES = "csistoragecapacities.storage.k8s.io"

_ELSEWHERE = "node(s) didn't match PersistentVolume's node affinity"
_NOT_PROVISIONED = "node(s) didn't find available persistent volumes to bind"
_NO_ROOM = "node(s) did not have enough free storage"
_UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
_UNMADE = "waiting for ephemeral volume controller to create the persistentvolumeclaim"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
# Their volumes are block devices, whose file system only one node can mount.
_DISK_DRIVERS = frozenset(
    {
        *("ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "topolvm.io"),
        *("kubernetes.io/aws-ebs", "kubernetes.io/gce-pd", "kubernetes.io/azure-disk"),
        *("cinder.csi.openstack.org", "rbd.csi.ceph.com", "rook-ceph.rbd.csi.ceph.com"),
    }
)
_ZONE_LABELS = frozenset(
    f"{prefix}.kubernetes.io/{name}"
    for prefix in ("topology", "failure-domain.beta")
    for name in ("zone", "region")
)


@dataclasses.dataclass
class Needs:
    """What a pod's volumes need.

    Attributes:
        unusable: Why the pod must wait for a claim, whatever the node.
        refusal: Why the claim of an ephemeral volume cannot be created.
        sole_claims: The names of the claims that only one pod may use.
        unmatched: By class, the claims that get existing volumes once the pod has a node.
        metered: The claims that get new volumes from a driver that publishes its capacity.
        ignored: What a real scheduler would heed besides.
    """

    unusable: str = ""
    refusal: str = ""
    sole_claims: list[str] = dataclasses.field(default_factory=list)
    reaches: list[placement.VolumeReach] = dataclasses.field(default_factory=list)
    unmatched: dict[str, list[Object]] = dataclasses.field(default_factory=dict)
    metered: list[Object] = dataclasses.field(default_factory=list)
    ignored: list[str] = dataclasses.field(default_factory=list)


class Volumes:
    """Unless a snapshot lists the volumes, a claim that none of them suits gets a new one."""

    def __init__(self, api: component.Api, snapshot: model.Snapshot | None) -> None:
        self._api = api
        self._has_all_volumes = snapshot is not None and snapshot.lists(VOLUMES)
        self._has_all_classes = snapshot is not None and snapshot.lists(CLASSES)
        self._capacities = capacities.Capacities(snapshot.storage if snapshot else {})
        # The classes of the free volumes that only some nodes can use, by the volumes' names.
        self._offers: dict[str, str] = {}

    def start(self) -> None:
        self._api.subscribe(
            VOLUMES, lambda change: self._note(change.obj, change.type == "DELETED")
        )
        for resource in ("pods", CLAIMS):
            self._api.subscribe(resource, self._capacities.note_holder)
        # A snapshot's bound volumes name their claims without a UID.
        for volume in self._api.list(VOLUMES):
            self._note(volume, "claimRef" in volume["spec"])

    def _note(self, volume: Object, is_withdrawn: bool) -> None:
        name, spec = volume["metadata"]["name"], volume["spec"]
        is_free = not is_withdrawn and "uid" not in spec.get("claimRef", ())
        if is_free and static_volumes.node_terms(volume):
            self._offers[name] = spec.get("storageClassName", "")
        else:
            self._offers.pop(name, None)

    def needs_of(self, pod: Object) -> Needs:
        needs = Needs()
        for namespace, name in dict.fromkeys(claims_of(pod)):
            claim = self._api.get(CLAIMS, namespace, name)
            if claim is None or objects.is_deleting(claim):
                state = "not found" if claim is None else "is being deleted"
                return Needs(f'persistentvolumeclaim "{name}" {state}')
            if claim["status"]["phase"] == "Lost":
                lost = f'non-existent persistentvolume "{claim["spec"].get("volumeName", "")}"'
                return Needs(f'persistentvolumeclaim "{name}" bound to {lost}')
            if stand_ins.UNBOUND in claim["metadata"].get("annotations", ()):
                return Needs(_UNBOUND)
            if "ReadWriteOncePod" in claim["spec"]["accessModes"]:
                needs.sole_claims.append(name)
            self._add(claim, f"claim {name}", needs)
        for volume in pod["spec"].get("volumes", ()):
            if "ephemeral" in volume:
                claim, title = self._ephemeral_claim(pod, volume), f"volume {volume['name']}"
                try:
                    self._admit(claim, needs)
                except errors.ApiError as error:
                    name = claim["metadata"]["name"]
                    why = f"ephemeral {title}: create PVC {name}: {error.message}"
                    return Needs(f'{_UNMADE} "{name}"', refusal=why)
                self._add(claim, title, needs)
        for wanted in needs.unmatched.values():
            if (terms := static_volumes.reach(wanted, self._candidates(wanted))) is not None:
                needs.reaches.append(placement.VolumeReach(terms, _NOT_PROVISIONED))
        return needs

    def reserve(self, pod: Object, needs: Needs, node: str) -> list[str]:
        """Sets volumes of the node aside for the claims. Returns what it had to disregard."""
        ignored = []
        for claim in needs.metered:
            uid, name = claim["metadata"]["uid"], claim["spec"]["storageClassName"]
            # An ephemeral claim has no UID, and goes with its pod.
            if not self._capacities.holds(uid) and not self._capacities.take(
                claim, self._api.get("nodes", "", node) or {}, uid or pod["metadata"]["uid"]
            ):
                ignored.append(f"the class {name} having no room for all the new volumes together")
        for name, wanted in needs.unmatched.items():
            usable = static_volumes.usable_from(
                self._api.get("nodes", "", node) or {}, self._candidates(wanted)
            )
            chosen = static_volumes.match(wanted, usable)
            # A gang's pods are all checked before any is bound, so the volumes can run out here.
            # An ephemeral claim has no UID and reserves none, as nothing would free it again.
            if chosen is None or not all(claim["metadata"]["uid"] for claim in wanted):
                ignored.append(f"how many volumes of the class {name} are left for other pods")
            for volume in chosen or ():
                if volume["spec"]["claimRef"]["uid"]:
                    self._api.update(VOLUMES, volume)
        return ignored

    def _ephemeral_claim(self, pod: Object, volume: Object) -> Object:
        namespace, name = objects.key_of(pod)
        metadata = {"namespace": namespace, "name": f"{name}-{volume['name']}", "uid": ""}
        spec = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
        if default := storage.default_class(self._api.list(CLASSES)):
            spec = {"storageClassName": default} | spec
        return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}

    def _admit(self, claim: Object, needs: Needs) -> None:
        """Raises if the claim would be refused. It is never stored, so no quota books it."""
        namespace = claim["metadata"]["namespace"]
        limits.approve_claim(claim, self._api.list("limitranges", namespace))
        for quota in quota_admission.charge(self._api, CLAIMS, claim, None, dry_run=True):
            needs.ignored.append(f"what other ephemeral volumes use of the quota {quota}")

    def _add(self, claim: Object, title: str, needs: Needs) -> None:
        spec = claim["spec"]
        name, class_name = spec.get("volumeName", ""), spec.get("storageClassName", "")
        volume = self._api.get(VOLUMES, "", name)
        storage_class = self._api.get(CLASSES, "", class_name) or {}
        is_static = storage_class.get("provisioner") == _NO_PROVISIONER or (
            not storage_class and self._has_all_classes
        )
        # A snapshot leaves out the volumes that bear on no pod's place.
        is_bound_unseen = not name and claim["status"]["phase"] == "Bound"
        if name and claim["status"]["phase"] == "Pending" and self._is_denied(claim, volume):
            needs.unusable = _UNBOUND
        elif name and volume is None:
            needs.ignored.append(f"the PersistentVolume {name}, which does not exist here")
        elif volume is not None and not _is_simulated(volume):
            if terms := static_volumes.node_terms(volume):
                needs.reaches.append(placement.VolumeReach(terms, _ELSEWHERE))
            elif not _ZONE_LABELS.isdisjoint(placement.labels_of(volume)):
                needs.ignored.append(f"the zone labels of PersistentVolume {name}")
        elif is_static and not is_bound_unseen:
            self._add_static(claim, storage_class, title, needs)
        else:
            # The stand-in provisioner writes no node affinity, so the class speaks for its volumes.
            if terms := list(map(_as_node_term, storage_class.get("allowedTopologies", ()))):
                why = _ELSEWHERE if volume else _NOT_PROVISIONED
                needs.reaches.append(placement.VolumeReach(terms, why))
            is_offered = volume is None and class_name in self._offers.values()
            if not is_bound_unseen and ("selector" in spec or is_offered):
                needs.ignored.append(_choice_for(title))
            if not is_bound_unseen:
                self._ask_the_driver(claim, storage_class.get("provisioner", ""), title, needs)

    def _ask_the_driver(self, claim: Object, driver: str, title: str, needs: Needs) -> None:
        spec = claim["spec"]
        is_metered = spec.get("storageClassName", "") in self._capacities
        is_shared = "ReadWriteMany" in spec["accessModes"] and spec.get("volumeMode") != "Block"
        if is_metered and not spec.get("volumeName") and not self._has_a_volume(claim):
            needs.reaches.append(placement.VolumeReach(self._capacities.reach(claim), _NO_ROOM))
            needs.metered.append(claim)
        if is_shared and driver in _DISK_DRIVERS and not self._has_a_volume(claim):
            needs.ignored.append(f"its {title}: {driver} can make no ReadWriteMany file system")

    def _has_a_volume(self, claim: Object) -> bool:
        return static_volumes.match([claim], self._candidates([claim])) is not None

    def _is_denied(self, claim: Object, volume: Object | None) -> bool:
        """Tells whether a claim cannot have the volume that it names.

        A snapshot leaves out only such volumes as are taken or released.
        """
        return self._has_all_volumes if volume is None else not claims.may_take(claim, volume)

    def _add_static(self, claim: Object, storage_class: Object, title: str, needs: Needs) -> None:
        has_volume = self._has_a_volume(claim)
        waits_for_a_pod = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
        if not (has_volume or self._has_all_volumes):
            needs.ignored.append(_choice_for(title))
        elif has_volume or waits_for_a_pod:
            needs.unmatched.setdefault(claim["spec"].get("storageClassName", ""), []).append(claim)
        else:
            needs.unusable = _UNBOUND

    def _candidates(self, wanted: Sequence[Object]) -> list[Object]:
        """A claim for which a volume is set aside takes no other."""
        real = [each for each in self._api.list(VOLUMES) if not _is_simulated(each)]
        set_aside = [each for each in real if "claimRef" in each["spec"]]
        return set_aside if static_volumes.match(wanted, set_aside) else real


def claims_of(pod: Object) -> list[tuple[str, str]]:
    return [(pod["metadata"]["namespace"], name) for name in claims.named_by(pod)]


def out_of_reach(node: Object, demand: placement.Demand) -> tuple[str, ...]:
    unmet = (each for each in demand.volumes if not placement.meets_any(node, each.terms))
    reasons = {each.objection for each in unmet}
    # The room is not asked for where no volume can be made.
    return tuple(sorted(reasons - {_NO_ROOM} if _NOT_PROVISIONED in reasons else reasons))


def _choice_for(title: str) -> str:
    return f"which existing PersistentVolume its {title} would get"


def _is_simulated(volume: Object) -> bool:
    provisioner = volume["metadata"].get("annotations", {}).get(_PROVISIONED_BY)
    return bool(provisioner == claim_volumes.PROVISIONER)


def _as_node_term(topology: Object) -> Object:
    expressions = topology.get("matchLabelExpressions", ())
    return {"matchExpressions": [each | {"operator": "In"} for each in expressions]}
