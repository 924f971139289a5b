"""Serves the resource of each CRD, and removes its objects before the CRD goes."""

from collections.abc import Callable

from fake_apiserver._crds import definitions, establishing, serving
from fake_apiserver._machinery import component, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import deletion, metadata
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import DEFINITIONS

Admission = Callable[[Object, Object | None], None]


class DefinitionController:
    def __init__(self, registry: Registry, work: workqueue.Dispatcher) -> None:
        self._registry = registry
        self._queue: workqueue.WorkQueue[str] = work.queue(self._reconcile)
        self._admissions: dict[str, Admission] = {}
        self._terminating: set[str] = set()
        registry.subscribe(None, self._notice)

    def install(self, crd: Object, admission: Admission | None) -> None:
        """Stores a CRD that is known to be valid, and serves it at once."""
        if admission is not None:
            self._admissions[crd["metadata"]["name"]] = admission
        installed = definitions.installed(crd, self._registry.clock.now())
        self._serve(self._registry.overwrite(DEFINITIONS, installed))

    def _notice(self, change: component.Change) -> None:
        if change.resource == DEFINITIONS:
            self._queue.add(change.obj["metadata"]["name"])
        elif change.type == "DELETED" and change.resource in self._terminating:
            self._queue.add(change.resource)

    def _reconcile(self, name: str) -> None:
        registry = self._registry
        crd = registry.get(DEFINITIONS, "", name)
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
            for other in others:  # One may have been waiting for a name that is now free.
                self._queue.add(other["metadata"]["name"])
            return
        status = establishing.status_of(crd, others, registry.clock.now())
        crd = registry.set_status(DEFINITIONS, crd, status)
        self._serve(crd)
        meta = crd["metadata"]
        if "deletionTimestamp" in meta and deletion.DEFINITION_FINALIZER in meta.get(
            "finalizers", ()
        ):
            self._clean_up(crd)

    def _serve(self, crd: Object) -> None:
        name = crd["metadata"]["name"]
        present = self._registry.resources.named(name)
        if present and not present.custom:
            return
        if versions := serving.resources(crd, self._admissions.get(name)):
            self._registry.resources.install(versions)

    def _clean_up(self, crd: Object) -> None:
        registry, name = self._registry, crd["metadata"]["name"]
        if (resource := registry.resources.named(name)) and resource.custom:
            for obj in registry.list(name):
                if "deletionTimestamp" not in obj["metadata"]:
                    registry.delete(name, obj)
            if registry.list(name):
                self._terminating.add(name)
                return
        freed = metadata.without_finalizer(crd, deletion.DEFINITION_FINALIZER)
        registry.overwrite(DEFINITIONS, freed)
