"""Lists the pods of each Service that has a selector in EndpointSlices."""

import collections
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from fake_apiserver._accounting import pod_phases
from fake_apiserver._machinery import component, conditions, names, objects, workqueue
from fake_apiserver._machinery.objects import Object

_RESOURCE = "endpointslices.discovery.k8s.io"
_SERVICE_NAME = "kubernetes.io/service-name"
_MANAGED_BY = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}
_HEADLESS = "service.kubernetes.io/headless"
_PORT_FIELDS = ("name", "protocol", "appProtocol")
_MOST_ENDPOINTS = 100

_Key = tuple[str, str]
_Labels = tuple[str, ...]


class EndpointSliceController:
    """Its constructor makes the slices of existing Services, so the first request finds them.

    It writes with `overwrite`, as validation refuses the loopback addresses of local pods.
    """

    def __init__(
        self, context: component.ControllerContext, overwrite: Callable[[str, Object], Object]
    ) -> None:
        self._api = context.api
        self._overwrite = overwrite
        self._rng = random.Random(0)  # Its own, as the cluster's also names the pods.
        self._queue: workqueue.WorkQueue[_Key] = context.work.queue(self._reconcile)
        # Services by their selector's keys, and then by namespace and values. Those of one job
        # share their keys, so a pod finds its own among thousands in one look-up.
        self._selecting: dict[_Labels, dict[tuple[str | None, ...], set[str]]] = {}
        self._api.subscribe("services", self._note_service)
        self._api.subscribe("pods", self._note_pod)
        self._api.subscribe(_RESOURCE, self._note_slice)
        for service in self._api.list("services"):
            self._index(service, is_present=True)
            self._reconcile(objects.key_of(service))

    def _note_service(self, change: component.Change) -> None:
        if change.old is not None:
            self._index(change.old, is_present=False)
        if change.type != "DELETED":
            self._index(change.obj, is_present=True)
            self._queue.add(objects.key_of(change.obj))

    def _index(self, service: Object, *, is_present: bool) -> None:
        if not (selector := _selector(service)):
            return
        (namespace, name), keys = objects.key_of(service), tuple(sorted(selector))
        by_values = self._selecting.setdefault(keys, {})
        values = (namespace, *map(selector.get, keys))
        services = by_values.setdefault(values, set())
        (services.add if is_present else services.discard)(name)
        if not services:
            del by_values[values]
        if not by_values:
            del self._selecting[keys]

    def _note_pod(self, change: component.Change) -> None:
        for pod in filter(None, (change.old, change.obj)):
            if _has_address(pod):
                namespace, labels = pod["metadata"]["namespace"], pod["metadata"].get("labels", {})
                for keys, by_values in self._selecting.items():
                    for name in sorted(by_values.get((namespace, *map(labels.get, keys)), ())):
                        self._queue.add((namespace, name))

    def _note_slice(self, change: component.Change) -> None:
        if change.type != "ADDED" and (owner := objects.controller_of(change.obj)):
            self._queue.add((change.obj["metadata"]["namespace"], owner["name"]))

    def _reconcile(self, key: _Key) -> None:
        service = self._api.get("services", *key)
        if service is None or objects.is_deleting(service) or not _selector(service):
            return
        owned = self._api.owned_by(_RESOURCE, service["metadata"]["uid"])
        existing = [each for each in owned if _MANAGED_BY.items() <= _labels(each).items()]
        labels = {k: value for k, value in _labels(service).items() if k != _HEADLESS}
        labels |= _MANAGED_BY | {_SERVICE_NAME: key[1]}
        if service["spec"].get("clusterIP") == "None":
            labels[_HEADLESS] = ""
        for present, content in itertools.zip_longest(existing, self._contents(service)):
            if content is None:
                self._api.delete(_RESOURCE, present)
                continue
            base = present or self._blank(service)
            wanted = base | {"metadata": base["metadata"] | {"labels": labels}} | content
            if wanted != present:
                wanted["metadata"]["generation"] += 1
                self._overwrite(_RESOURCE, wanted)

    def _blank(self, service: Object) -> Object:
        namespace, prefix = service["metadata"]["namespace"], f"{service['metadata']['name']}-"
        while True:
            name = prefix + "".join(self._rng.choices(names.SUFFIX_ALPHABET, k=5))
            if self._api.get(_RESOURCE, namespace, name) is None:
                break
        metadata = {"name": name, "generateName": prefix, "namespace": namespace, "generation": 0}
        metadata["ownerReferences"] = [objects.controller_reference(service)]
        of_type = {"kind": "EndpointSlice", "apiVersion": "discovery.k8s.io/v1"}
        return of_type | {"metadata": metadata, "addressType": "IPv4"}

    def _contents(self, service: Object) -> Iterator[Object]:
        """Pods share a slice if the Service's ports come to the same numbers in them."""
        groups = collections.defaultdict[tuple[int | None, ...], list[Object]](list)
        ports: Sequence[Object] = service["spec"].get("ports", ())
        for pod in self._api.list("pods", service["metadata"]["namespace"], _selector(service)):
            if _has_address(pod):
                numbers = tuple(_number(port, pod) for port in ports)
                groups[numbers].append(self._endpoint(service, pod))
        if not groups:
            yield {"endpoints": None, "ports": None}
        for numbers, endpoints in groups.items():
            resolved = [
                {"name": "", "port": number} | {k: port[k] for k in _PORT_FIELDS if k in port}
                for port, number in zip(ports, numbers, strict=True)
                if number is not None
            ]
            for first in range(0, len(endpoints), _MOST_ENDPOINTS):
                some = endpoints[first : first + _MOST_ENDPOINTS]
                yield {"endpoints": some, "ports": resolved or None}

    def _endpoint(self, service: Object, pod: Object) -> Object:
        spec, is_leaving = pod["spec"], objects.is_deleting(pod)
        is_serving = conditions.holds(pod["status"], "Ready")
        is_published = bool(service["spec"].get("publishNotReadyAddresses"))
        is_ready = is_published or (is_serving and not is_leaving)
        reference = {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}
        endpoint = {
            "addresses": [pod["status"]["podIP"]],
            "conditions": {"ready": is_ready, "serving": is_serving, "terminating": is_leaving},
            "targetRef": {"kind": "Pod", **reference},
        }
        if "hostname" in spec and spec.get("subdomain") == service["metadata"]["name"]:
            endpoint["hostname"] = spec["hostname"]
        if "nodeName" in spec:
            endpoint["nodeName"] = spec["nodeName"]
            node = self._api.get("nodes", "", spec["nodeName"])
            if zone := node and _labels(node).get("topology.kubernetes.io/zone"):
                endpoint["zone"] = zone
        return endpoint


def _labels(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj["metadata"].get("labels", {})
    return labels


def _selector(service: Object) -> dict[str, str]:
    spec = service["spec"]
    return {} if spec.get("type") == "ExternalName" else spec.get("selector", {})


def _has_address(pod: Object) -> bool:
    return "podIP" in pod["status"] and not pod_phases.is_terminal(pod)


def _number(port: Object, pod: Object) -> int | None:
    """Returns the pod's port that one of a Service's leads to; None if it has none of that name."""
    if isinstance(target := port["targetPort"], int):
        return target
    sidecars = (each for each in pod["spec"].get("initContainers", ()) if "restartPolicy" in each)
    for container in (*pod["spec"]["containers"], *sidecars):
        for each in container.get("ports", ()):
            if (each.get("name"), each["protocol"]) == (target, port["protocol"]):
                return int(each["containerPort"])
    return None
