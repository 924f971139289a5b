"""Makes the cluster serve the kinds that a real one does: no fewer, and no more."""

from collections.abc import Collection
from typing import Protocol

from fake_apiserver._job_framework import schemas
from fake_apiserver._job_framework.resources import ApiResource
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.resources import DEFINITIONS
from fake_apiserver._scenario import model
from fake_apiserver._scheduling.kueue import api as kueue


class HostCluster(Protocol):
    context: component.ControllerContext

    def install_crd(self, crd: Object) -> None: ...


def serve_unchecked(plane: HostCluster, api_version: str, kind: str) -> str:
    """Serves a kind whose objects are stored and have no effect. Returns its resource."""
    resource = ApiResource(api_version, kind, f"{kind.lower()}s")
    crd = schemas.definition(resource, {}, subresources={})
    (version,) = crd["spec"]["versions"]
    version["schema"]["openAPIV3Schema"] = schemas.unchecked(kind)
    if earlier := plane.context.api.get(DEFINITIONS, "", resource.name):
        crd["spec"]["versions"] = [*earlier["spec"]["versions"], version | {"storage": False}]
    plane.install_crd(schemas.as_ours(crd))
    return resource.name


def withdraw_absent(registry: Registry, snapshot: model.Snapshot, kept: Collection[str]) -> None:
    """Stops serving each version of a CRD that the real cluster lacks, but for those `kept`."""
    if snapshot.serves(f"{kueue.GROUP}/v1beta1", kueue.WORKLOADS.kind):
        # They have one version here, and without them no verdict says why a job is held.
        kept = [*kept, kueue.WORKLOADS.name]
    for crd in registry.list(DEFINITIONS):
        spec = crd["spec"]
        versions = [
            each
            if snapshot.serves(f"{spec['group']}/{each['name']}", spec["names"]["kind"])
            else each | {"served": False}
            for each in spec["versions"]
        ]
        if versions != spec["versions"] and crd["metadata"]["name"] not in kept:
            registry.overwrite(DEFINITIONS, crd | {"spec": spec | {"versions": versions}})
