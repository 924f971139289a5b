"""What a case works with: one server, a fresh namespace, and a transcript of the answers."""

import contextlib
import copy
import http.client
import json
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from e2e.conformance import normaliser
from test_support import kubectl, raw_client

JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

Transcript = list[dict[str, Any]]
Pick = Callable[[Any], object]

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_GROUP_PATH = re.compile(r"((?:apps|batch|autoscaling|policy|[^/]+\.[^/]+)/v\d\w*)/(.*)")


class Options(TypedDict, total=False):
    headers: Mapping[str, str]
    content_type: str
    pick: Pick  # Reduces a successful JSON answer to the part that is compared.


class Session:
    """Every request and kubectl command adds its normalised answer to `transcript`.

    A path without a leading slash is in the session's namespace: `pods/a`, `batch/v1/jobs`,
    `f"{s.group}/v1/widgets"`. Name whatever is cluster-wide after `namespace`, as `group` is.
    """

    def __init__(self, kubeconfig: str | Path) -> None:
        self.namespace = f"ns-{secrets.token_hex(4)}"
        self.group = f"{self.namespace}.example.com"
        self.transcript: Transcript = []
        self._kubeconfig = kubeconfig
        self._client = raw_client.RawClient(kubeconfig)
        self._connection = contextlib.ExitStack()
        self._normaliser = normaliser.Normaliser()
        self._normaliser.alias(self.namespace, "<ns>")
        self._recorded = True
        self._shared_objects: list[str] = []

    def __enter__(self) -> Self:
        self._connection.enter_context(self._client.keeping_alive())
        self._client.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self.wait("serviceaccounts/default")
        return self

    def __exit__(self, *exception: object) -> None:
        with self._connection:
            for path in self._shared_objects:
                self._client.request("DELETE", path)

    @property
    def quiet(self) -> Self:
        """The same session, for set-up: its answers are not compared, and must be successes."""
        view = copy.copy(self)
        view._recorded = False
        return view

    def compare_managed_fields(self) -> None:
        """From now on, keeps `managedFields`, which would double the size of every recording."""
        self._normaliser.managed_fields = True

    def alias(self, text: str, stand_in: str) -> None:
        """Hides a value that differs from run to run, in all later answers."""
        self._normaliser.alias(text, stand_in)

    def note(self, label: str, value: object) -> None:
        """Adds any JSON value to the comparison."""
        self._record(label, value=value)

    def note_in_any_order(self, label: str, texts: Iterable[str]) -> None:
        self.note(label, sorted(map(self._normaliser.value, texts)))

    def get(self, path: str, **options: Unpack[Options]) -> Any:
        return self.request("GET", path, **options)

    def post(self, path: str, body: object, **options: Unpack[Options]) -> Any:
        return self.request("POST", path, body, **options)

    def put(self, path: str, body: object, **options: Unpack[Options]) -> Any:
        return self.request("PUT", path, body, **options)

    def patch(self, path: str, body: object, **options: Unpack[Options]) -> Any:
        """Sends a merge patch, unless given another `content_type`."""
        return self.request("PATCH", path, body, **options)

    def delete(self, path: str, body: object = None, **options: Unpack[Options]) -> Any:
        return self.request("DELETE", path, body, **options)

    def request(
        self, method: str, path: str, body: object = None, **options: Unpack[Options]
    ) -> Any:
        """Sends bytes as they are and anything else as JSON. Returns the answer's JSON, or text."""
        headers = dict(options.get("headers", {}))
        if "content_type" in options:
            headers["Content-Type"] = options["content_type"]
        self._normaliser.learn_request(body)
        answer = self._client.request(method, self.path(path), body, headers)
        content = self._read(answer.body)
        succeeded = answer.code < http.HTTPStatus.BAD_REQUEST
        if not succeeded and not self._recorded:
            raise AssertionError(f"Set-up failed: {method} {path}: {answer.code} {content}")
        if method == "POST" and answer.code == http.HTTPStatus.CREATED:
            self._remember_if_shared(path, content)
        shown = options["pick"](content) if succeeded and "pick" in options else content
        self._record(f"{method} {path}", code=answer.code, **_headers(answer.headers), body=shown)
        return content

    @contextlib.contextmanager
    def watch(self, path: str, headers: Mapping[str, str] | None = None) -> Iterator["Watch"]:
        """Opens a watch on a collection. The path may have a query; `watch=true` is added."""
        url = f"{self.path(path)}{'&' if '?' in path else '?'}watch=true"
        with self._client.open("GET", url, headers=headers) as response:
            self._record(f"WATCH {path}", code=response.status, **_headers(response.headers))
            yield Watch(self, (self._read(line) for line in response))

    def wait(self, path: str, until: Callable[[Any], object] = bool) -> Any:
        """Returns an object or list, not compared, once it exists and `until` holds for it."""

        def holds(answer: raw_client.Answer) -> object:
            content = self._read(answer.body)
            return answer.code == http.HTTPStatus.OK and until(content)

        return self._read(self._client.poll(holds, "GET", self.path(path)).body)

    def wait_until_gone(self, path: str) -> None:
        self._client.poll(lambda got: got.code == http.HTTPStatus.NOT_FOUND, "GET", self.path(path))

    def wait_for_cache(self, path: str) -> None:
        """Returns once the real server's watch cache has the object as it is, or knows it gone.

        `kubectl wait` and `kubectl rollout status` start from that copy, and so does a patch.
        """

        def version(answer: raw_client.Answer) -> object:
            return answer.json["metadata"].get("resourceVersion")  # A 404 has none.

        def is_current(cached: raw_client.Answer) -> bool:
            return version(cached) == version(self._client.request("GET", self.path(path)))

        self._client.poll(is_current, "GET", f"{self.path(path)}?resourceVersion=0")

    def post_until(
        self,
        code: int,
        path: str,
        body: object,
        headers: Mapping[str, str] | None = None,
        *,
        text: str = "",
    ) -> None:
        """Repeats a harmless request, not compared, until the answer has that code and that text.

        Authentication, RBAC and admission read from informers, which learn of a write late.
        """

        def holds(answer: raw_client.Answer) -> bool:
            return answer.code == code and text.encode() in answer.body

        self._client.poll(holds, "POST", self.path(path), body, headers)

    def install_crd(self, crd: Mapping[str, Any]) -> None:
        """Creates a CRD, in `group`, and returns once it is served and discovered."""
        self.quiet.post(_CRDS, crd)
        spec = crd["spec"]
        plural = spec["names"]["plural"]
        for version in spec["versions"]:
            if version["served"]:
                root = f"/apis/{spec['group']}/{version['name']}"
                self.wait(root, lambda found: plural in [r["name"] for r in found["resources"]])
                self.wait(f"{root}/{plural}")

    def kubectl(self, *args: str, stdin: object = "", files: Mapping[str, str] = {}) -> str:
        """Runs kubectl in the namespace, and returns its output.

        `stdin` is text or an object. `files` go in a new folder, which arguments name as `{dir}`.
        """
        with tempfile.TemporaryDirectory() as folder:
            self.alias(folder, "{dir}")
            for name, text in files.items():
                Path(folder, name).write_text(text)
            result = kubectl.run(
                self._kubeconfig,
                f"--namespace={self.namespace}",
                *(arg.replace("{dir}", folder) for arg in args),
                stdin=stdin if isinstance(stdin, str) else json.dumps(stdin),
                check=not self._recorded,
            )
        if self._recorded:
            self._record(
                f"kubectl {' '.join(args)}",
                exit=result.returncode,
                stdout=self._normaliser.kubectl_output(result.stdout),
                stderr=self._normaliser.kubectl_output(result.stderr),
            )
        return result.stdout

    def path(self, path: str) -> str:
        if path.startswith("/"):
            return path
        if match := _GROUP_PATH.fullmatch(path):
            return f"/apis/{match[1]}/namespaces/{self.namespace}/{match[2]}"
        return f"/api/v1/namespaces/{self.namespace}/{path}"

    def _read(self, body: bytes) -> Any:
        try:
            content = json.loads(body)
        except ValueError:
            return body.decode(errors="backslashreplace")
        self._normaliser.learn_answer(content)
        return content

    def _record(self, step: str, **fields: object) -> None:
        if self._recorded:
            # The step comes first, to be read; the rest is sorted, to be numbered alike.
            step = self._normaliser.value(step)
            self.transcript.append({"step": step, **self._normaliser.value(fields)})

    def _remember_if_shared(self, path: str, created: Any) -> None:
        """Cluster-wide objects, and the addresses of Services, would get in other cases' way."""
        metadata = created.get("metadata", {}) if isinstance(created, dict) else {}
        if "name" in metadata and ("namespace" not in metadata or created["kind"] == "Service"):
            self._shared_objects.append(f"{self.path(path).split('?')[0]}/{metadata['name']}")


class Watch:
    """The events of one open watch. Those that are taken are compared."""

    def __init__(self, session: Session, events: Iterator[Any]) -> None:
        self._session = session
        self._events = events

    def take(self, count: int | None = None, pick: Pick | None = None) -> list[Any]:
        """Returns the next events; without a count, all until the server ends the watch."""
        events = []
        for event in self._events:
            events.append(event)
            self._session.note("event", pick(event) if pick else event)
            if len(events) == count:
                return events
        self._session.note("event", "end of watch")
        return events


def _headers(headers: http.client.HTTPMessage) -> dict[str, object]:
    """Returns the headers that clients act on, where they are not the usual ones."""
    content_type = headers.get("Content-Type")
    found = {
        "contentType": None if content_type == "application/json" else content_type,
        "retryAfter": headers.get("Retry-After"),
        "warnings": headers.get_all("Warning"),
    }
    return {name: value for name, value in found.items() if value}
