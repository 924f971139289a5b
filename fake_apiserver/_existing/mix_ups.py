"""Tells when a job names an object that is not there, and means one of its own manifest's.

The evidence is that nothing uses the manifest's object. Without that, a ConfigMap may well share
its name with a Secret, and short names differ in one letter by chance.
"""

from collections.abc import Collection, Iterator

from fake_apiserver._existing import blanks, references, spelling
from fake_apiserver._job_kinds.trainjob import runtimes
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.registry import Registry
from fake_apiserver._scheduling.kueue import api as kueue

# Resources of which one is easily named in the place of another.
_ALIKE = (
    {"configmaps", "secrets", blanks.CLAIMS},
    {blanks.CLAIMS, "persistentvolumes"},
    {runtimes.RUNTIMES.name, runtimes.CLUSTER_RUNTIMES.name},
    {kueue.LOCAL_QUEUES.name, kueue.CLUSTER_QUEUES.name},
    {blanks.PRIORITY_CLASSES, kueue.PRIORITY_CLASSES.name},
    {blanks.DEVICE_CLAIMS, blanks.DEVICE_CLAIM_TEMPLATES},
)
_NAMED = frozenset(blanks.CONTENTS).union(*_ALIKE)
_OTHER_USERS = (
    *("deployments.apps", "statefulsets.apps", "daemonsets.apps", "cronjobs.batch"),
    *(blanks.CLAIMS, kueue.LOCAL_QUEUES.name, kueue.CLUSTER_QUEUES.name),
)

_Key = tuple[str, str, str]  # A resource, a namespace and a name.


class ManifestObjects:
    """The objects that clients have created and that a job could name."""

    def __init__(self, registry: Registry, jobs: Collection[str]) -> None:
        self._registry = registry
        self._users = (*jobs, *_OTHER_USERS)
        self._keys: set[_Key] = set()

    def note(self, resource: str, obj: Object) -> None:
        if resource in _NAMED and objects.controller_of(obj) is None:
            self._keys.add((resource, *objects.key_of(obj)))

    def doubt_about(self, key: _Key, user: tuple[str, Object]) -> str | None:
        """`user` is the resource and the object that names `key`. It need not be stored yet."""
        resource, _, name = key
        namespace = user[1]["metadata"].get("namespace", "")
        alike = {other for group in _ALIKE if resource in group for other in group} - {resource}
        for other in sorted(self._keys):
            its_resource, its_namespace, its_name = other
            is_namesake = its_resource in alike and its_name == name
            is_near = its_resource == resource and spelling.nearest(name, [its_name])
            if not (is_namesake or is_near) or (namespace and its_namespace not in ("", namespace)):
                continue
            found = self._registry.get(*other)
            if found and (its_resource, its_name) not in self._named_in(namespace, user):
                return f"did you mean {its_name}?" if is_near else f"{name} is a {found['kind']}"
        return None

    def _named_in(self, namespace: str, user: tuple[str, Object]) -> set[tuple[str, str | None]]:
        named = (references.anywhere_in(*each) for each in (user, *self._stored_users(namespace)))
        return {(each.resource, each.name) for found in named for each in found}

    def _stored_users(self, namespace: str) -> Iterator[tuple[str, Object]]:
        for served in filter(None, map(self._registry.resources.named, self._users)):
            where = namespace if served.namespaced and namespace else None
            yield from ((served.name, obj) for obj in self._registry.list(served.name, where))
