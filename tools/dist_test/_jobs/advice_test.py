"""What a verdict says of jobs that the cluster keeps from starting."""

import pytest

import dist_test
from dist_test._diagnosis import obstacles
from fake_apiserver import Exit, FakeCluster, Nodes, Queue, Scenario
from test_support import workloads
from test_support.workloads import unhappy

ZONE = "topology.kubernetes.io/zone"


def queued(queue):
    job = workloads.batch_job()
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": queue}
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 4}}
    return [job]


def sharing(mode):
    job = workloads.with_workers(workloads.pytorch_job(), {"resources": {"limits": {"cpu": 40}}})
    volumes = workloads.mounting()
    mounts = {"volumeMounts": volumes["containers"][0]["volumeMounts"]}
    workloads.with_workers(job, mounts, volumes=volumes["volumes"])
    return [workloads.claim(accessModes=[mode]), job]


def selecting():
    job = workloads.ray_job(clusterSelector={"ray.io/cluster": "shared"})
    del job["spec"]["rayClusterSpec"]
    return [job]


def diagnosis_of(manifest, **options):
    scenario = Scenario(nodes=[Nodes(count=2)], queues=[Queue("small", quota={"cpu": 1})])
    with (
        FakeCluster(scenario, simulated_time=True, **options) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        return unhappy(cluster.submit(manifest))


@pytest.mark.parametrize(
    ("manifest", "remedy"),
    [
        (sharing("ReadWriteOncePod"), "Only one pod at a time"),
        (sharing("ReadWriteOnce"), "one node at a time"),
        (queued("small"), "more than its queue can ever give"),
        (queued("absent"), "Create that queue"),
        ([workloads.batch_job(template=workloads.template(priorityClassName="top"))], "Class top"),
    ],
)
def test_more_time_is_not_advised_where_it_cannot_help(manifest, remedy):
    advice = " ".join(diagnosis_of(manifest).advice)
    assert remedy in advice
    assert "timeout`" not in advice


@pytest.mark.parametrize(
    ("refusal", "may_pass"),
    [
        ("2 node(s) did not have enough free storage", False),
        ("2 node(s) didn't find available persistent volumes to bind", False),
        ("2 node(s) didn't match PersistentVolume's node affinity", False),
        ('persistentvolumeclaim "data" is being deleted', False),
        ("1 Insufficient cpu, 1 node(s) did not have enough free storage", True),
        ("2 node(s) didn't match Pod's node affinity/selector", True),
    ],
)
def test_more_time_is_advised_for_a_volume_only_if_a_node_is_busy(cluster, refusal, may_pass):
    pod = workloads.pod()
    pod["spec"]["schedulerName"] = "other"
    job = cluster.submit(pod)
    condition = {"type": "PodScheduled", "status": "False", "message": refusal}
    path = f"/api/v1/namespaces/default/pods/{job.name}"
    unplaced = cluster.request("GET", path)
    unplaced["status"]["conditions"] = [condition]
    cluster.request("PUT", f"{path}/status", body=unplaced)
    diagnosis = unhappy(job, timeout="1m")
    assert diagnosis.cause == "unschedulable"
    assert ("`timeout`" in " ".join(diagnosis.advice)) == may_pass


@pytest.mark.parametrize(
    ("text", "needs_a_change"),
    [
        ("exceeded quota: q, requested: cpu=8, used: cpu=0, limited: cpu=4", True),
        ("exceeded quota: q, requested: a=1,b=1, used: a=4,b=0, limited: a=4,b=0", True),
        ("exceeded quota: q, requested: cpu=8, used: cpu=10, limited: cpu=10", False),
        ("untolerated taint spot in flavor a", True),
        ("flavor a doesn't match node affinity", True),
        ("flavor a doesn't match node affinity, insufficient unused quota for cpu", False),
        ("it is deactivated, and waits until `spec.active` is set again", True),
        ("is still suspended, although Workload/w is admitted", True),
        ("hostPath type check failed: /data is not a directory", True),
    ],
)
def test_what_no_other_jobs_end_can_cure_needs_a_change(text, needs_a_change):
    assert obstacles.Obstacle("", text, "").needs_a_change == needs_a_change


def test_a_missing_ray_cluster_is_a_missing_object():
    diagnosis = diagnosis_of(selecting())
    assert diagnosis.cause == "missing_object"
    assert "kubectl get rayclusters" in " ".join(diagnosis.advice)


def test_a_selected_ray_cluster_can_be_assumed():
    with (
        FakeCluster(simulated_time=True, assume_existing=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        diagnosis = cluster.submit(selecting()).wait()
    assert diagnosis.succeeded
    assert diagnosis.assumed == ("RayCluster default/shared exists",)


def test_an_object_in_the_wrong_namespace_is_not_assumed():
    settings = workloads.config_map()
    settings["metadata"]["namespace"] = "other"
    reader = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    job = workloads.with_workers(workloads.pytorch_job(), reader)
    diagnosis = diagnosis_of([settings, job], assume_existing=True)
    assert "it is in namespace other" in " ".join(diagnosis.warnings)


def test_a_peer_is_not_called_a_companion(fake_cluster, cluster):
    fake_cluster.script(job="one", outcome=Exit(3))
    manifest = [workloads.tf_job(1, name="one"), workloads.tf_job(1, name="two")]
    assert "the manifest's other job TFJob one" in unhappy(cluster.submit(manifest)).summary


def test_made_up_zones_do_not_count_against_a_spread(cluster):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule |= {"nodeAffinityPolicy": "Ignore", "labelSelector": {"matchLabels": {"app": "t"}}}
    job = workloads.job_set(pods=3)
    job["spec"]["replicatedJobs"][0]["template"]["spec"]["template"] = workloads.template(
        {"app": "t"}, nodeSelector={ZONE: "a"}, topologySpreadConstraints=[rule]
    )
    assert cluster.submit(job).wait().succeeded
