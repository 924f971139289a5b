"""Gives a Deployment a ReplicaSet for each version of its template, and rolls out the last."""

from collections.abc import Callable, Iterable, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._controllers.workloads import ownership, rollouts, templates
from fake_apiserver._controllers.workloads.deployment_status import DeploymentStatus
from fake_apiserver._machinery import component, errors, objects, selectors
from fake_apiserver._machinery.objects import Object

_RESOURCE = "deployments.apps"
_REPLICA_SETS = "replicasets.apps"
_HASH = "pod-template-hash"
_REVISION = "deployment.kubernetes.io/revision"
_HISTORY = "deployment.kubernetes.io/revision-history"
_NOT_INHERITED = (
    *(_REVISION, _HISTORY, rollouts.DESIRED, rollouts.MOST),
    "kubectl.kubernetes.io/last-applied-configuration",
)
_LONGEST_NAME = 253
_LONGEST_HISTORY = 2000


class DeploymentController:
    """Writes through `overwrite`, since an update of its annotations would raise the generation."""

    def __init__(
        self, context: component.ControllerContext, overwrite: Callable[[str, Object], Object]
    ) -> None:
        self._api = context.api
        self._clock = context.clock
        self._overwrite = overwrite
        self._sets = ownership.Ownership(
            context,
            resource=_RESOURCE,
            kind="Deployment",
            source="deployment-controller",
            reconcile=self._reconcile,
            children=_REPLICA_SETS,
        )
        self._api.subscribe("pods", self._note_pod)

    def _note_pod(self, change: component.Change) -> None:
        """Recreate awaits the end of terminating pods, which no ReplicaSet's status shows."""
        owner, namespace = objects.controller_of(change.obj), change.obj["metadata"]["namespace"]
        has_ended = change.type == "DELETED" or pod_phases.is_terminal(change.obj)
        if owner and owner["kind"] == "ReplicaSet" and has_ended:
            replica_set = self._api.get(_REPLICA_SETS, namespace, owner["name"])
            if deployment := replica_set and objects.controller_of(replica_set):
                self._sets.queue.add((namespace, deployment["name"]))

    def _reconcile(self, key: ownership.Key) -> None:
        deployment = self._api.get(_RESOURCE, *key)
        if deployment is None:
            return
        selector = selectors.from_label_selector(deployment["spec"]["selector"])
        self._sets.claim(deployment, selector)
        status = DeploymentStatus(deployment, self._clock.now())
        try:
            if objects.is_deleting(deployment):
                new, old = self._replica_sets(deployment)
                status.count(new, [*old, *filter(None, [new])])
            else:
                self._advance(deployment, status)
        finally:
            new, metadata = self._replica_sets(deployment)[0], deployment["metadata"]
            if new and (revision := _annotations(new).get(_REVISION)):
                annotations = _annotations(deployment) | {_REVISION: revision}
                metadata = metadata | {"annotations": annotations}
            self._overwrite(_RESOURCE, deployment | {"metadata": metadata, "status": status.value})

    def _advance(self, deployment: Object, status: DeploymentStatus) -> None:
        spec, (new, old) = deployment["spec"], self._replica_sets(deployment)
        status.note_pause()
        if new is not None:
            new = self._promote(deployment, new, old)
            status.note_new(new["metadata"]["name"], is_created=False)
        is_rescaled = rollouts.is_rescaled(spec, [*old, *filter(None, [new])])
        if spec.get("paused") or is_rescaled:
            self._resize(deployment, rollouts.rescale(spec, new, old))
        elif not rollouts.is_rolling(spec) and any(map(self._has_pods, old)):
            self._resize(deployment, ((each, 0) for each in old if rollouts.size(each)))
        elif new is None:
            self._create(deployment, old, status)
        else:
            self._resize(deployment, rollouts.roll(spec, new, old))
        new, old = self._replica_sets(deployment)
        everything = [*old, *filter(None, [new])]
        status.count(new, everything)
        if not spec.get("paused"):
            status.judge_rollout(new, everything)
            if status.deadline is not None:
                self._sets.queue.add_at(objects.key_of(deployment), status.deadline)
        if spec.get("paused") or status.is_complete:
            self._prune_history(old, spec["revisionHistoryLimit"])

    def _replica_sets(self, deployment: Object) -> tuple[Object | None, list[Object]]:
        """Returns the one that has its present template, and the others, oldest first."""
        owned = self._api.owned_by(_REPLICA_SETS, deployment["metadata"]["uid"])
        old = sorted(
            owned, key=lambda each: (_revision(each), each["metadata"]["creationTimestamp"])
        )
        wanted = templates.with_labels(deployment["spec"]["template"], {_HASH: ""})
        for each in old:
            if templates.with_labels(each["spec"]["template"], {_HASH: ""}) == wanted:
                return each, [other for other in old if other is not each]
        return None, old

    def _has_pods(self, replica_set: Object) -> bool:
        owned = self._api.owned_by("pods", replica_set["metadata"]["uid"])
        return bool(rollouts.size(replica_set)) or not all(map(pod_phases.is_terminal, owned))

    def _create(self, deployment: Object, old: Sequence[Object], status: DeploymentStatus) -> None:
        spec, (namespace, stem) = deployment["spec"], objects.key_of(deployment)
        collisions = status.value.get("collisionCount", 0)
        digest = templates.hash_of(spec["template"], collisions)
        name = f"{stem[: _LONGEST_NAME - len(digest) - 1]}-{digest}"
        if self._api.get(_REPLICA_SETS, namespace, name):
            status.value["collisionCount"] = collisions + 1
            return
        template = templates.with_labels(spec["template"], {_HASH: digest})
        revision = {_REVISION: str(_next_revision(old))}
        metadata = {
            "name": name,
            "namespace": namespace,
            "labels": template["metadata"]["labels"],
            "annotations": _inherited(deployment) | revision | _sized_for(spec),
            "ownerReferences": [objects.controller_reference(deployment)],
        }
        labels = spec["selector"].get("matchLabels", {}) | {_HASH: digest}
        its_spec = {
            "replicas": (size := rollouts.size_of_new(spec, 0, old)),
            "minReadySeconds": spec.get("minReadySeconds", 0),
            "selector": spec["selector"] | {"matchLabels": labels},
            "template": template,
        }
        try:
            self._api.create(_REPLICA_SETS, {"metadata": metadata, "spec": its_spec})
        except errors.ApiError as refusal:
            message = f'Failed to create new replica set "{name}": {refusal.message}'
            status.note_refusal(message)
            self._sets.record(deployment, "ReplicaSetCreateError", message, warning=True)
            raise
        status.note_new(name, is_created=True)
        self._record_scaling(deployment, name, 0, size)

    def _promote(self, deployment: Object, new: Object, old: Sequence[Object]) -> Object:
        """Gives the ReplicaSet the highest revision. After `rollout undo`, it has an old one."""
        annotations = _inherited(deployment)
        if _revision(new) < _next_revision(old):
            annotations[_REVISION] = str(_next_revision(old))
            earlier = filter(None, map(_annotations(new).get, (_HISTORY, _REVISION)))
            if history := ",".join(earlier):
                is_long = len(history) > _LONGEST_HISTORY
                annotations[_HISTORY] = history.partition(",")[2] if is_long else history
        wait = deployment["spec"].get("minReadySeconds", 0)
        return self._change(new, annotations, minReadySeconds=wait)

    def _resize(self, deployment: Object, steps: Iterable[rollouts.Step]) -> None:
        for each, size in steps:
            self._change(each, _sized_for(deployment["spec"]), replicas=size)
            self._record_scaling(deployment, each["metadata"]["name"], rollouts.size(each), size)

    def _change(self, replica_set: Object, annotations: dict[str, str], **spec: int) -> Object:
        is_alike = all(replica_set["spec"].get(field, 0) == value for field, value in spec.items())
        if is_alike and annotations.items() <= _annotations(replica_set).items():
            return replica_set
        annotations = _annotations(replica_set) | annotations
        metadata = replica_set["metadata"] | {"annotations": annotations}
        changed = replica_set | {"metadata": metadata, "spec": replica_set["spec"] | spec}
        return self._api.update(_REPLICA_SETS, changed)

    def _record_scaling(self, deployment: Object, name: str, before: int, after: int) -> None:
        if before != after:
            way = "up" if after > before else "down"
            message = f"Scaled {way} replica set {name} from {before} to {after}"
            self._sets.record(deployment, "ScalingReplicaSet", message)

    def _prune_history(self, old: Sequence[Object], limit: int) -> None:
        kept = [each for each in old if not objects.is_deleting(each)]
        for each in kept[: max(len(kept) - limit, 0)]:
            if not rollouts.size(each) and not each["status"]["replicas"]:
                self._api.delete(_REPLICA_SETS, each)


def _annotations(obj: Object) -> dict[str, str]:
    annotations: dict[str, str] = obj["metadata"].get("annotations", {})
    return annotations


def _inherited(deployment: Object) -> dict[str, str]:
    return {k: text for k, text in _annotations(deployment).items() if k not in _NOT_INHERITED}


def _sized_for(spec: Object) -> dict[str, str]:
    return {rollouts.DESIRED: str(spec["replicas"]), rollouts.MOST: str(rollouts.most_pods(spec))}


def _revision(replica_set: Object) -> int:
    return rollouts.noted(replica_set, _REVISION) or 0


def _next_revision(old: Sequence[Object]) -> int:
    return max(map(_revision, old), default=0) + 1
