"""What the control plane does about nodes that go silent, are tainted or are removed."""

import functools
import math
from collections.abc import Callable

from _dist_test_formats import durations
from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import nodes, placement, pod_conditions
from fake_apiserver._scenario import outcomes

_SILENCE_UNTIL_NOT_READY = 50.0
_ABSENCE_UNTIL_PODS_ARE_COLLECTED = 40.0


class NodeLifecycle:
    def __init__(
        self,
        context: component.ControllerContext,
        fleet: nodes.Fleet,
        pods_on: Callable[[str], list[Object]],
    ) -> None:
        self._context = context
        self._api = context.api
        self._clock = context.clock
        self._fleet = fleet
        self._pods_on = pods_on
        self._queue = context.work.queue(self._reconcile)
        # Since when a node has been absent, or has had taints that evict.
        self._troubled_since: dict[str, float] = {}
        self._removed: set[str] = set()

    def start(self) -> None:
        self._api.subscribe("nodes", self._note_node)
        self._api.subscribe("pods", self._note_pod)

    def note_silence(self, name: str, outcome: outcomes.LoseNode) -> None:
        self._clock.call_later(_SILENCE_UNTIL_NOT_READY, functools.partial(self._give_up_on, name))
        replace = functools.partial(self._fleet.replace, name)
        self._clock.call_later(durations.parse(outcome.replaced_after), replace)

    def _note_node(self, change: component.Change) -> None:
        name = change.obj["metadata"]["name"]
        if change.type == "DELETED":
            self._troubled_since[name] = self._clock.now()
            self._removed.add(name)
        if name in self._troubled_since or _evicting_taints(change.obj):
            self._queue.add(name)

    def _note_pod(self, change: component.Change) -> None:
        name = change.obj["spec"].get("nodeName")
        is_new_there = change.old is None or "nodeName" not in change.old["spec"]
        if not name or not (is_new_there or change.type == "DELETED"):
            return
        node = self._api.get("nodes", "", name)
        if change.type == "DELETED":
            if node is not None and nodes.is_reserved(node):
                self._queue.add(name)
        elif node is None or _evicting_taints(node):
            self._queue.add(name)

    def _give_up_on(self, name: str) -> None:
        node = self._api.get("nodes", "", name)
        if node is None:
            return
        now = objects.format_time(self._clock.now())
        unknown = {
            "status": "Unknown",
            "lastTransitionTime": now,
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
        }
        status = node["status"]
        silent = [condition | unknown for condition in status.get("conditions", ())]
        node = self._api.set_status("nodes", node, {**status, "conditions": silent})
        spec = node.get("spec", {})
        taints = [
            *(
                {"key": nodes.UNREACHABLE, "effect": e, "timeAdded": now}
                for e in ("NoSchedule", "NoExecute")
            ),
            *spec.get("taints", ()),
        ]
        self._api.update("nodes", {**node, "spec": {**spec, "taints": taints}})
        record = functools.partial(
            self._api.record_event, source="node-controller", reason="NodeNotReady"
        )
        record(node, message=f"Node {name} status is now: NodeNotReady")
        for pod in self._pods_on(name):
            if not pod_phases.is_terminal(pod):
                pod_conditions.publish(self._context, pod, "Ready", False)
                record(pod, message="Node is not ready", warning=True)

    def _reconcile(self, name: str) -> None:
        node, pods = self._api.get("nodes", "", name), self._pods_on(name)
        if node is None and pods and self._fleet.is_elastic and name not in self._removed:
            self._fleet.add_for(placement.demand_of(pods[0]), name=name)
        elif not pods and node is not None and nodes.is_reserved(node):
            self._api.delete("nodes", node)
        elif not pods or (node is not None and not _evicting_taints(node)):
            self._troubled_since.pop(name, None)
            self._removed.discard(name)
        elif node is None:
            self._collect(name, pods)
        else:
            for pod in pods:
                self._evict_in_time(name, pod, _evicting_taints(node))

    def _is_due(self, name: str, patience: float) -> bool:
        due = self._troubled_since.setdefault(name, self._clock.now()) + patience
        if self._clock.now() < due < math.inf:
            self._queue.add_at(name, due)
        return self._clock.now() >= due

    def _evict_in_time(self, name: str, pod: Object, taints: list[Object]) -> None:
        patience = min(_tolerated_seconds(pod, taint) for taint in taints)
        if objects.is_deleting(pod) or not self._is_due(name, patience):
            return
        message = "Marking for deletion Pod {}/{}".format(*objects.key_of(pod))
        self._api.record_event(
            pod, source="taint-eviction-controller", reason="TaintManagerEviction", message=message
        )
        why = "Taint manager: deleting due to NoExecute taint"
        self._api.delete("pods", self._mark(pod, "DeletionByTaintManager", why))

    def _collect(self, name: str, pods: list[Object]) -> None:
        if not self._is_due(name, _ABSENCE_UNTIL_PODS_ARE_COLLECTED):
            return
        for pod in pods:
            if not pod_phases.is_terminal(pod):
                pod = self._mark(pod, "DeletionByPodGC", "PodGC: node no longer exists")
                pod = self._api.set_status("pods", pod, {**pod["status"], "phase": "Failed"})
            self._api.delete("pods", pod, grace_seconds=0)
        del self._troubled_since[name]
        self._removed.discard(name)

    def _mark(self, pod: Object, reason: str, message: str) -> Object:
        return pod_conditions.publish(self._context, pod, "DisruptionTarget", True, reason, message)


def _evicting_taints(node: Object) -> list[Object]:
    return [
        taint for taint in node.get("spec", {}).get("taints", ()) if taint["effect"] == "NoExecute"
    ]


def _tolerated_seconds(pod: Object, taint: Object) -> float:
    tolerations = pod["spec"].get("tolerations", ())
    found = next((each for each in tolerations if placement.tolerates(each, taint)), None)
    return 0 if found is None else float(found.get("tolerationSeconds", math.inf))
