"""No request, however odd, gets the answer of a bug or leaves a controller failing."""

import contextlib
import json
import logging.handlers
import urllib.parse

import hypothesis
import pytest
from hypothesis import strategies as st

import fake_apiserver
from test_support import properties, raw_client

seeded = properties.seeded(300, shrink=False)  # The cluster moves on, so nothing can be replayed.

CORE = "/api/v1/namespaces/default"
TEMPLATE = {
    "metadata": {"labels": {"app": "a"}},
    "spec": {"containers": [{"name": "main", "image": "busybox"}]},
}
COLLECTIONS = {
    f"{CORE}/configmaps": {},
    f"{CORE}/pods": TEMPLATE,
    f"{CORE}/replicationcontrollers": {"spec": {"replicas": 0, "template": TEMPLATE}},
    f"{CORE}/events": {},
    "/api/v1/namespaces": {},
    "/apis/events.k8s.io/v1/namespaces/default/events": {},
    "/apis/example.com/v1/namespaces/default/widgets": {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
    },
    "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews": {},
}
CRD = {
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
                "subresources": {
                    "status": {},
                    "scale": {
                        "specReplicasPath": ".spec.replicas",
                        "statusReplicasPath": ".status.replicas",
                    },
                },
            }
        ],
    },
}
MEDIA_TYPES = [
    "application/json",
    "application/merge-patch+json",
    "application/strategic-merge-patch+json",
    "application/apply-patch+yaml",
    "application/json-patch+json",
    "application/yaml",
    "application/vnd.kubernetes.protobuf",
]
ACCEPTS = [
    "*/*",
    "application/yaml;q=x",
    "application/json;as=Table;g=meta.k8s.io;v=v1",
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
]
PARAMETERS = """continue dryRun fieldManager fieldSelector fieldValidation force gracePeriodSeconds
    includeObject labelSelector limit pretty propagationPolicy resourceVersion resourceVersionMatch
    sinceSeconds sinceTime tailLines timeout container""".split()  # noqa: SIM905
KEYS = """name uid resourceVersion generateName namespace finalizers ownerReferences labels
    deletionTimestamp managedFields generation replicas phase conditions type kind apiVersion
    gracePeriodSeconds preconditions propagationPolicy""".split()  # noqa: SIM905

words = st.sampled_from(
    ["", "a", "0", "1", "-1", "9" * 19, "9" * 5000, "²", "a=b", "All", "Orphan", "orphan", "\0\n"]
)
scalars = st.none() | st.booleans() | st.sampled_from([0, -1, 2, 1.5, 2**63 - 1, 2**70]) | words
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=4,
)
parts = st.dictionaries(st.sampled_from(KEYS), values, max_size=2)
changes = st.dictionaries(
    st.sampled_from(["metadata", "spec", "status", "target", "deleteOptions"]), parts, max_size=2
)


@pytest.fixture(scope="module")
def send():
    failures = logging.handlers.BufferingHandler(capacity=1000)
    logging.getLogger("fake_apiserver").addHandler(failures)
    with fake_apiserver.FakeCluster(simulated_time=True, operator=False) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", CRD)
        with contextlib.closing(client.connect()) as connection:

            def checked(method, path, body=b"", **headers):
                named = {name.replace("_", "-"): value for name, value in headers.items()}
                connection.request(method, path, body, client.headers | named)
                with connection.getresponse() as response:
                    response.read()
                fake.settle()
                logged = [failures.format(record) for record in failures.buffer]
                failures.flush()
                assert not logged

            yield checked
    logging.getLogger("fake_apiserver").removeHandler(failures)


@seeded
@hypothesis.given(
    method=st.sampled_from(["GET", "POST", "PUT", "PATCH", "DELETE"]),
    collection=st.sampled_from(sorted(COLLECTIONS)),
    tail=st.sampled_from(["", "/a", "/a/status", "/a/scale", "/a/binding", "/a/eviction", "/a/log"])
    | st.sampled_from(["", "/a", "/a/finalize"]),
    query=st.dictionaries(st.sampled_from(PARAMETERS), words, max_size=2),
    change=changes | parts,
    content_type=st.sampled_from(MEDIA_TYPES[:2]) | st.sampled_from(MEDIA_TYPES),
    accept=st.sampled_from(ACCEPTS),
)
def test_requests_that_are_nearly_right(
    send, method, collection, tail, query, change, content_type, accept
):
    valid = COLLECTIONS[collection] | {"metadata": {"name": "a"}}
    send("POST", collection, json.dumps(valid))
    body = valid | change | {"metadata": {"name": "a"} | change.get("metadata", {})}
    path = f"{collection}{tail}?{urllib.parse.urlencode(query)}&fieldManager=m"

    send(method, path, json.dumps(body), Content_Type=content_type, Accept=accept)


@seeded
@hypothesis.given(
    method=st.sampled_from(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]),
    root=st.sampled_from(["", "/api/v1", "/apis", "/openapi", "/dist-test/v1", *COLLECTIONS]),
    segments=st.lists(st.sampled_from(["", "a", "..", "%", "%ff", "%2F", "namespaces", "v3"])),
    body=st.binary(max_size=20) | values.map(json.dumps),
    content_type=st.sampled_from(MEDIA_TYPES),
)
def test_requests_that_are_nonsense(send, method, root, segments, body, content_type):
    send(method, f"{root}/{'/'.join(segments)}", body, Content_Type=content_type)
