"""Gives each StatefulSet its numbered pods and their claims, and updates them from the last."""

import re
from collections.abc import Iterator, Mapping

from fake_apiserver._accounting import pod_phases
from fake_apiserver._controllers.workloads import ownership, pacing, pods, revisions, templates
from fake_apiserver._machinery import component, errors, objects, selectors
from fake_apiserver._machinery.objects import Object

_RESOURCE = "statefulsets.apps"
_KIND = "StatefulSet"
_CLAIMS = "persistentvolumeclaims"
_REVISION = "controller-revision-hash"

# A StatefulSet's pods by their ordinals.
_Members = Mapping[int, Object]


class StatefulSetController:
    def __init__(self, context: component.ControllerContext) -> None:
        self._api = context.api
        self._clock = context.clock
        self._pacing = pacing.Pacing(context, _RESOURCE, _KIND)
        self._pods = pods.PodControl(
            context,
            resource=_RESOURCE,
            kind=_KIND,
            source="statefulset-controller",
            reconcile=self._reconcile,
        )

    def _reconcile(self, key: ownership.Key) -> None:
        owner = self._api.get(_RESOURCE, *key)
        if owner is None or objects.is_deleting(owner):
            return
        selector = selectors.from_label_selector(owner["spec"]["selector"])
        pod_name = re.compile(rf"{re.escape(key[1])}-(0|[1-9][0-9]*)")
        owned = self._pods.claim(
            owner, selector, fits=lambda pod: bool(pod_name.fullmatch(pod["metadata"]["name"]))
        )
        members = {int(pod["metadata"]["name"].rpartition("-")[2]): pod for pod in owned}
        history = self._pods.claim(owner, selector, resource=revisions.RESOURCE)
        update = revisions.latest(self._api, owner, history)
        settled = owner["status"].get("currentRevision")
        current = next((each for each in history if each["metadata"]["name"] == settled), update)
        try:
            for ordinal, pod in members.items():
                self._apply_retention_policy(owner, pod, ordinal)
            if self._scale_up(owner, members, current, update) and self._scale_down(owner, members):
                self._update(owner, members, update)
        finally:
            status = self._status(owner, current["metadata"]["name"], update["metadata"]["name"])
            if status != owner["status"]:
                self._api.set_status(_RESOURCE, owner, status)
        in_use = {status["currentRevision"], status["updateRevision"], *map(_revision_of, owned)}
        revisions.truncate(self._api, history, in_use, owner["spec"]["revisionHistoryLimit"])

    def _scale_up(self, owner: Object, members: _Members, current: Object, update: Object) -> bool:
        """Makes the pods that are missing. Returns whether the next stage may begin."""
        missing = []
        for ordinal in _ordinals(owner):
            pod = members.get(ordinal)
            if pod is None:
                missing.append(ordinal)
            elif pod_phases.is_terminal(pod):
                self._delete(owner, pod)
            elif self._is_available(owner, pod):
                continue
            if _is_ordered(owner) or len(missing) == pods.BURST:
                self._create_all(owner, missing, current, update)
                return False
        self._create_all(owner, missing, current, update)
        return not missing

    def _scale_down(self, owner: Object, members: _Members) -> bool:
        """Deletes the pods beyond its size. Returns whether the next stage may begin."""
        surplus = [members[n] for n in sorted(members) if n not in _ordinals(owner)]
        if not _is_ordered(owner):
            for pod in reversed(surplus):
                self._delete(owner, pod)
            return True
        # The highest ordinal goes first. If it is unavailable, it waits for any lower one that is.
        unavailable = [pod for pod in surplus if not self._is_available(owner, pod)]
        if surplus and surplus[-1] not in unavailable[1:]:
            self._delete(owner, surplus[-1])
        return not surplus

    def _update(self, owner: Object, members: _Members, update: Object) -> None:
        if owner["spec"]["updateStrategy"]["type"] == "OnDelete":
            return
        for ordinal in reversed(_ordinals(owner)[_partition(owner) :]):
            pod = members[ordinal]
            if _revision_of(pod) != update["metadata"]["name"]:
                self._delete(owner, pod)
                return
            if not self._is_available(owner, pod):
                return

    def _is_available(self, owner: Object, pod: Object) -> bool:
        return pods.is_active(pod) and pods.available_at(pod, owner) <= self._clock.now()

    def _create_all(
        self, owner: Object, ordinals: list[int], current: Object, update: Object
    ) -> None:
        if ordinals and (due := self._pacing.pause_until(owner)):
            self._pods.queue.add_at(objects.key_of(owner), due)
            return
        held_back = _ordinals(owner)[: _partition(owner)]
        for ordinal in ordinals:
            pod = _pod(owner, ordinal, current if ordinal in held_back else update)
            subject = f"Pod {pod['metadata']['name']} in StatefulSet {owner['metadata']['name']}"
            try:
                self._provide_claims(owner, ordinal, subject)
                self._api.create("pods", pod)
            except errors.ApiError as refusal:
                message = f"create {subject} failed error: {refusal.message}"
                self._pods.record(owner, "FailedCreate", message, warning=True)
                raise
            self._pods.record(owner, "SuccessfulCreate", f"create {subject} successful")

    def _provide_claims(self, owner: Object, ordinal: int, subject: str) -> None:
        namespace = owner["metadata"]["namespace"]
        for name, template in _claims(owner, ordinal):
            if existing := self._api.get(_CLAIMS, namespace, name):
                if objects.is_deleting(existing):
                    raise errors.unclassified(f"pvc {name} is being deleted")
                continue
            labels = template["metadata"].get("labels", {})
            labels = labels | owner["spec"]["selector"].get("matchLabels", {})
            metadata = template["metadata"] | {"name": name, "namespace": namespace}
            self._api.create(_CLAIMS, template | {"metadata": metadata | {"labels": labels}})
            self._pods.record(owner, "SuccessfulCreate", f"create Claim {name} {subject} success")

    def _apply_retention_policy(self, owner: Object, pod: Object, ordinal: int) -> None:
        """Sets each claim's owner, so that it is collected with the pod, with the set or never."""
        policy, holders = owner["spec"]["persistentVolumeClaimRetentionPolicy"], []
        if policy["whenScaled"] == "Delete" and ordinal not in _ordinals(owner):
            holders = [objects.controller_reference(pod)]
        elif policy["whenDeleted"] == "Delete":
            holders = [objects.controller_reference(owner)]
        ours = (owner["metadata"]["uid"], pod["metadata"]["uid"])
        for name, _ in _claims(owner, ordinal):
            if claim := self._api.get(_CLAIMS, owner["metadata"]["namespace"], name):
                others = [each for each in ownership.owners_of(claim) if each["uid"] not in ours]
                is_taken = any(each.get("controller") for each in others)
                wanted = others if is_taken else others + holders
                if wanted != ownership.owners_of(claim):
                    self._pods.set_owners(_CLAIMS, claim, wanted)

    def _delete(self, owner: Object, pod: Object) -> None:
        if not objects.is_deleting(pod):
            self._api.delete("pods", pod)
            subject = f"Pod {pod['metadata']['name']} in StatefulSet {owner['metadata']['name']}"
            self._pods.record(owner, "SuccessfulDelete", f"delete {subject} successful")

    def _status(self, owner: Object, current: str, update: str) -> Object:
        owned, spec = self._api.owned_by("pods", owner["metadata"]["uid"]), owner["spec"]
        staying = [_revision_of(pod) for pod in owned if not objects.is_deleting(pod)]
        ready = sum(pods.ready_since(pod) is not None for pod in owned)
        is_rolled_out = staying.count(update) == ready == len(owned) == spec["replicas"]
        if is_rolled_out and spec["updateStrategy"]["type"] == "RollingUpdate":
            current = update
        counts = {
            "readyReplicas": ready,
            "currentReplicas": staying.count(current),
            "updatedReplicas": staying.count(update),
        }
        return {
            "observedGeneration": owner["metadata"]["generation"],
            "replicas": len(owned),
            **{name: count for name, count in counts.items() if count},
            "currentRevision": current,
            "updateRevision": update,
            "collisionCount": 0,
            "availableReplicas": self._pods.count_available(owner, owned),
        }


def _ordinals(owner: Object) -> range:
    start = owner["spec"].get("ordinals", {}).get("start", 0)
    return range(start, start + owner["spec"]["replicas"])


def _partition(owner: Object) -> int:
    """Returns how many of the first pods an update leaves as they are."""
    return int(owner["spec"]["updateStrategy"].get("rollingUpdate", {}).get("partition", 0))


def _is_ordered(owner: Object) -> bool:
    return bool(owner["spec"]["podManagementPolicy"] == "OrderedReady")


def _revision_of(pod: Object) -> str:
    return str(pod["metadata"].get("labels", {}).get(_REVISION, ""))


def _claims(owner: Object, ordinal: int) -> Iterator[tuple[str, Object]]:
    """Yields the name and the template of each claim of one pod."""
    for template in owner["spec"].get("volumeClaimTemplates", ()):
        stem = template["metadata"].get("name", "")
        yield f"{stem}-{owner['metadata']['name']}-{ordinal}", template


def _pod(owner: Object, ordinal: int, revision: Object) -> Object:
    marks = {_REVISION: revision["metadata"]["name"]}
    return member(owner, ordinal, templates.with_labels(revisions.template_of(revision), marks))


def member(owner: Object, ordinal: int, template: Object) -> Object:
    """Returns the pod of one ordinal, with its name and its claims."""
    stem = f"{owner['metadata']['name']}-"
    name = f"{stem}{ordinal}"
    labels = {
        "apps.kubernetes.io/pod-index": str(ordinal),
        "statefulset.kubernetes.io/pod-name": name,
    }
    template = templates.with_labels(template, labels)
    claimed = {each["metadata"].get("name", ""): claim for claim, each in _claims(owner, ordinal)}
    volumes = [
        *({"name": key, "persistentVolumeClaim": {"claimName": claimed[key]}} for key in claimed),
        *(each for each in template["spec"].get("volumes", ()) if each["name"] not in claimed),
    ]
    pod = pods.from_template(owner, template, stem)
    pod["metadata"]["name"] = name
    place = {"hostname": name, "subdomain": owner["spec"].get("serviceName", "")}
    return pod | {"spec": pod["spec"] | place | {"volumes": volumes}}
