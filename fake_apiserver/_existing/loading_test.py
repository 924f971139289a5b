"""A scenario's `objects`, as any client finds them."""

import re

import pytest

from fake_apiserver import FakeCluster, Kill, Member, Nodes, Rule, Scenario
from test_support import hand_played, pod_rig, raw_client, workloads

NAMESPACES = "/api/v1/namespaces"


def names(client, path):
    return [each["metadata"]["name"] for each in client.call("GET", path)["items"]]


def load(tmp_path, text):
    (path := tmp_path / "scenario.yaml").write_text(f"version: 1\n{text}")
    return FakeCluster(path)


def test_objects_with_no_namespace_are_in_each_and_others_in_their_own():
    objects = ["secret/all", {"kind": "secrets", "namespace": "lab", "name": ["a", "b"]}]
    with FakeCluster(Scenario(objects=[*objects, workloads.config_map(rate="1")])) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", NAMESPACES, {"metadata": {"name": "late"}})
        assert names(client, f"{NAMESPACES}/lab/secrets") == ["a", "all", "b"]
        assert names(client, f"{NAMESPACES}/late/secrets") == ["all"]
        assert client.call("GET", f"{NAMESPACES}/late/configmaps/settings")["data"] == {"rate": "1"}


def test_a_custom_object_may_come_before_its_definition():
    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}
    definition = hand_played.definition("example.com/v1", "Widget")
    definition |= {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    with FakeCluster(Scenario(objects=[widget, definition])) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        assert names(client, "/apis/example.com/v1/namespaces/default/widgets") == ["w"]


def test_any_client_gets_its_namespace_and_account_assumed():
    with FakeCluster(assume_existing=True) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        client.call("POST", f"{NAMESPACES}/lab/pods", workloads.pod(serviceAccountName="robot"))
        assert fake.assumed == ["Namespace lab exists", "ServiceAccount lab/robot exists"]


def test_what_a_client_writes_into_a_stand_in_is_exact():
    source = {"configMapKeyRef": {"name": "settings", "key": "absent"}}
    pod = workloads.pod()
    pod["spec"]["containers"][0]["env"] = [{"name": "V", "valueFrom": source}]
    with FakeCluster(Scenario(objects=["cm/settings"])) as fake:
        client, path = raw_client.RawClient(fake.kubeconfig), f"{NAMESPACES}/default"
        client.call("PATCH", f"{path}/configmaps/settings", {"data": {"rate": "1"}})
        client.call("POST", f"{path}/pods", pod)
        assert client.call("GET", f"{path}/configmaps/settings")["data"] == {"rate": "1"}


def test_members_have_their_own_names_labels_and_room():
    members = {"gpu.example": Member(labels={"rack": "7"}, used={"cpu": "500m", "pods": 200})}
    with FakeCluster(Scenario(nodes=[Nodes(count=2, cpu=4, members=members)])) as fake:
        own, other = raw_client.RawClient(fake.kubeconfig).call("GET", "/api/v1/nodes")["items"]
    assert (own["metadata"]["name"], own["metadata"]["labels"]["rack"]) == ("gpu.example", "7")
    assert (own["status"]["allocatable"]["cpu"], own["status"]["allocatable"]["pods"]) == (
        "3500m",
        "0",
    )
    assert (other["metadata"]["name"], other["status"]["allocatable"]["cpu"]) == ("node-0", "4")


@pytest.mark.parametrize("spec", [{}, {"nodeName": "node-0"}])
def test_a_listed_pod_runs_and_takes_room(spec):
    listed = workloads.pod("notebook", **spec)
    listed["metadata"]["namespace"] = "default"
    with pod_rig.start(nodes=[Nodes(pods=1)], objects=[listed]) as rig:
        rig.add_pod()
        rig.fake.advance("1h")
        assert rig.phases() == {"notebook": "Running", "p": "Pending"}


def test_a_listed_deployments_commands_are_not_run_locally(tmp_path):
    touch = {"image": "i", "command": ["touch", str(tmp_path / "ran")]}
    template = workloads.template(
        {"a": "b"},
        "Always",
        initContainers=[{"name": "init", **touch}],
        containers=[{"name": "main", **touch}],
    )
    listed = {"apiVersion": "apps/v1", "kind": "Deployment"}
    listed["metadata"] = {"name": "db", "namespace": "default"}
    listed["spec"] = {"selector": {"matchLabels": {"a": "b"}}, "template": template}

    with FakeCluster(Scenario(objects=[listed]), local=True) as fake:
        raw_client.RawClient(fake.kubeconfig).poll(
            lambda got: got.json["status"].get("readyReplicas") or any(tmp_path.iterdir()),
            "GET",
            "/apis/apps/v1/namespaces/default/deployments/db",
        )

    assert not any(tmp_path.iterdir())


def cron_job():
    spec = {"schedule": "* * * * *", "jobTemplate": {"spec": workloads.batch_job()["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c"}, "spec": spec}


def in_default(listed):
    listed["metadata"]["namespace"] = "default"
    return listed


JOBS = [workloads.pytorch_job, workloads.job_set, workloads.train_job, workloads.volcano_job]


@pytest.mark.parametrize("job", [*JOBS, workloads.batch_job, workloads.replication_controller])
def test_a_listed_job_takes_room_for_good(job):
    with pod_rig.start(objects=[in_default(job())]) as rig:
        rig.fake.advance("1h")
        assert set(rig.phases().values()) == {"Running"}


def test_a_listed_job_has_its_room_before_any_client_comes():
    with pod_rig.start(objects=[in_default(workloads.pytorch_job(workers=20))]) as rig:
        assert sum("nodeName" in pod["spec"] for pod in rig.pods().values()) == 21


def test_a_workload_may_be_listed_before_what_it_needs():
    pod = in_default(workloads.pod(priorityClassName="high", serviceAccountName="trainer"))
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1}
    objects = [pod, high | {"metadata": {"name": "high"}}]
    account = {"kind": "ServiceAccount", "namespace": "default", "name": "trainer"}
    with pod_rig.start(objects=[*objects, account]) as rig:
        rig.fake.advance("1m")
        assert rig.phases() == {"demo": "Running"}


def test_the_jobs_of_a_listed_cron_job_end():
    with pod_rig.start(objects=[in_default(cron_job())]) as rig:
        rig.fake.advance("5m")
        assert "Succeeded" in rig.phases().values()


@pytest.mark.parametrize("job", [workloads.pod, workloads.pytorch_job, workloads.job_set, cron_job])
def test_no_rule_makes_a_listed_workload_run_locally(job):
    rule = Rule(outcome=Kill(after="1h"))
    with pod_rig.start(rule, local=True, objects=[in_default(job())]) as rig:
        if job is cron_job:
            rig.fake.advance("61s")
        listed = rig.client.poll(lambda got: got.json["items"], "GET", f"{NAMESPACES}/default/pods")
        name = listed.json["items"][0]["metadata"]["name"]
        rig.wait_for(lambda status: status["phase"] != "Pending", name)
        assert "no command ran" in rig.log(name)


WHOLE = "- apiVersion: scheduling.k8s.io/v1\n  kind: PriorityClass\n  metadata: {name: high}\n"


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ("- hf-token", ":3: objects[0]: write a name such as secret/hf-token"),
        (
            "- secret/a\n- secert/b",
            ":4: objects[1]: the kind 'secert' is not known; did you mean 'Secret'?",
        ),
        ("- secret/My_Token", ":3: objects[0]: no Secret can have that name"),
        ("- service/web", ":3: objects[0]: a name is too little for a Service"),
        ("- secret/a\n- secret/a", ":4: objects[1]: Secret a is listed twice"),
        ("- kind: Secret\n  nmae: a", ":4: objects[0].nmae: unknown key; did you mean 'name'?"),
        ("- {kind: pc, name: a, namespace: b}", "a PriorityClass belongs to no namespace"),
        ("- {kind: Secret, name: a, namespace: B_}", ":3: objects[0].namespace: 'B_' is invalid"),
        ("- {apiVersion: v1, kind: Node, metadata: {name: a}}", "describe it under `nodes`"),
        ("- {apiVersion: v1, kind: Secret}", ":3: objects[0]: the key 'metadata' is missing"),
        (
            "- {apiVersion: v1, kind: Secrte, metadata: {name: a}}",
            "did you mean Secret in version v1?",
        ),
        (
            "- {apiVersion: a.io/v1, kind: Widget, metadata: {name: a}}",
            "list its CustomResourceDef",
        ),
        (f"{WHOLE}  valeu: 1", ":6: objects[0].valeu: "),
        (f"{WHOLE}  value: 2000000000", ":6: objects[0].value: "),
        (f"{WHOLE}  value: high", ":3: objects[0]: "),
        (f"{WHOLE}  value: 1\n  value: 2", ":7: objects[0].value: this key is given twice"),
        (
            "- {apiVersion: v1, kind: ResourceQuota, metadata: {name: q},\n"
            "   spec: {hard: {pods: 2}}, status: {used: {pods: many}}}",
            ":3: objects[0]: ",
        ),
    ],
)
def test_a_mistake_is_told_with_its_file_and_line(tmp_path, entries, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)) as caught:
        load(tmp_path, f"objects:\n{entries}\n")
    assert str(caught.value).startswith(str(tmp_path / "scenario.yaml"))


def test_a_snapshot_loads_although_the_fake_refuses_an_object(tmp_path, caplog):
    newer = "{apiVersion: kueue.x-k8s.io/v1, kind: ClusterQueue, metadata: {name: pool}, spec: {}}"
    with load(
        tmp_path, f"snapshot: {{}}\nobjects:\n- {newer}\n{WHOLE}  value: 1\n  new: 2\n"
    ) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        assert names(client, "/apis/kueue.x-k8s.io/v1beta2/clusterqueues") == ["pool"]
        assert "high" in names(client, "/apis/scheduling.k8s.io/v1/priorityclasses")
    assert "Only its name is used." in caplog.text
    assert 'unknown field "new", so it has no effect.' in caplog.text


def test_a_quota_can_be_scoped_to_a_class_of_claims():
    gold = {"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["gold"]}
    spec = {"hard": {"persistentvolumeclaims": 0}, "scopeSelector": {"matchExpressions": [gold]}}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": spec}
    with FakeCluster(Scenario(objects=[quota])) as fake:
        client = raw_client.RawClient(fake.kubeconfig)
        path = f"{NAMESPACES}/default/persistentvolumeclaims"
        claims = (workloads.claim(n, volumeAttributesClassName=n) for n in ("gold", "tin"))
        assert [client.request("POST", path, each).code for each in claims] == [403, 201]
