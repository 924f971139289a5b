"""Records the changes to a cluster's objects, which outlast the objects themselves."""

import dataclasses

from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import component
from fake_apiserver._machinery.objects import Object


@dataclasses.dataclass(frozen=True, slots=True)
class ObjectChange:
    """One write to one object.

    Attributes:
        type: "ADDED", "MODIFIED" or "DELETED".
        resource: Such as "pods" or "jobs.batch".
        object: As it was stored, so it must not be changed. After a deletion, its last state.
        time: By the cluster's clock.
        role: For a pod that is added, what a `Rule` knows as its role.
        index: The same for its index.
        container: The same for its main container.
    """

    type: str
    resource: str
    object: Object = dataclasses.field(repr=False)
    time: float
    role: str | None = None
    index: int | None = None
    container: str = ""


def record(context: component.ControllerContext) -> list[ObjectChange]:
    """Returns a list that gains each later change, but for those to Events."""
    changes: list[ObjectChange] = []

    def note(change: component.Change) -> None:
        if change.resource == "events":
            return
        entry = ObjectChange(change.type, change.resource, change.obj, context.clock.now())
        if change.resource == "pods" and change.type == "ADDED":
            replica = table.identify(
                change.obj, lambda kind, *key: context.api.get(kind.name, *key)
            )
            index = None if replica.index is None else replica.first_index + replica.index
            entry = dataclasses.replace(
                entry, role=replica.role, index=index, container=replica.main_container
            )
        changes.append(entry)

    context.api.subscribe(None, note)
    return changes
