"""Serves the resource of each CRD, and removes its objects before the CRD goes."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from fake_apiserver._crds import custom_kind, definitions, establishing, serving
from fake_apiserver._machinery import component, objects, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import deletion, metadata
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import DEFINITIONS
from fake_apiserver._registry.strategy import ServedResource


class _Prepared(NamedTuple):
    """A CRD's status and resources, cached across clusters since they are slow to work out."""

    spec: Object
    webhooks: dict[str, custom_kind.Admission]
    established: Object
    resources: Sequence[ServedResource]


_PREPARED: dict[str, _Prepared] = {}  # By name.


class DefinitionController:
    def __init__(self, registry: Registry, work: workqueue.Dispatcher) -> None:
        self._registry = registry
        self._queue: workqueue.WorkQueue[str] = work.queue(self._reconcile)
        # By the name of the CRD, then by version.
        self.webhooks: dict[str, dict[str, custom_kind.Admission]] = {}
        self._is_installing = False
        self._terminating: set[str] = set()
        self._served: dict[str, tuple[Object, Object]] = {}  # Each CRD's spec and accepted names.
        registry.subscribe(None, self._notice)

    def install(self, crd: Object) -> None:
        """Stores a CRD that is known to be valid, and serves it at once."""
        name = crd["metadata"]["name"]
        prepared, webhooks = _PREPARED.get(name), self.webhooks.get(name, {})
        if prepared is None or prepared.spec is not crd["spec"] or prepared.webhooks != webhooks:
            established = definitions.installed(crd, 0)
            served = serving.resources(established, webhooks)
            prepared = _PREPARED[name] = _Prepared(crd["spec"], webhooks, established, served)
        status = prepared.established["status"]
        since = {"lastTransitionTime": objects.format_time(self._registry.clock.now())}
        status = status | {"conditions": [each | since for each in status["conditions"]]}
        own = {"metadata": dict(crd["metadata"]), "status": status}
        self._is_installing = True  # It needs no reconciling.
        stored = self._registry.stand_in(DEFINITIONS, prepared.established | own)
        self._is_installing = False
        self._registry.resources.install(prepared.resources)
        self._served[name] = stored["spec"], status["acceptedNames"]

    def _notice(self, change: component.Change) -> None:
        if change.resource == DEFINITIONS:
            if not self._is_installing:
                self._queue.add(change.obj["metadata"]["name"])
        elif change.type == "DELETED" and change.resource in self._terminating:
            self._queue.add(change.resource)

    def _reconcile(self, name: str) -> None:
        registry = self._registry
        crd = registry.get(DEFINITIONS, "", name)
        if crd and int(crd["metadata"]["resourceVersion"]) in registry.writer.stand_ins:
            return  # It is still as it was installed.
        group = name.partition(".")[2]
        others = [
            each
            for each in registry.list(DEFINITIONS)
            if each["spec"]["group"] == group and each is not crd
        ]
        self._terminating.discard(name)
        if crd is None:
            if (resource := registry.resources.named(name)) and resource.custom:
                registry.resources.remove(name)
                del self._served[name]
            for other in others:  # One may have been waiting for a name that is now free.
                self._queue.add(other["metadata"]["name"])
            return
        status = establishing.status_of(crd, others, registry.clock.now())
        meta = crd["metadata"]
        is_ours = deletion.DEFINITION_FINALIZER in meta.get("finalizers", ())
        if is_terminating := is_ours and "deletionTimestamp" in meta:
            status = status | {"conditions": [_in_progress(c) for c in status["conditions"]]}
        crd = registry.set_status(DEFINITIONS, crd, status)
        self._serve(crd)
        if is_terminating:
            self._clean_up(crd)

    def _serve(self, crd: Object) -> None:
        name = crd["metadata"]["name"]
        present = self._registry.resources.named(name)
        definition = crd["spec"], crd["status"]["acceptedNames"]
        if present and (not present.custom or self._served[name] == definition):
            return
        versions = serving.resources(crd, self.webhooks.get(name, {}))
        if present:
            revision = self._registry.revision
            versions = [dataclasses.replace(each, redefined_at=revision) for each in versions]
            # They would go on showing objects by the old definition.
            for watch in self._registry.resources.collection(present).watches:
                watch.end()
        if versions:
            self._registry.resources.install(versions)
            self._served[name] = definition

    def _clean_up(self, crd: Object) -> None:
        registry, name = self._registry, crd["metadata"]["name"]
        if (resource := registry.resources.named(name)) and resource.custom:
            for obj in registry.list(name):
                if not objects.is_deleting(obj):
                    registry.delete(name, obj)
            if registry.list(name):
                self._terminating.add(name)
                return
        freed = metadata.without_finalizer(crd, deletion.DEFINITION_FINALIZER)
        registry.overwrite(DEFINITIONS, freed)


def _in_progress(condition: Object) -> Object:
    if condition["type"] != "Terminating":
        return condition
    message = "CustomResource deletion is in progress"
    return condition | {"reason": "InstanceDeletionInProgress", "message": message}
