"""One request, as the API understands it, and the answers to it."""

import dataclasses
import functools
import re
import urllib.parse
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping

import orjson
from aiohttp import web

from fake_apiserver._auth import rules, users
from fake_apiserver._machinery import errors
from fake_apiserver._registry import options
from fake_apiserver._scenario.faults import ApiFault
from fake_apiserver._server import negotiation

TEXT = "text/plain; charset=utf-8"

_AS_JSON = negotiation.Representation()
_BODY_BYTES = 3 << 20
_VERBS = {"POST": "create", "GET": "get", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_MALFORMED_PAIR = re.compile(";|%(?![0-9a-fA-F]{2})")
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


@dataclasses.dataclass(frozen=True, slots=True)
class Route:
    """The parts of a path under a group version, whether or not anything is served there."""

    group: str
    version: str
    plural: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    has_more: bool = False
    is_watch: bool = False  # By the old spelling, /api/v1/watch/pods.

    @property
    def resource(self) -> str:
        """Such as "pods", "jobs.batch" or "pods/log"."""
        name = f"{self.plural}.{self.group}" if self.group else self.plural
        return f"{name}/{self.subresource}" if self.subresource else name


class Call:
    user = users.ADMIN
    permit: options.Permit | None = None  # Has the last word on a write by any other user.
    note_strike: Callable[[], None]  # Comes with `fault`, to be called when that is acted out.

    def __init__(
        self,
        method: str,
        raw_path: str,
        headers: Mapping[str, str],
        request: web.BaseRequest | None = None,
    ) -> None:
        """A call from within the process has no `request`, and cannot be given a stream."""
        self._request = request
        self._headers = headers
        self.method = method
        self.raw_path = raw_path
        path, _, query = raw_path.partition("?")
        self.path = urllib.parse.unquote(path)
        self.query = _parse_query(query) if query else {}
        self.route = _route_of(self.path)
        self.verb = self._verb()
        self.body = b""
        self.form = _AS_JSON  # Routing sets it, for the routes that offer a choice.
        self.warnings: list[str] = []
        self.fault: ApiFault | None = None  # One that the handler of a stream has to act out.
        self.is_hung_up = False
        self.on_answer: Callable[[int], None] | None = None  # Takes the status code.

    def header(self, name: str) -> str:
        value = self._headers.get(name, "")
        return value if value.isascii() else value.encode(errors="replace").decode()

    def headers(self) -> Iterator[tuple[str, str]]:
        """Yields each value of a header that is repeated."""
        for name, value in self._headers.items():
            yield name, value.encode(errors="replace").decode()

    @property
    def impersonates(self) -> bool:
        headers = self._headers
        return (
            "Impersonate-User" in headers
            or "Impersonate-Group" in headers
            or "Impersonate-Uid" in headers
        )

    @property
    def content_type(self) -> str:
        return self.header("Content-Type").partition(";")[0].strip()

    async def read_body(self) -> None:
        if len(self.body) > _BODY_BYTES:
            raise errors.too_large(f"limit is {_BODY_BYTES}")
        request = self._request
        if request is None or not request.body_exists:
            return
        if self.header("Expect").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks, size = [], 0
        while not request.content.at_eof():
            chunk = await request.content.readany()
            size += len(chunk)
            if size > _BODY_BYTES:
                raise errors.too_large(f"limit is {_BODY_BYTES}")
            chunks.append(chunk)
        self.body = b"".join(chunks)

    def reply(
        self,
        body: bytes | AsyncIterator[bytes],
        *,
        code: int = 200,
        content_type: str = negotiation.JSON,
    ) -> web.Response:
        response = web.Response(body=body, status=code)
        self._finish_head(response, content_type)
        return response

    def reply_json(self, content: object, *, code: int = 200) -> web.Response:
        return self.reply_encoded(orjson.dumps(content), code=code)

    def reply_encoded(self, encoded: bytes, *, code: int = 200) -> web.Response:
        """Takes JSON, and respells it if the client has asked for that."""
        if self.form.media_type == negotiation.YAML:
            import yaml  # Few clients ask for it, and it is slow to import.

            encoded = yaml.safe_dump(orjson.loads(encoded), allow_unicode=True).encode()
        elif self._wants_indents:
            encoded = orjson.dumps(orjson.loads(encoded), option=orjson.OPT_INDENT_2)
        return self.reply(encoded, code=code, content_type=self.form.media_type)

    def reply_in_pieces(self, pieces: Iterable[bytes]) -> web.Response:
        """Like `reply_encoded`, for JSON that is so long that TLS should not get it all at once."""
        if self.form.media_type == negotiation.YAML or self._wants_indents:
            return self.reply_encoded(b"".join(pieces))

        async def stream() -> AsyncIterator[bytes]:
            for piece in pieces:
                yield piece

        return self.reply(stream(), content_type=self.form.media_type)

    def refuse(self, refusal: errors.ApiError) -> web.Response:
        response = self.reply_json(refusal.to_status(), code=refusal.code)
        if (seconds := (refusal.details or {}).get("retryAfterSeconds")) is not None:
            response.headers["Retry-After"] = str(seconds)
        return response

    def refuse_unrouted(self) -> web.Response:
        return self.reply(b"404 page not found\n", code=404, content_type=TEXT)

    async def start_stream(self, content_type: str) -> web.StreamResponse:
        assert self._request is not None
        response = web.StreamResponse()
        self._finish_head(response, content_type)
        await response.prepare(self._request)
        return response

    async def start_websocket(self, protocol: str) -> web.WebSocketResponse:
        assert self._request is not None
        offered = [protocol] if self.header("Sec-WebSocket-Protocol") else []
        response = web.WebSocketResponse(protocols=offered, compress=False, max_msg_size=0)
        if not response.can_prepare(self._request):
            raise errors.bad_request("the WebSocket handshake is not valid")
        self._finish_head(response, "")
        await response.prepare(self._request)
        return response

    def hang_up(self, *, flush: bool = True) -> None:
        """Ends the connection in the middle of the exchange, as a failing network would."""
        self.is_hung_up = True
        if self._request is not None and (transport := self._request.transport) is not None:
            transport.close() if flush else transport.abort()

    @property
    def _wants_indents(self) -> bool:
        return options.text(self.query, "pretty").lower() in ("1", "true")

    def _finish_head(self, response: web.StreamResponse, content_type: str) -> None:
        if self.on_answer is not None:
            self.on_answer(response.status)
        if content_type:
            response.headers["Content-Type"] = content_type
        for warning in dict.fromkeys(self.warnings):
            if warning.isprintable():
                quoted = warning.replace("\\", "\\\\").replace('"', '\\"')
                response.headers.add("Warning", f'299 - "{quoted}"')

    def _verb(self) -> str:
        verb, route = _VERBS.get(self.method, ""), self.route
        if route is None:
            return verb
        if verb == "get" and route.is_watch:
            return "watch"
        if route.name:
            return verb
        if verb == "get":
            return "watch" if options.flag(self.query, "watch") else "list"
        return "deletecollection" if verb == "delete" else verb


def right_of(method: str, verb: str, path: str, route: Route | None) -> rules.Right:
    """Returns the right that a request takes."""
    if route is None:
        return rules.Right(method.lower(), path=path)
    resource = f"{route.plural}/{route.subresource}" if route.subresource else route.plural
    is_namespace = route.plural == "namespaces" and not route.group
    namespace = route.name if is_namespace else route.namespace  # A namespace is within itself.
    return rules.Right(verb, route.group, resource, namespace, route.name)


def _parse_query(query: str) -> options.Query:
    """Drops malformed pairs, as Go does."""
    pairs = (pair for pair in query.split("&") if not _MALFORMED_PAIR.search(pair))
    return urllib.parse.parse_qs("&".join(pairs), keep_blank_values=True)


@functools.lru_cache(16)  # Creates come in runs, to one path.
def _route_of(path: str) -> Route | None:
    match path.strip("/").split("/"):
        case ["api", version, *rest] if rest:
            group = ""
        case ["apis", group, version, *rest] if rest and group:
            pass
        case _:
            return None
    if is_watch := rest[0] == "watch" and len(rest) > 1:
        del rest[0]
    namespace = ""
    match rest:
        case ["namespaces", name, plural, *_] if group or plural not in _NAMESPACE_SUBRESOURCES:
            namespace = name
            del rest[:2]
    plural, name, subresource, *more = [*rest, "", ""]
    return Route(group, version, plural, namespace, name, subresource, any(more), is_watch)
