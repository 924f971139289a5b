"""One kubelet for all nodes: it gives each bound pod a worker, and serves their logs."""

import collections
import functools
import itertools
from collections.abc import AsyncIterator, Callable, Collection

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component, errors, logs, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import (
    admission,
    attachments,
    attempts,
    containers,
    layout,
    nodes,
    not_modelled,
    pod_conditions,
    pod_worker,
    runtime,
)
from fake_apiserver._scenario import container_rules, outcomes

_TIME_TO_FORCE_A_DETACH = 360.0
_WAITING_FOR_IMAGE = {
    "ErrImagePull": "image can't be pulled",
    "ImagePullBackOff": "trying and failing to pull image",
}

_Key = tuple[str, str, str]  # Namespace, name and UID.


class Kubelet:
    """Runs the pods of all nodes.

    `is_ample` says that no scenario describes the nodes, so that they suit any pod. Where pods are
    processes, `local_addresses` turns a pod and a free address into its hostIP and podIP.
    `residents` are the pods of a snapshot, which run nowhere but hold room, ports and volumes.
    """

    def __init__(
        self,
        deps: containers.KubeletDeps,
        *,
        local_addresses: Callable[[Object, str], tuple[str, str]] | None,
        is_ample: bool = False,
        residents: Collection[Object] = (),
        on_node_lost: Callable[[str, outcomes.LoseNode], None],
    ) -> None:
        self._deps = deps
        self._api = deps.context.api
        self._local_addresses = local_addresses
        self._is_ample = is_ample
        self._residents = residents
        self._volumes = attachments.Attachments(self._api, residents, is_ample=is_ample)
        self._on_node_lost = on_node_lost
        self._queue = deps.context.work.queue(self._sync)
        self._workers: dict[_Key, pod_worker.PodWorker] = {}
        self._pods_by_node: dict[str, dict[_Key, None]] = collections.defaultdict(dict)
        self._lacking: dict[str, dict[_Key, None]] = {}
        self._silent_nodes: set[str] = set()
        self._pod_numbers = itertools.count()

    def start(self) -> None:
        self._api.subscribe("pods", self._note_pod)
        self._api.subscribe("nodes", self._note_node)
        for resource in ("configmaps", "secrets", "persistentvolumeclaims"):
            self._api.subscribe(resource, self._note_config)

    def pods_on(self, node: str) -> list[Object]:
        found = (self._api.get("pods", *key[:2]) for key in self._pods_by_node.get(node, ()))
        return [pod for pod in found if pod is not None]

    def worker_of(self, pod: Object) -> pod_worker.PodWorker | None:
        return self._workers.get(_key(pod))

    def is_silent(self, node: str) -> bool:
        return node in self._silent_nodes

    def apply_rule(self, rule: container_rules.Rule) -> None:
        for worker in list(self._workers.values()):
            for container in worker.containers.values():
                container.apply_rule(rule)

    def retry_creations(self) -> None:
        """Goes back to the pods that lack something."""
        for keys in self._lacking.values():
            for key in keys:
                self._queue.add(key)

    def end_container(self, namespace: str, pod: str, code: int, container: str | None) -> None:
        if type(code) is not int or not 0 <= code <= 255:
            raise errors.bad_request(f"an exit code is a number from 0 to 255, not {code!r}")
        stored = self._api.get("pods", namespace, pod)
        if stored is None:
            raise errors.not_found("pods", pod)
        worker = self._workers.get(_key(stored))
        name = container or (worker.replica.main_container if worker else "")
        if (
            worker is None
            or name not in worker.containers
            or not worker.containers[name].is_running
        ):
            which = f'container "{name}"' if name else "container"
            raise errors.bad_request(f'pod "{pod}" has no running {which}')
        worker.containers[name].end(runtime.Ending(code))

    def attempt_of(self, pod: Object, container: str) -> attempts.Attempt | None:
        worker = self.worker_of(pod)
        found = worker.containers.get(container) if worker else None
        return found.attempt if found else None

    async def stacks(self, pod: Object, container: str) -> list[Object]:
        attempt = self.attempt_of(pod, container)
        execution = attempt.execution if attempt else None
        return await execution.access.stacks() if execution and execution.access else []

    def stream(self, pod: Object, options: logs.LogOptions) -> AsyncIterator[bytes]:
        namespace, name = objects.key_of(pod)
        node = pod["spec"]["nodeName"]
        if (stored_node := self._api.get("nodes", "", node)) is None:
            raise errors.not_found("nodes", node)
        if node in self._silent_nodes:
            address = f"{nodes.address_of(stored_node)}:10250"
            url = f"https://{address}/containerLogs/{namespace}/{name}/{options.container}"
            raise errors.unclassified(f'Get "{url}": dial tcp {address}: connect: no route to host')
        attempt, is_lost = self._attempt_to_read(pod, options)
        if is_lost:
            return _once(f"unable to retrieve container logs for {attempt.id}".encode())
        return attempt.log.read(options)

    def _attempt_to_read(
        self, pod: Object, options: logs.LogOptions
    ) -> tuple[attempts.Attempt, bool]:
        subject = f'container "{options.container}" in pod "{pod["metadata"]["name"]}"'
        worker = self._workers.get(_key(pod))
        container = worker.containers.get(options.container) if worker else None
        attempt, previous = (container.reported, container.previous) if container else (None, None)
        if options.previous:
            if previous is None:
                raise errors.bad_request(f"previous terminated {subject} not found")
            return previous, previous.loses_log and attempt is not None
        if latest := attempt or previous:
            return latest, False
        if pod_phases.is_terminal(pod) and container and not pod["spec"].get("initContainers"):
            raise errors.bad_request(f"{subject} is terminated")
        reason = "PodInitializing" if pod["spec"].get("initContainers") else "ContainerCreating"
        if container and container.waiting:
            reason = _WAITING_FOR_IMAGE.get(container.waiting[0], container.waiting[0])
        raise errors.bad_request(f"{subject} is waiting to start: {reason}")

    def _note_pod(self, change: component.Change) -> None:
        pod, old = change.obj, change.old
        node = pod["spec"].get("nodeName")
        if not node:
            return
        key = _key(pod)
        if change.type == "DELETED":
            self._pods_by_node[node].pop(key, None)
            if not self._pods_by_node[node]:
                del self._pods_by_node[node]
        else:
            self._pods_by_node[node][key] = None
        if change.type != "MODIFIED" or old is None or _asks_for_something_new(old, pod):
            self._queue.add(key)

    def _note_node(self, change: component.Change) -> None:
        name = change.obj["metadata"]["name"]
        if change.type == "DELETED":
            self._silent_nodes.discard(name)
        if change.type != "MODIFIED":
            for key in self._pods_by_node.get(name, ()):
                self._queue.add(key)

    def _note_config(self, change: component.Change) -> None:
        for key in self._lacking.get(change.obj["metadata"]["namespace"], ()):
            self._queue.add(key)

    def _sync(self, key: _Key) -> None:
        pod, worker = self._api.get("pods", *key[:2]), self._workers.get(key)
        if pod is None or _key(pod) != key:
            if worker is not None:
                worker.sync_deleted()
                self._note_lack(key, False)
                if not worker.is_running:
                    self._workers.pop(key).close()
                    self._release(worker.pod)
            return
        node = self._api.get("nodes", "", pod["spec"]["nodeName"])
        if node is None or node["metadata"]["name"] in self._silent_nodes:
            if worker is not None:
                worker.cut_power()
            return
        if worker is None:
            worker = self._workers[key] = self._new_worker(pod, node)
        worker.sync(pod)
        self._note_lack(key, worker.lacks_something)

    def _release(self, pod: Object) -> None:
        self._deps.runtime.release(pod)
        if pod["spec"]["nodeName"] in self._silent_nodes:  # It cannot say that it has unmounted.
            detach = functools.partial(self._volumes.detach, pod)
            self._deps.context.clock.call_later(_TIME_TO_FORCE_A_DETACH, detach)
        else:
            self._volumes.detach(pod)

    def _admit(self, pod: Object, node: Object) -> admission.Rejection | None:
        if rejection := admission.check_os(pod, node, is_ample=self._is_ample):
            return rejection
        if pod_conditions.was_scheduled(pod):
            return None
        workers = map(self._workers.get, self._pods_by_node[node["metadata"]["name"]])
        running = (
            each.pod
            for each in workers
            if each and not each.rejection and not pod_phases.is_terminal(each.pod)
        )
        name = node["metadata"]["name"]
        others = itertools.chain(
            running, (each for each in self._residents if each["spec"]["nodeName"] == name)
        )
        if self._is_ample:
            return admission.check_ports(pod, others)
        for note in admission.notes(pod, node):
            not_modelled.record(self._api, pod, note)
        admitted = list(others)
        return (
            admission.check_room(pod, node, admitted)
            or admission.check_labels(pod, node)
            or admission.check_ports(pod, admitted)
        )

    def _new_worker(self, pod: Object, node: Object) -> pod_worker.PodWorker:
        number = 2 + next(self._pod_numbers) % (layout.PODS.num_addresses - 3)
        host_ip, free = nodes.address_of(node), str(layout.PODS[number])
        addresses = (host_ip, host_ip if pod["spec"].get("hostNetwork") else free)
        if self._local_addresses:
            addresses = self._local_addresses(pod, free)
        return pod_worker.PodWorker(
            pod,
            self._deps,
            addresses=addresses,
            volumes=self._volumes,
            rejection=self._admit(pod, node),
            wake=functools.partial(self._wake, _key(pod)),
            lose_node=self._lose_node,
        )

    def _wake(self, key: _Key, when: float | None) -> None:
        if when is None:
            self._queue.add(key)
        else:
            self._queue.add_at(key, when)

    def _note_lack(self, key: _Key, lacks_something: bool) -> None:
        namespace = key[0]
        if lacks_something:
            self._lacking.setdefault(namespace, {})[key] = None
        elif key in self._lacking.get(namespace, ()):
            del self._lacking[namespace][key]
            if not self._lacking[namespace]:
                del self._lacking[namespace]

    def _lose_node(self, node: str, outcome: outcomes.LoseNode) -> None:
        if node not in self._silent_nodes:
            self._silent_nodes.add(node)
            for key in self._pods_by_node.get(node, ()):
                self._queue.add(key)
            self._on_node_lost(node, outcome)


def _key(pod: Object) -> _Key:
    metadata = pod["metadata"]
    return metadata["namespace"], metadata["name"], metadata["uid"]


def _asks_for_something_new(old: Object, new: Object) -> bool:
    """Tells a change that needs a sync from the echo of the kubelet's own report."""
    grace = "deletionGracePeriodSeconds"
    return (
        (old["spec"] is not new["spec"] and old["spec"] != new["spec"])
        or old["metadata"].get(grace) != new["metadata"].get(grace)
        or "readinessGates" in new["spec"]
    )


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data
