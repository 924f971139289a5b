"""Gives the real kube-scheduler and the fake one the same nodes and pods."""

import json
import subprocess

import pytest

from fake_apiserver import Hang, Nodes, Rule
from test_support import control_plane, pod_rig, programs, raw_client
from test_support.pod_rig import CORE

NODES = "/api/v1/nodes"
GROUPS = [
    Nodes(name="small", count=2, cpu=2, memory="1Gi", labels={"pool": "small"}),
    Nodes(name="gpu", gpus=2, labels={"pool": "gpu"}, taints=["dedicated=ml:NoSchedule"]),
    Nodes(name="tiny", pods=1, labels={"pool": "tiny"}),
]
TOLERANT = {"tolerations": [{"operator": "Exists"}]}
HOST_PORT = {"ports": [{"containerPort": 80, "hostPort": 80}]}


def pod(limits=None, pool=None, main=None, **spec):
    container = pod_rig.container("main", resources={"limits": limits or {}}, **(main or {}))
    return {"containers": [container], "nodeSelector": {"pool": pool} if pool else {}, **spec}


# In order: each meets the room that those above it have left.
PODS = {
    "too-large": pod({"cpu": 1000, "memory": "2Gi"}),
    "no-such-pool": pod(pool="tpu"),
    "untolerated": pod({"nvidia.com/gpu": 1}),
    "takes-the-gpus": pod({"nvidia.com/gpu": 2}, main=HOST_PORT, **TOLERANT),
    "gpus-taken": pod({"nvidia.com/gpu": 1}, **TOLERANT),
    "port-taken": pod(pool="gpu", main=HOST_PORT, **TOLERANT),
    "fills-tiny": pod(pool="tiny"),
    "tiny-is-full": pod(pool="tiny"),
    "large-init": pod(
        pool="small", initContainers=[pod_rig.container("a", resources={"limits": {"cpu": 3}})]
    ),
    "no-claim": pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "absent"}}]),
    "gated": pod(schedulingGates=[{"name": "example.com/hold"}]),
}


def decision(client, name, spec):
    client.call("POST", f"{CORE}/pods", {"metadata": {"name": name}, "spec": spec})
    query = f"watch=true&resourceVersion=0&fieldSelector=metadata.name={name}"
    with client.open("GET", f"{CORE}/pods?{query}") as events:
        for line in events:
            seen = json.loads(line)["object"]
            for condition in seen["status"].get("conditions", ()):
                if condition["type"] == "PodScheduled":
                    return (
                        seen["spec"].get("nodeName"),
                        condition.get("reason"),
                        condition.get("message"),
                    )
    raise AssertionError(f"The watch ended with no word on {name}.")


@pytest.fixture(scope="module")
def decisions():
    with pod_rig.start(Rule(outcome=Hang()), nodes=GROUPS) as rig:
        nodes = rig.client.call("GET", NODES)["items"]
        fake = {name: decision(rig.client, name, spec) for name, spec in PODS.items()}
    with control_plane.RealControlPlane(controllers=False) as plane:
        client = raw_client.RawClient(plane.kubeconfig)
        client.call("POST", f"{CORE}/serviceaccounts", {"metadata": {"name": "default"}})
        for node in nodes:
            name, labels = node["metadata"]["name"], node["metadata"]["labels"]
            client.call("POST", NODES, {**node, "metadata": {"name": name, "labels": labels}})
            client.call(
                "PATCH", f"{NODES}/{name}", {"spec": {"taints": node["spec"].get("taints")}}
            )
        flags = [f"--kubeconfig={plane.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        with subprocess.Popen([programs.path("kube-scheduler"), *flags], env={}) as scheduler:
            try:
                real = {name: decision(client, name, spec) for name, spec in PODS.items()}
            finally:
                scheduler.kill()
    return fake, real


@pytest.mark.parametrize("name", PODS)
def test_both_schedulers_decide_and_explain_alike(decisions, name):
    fake, real = decisions
    assert fake[name] == real[name]
