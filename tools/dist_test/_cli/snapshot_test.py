"""`dist-test snapshot` of one embedded cluster, and runs on another that is made from it."""

import json
from pathlib import Path

import aiohttp
import pytest
import yaml

from dist_test._cli import main
from fake_apiserver import ApiFault, FakeCluster, Hang, Member, Nodes, Queue, Rule, Scenario
from test_support import constraints, hand_played, raw_client, workloads

GPU = "nvidia.com/gpu"
TOKEN = "t0ps3cr3t"
LAB = "/api/v1/namespaces/lab"
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def snapshot(capsys):
    """Writes cluster.yaml, and returns its content and what was said on stderr."""

    def take(fake, *flags):
        fake.settle()
        assert main.PROGRAM.main(["snapshot", "--kubeconfig", str(fake.kubeconfig), *flags]) == 0
        out, err = capsys.readouterr()
        Path("cluster.yaml").write_text(out)
        return yaml.safe_load(out), err

    return take


@pytest.fixture
def run(capsys):
    def run(*manifest):
        Path("job.yaml").write_text(yaml.safe_dump_all(manifest))
        flags = ["--fake", "--scenario=cluster.yaml", "--assume_existing", "-o=json"]
        main.PROGRAM.main(["run", "job.yaml", *flags])
        return json.loads(capsys.readouterr().out)["results"][0]

    return run


def start(**scenario):
    return FakeCluster(Scenario(namespace="lab", **scenario), simulated_time=True)


def thing(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def using(gpus, manifest=None):
    manifest = manifest or workloads.batch_job()
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["containers"][0]["resources"] = {"limits": {GPU: gpus}}
    return manifest


def with_secret(name):
    source = {"secretKeyRef": {"name": name, "key": "token"}}
    return workloads.with_workers(
        workloads.pytorch_job(), {"env": [{"name": "T", "valueFrom": source}]}
    )


def queued(manifest, queue):
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": queue}
    return manifest


def test_like_nodes_make_a_pool(snapshot):
    racks = {name: Member(labels={"serial": name}) for name in ("a", "b", "c")}
    gpus = Nodes(count=3, gpus=8, labels={"pool": "A100"}, taints=["ml:NoSchedule"], members=racks)
    with start(nodes=[gpus, Nodes(name="cpu", count=2, cpu=4)]) as fake:
        first, second = snapshot(fake)[0]["nodes"]
    assert (first["name"], first["count"], first["gpus"]) == ("a100", 3, 8)
    assert first["taints"] == ["ml:NoSchedule"]
    assert first["members"]["b"] == {"labels": {"serial": "b"}}
    assert (second["cpu"], list(second["members"])) == ("4", ["cpu-0", "cpu-1"])


def test_a_cluster_without_nodes_has_no_room(snapshot, run):
    with start(nodes=[Nodes(count=0)]) as fake:
        snapshot(fake)
    assert "no nodes available" in run(workloads.batch_job())["message"]


@pytest.mark.parametrize("limit", ["nodes", "quota"])
def test_pods_that_stay_take_room_and_those_of_jobs_only_if_busy(snapshot, run, limit):
    quota = thing("v1", "ResourceQuota", "q", spec={"hard": {f"requests.{GPU}": 8}})
    scenario = {"nodes": [Nodes(gpus=8)]} if limit == "nodes" else {"objects": [quota]}
    with start(rules=[Rule(outcome=Hang())], **scenario) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", f"{LAB}/pods", using(1, workloads.pod("notebook")))
        client.call("POST", "/apis/batch/v1/namespaces/lab/jobs", using(4))
        for flags, free in {(): 7, ("--busy",): 3}.items():
            _, said = snapshot(fake, *flags)
            assert ("running jobs (1 pod) counts as free" in said) == (not flags)
            assert [run(using(n))["outcome"] for n in (free, free + 1)] == ["passed", "failure"]


def test_it_only_reads_and_no_value_gets_into_the_file(snapshot, run):
    copy = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": TOKEN}}
    container = {"name": "node", "image": "trainer", "command": ["login", TOKEN], "args": [TOKEN]}
    container["env"] = [{"name": "HARMLESS", "value": TOKEN}]
    container["readinessProbe"] = {"exec": {"command": [TOKEN]}}
    volumes = [{"name": "v", "csi": {"driver": "s3", "volumeAttributes": {"key": TOKEN}}}]
    pod = {"metadata": copy, "spec": {"containers": [container], "volumes": volumes}}
    members = [{"name": "node", "template": {"spec": {"template": pod}}}]
    objects = [
        workloads.secret("hf", token=TOKEN),
        workloads.config_map(url=TOKEN),
        workloads.claim(),
        thing("v1", "Namespace", "lab"),
        thing("storage.k8s.io/v1", "StorageClass", "s3", provisioner="s3", parameters={"k": TOKEN}),
        thing(
            "trainer.kubeflow.org/v1alpha1",
            "ClusterTrainingRuntime",
            "torch-distributed",
            spec={"template": {"spec": {"replicatedJobs": members}}},
        ),
    ]
    with start(objects=[each | {"metadata": each["metadata"] | copy} for each in objects]) as fake:
        scenario, _ = snapshot(fake)
        assert {request.verb for request in fake.requests} == {"get", "list"}
    assert TOKEN not in Path("cluster.yaml").read_text()
    assert {"kind": "Secret", "namespace": "lab", "name": ["hf"]} in scenario["objects"]
    assert run(workloads.train_job())["outcome"] == "passed"


def test_not_even_the_metadata_of_a_secret_leaves_the_cluster(snapshot, monkeypatch):
    read, answers = aiohttp.ClientResponse.read, []

    async def overheard(response):
        answers.append(await read(response))
        return answers[-1]

    monkeypatch.setattr(aiohttp.ClientResponse, "read", overheard)
    secret = workloads.secret("hf-token")
    secret["metadata"]["annotations"] = {"copy": TOKEN}
    with start(objects=[secret]) as fake:
        snapshot(fake)
    assert b"hf-token" in b"".join(answers)
    assert TOKEN.encode() not in b"".join(answers)


def test_a_long_list_is_read_to_its_end(snapshot):
    names = [f"s{number:04}" for number in range(1100)]
    with start(objects=[{"kind": "Secret", "namespace": "lab", "name": names}]) as fake:
        scenario, _ = snapshot(fake, "-n", "lab")
        assert sum(request.resource == "secrets" for request in fake.requests) == 3
    assert scenario["objects"][-1]["name"] == names


def test_runs_go_to_its_namespace_and_what_it_shows_to_be_absent_is_not_assumed(snapshot, run):
    with start(objects=["secret/hf-token"]) as fake:
        snapshot(fake, "-n", "lab")
    assert run(with_secret("hf-token"))["assumed"] == ["Secret lab/hf-token has the key token"]
    absent = run(with_secret("hf-tokne"))
    assert absent["outcome"] == "failure"
    assert "has none; did you mean hf-token?" in absent["diagnosis"]["warnings"][0]
    assert "--assume_existing" not in str(absent["diagnosis"]["advice"])
    assert "doesn't exist" in run(queued(workloads.batch_job(), "any"))["message"]
    assert run(workloads.volcano_job())["outcome"] == "passed"
    assert "unable to find job queue" in run(workloads.volcano_job(queue="any"))["message"]

    elsewhere = with_secret("other")
    elsewhere["metadata"]["namespace"] = "team"
    assumed = run(elsewhere)["assumed"]
    assert "Secret team/other exists" in assumed
    assert "the quotas of namespace team, which the snapshot lacks, have room" in assumed


def test_what_it_may_not_read_is_ample_and_it_says_so(snapshot, run):
    hidden = ("nodes", "secrets", "clusterqueues")
    faults = [ApiFault("error", code=403, resource=name, times=None) for name in hidden]
    with start(nodes=[Nodes()], queues=[Queue("team", quota={GPU: 1})], faults=faults) as fake:
        _, said = snapshot(fake)
    assert "Could not read nodes, clusterqueues, secrets (forbidden)" in said
    assert "# Could not read nodes" in Path("cluster.yaml").read_text()
    assert run(queued(using(8), "team"))["assumed"] == [
        "ClusterQueue team exists",
        "the nodes, which the snapshot lacks, have room",
    ]
    assert run(with_secret("any"))["outcome"] == "passed"


def test_kueues_quota_holds(snapshot, run):
    with start(queues=[Queue("team", quota={GPU: 4})]) as fake:
        snapshot(fake)
    assert run(queued(using(4), "team"))["outcome"] == "passed"
    assert "insufficient quota" in run(queued(using(5), "team"))["message"]


def test_the_kinds_and_runtimes_are_the_clusters_own(snapshot, run):
    with start() as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("DELETE", f"{DEFINITIONS}/tfjobs.kubeflow.org")
        client.call("POST", DEFINITIONS, hand_played.definition("eso.io/v1", "ExternalSecret"))
        runtimes = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes"
        client.call("DELETE", f"{runtimes}/torch-distributed")
        snapshot(fake)
    assert "does not serve TFJob" in run(workloads.tf_job())["message"]
    assert '"torch-distributed" not found' in run(workloads.train_job())["message"]
    external = thing("eso.io/v1", "ExternalSecret", "vault", spec={"target": {"name": "made"}})
    assert run(external, with_secret("made"))["outcome"] == "passed"
    other = thing("other.io/v1", "Widget", "w")
    assert "it is not installed" in run(other, workloads.batch_job())["message"]


def test_admission_webhooks_are_named_beside_the_verdict(snapshot, run):
    hook = thing("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "kyverno")
    with start(objects=[hook]) as fake:
        snapshot(fake)
    assert "webhooks and policies (kyverno)" in run(workloads.batch_job())["assumed"][0]


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [(["-n", "absent"], 2, "no namespace 'absent'"), (["out.yaml"], 2, "snapshot > out.yaml")],
)
def test_a_mistake_writes_nothing(capsys, words, status, said):
    with start() as fake:
        assert main.PROGRAM.main(["snapshot", f"--kubeconfig={fake.kubeconfig}", *words]) == status
    out, err = capsys.readouterr()
    assert out == ""
    assert said in err


@pytest.mark.parametrize(("value", "outcome"), [(5, "passed"), (6, "error")])
def test_annotations_that_were_left_out_are_not_compared(snapshot, run, value, outcome):
    high = thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=5)
    lab = thing("v1", "Namespace", "lab")
    for each in (high, lab):
        each["metadata"]["annotations"] = {"owner": TOKEN}
    with start(objects=[lab, high]) as fake:
        assert TOKEN not in str(snapshot(fake))
    assert run(lab, high | {"value": value}, workloads.batch_job())["outcome"] == outcome


def test_a_bound_volume_keeps_its_pods_in_its_zone(snapshot, run):
    in_b = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}
    disk = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "disk.example.com", "volumeHandle": TOKEN},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [in_b]}},
    }
    stored = [
        thing("v1", "PersistentVolume", "disk", spec=disk),
        workloads.claim(volumeName="disk", storageClassName="") | {"status": {"phase": "Bound"}},
    ]
    stored[1]["metadata"]["namespace"] = "lab"
    nodes = [Nodes(name=zone, labels={"zone": zone}) for zone in "ab"]
    with start(objects=stored, nodes=nodes) as fake:
        assert TOKEN not in str(snapshot(fake))
    away, near = (
        run(workloads.pod(nodeSelector={"zone": zone}, **workloads.mounting())) for zone in "ab"
    )
    assert "didn't match PersistentVolume's node affinity" in away["message"]
    assert near["outcome"] == "passed"
    assert near["assumed"] == []
    again = workloads.claim(), workloads.pod(nodeSelector={"zone": "a"}, **workloads.mounting())
    assert "didn't match PersistentVolume's node affinity" in run(*again)["message"]


def test_like_pods_are_written_once_and_without_free_text(snapshot):
    template = workloads.template(
        {"app": "db"}, "Always", **constraints.apart(constraints.term("db"))
    )
    template["metadata"]["annotations"] = {"note": TOKEN}
    template["spec"]["containers"][0] |= {
        "image": TOKEN,
        "command": [TOKEN],
        "env": [{"name": "T", "value": TOKEN}],
        "ports": [{"containerPort": 80, "hostPort": 9400}],
        "resources": {"requests": {"cpu": "0.5"}},
    }
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    with start(nodes=[Nodes(count=2)], rules=[Rule(outcome=Hang())]) as fake:
        servers = thing(
            "apps/v1", "StatefulSet", "db", spec=spec | {"podManagementPolicy": "Parallel"}
        )
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", "/apis/apps/v1/namespaces/lab/statefulsets", servers)
        scenario, _ = snapshot(fake)
    assert TOKEN not in str(scenario)
    (entry,) = scenario["snapshot"]["pods"]
    labels, nodes = entry.pop("labels"), entry.pop("nodes")
    assert (labels["app"], labels["apps.kubernetes.io/pod-index"]) == ("db", ["0", "1"])
    assert sorted(nodes) == ["node-0", "node-1"]
    assert entry == {
        "name": "db",
        "namespace": "lab",
        "requests": {"cpu": "500m"},
        "host_ports": ["9400/TCP"],
        "anti_affinity": [constraints.term("db")],
    }


def test_what_a_running_job_holds_counts_only_if_busy(snapshot, run):
    job = workloads.batch_job()
    job["spec"]["template"]["spec"]["containers"][0]["ports"] = [
        {"containerPort": 1, "hostPort": 1}
    ]
    with start(nodes=[Nodes()], rules=[Rule(outcome=Hang())]) as fake:
        raw_client.RawClient(fake.kubeconfig).call(
            "POST", "/apis/batch/v1/namespaces/lab/jobs", job
        )
        snapshot(fake)
        assert run(job)["outcome"] == "passed"
        snapshot(fake, "--busy")
        assert "didn't have free ports" in run(job)["message"]


def test_a_snapshot_without_pods_names_what_they_may_hold(snapshot, run):
    claim = workloads.claim() | {"status": {"phase": "Bound"}}
    with start(nodes=[Nodes()], objects=[claim]) as fake:
        scenario, _ = snapshot(fake)
    del scenario["snapshot"]["pods"]
    Path("cluster.yaml").write_text(yaml.safe_dump(scenario))
    pod = workloads.pod(**constraints.apart(constraints.term("db")), **workloads.mounting())
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 9400}]
    assumed = " ".join(run(pod)["assumed"])
    assert "host port 9400" in assumed
    assert "podAntiAffinity" in assumed
    assert "no other pod holds PersistentVolumeClaim lab/checkpoints" in assumed


def test_the_free_text_that_is_kept_holds_no_credential(snapshot):
    high = thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=5)
    high["description"] = f"Book it at https://ops:{TOKEN}@booking.example"
    high["metadata"]["annotations"] = {
        "notvolcano.sh/note": TOKEN,
        "provreq.kueue.x-k8s.io/apiKey": TOKEN,
        "volcano.sh/preemptable": "true",
    }
    with start(objects=[high]) as fake:
        kept = str(snapshot(fake))
    assert TOKEN not in kept
    assert "volcano.sh/preemptable" in kept


def test_what_a_finalizer_holds_is_still_in_force(snapshot, run):
    quota = thing("v1", "ResourceQuota", "q", spec={"hard": {"pods": 0}})
    quota["metadata"] |= {"namespace": "lab", "finalizers": ["example.com/hold"]}
    with start(objects=[quota]) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("DELETE", f"{LAB}/resourcequotas/q")
        snapshot(fake)
        assert "exceeded quota" in run(workloads.batch_job())["message"]
        client.call("DELETE", LAB)
        snapshot(fake)
    assert "because it is being terminated" in run(workloads.batch_job())["message"]


def test_a_claim_or_a_queue_that_is_being_deleted_is_not_called_absent(snapshot, run):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    disk = thing("v1", "PersistentVolume", "disk", spec=spec | {"hostPath": {"path": "/data"}})
    user, held = workloads.pod(**workloads.mounting()), {"finalizers": ["example.com/hold"]}
    with start(objects=[disk], queues=[Queue("team")], rules=[Rule(outcome=Hang())]) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", f"{LAB}/persistentvolumeclaims", workloads.claim())
        client.call("POST", f"{LAB}/pods", user)
        fake.settle()
        queue = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/team"
        for path in (f"{LAB}/persistentvolumeclaims/checkpoints", queue):
            client.call("PATCH", path, {"metadata": held})
            client.call("DELETE", path)
        snapshot(fake)
    assert run(user)["message"].endswith('persistentvolumeclaim "checkpoints" is being deleted.')
    assert "team is inactive: it is being" in run(queued(workloads.batch_job(), "team"))["message"]
    # A new claim of that name gets neither the old one's volume nor its deletion.
    assert "unbound immediate" in run(workloads.claim(), user)["message"]
    anew = run(disk | {"metadata": {"name": "other"}}, workloads.claim(), user)
    assert anew["outcome"] == "passed"
    assert "lab/checkpoints, which is being deleted, has gone" in str(anew["assumed"])


def test_a_closed_volcano_queue_takes_no_job(snapshot, run):
    queue = thing("scheduling.volcano.sh/v1beta1", "Queue", "old", spec={"weight": 1})
    with start(objects=[queue | {"status": {"state": "Closed"}}]) as fake:
        snapshot(fake)
    assert "queue old is Closed" in run(workloads.volcano_job(queue="old"))["message"]


def test_a_claim_without_the_volume_that_it_names_holds_its_pods_up(snapshot, run):
    lazy = {"provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer"}
    stored = [
        thing("storage.k8s.io/v1", "StorageClass", "lazy", **lazy),
        workloads.claim("early", volumeName="disk", storageClassName="lazy"),
        workloads.claim("lost", volumeName="gone") | {"status": {"phase": "Lost"}},
    ]
    with start(objects=stored) as fake:
        snapshot(fake, "-n", "lab")
    early, lost = (workloads.pod(**workloads.mounting(name)) for name in ("early", "lost"))
    assert "unbound immediate" in run(early)["message"]
    assert 'bound to non-existent persistentvolume "gone"' in run(lost)["message"]
    disk = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    disk |= {"storageClassName": "lazy", "hostPath": {"path": "/data"}}
    assert run(thing("v1", "PersistentVolume", "disk", spec=disk), early)["outcome"] == "passed"


def test_a_provisioned_volume_is_kept_for_its_zone_label(snapshot, run):
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    disk = thing("v1", "PersistentVolume", "disk", spec=spec | {"hostPath": {"path": "/data"}})
    disk["metadata"]["labels"] = {"failure-domain.beta.kubernetes.io/zone": "a"}
    disk["metadata"]["annotations"] = {"pv.kubernetes.io/provisioned-by": "disks"}
    with start(objects=[disk]) as fake:
        claim = workloads.claim(volumeName="disk")
        raw_client.RawClient(fake.kubeconfig).call("POST", f"{LAB}/persistentvolumeclaims", claim)
        snapshot(fake)
    warnings = run(workloads.pod(**workloads.mounting()))["diagnosis"]["warnings"]
    assert "zone labels of PersistentVolume disk" in str(warnings)


def test_claims_and_ephemeral_volumes_get_the_newest_default_class(snapshot, run):
    with start(nodes=[Nodes(labels={"zone": "new"})]) as fake:
        for name in ("a-old", "new"):
            zone = {"matchLabelExpressions": [{"key": "zone", "values": [name]}]}
            marks = {"storageclass.kubernetes.io/is-default-class": "true"}
            body = {"metadata": {"name": name, "annotations": marks}, "provisioner": "disks"}
            body |= {"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": [zone]}
            path = "/apis/storage.k8s.io/v1/storageclasses"
            raw_client.RawClient(fake.kubeconfig).call("POST", path, body)
            fake.advance("1m")
        snapshot(fake)
    claim = workloads.claim()
    assert run(claim, workloads.pod(**workloads.mounting()))["outcome"] == "passed"
    volume = {"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}
    assert run(workloads.pod(volumes=[volume]))["outcome"] == "passed"


def test_a_quota_keeps_its_limit_and_tells_what_others_use(snapshot, run):
    quota = thing("v1", "ResourceQuota", "q", spec={"hard": {f"requests.{GPU}": 4}})
    with start(objects=[quota], rules=[Rule(outcome=Hang())]) as fake:
        notebook = using(1, workloads.pod("notebook"))
        raw_client.RawClient(fake.kubeconfig).call("POST", f"{LAB}/pods", notebook)
        snapshot(fake)
    figures = f"used: requests.{GPU}=1, limited: requests.{GPU}=4"
    assert figures in run(quota, using(4))["message"]


def test_storage_and_webhooks_that_it_may_not_read_are_named_as_assumed(snapshot, run):
    hidden = ("persistentvolumes", "storageclasses", "validatingwebhookconfigurations")
    faults = [ApiFault("error", code=403, resource=name, times=None) for name in hidden]
    with start(faults=faults) as fake:
        snapshot(fake)
    assert sorted(run(workloads.claim(), workloads.pod(**workloads.mounting()))["assumed"]) == [
        "the admission webhooks and policies (any that could not be read) let the job in as it is",
        "the storage classes, which the snapshot lacks, serve its claims on any node",
        "the volumes, which the snapshot lacks, serve its claims on any node",
    ]


def test_a_pod_that_tolerates_a_node_that_is_down_is_warned_of(snapshot, run):
    with start(nodes=[Nodes(taints=["node.kubernetes.io/unreachable:NoSchedule"])]) as fake:
        snapshot(fake)
    result = run(workloads.pod(tolerations=[{"operator": "Exists"}]))
    assert "node-0, which is not ready" in str(result["diagnosis"]["warnings"])


def test_an_older_kueue_says_why_it_holds_a_job(snapshot, run):
    with start(queues=[Queue("team", quota={GPU: 4})]) as fake:
        scenario, _ = snapshot(fake)
    kinds = scenario["snapshot"]["kinds"]
    kinds["kueue.x-k8s.io/v1beta1"] = kinds.pop("kueue.x-k8s.io/v1beta2")
    Path("cluster.yaml").write_text(yaml.safe_dump(scenario).replace("v1beta2", "v1beta1"))
    assert "insufficient quota" in run(queued(using(5), "team"))["message"]


@pytest.mark.parametrize("case", ["there", "missing", "unlisted", "alpha"])
def test_a_flavors_topology_is_missed_only_if_the_snapshot_shows_that(snapshot, run, case):
    version, flavor = "kueue.x-k8s.io/v1beta2", {"topologyName": "racks"}
    quota = {"name": "f", "resources": [{"name": GPU, "nominalQuota": 1}]}
    groups = [{"coveredResources": [GPU], "flavors": [quota]}]
    objects = [
        thing(version, "Topology", "racks" if case == "there" else "other"),
        thing(version, "ResourceFlavor", "f", spec=flavor),
        thing(
            version, "ClusterQueue", "q", spec={"resourceGroups": groups, "namespaceSelector": {}}
        ),
        thing(version, "LocalQueue", "q", spec={"clusterQueue": "q"}),
    ]
    with start(objects=objects) as fake:
        taken = snapshot(fake)[0]
    if case == "unlisted":
        del taken["snapshot"]["listed"]["topologies.kueue.x-k8s.io"]
    elif case == "alpha":
        taken["objects"] = [each for each in taken["objects"] if each["kind"] != "Topology"]
        for kinds in taken["snapshot"]["kinds"].values():
            kinds[:] = [kind for kind in kinds if kind != "Topology"]
    Path("cluster.yaml").write_text(yaml.safe_dump(taken))

    found = run(queued(using(1), "q"))["diagnosis"]

    assert ("succeeded" in found["summary"]) == (case != "missing")
    assert ("missing Topology racks" in found["summary"]) == (case == "missing")
    assert ("Topology racks exists" in found["assumed"]) == (case == "unlisted")


def test_a_job_that_is_held_is_told_that_its_cohorts_quota_does_not_count(snapshot, run):
    def quota(gpus):
        flavor = {"name": "f", "resources": [{"name": GPU, "nominalQuota": gpus}]}
        return {"resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor]}]}

    version, member = "kueue.x-k8s.io/v1beta2", {"cohortName": "all", "namespaceSelector": {}}
    objects = [
        thing(version, "ResourceFlavor", "f"),
        thing(version, "Cohort", "all", spec=quota(8)),
        thing(version, "ClusterQueue", "team", spec=quota(1) | member),
        thing(version, "LocalQueue", "team", spec={"clusterQueue": "team"}),
    ]
    with start(objects=objects) as fake:
        snapshot(fake)
    (warning,) = run(queued(using(2), "team"))["diagnosis"]["warnings"]
    assert "does not model the Cohort object" in warning
