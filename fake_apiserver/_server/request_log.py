"""The requests that the user's clients have made, for tests to read."""

import collections
import dataclasses
import http
import itertools
import threading
from collections.abc import Iterator, Mapping

from fake_apiserver._auth.rules import Right
from fake_apiserver._server import calls

_MOST_REQUESTS = 10_000
_MOST_FIRST_REQUESTS = 2000
MOST_BYTES = 8 << 20
_CONNECTIONS = ("pods/attach", "pods/exec", "pods/portforward")


@dataclasses.dataclass(frozen=True, slots=True)
class ApiRequest:
    """One request that reached the server.

    Attributes:
        verb: "get", "list", "watch", "create", "update", "patch", "delete" or "deletecollection".
        resource: Such as "pods", "jobs.batch" or "pods/log"; empty for discovery and the like.
        namespace: The namespace in the path, if any.
        name: The name in the path, if any. A create has none.
        path: The path, without the query.
        query: The first value of each query parameter.
        body: The body as it was sent.
        user_agent: The User-Agent header.
        time: When it arrived, by the cluster's clock.
        code: The status of the answer, or 0 while there is none.
        fault: The effect of the fault that hit it, if one did.
        user: "admin", a ServiceAccount's user name, or the user who was impersonated.
    """

    verb: str
    resource: str
    namespace: str
    name: str
    path: str = dataclasses.field(repr=False)
    query: Mapping[str, str] = dataclasses.field(repr=False)
    body: bytes = dataclasses.field(repr=False)
    user_agent: str = dataclasses.field(repr=False)
    time: float = dataclasses.field(repr=False)
    code: int
    fault: str | None
    user: str = dataclasses.field(repr=False)


@dataclasses.dataclass(slots=True)
class RequestRecord:
    """A request, with what is learnt about it as it is answered."""

    user: str
    method: str
    route: calls.Route | None
    fields: tuple[str, str, str, str, str, Mapping[str, str], bytes, str, float]
    size: int
    code: int = 0
    fault: str | None = None

    def set_code(self, code: int) -> None:
        self.code = code

    def rights(self) -> Iterator[Right]:
        """Yields what it took, for objects of any name."""
        verb, path = self.fields[0], self.fields[4]
        right = calls.right_of(self.method, verb, path, self.route)._replace(name="")
        yield right
        if self.code == http.HTTPStatus.CREATED and verb != "create":
            yield right._replace(verb="create")
        if right.resource in _CONNECTIONS:
            # A WebSocket is a `get`. SPDY takes `create`, and from Kubernetes 1.35 a WebSocket too.
            yield from (right._replace(verb=each) for each in ("get", "create"))


class RequestLog:
    """Keeps the latest requests. `read` may be called from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: collections.deque[RequestRecord] = collections.deque()
        self._bytes = 0
        self._first: list[RequestRecord] | None = None
        self._forgotten: dict[str, set[Right]] = collections.defaultdict(set)  # By user.

    def add(self, call: calls.Call, now: float) -> RequestRecord:
        route = call.route
        fields = (
            call.verb,
            route.resource if route else "",
            route.namespace if route else "",
            route.name if route else "",
            call.path,
            {key: values[0] for key, values in call.query.items()},
            call.body,
            call.header("User-Agent"),
            now,
        )
        size = len(call.body) + len(call.raw_path)
        entry = RequestRecord(call.user.name, call.method, route, fields, size)
        with self._lock:
            self._entries.append(entry)
            self._bytes += entry.size
            while len(self._entries) > _MOST_REQUESTS or self._bytes > MOST_BYTES:
                oldest = self._entries.popleft()
                self._bytes -= oldest.size
                if self._first is not None and len(self._first) < _MOST_FIRST_REQUESTS:
                    self._first.append(oldest)
                self._forgotten[oldest.user].update(oldest.rights())
        return entry

    def keep_first(self) -> None:
        """Has the log drop requests from its middle, since a run's start explains its end."""
        self._first = self._first or []

    def read(self) -> list[ApiRequest]:
        with self._lock:
            entries = list(itertools.chain(self._first or [], self._entries))
        return [ApiRequest(*each.fields, each.code, each.fault, each.user) for each in entries]

    def asked_by(self, user: str) -> set[Right]:
        """Returns the rights that a user's requests took, those that are no longer kept too."""
        kept = (entry for entry in self._entries if entry.user == user)
        return self._forgotten[user].union(*(entry.rights() for entry in kept))
