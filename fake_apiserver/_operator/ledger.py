"""Tells exactly whether the embedded operator has seen all that it is watching."""

import asyncio

from fake_apiserver._machinery.objects import Object
from fake_apiserver._operator import cache
from fake_apiserver._operator.resources import Resource


class Ledger:
    """The cluster enters what it stores, and the operator ticks off what has arrived.

    It goes by object and not by the latest revision, since kopf keeps only each object's own
    events in order.
    """

    def __init__(self) -> None:
        self.arrivals = 0
        self._unlisted: set[Resource] = set()
        self._unseen: dict[tuple[Resource, str], int] = {}
        self._shrunk = asyncio.Event()

    @property
    def is_clear(self) -> bool:
        return not self._unlisted and not self._unseen

    def expect_list(self, resource: Resource) -> None:
        self._unlisted.add(resource)

    def expect(self, resource: Resource, obj: Object) -> None:
        self._unseen[resource, obj["metadata"]["uid"]] = cache.revision_of(obj)

    def tick_list(self, resource: Resource, revision: int) -> None:
        """Ticks off all of a resource up to a revision."""
        self._unlisted.discard(resource)
        self._unseen = {
            key: expected
            for key, expected in self._unseen.items()
            if key[0] is not resource or expected > revision
        }
        self._note_arrival()

    def tick(self, resource: Resource, obj: Object) -> None:
        key = resource, obj["metadata"]["uid"]
        if self._unseen.get(key, 0) <= cache.revision_of(obj):
            self._unseen.pop(key, None)
        self._note_arrival()

    async def cleared(self) -> None:
        while not self.is_clear:
            self._shrunk.clear()
            await self._shrunk.wait()

    def _note_arrival(self) -> None:
        self.arrivals += 1
        if self.is_clear:
            self._shrunk.set()
