"""Gives the same manifests to a real control plane and to the fake with a snapshot of it.

The real cluster has no kubelets, so its answer is that a job is refused, waits or is placed.
"""

import base64
import contextlib
import datetime
import io
import json
import re
import subprocess

import pytest

import dist_test
from dist_test._cli import main
from test_support import control_plane, kubectl, programs, raw_client, workloads
from test_support.constraints import HOST, apart, mounting, near, spread, term

GPU = "nvidia.com/gpu"
TOKEN = "s3cr3t-9f8e7d6c5b4a"
TIMEOUT = "5m"
PLACED = "placed"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
NODES = {
    "cpu-a": ("cpu", {"cpu": "4", "memory": "16Gi"}, {}),
    "cpu-b": ("cpu", {"cpu": "4", "memory": "16Gi"}, {}),
    "gpu-a": ("gpu", {"cpu": "32", "memory": "128Gi", GPU: "8"}, {"taints": [TAINT]}),
    "gpu-b": ("gpu", {"cpu": "32", "memory": "128Gi", GPU: "8"}, {"taints": [TAINT]}),
    "spot": ("spot", {"cpu": "4", "memory": "16Gi"}, {"taints": [TAINT | {"key": "spot"}]}),
    "drained": ("spare", {"cpu": "64", "memory": "256Gi"}, {"unschedulable": True}),
}
ON_GPUS = {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}
ON_CPUS = {"nodeSelector": {"pool": "cpu"}}
ON_SPOT = {"nodeSelector": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}


def thing(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    metadata |= fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def pod_spec(limits=None, ports=(), **spec):
    main = {"name": "main", "image": "trainer", "resources": {"limits": limits or {}}}
    main["ports"] = list(ports)
    usual = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    return usual | {"containers": [main]} | spec


def job(limits=None, pods=1, namespace="default", labels=None, **spec):
    counts = {"parallelism": pods, "completions": pods}
    # Where no pod ever ends, none makes room for another, so neither may the fake's too soon.
    lasting = {"simulate.dist-test.dev/outcomes": '{"main": {"exit": 0, "after": "1h"}}'}
    template = {
        "metadata": {"annotations": lasting, "labels": labels or {}},
        "spec": pod_spec(limits, **spec),
    }
    return [thing("batch/v1", "Job", "job", namespace, spec=counts | {"template": template})]


def on_host(node):
    return {"nodeSelector": {HOST: node}}


def port(number, **fields):
    return [{"containerPort": number, "hostPort": number, **fields}]


def server(name, namespace, node, limits=None, **spec):
    spec = pod_spec(limits, restartPolicy="Always", nodeName=node, **spec)
    return thing("v1", "Pod", name, namespace, metadata={"labels": {"app": name}}, spec=spec)


def volume(name, mode="ReadWriteOnce", node=None, labels=None, **spec):
    spec |= {"capacity": {"storage": "10Gi"}, "accessModes": [mode]}
    if node:
        terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}]
        spec |= {
            "local": {"path": "/mnt"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
        }
    else:
        spec["nfs"] = {"server": "nfs.example", "path": "/"}
    return thing("v1", "PersistentVolume", name, metadata={"labels": labels or {}}, spec=spec)


def static_class(name, mode="WaitForFirstConsumer"):
    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": mode}
    return thing("storage.k8s.io/v1", "StorageClass", name, **fields)


def metered_class(name):
    fields = {"provisioner": "lvm.example", "volumeBindingMode": "WaitForFirstConsumer"}
    return thing("storage.k8s.io/v1", "StorageClass", name, **fields)


def capacity(node, **amounts):
    fields = {"storageClassName": "lvm", "nodeTopology": {"matchLabels": {HOST: node}}, **amounts}
    return thing("storage.k8s.io/v1", "CSIStorageCapacity", node, "kube-system", **fields)


def claiming(*claims, **spec):
    """Takes the fields of each claim that the job is to bring and mount."""
    names = [f"own-{number}" for number in range(len(claims))]
    own = [workloads.claim(name, **fields) for name, fields in zip(names, claims, strict=True)]
    return [*own, *job(**mounting(*names), **spec)]


LOCAL = {"storageClassName": "local"}
LVM = {"storageClassName": "lvm", "storage": "2Ti"}
STRICT = {"pod-security.kubernetes.io/enforce": "baseline"}
RANGE = {"type": "Container", "max": {"memory": "8Gi"}, "default": {"cpu": "5"}}
AGENT = {
    "metadata": {"labels": {"app": "agent"}},
    "spec": pod_spec({"cpu": "500m"}, port(9400), restartPolicy="Always", **ON_CPUS),
}
FURNITURE = [
    thing("v1", "Namespace", "strict", metadata={"labels": STRICT}),
    thing("v1", "Namespace", "capped"),
    thing("v1", "Namespace", "ranged"),
    thing("v1", "ResourceQuota", "gpus", "capped", spec={"hard": {f"requests.{GPU}": "6"}}),
    thing("v1", "LimitRange", "range", "ranged", spec={"limits": [RANGE]}),
    thing("v1", "ServiceAccount", "trainer"),
    thing("v1", "Secret", "hf-token", stringData={"token": TOKEN}),
    thing("v1", "ConfigMap", "settings", data={"url": f"https://{TOKEN}.example"}),
    thing("scheduling.k8s.io/v1", "PriorityClass", "low", value=-5),
    thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=5),
    thing("scheduling.k8s.io/v1", "PriorityClass", "polite", value=5, preemptionPolicy="Never"),
    thing(
        "node.k8s.io/v1",
        "RuntimeClass",
        "nvidia",
        handler="nvidia",
        scheduling={"nodeSelector": {"pool": "gpu"}} | ON_GPUS,
    ),
    *(static_class("local"), static_class("empty"), static_class("eager", "Immediate")),
    thing("storage.k8s.io/v1", "CSIDriver", "lvm.example", spec={"storageCapacity": True}),
    *(metered_class("lvm"), metered_class("unpublished")),
    capacity("cpu-a", capacity="1Ti"),
    capacity("cpu-b", capacity="9Ti", maximumVolumeSize="1Ti"),
    capacity("gpu-a", capacity="9Ti"),
    volume("disk", node="cpu-a", labels={"media": "ssd"}, **LOCAL),
    volume("promised", node="cpu-b", claimRef={"namespace": "capped", "name": "later"}, **LOCAL),
    volume("sole", "ReadWriteOncePod"),
    workloads.claim("sole", accessModes=["ReadWriteOncePod"], volumeName="sole"),
    workloads.claim("picky", selector={"matchLabels": {"media": "hdd"}}, **LOCAL),
    volume("datasets", "ReadWriteMany"),
    workloads.claim("datasets", accessModes=["ReadWriteMany"], volumeName="datasets"),
    workloads.claim("early", volumeName="late", **LOCAL),
    workloads.claim("deleted", **LOCAL)
    | {"metadata": {"name": "deleted", "finalizers": ["a.io/b"]}},
    workloads.claim("stuck", storageClassName="gone"),
    thing(
        "apps/v1",
        "DaemonSet",
        "agent",
        "kube-system",
        spec={"selector": {"matchLabels": {"app": "agent"}}, "template": AGENT},
    ),
    thing("rbac.authorization.k8s.io/v1", "Role", "little", "capped")
    | {"rules": [{"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["list"]}]},
    thing("rbac.authorization.k8s.io/v1", "RoleBinding", "little", "capped")
    | {"subjects": [{"kind": "User", "name": "tenant"}]}
    | {"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "little"}},
]
SERVERS = [
    server("notebook", "capped", "gpu-a", {GPU: 2}, **ON_GPUS),
    server("db", "default", "cpu-b", **mounting("sole"), **apart(term("noisy"))),
    server("filler", "default", "spot", {"cpu": 3}, **ON_SPOT),
]
AGENTS = term("agent", namespaces=["kube-system"])
PROXY = {"name": "proxy", "image": "proxy", "restartPolicy": "Always", "ports": port(9400)}
INIT = {"name": "fetch", "image": "fetch", "resources": {"limits": {"cpu": 4}}}

# Each manifest, and a part of the answer that the real cluster is expected to give.
CASES = {
    "asks-for-nothing": (job(), PLACED),
    "fills-what-the-daemon-leaves": (job({"cpu": "3500m"}, pods=2), PLACED),
    "needs-the-daemons-room": (job({"cpu": "3600m"}), "2 Insufficient cpu"),
    "one-pod-too-many": (job({"cpu": 3}, pods=3), "2 Insufficient cpu"),
    "large-init-container": (job(initContainers=[INIT]), "2 Insufficient cpu"),
    "too-much-memory": (job({"memory": "200Gi"}, **ON_GPUS), "4 Insufficient memory"),
    "no-scratch-space": (job({"ephemeral-storage": "1Gi"}), "Insufficient ephemeral-storage"),
    "a-whole-gpu-node": (job({GPU: 8}, **ON_GPUS), PLACED),
    "the-notebooks-gpus": (job({GPU: 8}, pods=2, **ON_GPUS), f"Insufficient {GPU}"),
    "no-toleration": (job({GPU: 1}), "untolerated taint"),
    "other-accelerator": (job({"amd.com/gpu": 1}, **ON_GPUS), "Insufficient amd.com/gpu"),
    "no-such-pool": (job(nodeSelector={"pool": "tpu"}), "didn't match"),
    "cordoned-pool": (job(nodeSelector={"pool": "spare"}), "were unschedulable"),
    "a-node-by-name": (job(nodeSelector={"kubernetes.io/hostname": "cpu-b"}), PLACED),
    "runtime-class": (job({GPU: 4}, runtimeClassName="nvidia"), PLACED),
    "absent-runtime-class": (job(runtimeClassName="kata"), 'RuntimeClass "kata" not found'),
    "priority-class": (job(priorityClassName="low"), PLACED),
    "absent-priority-class": (job(priorityClassName="top"), "no PriorityClass"),
    "account": (job(serviceAccountName="trainer"), PLACED),
    "absent-account": (job(serviceAccountName="robot"), '"robot" not found'),
    "bound-claim": (job(pods=2, **mounting("datasets")), PLACED),
    "absent-claim": (job(**mounting("scratch")), '"scratch" not found'),
    "deleted-claim": (job(**mounting("deleted")), '"deleted" is being deleted'),
    "unbound-claim": (job(**mounting("stuck")), "unbound immediate"),
    "absent-storage-class": (claiming({"storageClassName": "fast"}), "unbound immediate"),
    "no-default-class": (claiming({}), "unbound immediate"),
    "no-volume-at-once": (claiming({"storageClassName": "eager"}), "unbound immediate"),
    "no-free-volume": (claiming({"storageClassName": "empty"}), "didn't find available"),
    "too-small-a-volume": (claiming(LOCAL | {"storage": "1Ti"}), "didn't find available"),
    "no-volume-so-labelled": (job(**mounting("picky")), "didn't find available"),
    "one-volume-for-two": (claiming(LOCAL, LOCAL), "didn't find available"),
    "a-promised-volume": (claiming(LOCAL, **on_host("cpu-b")), "didn't find available"),
    "too-large-a-claim": (claiming(LVM), "2 node(s) did not have enough free storage"),
    "no-room-published": (claiming({"storageClassName": "unpublished"}), "enough free storage"),
    "absent-volume": (claiming({"volumeName": "gone"}), "unbound immediate"),
    "anothers-volume": (claiming({"volumeName": "datasets"}), "unbound immediate"),
    "claim-that-awaits-its-volume": (job(**mounting("early")), "unbound immediate"),
    "claim-in-use": (job(**mounting("sole")), "ReadWriteOncePod"),
    "port-taken": (job(ports=port(9400)), "2 node(s) didn't have free ports"),
    "port-taken-from-a-sidecar": (job(initContainers=[PROXY]), "didn't have free ports"),
    "port-of-another-protocol": (job(ports=port(9400, protocol="UDP")), PLACED),
    "port-free-elsewhere": (job(ports=port(9400), **ON_GPUS), PLACED),
    "shuns-the-daemon": (job(**apart(AGENTS)), "2 node(s) didn't match pod anti-affinity"),
    "shuns-it-in-its-own-namespace": (job(**apart(term("agent"))), PLACED),
    "shunned": (job(labels={"app": "noisy"}, **on_host("cpu-b")), "existing pods anti-affinity"),
    "shunned-on-one-node": (job(labels={"app": "noisy"}), PLACED),
    "joins-a-pod": (job(**near(term("db"))), PLACED),
    "cannot-join-it": (job(**near(term("db")), **on_host("cpu-a")), "didn't match pod affinity"),
    "spreads-among-others": (
        job(labels={"app": "db"}, **spread("db", nodeAffinityPolicy="Ignore"), **on_host("cpu-b")),
        "topology spread",
    ),
    "no-right-to-preempt": (job({"cpu": 2}, **ON_SPOT), "1 Insufficient cpu"),
    "too-polite": (job({"cpu": 2}, priorityClassName="polite", **ON_SPOT), "1 Insufficient cpu"),
    "over-the-quota": (job({GPU: 5}, namespace="capped", **ON_GPUS), "exceeded quota"),
    "within-the-quota": (job({GPU: 4}, namespace="capped", **ON_GPUS), PLACED),
    "above-the-range": (job({"memory": "9Gi"}, namespace="ranged"), "maximum memory usage"),
    "enlarged-by-the-range": (job(namespace="ranged"), "2 Insufficient cpu"),
    "host-network": (job(namespace="strict", hostNetwork=True), "violates PodSecurity"),
    "meets-the-standard": (job(namespace="strict"), PLACED),
    "no-operator": ([workloads.pytorch_job()], "does not serve PyTorchJob"),
    "no-such-companion": (
        [thing("resource.nvidia.com/v1beta1", "ComputeDomain", "domain"), *job()],
        "does not serve ComputeDomain",
    ),
    # These come last, as they change the real cluster for good.
    "a-free-volume": (claiming(LOCAL), PLACED),
    "preempts-for-room": (job({"cpu": 2}, priorityClassName="high", **ON_SPOT), PLACED),
    "preempts-for-a-claim": (job(priorityClassName="high", **mounting("sole")), PLACED),
}


def dist_test_command(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.PROGRAM.main([*map(str, words)])
    return status, out.getvalue(), err.getvalue()


def watch_until(client, path, holds):
    """Follows a list until `holds` returns something for its objects."""
    listed = client.call("GET", path)
    seen = {item["metadata"]["name"]: item for item in listed["items"]}
    query = f"watch=true&resourceVersion={listed['metadata']['resourceVersion']}"
    with client.open("GET", f"{path}?{query}") as events:
        while not (found := holds(list(seen.values()))):
            event = json.loads(next(events))
            name = event["object"]["metadata"]["name"]
            seen[name] = event["object"]
            if event["type"] == "DELETED":
                del seen[name]
    return found


def lease_spec():
    return {"renewTime": datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}


def heartbeat(client):
    """Keeps the node controller from tainting the nodes, which have no kubelets."""
    for name in NODES:
        client.call("PATCH", f"{LEASES}/{name}", {"spec": lease_spec()})


def furnish(plane, client):
    for name, (pool, room, spec) in NODES.items():
        labels = {"pool": pool, "kubernetes.io/hostname": name}
        ready = [{"type": "Ready", "status": "True"}]
        status = {"capacity": room | {"pods": "110"}, "conditions": ready}
        node = thing("v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status)
        client.call("POST", "/api/v1/nodes", node)
        # The controller never sees a lease renewed that it first saw without a time.
        client.call("POST", LEASES, {"metadata": {"name": name}, "spec": lease_spec()})
    everything = {"apiVersion": "v1", "kind": "List", "items": FURNITURE}
    kubectl.run(plane.kubeconfig, "apply", "--validate=false", "-f-", stdin=json.dumps(everything))
    client.call("DELETE", "/api/v1/namespaces/default/persistentvolumeclaims/deleted")
    for namespace in ("strict", "capped", "ranged"):
        watch_until(client, f"/api/v1/namespaces/{namespace}/serviceaccounts", bool)
    quotas = "/api/v1/namespaces/capped/resourcequotas"
    watch_until(client, quotas, lambda found: found[0]["status"].get("used"))
    for pod in SERVERS:
        client.call("POST", f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods", pod)
    for path, holds in {
        "nodes": lambda nodes: "not-ready" not in json.dumps(nodes),
        "pods": lambda pods: sum("nodeName" in pod["spec"] for pod in pods) == 2 + len(SERVERS),
        "persistentvolumeclaims": lambda claims: json.dumps(claims).count('"Bound"') == 2,
    }.items():
        watch_until(client, f"/api/v1/{path}", holds)


def real_answer(cluster, client, manifest):
    heartbeat(client)
    try:
        submitted = cluster.submit(manifest)
    except dist_test.ManifestError as error:
        return re.search(r"does not serve \w+", str(error))[0]
    pods = f"/api/v1/namespaces/{submitted.namespace}/pods"

    def own(found):
        return [pod for pod in found if pod["metadata"]["name"].startswith(submitted.name)]

    def decisions(found):
        conditions = [c for pod in own(found) for c in pod["status"].get("conditions", ())]
        if any("nominatedNodeName" in p["status"] and "nodeName" not in p["spec"] for p in found):
            return None
        return len(conditions) == manifest[-1]["spec"]["parallelism"] and conditions

    seen = submitted.wait_for(
        lambda progress: progress.replicas or "cannot create" in progress.summary, timeout=TIMEOUT
    )
    if seen.replicas:
        refusals = (each.get("message") for each in watch_until(client, pods, decisions))
        answer = re.split(r"\. ", next(filter(None, refusals), PLACED))[0]
    else:
        answer = seen.summary.partition("cannot create its pods: ")[2].rstrip(".")
    submitted.delete(delete_all=True)
    watch_until(client, pods, lambda found: not own(found))
    return answer


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """Gives the snapshots by user, and the real cluster's answers."""
    folder = tmp_path_factory.mktemp("snapshots")
    with control_plane.RealControlPlane(users=["tenant"]) as plane:
        client = raw_client.RawClient(plane.kubeconfig)
        flags = [f"--kubeconfig={plane.kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        with subprocess.Popen([programs.path("kube-scheduler"), *flags], env={}) as scheduler:
            try:
                furnish(plane, client)
                snapshots = {}
                for user, more in {"admin": [], "tenant": ["-n", "capped"]}.items():
                    kubeconfig = plane.kubeconfig_of(user)
                    status, out, err = dist_test_command(
                        "snapshot", "--kubeconfig", kubeconfig, *more
                    )
                    assert status == 0, err
                    (path := folder / f"{user}.yaml").write_text(out)
                    snapshots[user] = path, err
                with dist_test.connect(plane.kubeconfig) as cluster:
                    answers = {
                        name: real_answer(cluster, client, manifest)
                        for name, (manifest, _) in CASES.items()
                    }
            finally:
                scheduler.kill()
    return snapshots, answers


def fake_result(manifest, snapshot, folder, *flags):
    (spec := folder / "job.json").write_text("\n---\n".join(map(json.dumps, manifest)))
    usual = ["--output=json", "--queue_timeout=10m", "--timeout=3h"]
    _, out, _ = dist_test_command("run", spec, "--fake", "--scenario", snapshot, *usual, *flags)
    return json.loads(out)["results"][0]


@pytest.mark.parametrize("name", CASES)
def test_the_snapshot_gives_the_clusters_answer(real, name, tmp_path):
    (snapshots, answers), (manifest, expected) = real, CASES[name]
    assert expected in answers[name]
    # The flag changes nothing where a snapshot has the facts.
    result = fake_result(manifest, snapshots["admin"][0], tmp_path, "--assume_existing")
    assert answers[name] in (PLACED if result["outcome"] == "passed" else result["message"])
    assert result["assumed"] == []


def test_no_value_of_a_secret_or_a_config_map_is_kept(real):
    path, err = real[0]["admin"]
    text = path.read_text()
    assert "- hf-token" in text
    assert "- settings" in text
    assert TOKEN not in text
    assert base64.b64encode(TOKEN.encode()).decode() not in text
    assert "warning" not in err


def test_what_an_account_may_not_read_is_ample_and_what_it_may_is_exact(real, tmp_path):
    path, err = real[0]["tenant"]
    assert re.search("Could not read namespaces, nodes, pods, limitranges, .* secrets", err)
    assert "resourcequotas" not in err

    fits = fake_result(job({GPU: 6}, namespace=None, priorityClassName="top"), path, tmp_path)
    assert (fits["outcome"], fits["diagnosis"]["namespace"]) == ("passed", "capped")
    assert "PriorityClass top exists" in fits["assumed"]
    assert "the nodes, which the snapshot lacks, have room" in fits["assumed"]
    assert "exceeded quota" in fake_result(job({GPU: 7}, namespace=None), path, tmp_path)["message"]
