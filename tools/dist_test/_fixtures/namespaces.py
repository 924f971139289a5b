"""A namespace of a real cluster that lasts for one test."""

import contextlib
import re
import uuid
import warnings
from collections.abc import Callable

import dist_test

LABEL = "dist-test.dev/throw-away"

_PATH = "/api/v1/namespaces"
_ACCOUNT_TRIES = 50


def name_for(test_name: str) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", test_name.lower().removeprefix("test"))[:40].strip("-")
    return "-".join(filter(None, ["dist-test", words, uuid.uuid4().hex[:8]]))


def create(cluster: "dist_test.Cluster") -> None:
    """Creates the cluster's namespace."""
    metadata = {"name": cluster.namespace, "labels": {LABEL: "true"}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    try:
        cluster.request("POST", _PATH, namespace)
    except dist_test.ApiError as error:
        if error.code != 409:  # The name is random, so a try whose reply was lost has made it.
            raise


def await_account(cluster: "dist_test.Cluster") -> None:
    """Gives a new namespace a moment to be able to take pods."""
    for _ in range(_ACCOUNT_TRIES):
        try:
            cluster.request("GET", f"{_PATH}/{cluster.namespace}/serviceaccounts/default")
        except dist_test.ApiError as error:
            if error.code == 404:
                cluster.sleep(0.1)
                continue
        return


def clean_up(cluster: "dist_test.Cluster", reconnect: Callable[[], "dist_test.Cluster"]) -> None:
    """Removes the test's jobs and its namespace."""
    leaks: list[str] = []
    try:
        # A manifest may hold objects that no namespace takes with it.
        for job in cluster.submitted:
            try:
                leaks += job.delete().leaked
            except dist_test.UsageError as error:
                if job.namespace != cluster.namespace:
                    leaks.append(f"{job!r}: {error}")
    finally:
        try:
            _delete(cluster)
        except dist_test.UsageError:  # The test has closed the connection.
            with reconnect() as again:
                _delete(again)
    for leak in leaks:
        warnings.warn(f"left on the cluster: {leak}", stacklevel=1)


def _delete(cluster: "dist_test.Cluster") -> None:
    """Starts the deletion, which the cluster finishes in its own time."""
    try:
        cluster.request("DELETE", f"{_PATH}/{cluster.namespace}")
    except dist_test.ApiError as error:
        if error.code != 404:
            raise


def all_names(cluster: "dist_test.Cluster") -> list[str]:
    with contextlib.suppress(dist_test.ApiError):
        return [item["metadata"]["name"] for item in cluster.request("GET", _PATH)["items"]]
    return [cluster.namespace]
