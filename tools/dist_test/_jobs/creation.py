"""Creates one object exactly once, and remembers whether it is ours to delete."""

import asyncio
import dataclasses
import http

from dist_test import _errors
from dist_test._api import objects, resources, transport
from dist_test._values import Object

# Holds the ID of the run that made an object, which tells it from a namesake.
RUN = "dist-test.dev/creation"
# Real seconds for a request in flight to land before we look for what it made.
_LANDING_TIME = 3


@dataclasses.dataclass(eq=False)
class Creation:
    """An object that a run has made, or has tried to make.

    Attributes:
        uid: Set once the object is known to be the run's.
        run: The run's ID.
    """

    resource: resources.Resource
    namespace: str
    name: str
    uid: str = ""
    run: str = ""
    _request: asyncio.Task[transport.Answer] | None = None

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    @property
    def title(self) -> str:
        return f"{self.resource.kind}/{self.name}"

    async def create(self, api: transport.Transport, obj: Object) -> tuple[Object, tuple[str, ...]]:
        """Returns the object of that name, and the server's warnings.

        If the name was taken, that is someone else's object, and `uid` stays empty.
        """
        marked = with_metadata(obj, "annotations", {RUN: self.run})
        collection, query = self.resource.path(self.namespace), {"fieldValidation": "Strict"}
        self._request = asyncio.create_task(api.exchange("POST", collection, marked, query))
        try:
            answer = await asyncio.shield(self._request)
        except _errors.ApiError as error:
            # A quota is charged before names are compared, so a repeat can be refused by it, too.
            is_taken = error.code == http.HTTPStatus.CONFLICT or "exceeded quota" in str(error)
            existing = await self._look(api) if is_taken else None
            if error.code < http.HTTPStatus.INTERNAL_SERVER_ERROR:  # Else it may yet have landed.
                self._request = None
            if existing is None:
                raise
            return existing, ()
        self.uid, self._request = objects.uid(answer.body), None
        return answer.body, answer.warnings

    async def settle(self, api: transport.Transport) -> None:
        """Finds out what became of a creation that was interrupted or got no answer."""
        if self._request is not None:
            await asyncio.wait([self._request], timeout=_LANDING_TIME)
            self._request.cancel()
            await asyncio.gather(self._request, return_exceptions=True)
            await self._look(api)
            self._request = None

    async def _look(self, api: transport.Transport) -> Object | None:
        existing = await api.find(self.path)
        if existing and run_of(existing) == self.run:
            self.uid = objects.uid(existing)
        return existing


def run_of(obj: Object) -> str:
    """Returns the ID of the run that made an object; "" if dist-test did not make it."""
    return objects.text(obj, "metadata", "annotations", RUN)


def with_metadata(obj: Object, field: str, entries: Object) -> Object:
    """Returns a copy with further "labels" or "annotations"."""
    merged = objects.mapping(obj, "metadata", field) | entries
    return {**obj, "metadata": {**obj["metadata"], field: merged}}
