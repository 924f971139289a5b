"""Measures `dist-test cluster` against etcd and kube-apiserver, over TLS, in one run.

Each round starts both afresh, one after the other. A figure is the median of the rounds.
The baseline only stores pods. The fake also schedules and runs them, but puts that off while a
client creates pods in a burst, so creates are timed twice: to the last reply, and to the moment
when the last pod has started. Its peak memory is taken once all have ended.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import http.client
import json
import os
import statistics
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

import fake_apiserver
from e2e.benchmarks import measuring
from test_support import control_plane, raw_client

_CONNECTIONS = 4
_LISTS = 7
_WATCHED_CREATES = 100
_FURTHER_CLUSTERS = 20
_POLLING_INTERVAL = 0.05


@dataclasses.dataclass(frozen=True)
class _Server:
    client: raw_client.RawClient
    process_ids: Sequence[int]
    runs_pods: bool


@dataclasses.dataclass(frozen=True)
class _Round:
    ready: float
    creates: float
    processor_time: float
    creates_and_starts: float
    listing: float
    create_to_event: float
    peak_megabytes: float


@contextlib.contextmanager
def _real() -> Iterator[_Server]:
    with control_plane.RealControlPlane(controllers=False) as real:
        yield _Server(raw_client.RawClient(real.kubeconfig), real.process_ids, runs_pods=False)


@contextlib.contextmanager
def _fake(launcher: measuring.Launcher) -> Iterator[_Server]:
    with launcher.cluster() as (kubeconfig, process_id):
        client = raw_client.RawClient(kubeconfig)
        client.call("GET", "/api/v1/namespaces/default")
        yield _Server(client, [process_id], runs_pods=True)


class _Connection:
    """One connection that is kept alive, as every Kubernetes client's is."""

    def __init__(self, client: raw_client.RawClient) -> None:
        self._headers = client.headers | {"Content-Type": "application/json"}
        self._http = client.connect()

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self._http.request(method, path, body, self._headers)
        response = self._http.getresponse()
        content = response.read()
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise RuntimeError(f"{method} {path}: {response.status} {content!r}")
        return content

    def close(self) -> None:
        self._http.close()


def _pod(number: int) -> bytes:
    container = {
        "name": "trainer",
        "image": "example.com/trainer:1",
        "command": ["python", "train.py"],
        "env": [{"name": "RANK", "value": str(number)}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    }
    spec = {"restartPolicy": "Never", "containers": [container]}
    metadata = {"name": f"worker-{number}", "labels": {"job": "benchmark", "index": str(number)}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    return json.dumps(pod).encode()


def _new_namespace(client: raw_client.RawClient, name: str) -> str:
    """Returns the path of its pods."""
    client.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    account = {"metadata": {"name": "default"}}  # The baseline has no controller to make it.
    client.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", account)
    return f"/api/v1/namespaces/{name}/pods"


def _time_creates(client: raw_client.RawClient, path: str, count: int) -> float:
    bodies = [_pod(number) for number in range(count)]

    def create_share(first: int) -> None:
        with contextlib.closing(_Connection(client)) as connection:
            for body in bodies[first::_CONNECTIONS]:
                connection.send("POST", path, body)

    with concurrent.futures.ThreadPoolExecutor(_CONNECTIONS) as pool:
        return measuring.seconds(lambda: list(pool.map(create_share, range(_CONNECTIONS))))


def _processor_seconds(server: _Server) -> float:
    """Returns how long the server's processes have run, for themselves and in the kernel."""
    lines = (Path(f"/proc/{each}/stat").read_text() for each in server.process_ids)
    ticks = sum(int(field) for line in lines for field in line.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def _time_list(client: raw_client.RawClient, path: str, count: int) -> float:
    with contextlib.closing(_Connection(client)) as connection:
        if (listed := len(json.loads(connection.send("GET", path))["items"])) != count:
            raise RuntimeError(f"Listed {listed} pods, not {count}")
        return statistics.median(
            measuring.seconds(lambda: connection.send("GET", path)) for _ in range(_LISTS)
        )


def _time_watch_events(client: raw_client.RawClient, path: str) -> float:
    delays = []
    with (
        client.open("GET", f"{path}?watch=true&resourceVersion=0") as events,
        contextlib.closing(_Connection(client)) as connection,
    ):
        for number in range(_WATCHED_CREATES):
            body = _pod(number)
            started = time.perf_counter()
            connection.send("POST", path, body)
            event = next(line for line in events if line.startswith(b'{"type":"ADDED"'))
            delays.append(time.perf_counter() - started)
            if json.loads(event)["object"]["metadata"]["name"] != f"worker-{number}":
                raise RuntimeError(f"Unexpected event: {event!r}")
    return statistics.median(delays)


def _time_until_no_pod(server: _Server, path: str, selector: str) -> float:
    started = time.perf_counter()
    query = urllib.parse.urlencode({"fieldSelector": selector, "limit": 1})
    while server.runs_pods and server.client.call("GET", f"{path}?{query}")["items"]:
        time.sleep(_POLLING_INTERVAL)
    return time.perf_counter() - started


def _run_round(start: contextlib.AbstractContextManager[_Server], pods: int) -> _Round:
    launched = time.perf_counter()
    with start as server:
        ready, client = time.perf_counter() - launched, server.client
        path = _new_namespace(client, "many")
        used_before = _processor_seconds(server)
        creates = _time_creates(client, path, pods)
        used = _processor_seconds(server) - used_before
        starts = _time_until_no_pod(server, path, "status.phase=Pending")
        _time_until_no_pod(server, path, "status.phase!=Succeeded")
        listing = _time_list(client, path, pods)
        peak = sum(measuring.megabytes(each, peak=True) for each in server.process_ids)
        create_to_event = _time_watch_events(client, _new_namespace(client, "watched"))
    return _Round(ready, creates, used, creates + starts, listing, create_to_event, peak)


def _time_further_cluster() -> float:
    def until_it_answers() -> float:
        started = time.perf_counter()
        with fake_apiserver.FakeCluster() as fake:
            raw_client.RawClient(fake.kubeconfig).call("GET", "/api/v1/namespaces/default")
            return time.perf_counter() - started

    until_it_answers()
    return statistics.median(until_it_answers() for _ in range(_FURTHER_CLUSTERS))


def _median(rounds: Sequence[_Round]) -> _Round:
    return _Round(*map(statistics.median, zip(*map(dataclasses.astuple, rounds), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    pods = options.pods
    with measuring.launcher() as launcher:
        with _fake(launcher):
            pass  # This launch writes the bytecode.
        pairs = [
            (_run_round(_real(), pods), _run_round(_fake(launcher), pods))
            for _ in range(options.rounds)
        ]
    real, fake = map(_median, zip(*pairs, strict=True))
    times = (
        ("From launch to ready", real.ready, fake.ready),
        ("A further cluster in a running process", real.ready, _time_further_cluster()),
        (f"{pods:,} pod creates", real.creates, fake.creates),
        ("The server's processor time for them", real.processor_time, fake.processor_time),
        ("The creates, with the fake starting them all", real.creates, fake.creates_and_starts),
        (f"Listing {pods:,} pods", real.listing, fake.listing),
        ("From a create to its watch event", real.create_to_event, fake.create_to_event),
    )
    rows = [
        (label, measuring.duration(theirs), measuring.duration(ours), f"{theirs / ours:.1f}x")
        for label, theirs, ours in times
    ]
    theirs, ours = real.peak_megabytes, fake.peak_megabytes
    rows.append(("Peak memory", f"{theirs:.0f} MB", f"{ours:.0f} MB", f"{theirs / ours:.1f}x"))
    measuring.print_table(("Over TLS", "etcd and kube-apiserver", "dist-test", "Ratio"), rows)
    ratios = [baseline.creates / embedded.creates for baseline, embedded in pairs]
    print(
        f"\nFrom round to round, the ratio of creates is {min(ratios):.1f}x to {max(ratios):.1f}x."
    )


if __name__ == "__main__":
    main()
