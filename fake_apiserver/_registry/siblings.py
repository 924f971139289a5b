"""Spares a new object the work and the memory that it has in common with the one before it."""

from typing import NamedTuple

from _dist_test_formats import sharing
from fake_apiserver._machinery import objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._schema import managed_fields
from fake_apiserver._schema.field_sets import FieldSet

# A job makes these by the thousand. None of them has a field that takes any JSON.
_MADE_ALIKE = ("pods", "services", "events", "jobs.batch")


class _Tracked(NamedTuple):
    obj: Object  # As its creator sent it, with defaults.
    owned: FieldSet


class Siblings:
    """Keeps two objects of each such resource. No answer depends on which they are."""

    def __init__(self) -> None:
        self._tracked: dict[str, _Tracked] = {}
        self._stored: dict[str, Object] = {}

    def track(
        self, resource: ServedResource, new: Object, author: managed_fields.FieldManager
    ) -> None:
        """Sets the `managedFields` of a new object, as `Codec.track` does."""
        codec, meta = resource.codec, new["metadata"]
        if resource.name not in _MADE_ALIKE or author.subresource or "managedFields" in meta:
            codec.track(new, None, author)
            return
        sibling = self._tracked.get(resource.name)
        if sibling and codec.have_same_fields(new, sibling.obj):
            entry = managed_fields.entry(author, "Update", new["apiVersion"], sibling.owned)
            meta["managedFields"] = [entry]
            return
        as_sent = objects.clone(new)
        codec.track(new, None, author)
        for entry in managed_fields.entries_of(new):
            self._tracked[resource.name] = _Tracked(as_sent, entry["fieldsV1"])

    def share(self, resource: ServedResource, new: Object) -> None:
        """Takes an object that is about to be stored, and so will not change again."""
        if resource.name in _MADE_ALIKE:
            sharing.share(new, self._stored.get(resource.name, {}))
            self._stored[resource.name] = new
