"""Creates the objects of a scenario in a new cluster."""

import logging
import re
from collections.abc import Callable

import orjson

from _dist_test_formats.documents import Node
from _dist_test_formats.errors import FormatError
from fake_apiserver._accounting import quota_admission
from fake_apiserver._existing import blanks, bystanders, entries, spelling
from fake_apiserver._existing.entries import Entry
from fake_apiserver._job_kinds.volcano import model as volcano
from fake_apiserver._machinery import errors, objects, quantities, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import stand_ins
from fake_apiserver._registry.options import WriteOptions
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import RequestTarget
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._scenario import model

_logger = logging.getLogger(__name__)

# An object comes after those that it may need. Limits and quotas come last: they must not refuse
# objects that the real cluster already has.
_ORDER = {
    "CustomResourceDefinition": -2,
    "Namespace": -1,
    **dict.fromkeys(("Pod", *bystanders.WORKLOADS.values()), 1),
    "LimitRange": 2,
    "ResourceQuota": 3,
}
_HOLD = "simulate.dist-test.dev/hold"
_FIELD = re.compile(r'(?:unknown field "|is invalid: \[?)([^":\s]+)')


class ObjectLoader:
    def __init__(
        self,
        registry: Registry,
        work: workqueue.Dispatcher,
        scenario: model.Scenario,
        assume_kind: Callable[[str, str], None],
    ) -> None:
        self._registry = registry
        self._work = work
        self._scenario = scenario
        self._assume_kind = assume_kind
        self._bystanders = bystanders.Bystanders(registry)
        self._for_every_namespace: list[tuple[ServedResource, Entry]] = []
        self._created: set[tuple[str, str, str]] = set()

    async def load(self) -> None:
        """Raises FormatError for an entry that is wrong."""
        registry = self._registry
        self._remove_presets()
        listed = list(entries.read(self._scenario, registry.resources))
        for name in dict.fromkeys([self._scenario.namespace, *(each.namespace for each in listed)]):
            if name and registry.get("namespaces", "", name) is None:
                registry.create("namespaces", {"metadata": {"name": name}})
        for entry in sorted(
            listed, key=lambda each: (_ORDER.get(each.kind, 0), not each.namespace)
        ):
            try:
                self._add(entry)
            except FormatError as error:
                self._fall_back(entry, error)
            if entry.kind == "CustomResourceDefinition":
                await self._work.idle()
        await self._work.idle()
        for entry in listed:
            if entry.kind == "ResourceQuota":
                self._book_usage(entry)
            elif entry.kind == "Namespace" and _status_of(entry).get("phase") == "Terminating":
                self._close(entry.name)
        if self._for_every_namespace:
            registry.writer.after_create.append(self._fill_new_namespace)

    def _remove_presets(self) -> None:
        """A real cluster has the preset runtimes and queues only if its snapshot says so."""
        registry, snapshot = self._registry, self._scenario.snapshot
        if snapshot is None:
            return
        for resource in registry.resources.stored():
            if resource.custom and snapshot.lists(resource.name):
                for obj in registry.list(resource.name):
                    if int(obj["metadata"]["resourceVersion"]) in registry.writer.stand_ins:
                        registry.delete(resource.name, obj)

    def _add(self, entry: Entry) -> None:
        resource = self._resource_of(entry)
        if resource.name == "nodes":
            raise entry.node.error("a Node cannot be listed here; describe it under `nodes`")
        if entry.namespace and not resource.namespaced:
            raise entry.node.error(f"a {entry.kind} belongs to no namespace; drop `namespace`")
        if (key := (resource.name, entry.namespace, entry.name)) in self._created:
            raise entry.node.error(f"{entry.kind} {entry.name} is listed twice")
        if entry.namespace or not resource.namespaced:
            self._create(resource, entry, entry.namespace)
        else:
            for namespace in self._registry.list("namespaces"):
                if (resource.name, namespace["metadata"]["name"], entry.name) not in self._created:
                    self._create(resource, entry, namespace["metadata"]["name"])
            self._for_every_namespace.append((resource, entry))
        self._created.add(key)

    def _fall_back(self, entry: Entry, error: FormatError) -> None:
        """Replaces a snapshot's refused object with a blank, or leaves it out. Else re-raises.

        A real cluster may be newer than the fake, and its snapshot must load all the same.
        """
        if self._scenario.snapshot is None or not entry.is_whole:
            raise error
        served = self._registry.resources.stored()
        named = (each for each in served if each.kind == entry.kind)
        if resource := next((each for each in named if each.name in blanks.CONTENTS), None):
            self._create_blank(resource, entry, entry.namespace or self._scenario.namespace)
        _logger.warning("%s. Only its name is used." if resource else "%s. It is left out.", error)

    def _resource_of(self, entry: Entry) -> ServedResource:
        served = self._registry.resources
        if served.of_kind(entry.api_version, entry.kind) is None:
            try:
                self._assume_kind(entry.api_version, entry.kind)
            except errors.ApiError:
                doubt = spelling.doubt_about_kind(entry.api_version, entry.kind, served)
                raise entry.node.error(
                    f"the cluster does not serve {entry.kind} in version {entry.api_version}; "
                    f"{doubt or 'list its CustomResourceDefinition too'}"
                ) from None
        resource = served.of_kind(entry.api_version, entry.kind)
        assert resource is not None
        return resource

    def _fill_new_namespace(self, resource: ServedResource, namespace: Object) -> None:
        if resource.name != "namespaces":
            return
        for its_resource, entry in self._for_every_namespace:
            try:
                self._create(its_resource, entry, namespace["metadata"]["name"])
            except FormatError as error:  # The namespace may have a policy of its own.
                _logger.warning("%s", error)

    def _create(self, resource: ServedResource, entry: Entry, namespace: str) -> None:
        try:
            if entry.is_whole:
                self._create_whole(resource, entry, namespace)
            else:
                self._create_blank(resource, entry, namespace)
        except errors.ApiError as refusal:
            field = _FIELD.search(refusal.message)
            raise _node_at(entry.node, field[1] if field else "").error(refusal.message) from None

    def _create_blank(self, resource: ServedResource, entry: Entry, namespace: str) -> None:
        registry = self._registry
        if resource.name != "namespaces":
            try:
                blanks.make(registry, resource.name, namespace, entry.name, stand_ins.NAME_ONLY)
            except ValueError as error:
                raise entry.node.error(str(error)) from None
        elif registry.get("namespaces", "", entry.name) is None:
            registry.create("namespaces", {"metadata": {"name": entry.name}})

    def _create_whole(self, resource: ServedResource, entry: Entry, namespace: str) -> None:
        registry = self._registry
        validation = "Warn" if self._scenario.snapshot else "Strict"
        try:
            body = orjson.dumps(entry.node.value)
        except TypeError as error:
            raise entry.node.error(str(error)) from None
        decoded = resource.codec.decode(body, "application/json", validation)
        for warning in decoded.warnings:
            _logger.warning("%s, so it has no effect.", entry.node.error(warning))
        obj = decoded.obj
        obj["metadata"].pop("resourceVersion", None)  # It may have been saved from a cluster.
        if resource.name == "pods":
            bystanders.mark(obj)
        if preset := registry.get(resource.name, namespace, entry.name):
            # Such as the ServiceAccount `default`. A create may replace what is marked a stand-in.
            registry.writer.stand_ins.add(int(preset["metadata"]["resourceVersion"]))
        status, created = obj.pop("status", None) or {}, obj["metadata"].get("creationTimestamp")
        deleted = obj["metadata"].get("deletionTimestamp")
        target = RequestTarget(resource, namespace)
        stored = registry.writer.create(target, obj, WriteOptions("dist-test")).obj
        self._bystanders.add(resource.name, stored)
        if resource.name == blanks.STORAGE_CLASSES and created:  # The newest default counts.
            metadata = stored["metadata"] | {"creationTimestamp": created}
            registry.overwrite(resource.name, stored | {"metadata": metadata})
        elif resource.name == blanks.CLAIMS and status.get("phase") in ("Bound", "Lost"):
            spec = stored["spec"]
            bound = {"accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]}
            stored = registry.set_status(resource.name, stored, bound | status)
        elif resource.name == volcano.QUEUES.name and status:  # Only an open one takes jobs.
            registry.set_status(resource.name, stored, status)
        if deleted and resource.kind in ("PersistentVolumeClaim", "ClusterQueue"):
            metadata = stored["metadata"] | {"deletionTimestamp": deleted, "finalizers": [_HOLD]}
            registry.overwrite(resource.name, stored | {"metadata": metadata})

    def _close(self, name: str) -> None:
        """Leaves a namespace Terminating for good, so that it takes no new object."""
        registry = self._registry
        if namespace := registry.get("namespaces", "", name):
            now = objects.format_time(registry.clock.now())
            metadata = namespace["metadata"] | {"deletionTimestamp": now, "finalizers": [_HOLD]}
            closed = {"metadata": metadata, "spec": {}, "status": {"phase": "Terminating"}}
            registry.overwrite("namespaces", namespace | closed)

    def _book_usage(self, entry: Entry) -> None:
        """Notes on a quota what its status says is used by objects that the cluster lacks."""
        registry, given = self._registry, _status_of(entry).get("used") or {}
        for quota in registry.list("resourcequotas", entry.namespace or None) if given else ():
            if quota["metadata"]["name"] != entry.name:
                continue
            counted = quota["status"].get("used", {})
            beyond = {
                name: quantities.subtract(str(given[name]), counted.get(name, "0"))
                for name in sorted(quota["spec"].get("hard", {}).keys() & given.keys())
            }
            if beyond := {
                name: each for name, each in beyond.items() if quantities.parse(each) > 0
            }:
                note = quota_admission.USED_ELSEWHERE, orjson.dumps(beyond).decode()
                registry.overwrite("resourcequotas", stand_ins.annotated(quota, *note))


def _status_of(entry: Entry) -> Object:
    return (entry.node.value.get("status") or {}) if entry.is_whole else {}


def _node_at(node: Node, field: str) -> Node:
    """Returns the node of a field such as `spec.ports[0].name`, or else of its nearest parent."""
    for step in re.findall(r"[^.\[\]]+", field):
        if (child := node.children.get(int(step) if step.isdecimal() else step)) is None:
            break
        node = child
    return node
