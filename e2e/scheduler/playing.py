"""Notes what becomes of each pod of a case."""

import http
import json
from collections.abc import Callable
from pathlib import Path

from e2e.scheduler import cases
from fake_apiserver import Hang, Rule
from test_support import pod_rig, raw_client
from test_support.pod_rig import CORE, Object

RECORDING = Path(__file__).parent / "testdata" / "decisions.json"


def on_fake(case: cases.Case) -> Object:
    with pod_rig.start(Rule(outcome=Hang()), nodes=case.nodes) as rig:
        for path, obj in case.objects:
            rig.client.call("POST", path, obj)
        rig.fake.settle()
        return {name: decision(rig.client, name, pod) for name, pod in case.pods.items()}


def decision(client: raw_client.RawClient, name: str, pod: Object) -> Object:
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
    named = pod | {"metadata": pod["metadata"] | {"name": name}}
    # Admission learns of a PriorityClass a moment after it is stored.
    made = client.poll(_knows_the_class, "POST", path, named).json
    seen = (
        made
        if _condition(made)
        else _first(client, path, made, _condition, f"metadata.name={name}")
    )
    if node := seen["spec"].get("nodeName"):
        return {"node": node}
    refusal = {key: _condition(seen)[key] for key in ("reason", "message")}
    if nominated := seen["status"].get("nominatedNodeName"):
        return refusal | {"nominated": nominated} | _preemption(client, made)
    client.request("DELETE", f"{path}/{name}")  # Or a later pod might let it in.
    return refusal


def _knows_the_class(answer: raw_client.Answer) -> bool:
    assert answer.code == http.HTTPStatus.CREATED or b"no PriorityClass" in answer.body, answer
    return answer.code == http.HTTPStatus.CREATED


def _preemption(client: raw_client.RawClient, made: Object) -> Object:
    """Removes each victim as a kubelet would, until the pod is bound."""
    victims = {}

    def is_bound(pod: Object) -> bool:
        name = pod["metadata"]["name"]
        if "deletionTimestamp" in pod["metadata"] and name not in victims:
            condition = _condition(pod, "DisruptionTarget")
            victims[name] = [condition[key] for key in ("status", "reason", "message")]
            client.request("DELETE", f"{CORE}/pods/{name}?gracePeriodSeconds=0")
        return name == made["metadata"]["name"] and "nodeName" in pod["spec"]

    bound = _first(client, f"{CORE}/pods", made, is_bound)
    for name, marks in victims.items():
        which = f"involvedObject.name={name},reason=Preempted"
        event = _first(client, f"{CORE}/events", made, bool, which)
        marks += [event["type"], event["message"].replace(made["metadata"]["uid"], "UID")]
    return {
        "victims": victims,
        "node": bound["spec"]["nodeName"],
        "stays nominated": "nominatedNodeName" in bound["status"],
    }


def _first(
    client: raw_client.RawClient,
    path: str,
    since: Object,
    holds: Callable[[Object], object],
    fields: str = "",
) -> Object:
    query = f"watch=true&resourceVersion={since['metadata']['resourceVersion']}"
    with client.open("GET", f"{path}?{query}&fieldSelector={fields}") as events:
        for line in events:
            if holds(seen := json.loads(line)["object"]):
                return dict(seen)
    raise AssertionError(f"The watch of {path} ended with no word on {since['metadata']['name']}.")


def _condition(pod: Object, kind: str = "PodScheduled") -> Object:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})
