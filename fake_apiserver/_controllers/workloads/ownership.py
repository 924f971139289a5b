"""How a built-in controller learns of changes to what it owns, and adopts what it selects."""

from collections.abc import Callable, Sequence

from fake_apiserver._machinery import component, objects, selectors, workqueue
from fake_apiserver._machinery.objects import Object

Key = tuple[str, str]


class Ownership:
    """Wakes the owners of one resource when they or their `children` change."""

    def __init__(
        self,
        context: component.ControllerContext,
        *,
        resource: str,
        kind: str,
        source: str,
        reconcile: Callable[[Key], None],
        children: str = "pods",
    ) -> None:
        self._api = context.api
        self._clock = context.clock
        self._kind, self._source, self._children = kind, source, children
        self._owners = {objects.key_of(owner) for owner in self._api.list(resource)}
        self.queue: workqueue.WorkQueue[Key] = context.work.queue(reconcile)
        for key in sorted(self._owners):
            self.queue.add(key)
        self._api.subscribe(resource, self._note_owner)
        self._api.subscribe(children, self._note_child)

    def claim(
        self,
        owner: Object,
        selector: selectors.Selector,
        *,
        resource: str = "",
        fits: Callable[[Object], bool] = bool,
    ) -> Sequence[Object]:
        """Returns the owner's children, having adopted the orphans it selects and released others.

        Args:
            resource: Of the children, if it has more than one kind of them.
            fits: A further test that a child must pass.
        """
        resource, uid = resource or self._children, owner["metadata"]["uid"]
        if not objects.is_deleting(owner):
            namespace = owner["metadata"]["namespace"]
            for child in self._api.list(resource, namespace, selector.exact_values()):
                is_free = objects.controller_of(child) is None and not objects.is_deleting(child)
                if is_free and selector.matches(child["metadata"].get("labels")) and fits(child):
                    owners = [*owners_of(child), objects.controller_reference(owner)]
                    self.set_owners(resource, child, owners)
        claimed = []
        for child in self._api.owned_by(resource, uid):
            if (objects.controller_of(child) or {}).get("uid") != uid:
                continue
            if selector.matches(child["metadata"].get("labels")) and fits(child):
                claimed.append(child)
            elif not objects.is_deleting(owner):
                self.set_owners(resource, child, [o for o in owners_of(child) if o["uid"] != uid])
        return claimed

    def set_owners(self, resource: str, child: Object, owners: list[Object]) -> None:
        metadata = {**child["metadata"], "ownerReferences": owners}
        self._api.update(resource, {**child, "metadata": metadata})

    def record(self, owner: Object, reason: str, message: str, *, warning: bool = False) -> None:
        self._api.record_event(
            owner, source=self._source, reason=reason, message=message, warning=warning
        )

    def _note_owner(self, change: component.Change) -> None:
        key = objects.key_of(change.obj)
        (self._owners.discard if change.type == "DELETED" else self._owners.add)(key)
        self.queue.add(key)

    def _note_child(self, change: component.Change) -> None:
        if not self._owners:
            return
        namespace = change.obj["metadata"]["namespace"]
        for child in filter(None, (change.old, change.obj)):
            owner = objects.controller_of(child)
            if owner and owner["kind"] == self._kind:
                self.queue.add((namespace, owner["name"]))
        # An orphan that is new or relabelled may be adopted by any owner in its namespace.
        may_match = change.old is None or any(
            change.old["metadata"].get(field) != change.obj["metadata"].get(field)
            for field in ("labels", "ownerReferences")
        )
        if may_match and objects.controller_of(change.obj) is None:
            for key in sorted(key for key in self._owners if key[0] == namespace):
                self.queue.add(key)


def owners_of(child: Object) -> list[Object]:
    owners: list[Object] = child["metadata"].get("ownerReferences", [])
    return owners
