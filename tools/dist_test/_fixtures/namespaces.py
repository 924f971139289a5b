"""A namespace of a real cluster that lasts for one test."""

import contextlib
import re
import uuid

import dist_test

LABEL = "dist-test.dev/throw-away"

_PATH = "/api/v1/namespaces"
_ACCOUNT_TRIES = 50


def name_for(test_name: str) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", test_name.lower().removeprefix("test"))[:40].strip("-")
    return "-".join(filter(None, ["dist-test", words, uuid.uuid4().hex[:8]]))


def create(cluster: "dist_test.Cluster") -> None:
    """Creates the cluster's namespace, and gives it a moment to be able to take pods."""
    metadata = {"name": cluster.namespace, "labels": {LABEL: "true"}}
    cluster.request("POST", _PATH, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    for _ in range(_ACCOUNT_TRIES):
        try:
            cluster.request("GET", f"{_PATH}/{cluster.namespace}/serviceaccounts/default")
        except dist_test.ApiError as error:
            if error.code == 404:
                cluster.sleep(0.1)
                continue
        return


def delete(cluster: "dist_test.Cluster") -> None:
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
