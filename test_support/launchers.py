"""A launcher that is sound unless it is given a bug, for the tests of `explore`.

It uses the standard library alone, so that it starts quickly: launchers.py STYLE [BUG].
"""

import base64
import contextlib
import http.client
import json
import os
import ssl
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

JOBS = "/apis/batch/v1/namespaces/default/jobs"
_PODS = "/api/v1/namespaces/default/pods"
_TRIES = 4
_PASSING = (OSError, http.client.HTTPException)


class GaveUp(Exception):
    """The launcher reports an error."""


class Launcher:
    """Runs Jobs or bare pods, in the style "poll" or "watch"."""

    def __init__(self, kubeconfig: Path, style: str, bug: str = "", *, bare: bool = False) -> None:
        config = json.loads(kubeconfig.read_bytes())
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        tls = ssl.create_default_context(cadata=authority)
        host = cluster["server"].removeprefix("https://")
        self._connection = http.client.HTTPSConnection(host, context=tls)
        token = config["users"][0]["user"]["token"]
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._style, self._bug, self._is_bare = style, bug, bare
        self.patience = 600
        self.watch_seconds = 300
        self.labels: dict[str, str] = {}
        self.args: list[str] = []
        self._path = _PODS if bare else JOBS

    def run(self, image: str = "trainer", count: int = 1) -> None:
        """Runs jobs side by side, and deletes them however they end."""
        names = [_new_name() for _ in range(count)]
        try:
            names = [self.submit(name, image) for name in names]
            for name in names:
                if self.wait(name) != "succeeded" and self._bug != "ignores_failure":
                    raise GaveUp(f"{name} did not succeed")
        except GaveUp:
            if self._bug == "keeps_job":
                names = []
            raise
        finally:
            policy = "" if self._bug == "orphans_pods" else "?propagationPolicy=Background"
            for name in names:
                self.call("DELETE", f"{self._path}/{name}{policy}")
            self._connection.close()

    def submit(self, name: str, image: str = "trainer") -> str:
        container = {"name": "main", "image": image, "args": self.args}
        pod = {"restartPolicy": "Never", "containers": [container]}
        spec = pod if self._is_bare else {"backoffLimit": 0, "template": {"spec": pod}}
        if self._bug == "renames":
            body = {"metadata": {"generateName": "train-"}, "spec": spec}
            return str(self.call("POST", self._path, body)["metadata"]["name"])
        self.call(
            "POST", self._path, {"metadata": {"name": name, "labels": self.labels}, "spec": spec}
        )
        return name

    def wait(self, name: str) -> str:
        deadline = time.monotonic() + self.patience
        while time.monotonic() < deadline or self._bug == "has_no_deadline":
            with contextlib.suppress(*_PASSING):
                state = _state(found := self.call("GET", f"{self._path}/{name}"))
                if not state and self._style == "watch":
                    state = next(filter(None, self._watch(found)), "")
                if state or self._bug == "trusts_end_of_watch":
                    return state or "succeeded"
            if self._bug != "never_sleeps":
                time.sleep(60 if self._style == "poll" else 1)
        return "succeeded" if self._bug == "ignores_timeout" else "timed out"

    def _watch(self, job: Any) -> Iterator[str]:
        metadata = job["metadata"]
        since = f"resourceVersion={metadata['resourceVersion']}"
        query = f"watch=1&timeoutSeconds={self.watch_seconds}&{since}"
        path = f"{self._path}?{query}&fieldSelector=metadata.name={metadata['name']}"
        timeout = None if self._bug == "has_no_socket_timeout" else self.watch_seconds + 10
        with self._open("GET", path, None, timeout) as response:
            for line in response if response.status == http.HTTPStatus.OK else ():
                if (event := json.loads(line))["type"] != "ERROR":
                    yield "gone" if event["type"] == "DELETED" else _state(event["object"])

    def call(self, method: str, path: str, body: object = None) -> Any:
        for _ in range(_TRIES):
            with contextlib.suppress(*_PASSING), self._open(method, path, body, 30) as response:
                if response.status < 300 or response.status in (404, 409):
                    return json.load(response)
            time.sleep(1)
        raise GaveUp(f"{method} {path} keeps failing")

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, body: object, timeout: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        connection, is_reusable = self._connection, False
        try:
            connection.request(method, path, json.dumps(body) if body else None, self._headers)
            connection.sock.settimeout(timeout)
            with connection.getresponse() as response:
                yield response
                is_reusable = response.isclosed()
        finally:
            if not is_reusable:
                connection.close()


def _new_name() -> str:
    return f"train-{uuid.uuid4().hex[:8]}"


def _state(job: Any) -> str:
    if job["kind"] == "Status":
        return "gone"
    words = {each["type"] for each in job["status"].get("conditions", ())}
    words.add(job["status"].get("phase"))
    return "failed" if "Failed" in words else "succeeded" * bool(words & {"Complete", "Succeeded"})


if __name__ == "__main__":
    Launcher(Path(os.environ["KUBECONFIG"]), *sys.argv[1:]).run()
