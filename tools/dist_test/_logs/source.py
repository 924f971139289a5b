"""Opens the log of one attempt, which the API knows only as the current or the previous one."""

import contextlib
import http
import math
from collections.abc import AsyncIterator, Callable, Mapping

import aiohttp

from dist_test import _errors
from dist_test._api import containers, objects, resources, transport
from dist_test._values import Object

_TRIES_TO_CATCH_AN_ATTEMPT = 3
_GONE = "its pod was deleted before the log had been read"


class Unavailable(Exception):
    """The log cannot be had, now or later."""


class Source:
    """One attempt of one container, as a place to read a log from.

    Attributes:
        pod: The pod as last seen; its holder keeps this current.
        is_gone: The pod has been deleted, and its name may be another's by now.
        on_pod: Is told of a fresh copy of the pod.
    """

    def __init__(
        self, pod: Object, attempt: containers.Attempt, on_pod: Callable[[Object], None]
    ) -> None:
        self.pod = pod
        self.is_gone = False
        self.container, self.number = attempt.container, attempt.number
        self.on_pod = on_pod
        self._last_seen = attempt

    @property
    def attempt(self) -> containers.Attempt | None:
        wanted = (self.container, self.number)
        shown = containers.attempts(self.pod)
        return next((each for each in shown if (each.container, each.number) == wanted), None)

    @property
    def started_at(self) -> float:
        return objects.moment(self._last_seen.state, "startedAt") or math.inf

    def attempt_as_last_seen(self) -> containers.Attempt:
        """Like `attempt`, but outlasts the status, which shows only the last two."""
        self._last_seen = self.attempt or self._last_seen
        return self._last_seen

    @property
    def may_restart(self) -> bool:
        own_policy = objects.text(containers.spec_of(self.pod, self.container), "restartPolicy")
        return (own_policy or objects.text(self.pod, "spec", "restartPolicy")) != "Never"

    @property
    def has_handed_over(self) -> bool:
        """It is an init container's, and the main ones all run: its end is not the pod's."""
        main = [each for each in containers.attempts(self.pod) if not each.is_init]
        is_at_work = bool(main) and not any(each.has_ended for each in main)
        return self._last_seen.is_init and is_at_work and not objects.is_terminating(self.pod)

    @contextlib.asynccontextmanager
    async def open(
        self, api: transport.Transport, query: Mapping[str, str], *, silence: float, check: bool
    ) -> AsyncIterator[tuple[aiohttp.StreamReader, bool]]:
        """Yields the log, and whether it was asked for as the previous one.

        With `check`, makes sure afterwards that no restart or new pod has taken its place.
        """
        path = resources.PODS.path(objects.namespace(self.pod), objects.name(self.pod))
        for _ in range(_TRIES_TO_CATCH_AN_ATTEMPT):
            if self.is_gone:
                raise Unavailable(_GONE)
            if (attempt := self.attempt) is None:
                raise Unavailable("the node keeps the logs of the last two attempts only")
            asked = {**query, "container": self.container}
            if attempt.is_previous:
                asked = {**asked, "previous": "true", "follow": "false"}
            async with contextlib.AsyncExitStack() as stack:
                try:
                    opening = api.stream(f"{path}/log", asked, silence=silence)
                    stream = await stack.enter_async_context(opening)
                except _errors.ApiError as error:
                    if objects.text(error.status, "details", "name") == objects.name(self.pod):
                        self.is_gone |= error.code == http.HTTPStatus.NOT_FOUND
                    if self.is_gone:
                        raise Unavailable(_GONE) from error
                    if error.code in (http.HTTPStatus.FORBIDDEN, http.HTTPStatus.NOT_FOUND):
                        raise Unavailable(str(error)) from error
                    raise
                if not check or await self._is_still(api, path, attempt):
                    yield stream, attempt.is_previous
                    return
        raise Unavailable("the container restarts too fast")

    async def _is_still(self, api: transport.Transport, path: str, was: containers.Attempt) -> bool:
        try:
            fresh = await api.call("GET", path)
        except _errors.ApiError:
            return True  # The stream is open, and nothing says that it is the wrong one.
        if objects.uid(fresh) != objects.uid(self.pod):
            raise Unavailable(_GONE)
        if 0 < objects.revision(fresh) == objects.revision(self.pod) and self.attempt == was:
            return True
        self.pod = fresh
        self.on_pod(fresh)
        if (now := self.attempt) is None:
            return False
        # While a container waits to restart, the current log and the previous are the same.
        is_newest = all(
            each.number <= self.number
            for each in containers.attempts(fresh)
            if each.container == self.container
        )
        return now.is_previous == was.is_previous or is_newest
