"""Creates one object exactly once, and remembers whether it is ours to delete."""

import asyncio
import dataclasses
import http
import secrets

from dist_test import _errors
from dist_test._api import objects, resources, transport
from dist_test._values import Object

# Tells our own object from a namesake, when the reply to its creation was lost.
_MARK = "dist-test.dev/creation"
# Real seconds for a request in flight to land before we look for what it made.
_LANDING_TIME = 3


@dataclasses.dataclass(eq=False)
class Creation:
    """Attributes:
    uid: Set once the object is known to be ours.
    users: How many runs rely on it.
    """

    resource: resources.Resource
    namespace: str
    name: str
    uid: str = ""
    users: int = 1
    _token: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    _request: asyncio.Task[transport.Answer] | None = None

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    @property
    def title(self) -> str:
        return f"{self.resource.kind}/{self.name}"

    async def create(self, api: transport.Transport, obj: Object) -> tuple[Object, tuple[str, ...]]:
        """Returns the object of that name, be it ours or not, and the server's warnings."""
        annotations = {**objects.mapping(obj, "metadata", "annotations"), _MARK: self._token}
        marked = {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}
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
        if existing and objects.text(existing, "metadata", "annotations", _MARK) == self._token:
            self.uid = objects.uid(existing)
        return existing
