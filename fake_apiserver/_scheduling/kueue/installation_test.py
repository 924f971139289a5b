"""What a launcher does to queued jobs and to queues. The expectations follow Kueue's source."""

import pytest

import fake_apiserver
from fake_apiserver._machinery import conditions
from fake_apiserver._scheduling.kueue.api import PRIORITY_LABEL, QUEUE_LABEL
from test_support import raw_client, workloads

API = "kueue.x-k8s.io/v1beta2"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
CLUSTER_QUEUES = f"/apis/{API}/clusterqueues"
LOCAL_QUEUES = f"/apis/{API}/namespaces/default/localqueues"
PRIORITY_CLASSES = f"/apis/{API}/workloadpriorityclasses"
WORKLOADS = f"/apis/{API}/namespaces/default/workloads"


@pytest.fixture
def fake():
    """Each of its queues has room for one job."""
    scenario = fake_apiserver.Scenario(
        queues=[fake_apiserver.Queue(name, quota={"cpu": 1}) for name in ("q", "other")],
        rules=[fake_apiserver.Rule(outcome=fake_apiserver.Hang())],
    )
    with fake_apiserver.FakeCluster(scenario, simulated_time=True) as started:
        yield started


@pytest.fixture
def client(fake):
    made = raw_client.RawClient(fake.kubeconfig)
    with made.keeping_alive():
        yield made


@pytest.fixture
def running(fake, client):
    def names():
        fake.advance("1m")
        jobs = client.call("GET", JOBS)["items"]
        return [job["metadata"]["name"] for job in jobs if not job["spec"]["suspend"]]

    return names


def job(name, labels=None, **spec):
    template = workloads.template(**spec)
    template["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
    made = workloads.batch_job(name, template=template)
    made["metadata"]["labels"] = {QUEUE_LABEL: "q"} | (labels or {})
    return made


def submit(client, *names):
    for name in names:
        client.call("POST", JOBS, job(name))


def kueue_object(kind, name, **fields):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields}


def workload_of(client, name):
    found = client.call("GET", WORKLOADS)["items"]
    return next(each for each in found if each["metadata"]["name"].startswith(f"job-{name}-"))


@pytest.mark.parametrize("policy", ["Orphan", "Background"])
def test_a_deleted_job_frees_its_quota_though_its_workload_stays(client, running, policy):
    submit(client, "a", "b")
    assert running() == ["a"]
    if policy == "Background":
        client.call("PATCH", f"{JOBS}/a", {"metadata": {"finalizers": ["example.com/hold"]}})

    client.call("DELETE", f"{JOBS}/a?propagationPolicy={policy}")

    assert "b" in running()
    status = workload_of(client, "a")["status"]
    assert conditions.find(status, "Finished")["reason"] == "OwnerNotFound"


def relabel(client, name, labels):
    return client.request("PATCH", f"{JOBS}/{name}", {"metadata": {"labels": labels}})


def test_which_labels_of_a_job_are_refused(client, running):
    submit(client, "a", "b")
    client.call("POST", JOBS, job("c", {PRIORITY_LABEL: "high"}))
    assert running() == ["a"]

    for answer, problem in [
        (client.request("POST", JOBS, job("d", {QUEUE_LABEL: "Team_A"})), "RFC 1123 subdomain"),
        (relabel(client, "a", {QUEUE_LABEL: "other"}), "field is immutable"),
        (relabel(client, "a", {QUEUE_LABEL: None}), "field is immutable"),
        (relabel(client, "a", {PRIORITY_LABEL: "high"}), "cannot be added"),
        (relabel(client, "c", {PRIORITY_LABEL: None}), "cannot be removed"),
    ]:
        assert answer.code == 403
        assert answer.json["message"].startswith('admission webhook "vjob.kb.io" denied')
        assert problem in answer.json["message"]
    assert relabel(client, "b", {QUEUE_LABEL: "other"}).code == 200
    assert running() == ["a", "b"]


def group(covered=("cpu",), flavor="default", **quota):
    quotas = [{"name": "cpu", "nominalQuota": 1} | quota]
    return {"coveredResources": covered, "flavors": [{"name": flavor, "resources": quotas}]}


def test_which_cluster_queues_are_refused(client):
    for groups, more, code, problem in [
        ([group(["cpu", "memory"])], {}, 422, "same number of resources"),
        ([group(borrowingLimit=1)], {}, 422, "borrowingLimit must be nil"),
        ([group(["memory"])], {}, 403, "must match the name"),
        ([group(nominalQuota=-1)], {}, 403, "greater than or equal to 0"),
        ([group(lendingLimit=1)], {}, 403, "must be nil when cohort is empty"),
        ([group(lendingLimit=2)], {"cohortName": "all"}, 403, "equal to the nominalQuota"),
        ([group(), group()], {}, 403, 'Duplicate value: "cpu"'),
        ([group(), group(["memory"], name="memory")], {}, 403, 'Duplicate value: "default"'),
        ([group()], {"cohort": "all"}, 400, 'unknown field "spec.cohort"'),
    ]:
        queue = kueue_object("ClusterQueue", "new", spec={"resourceGroups": groups} | more)
        answer = client.request("POST", CLUSTER_QUEUES, queue)
        assert (answer.code, problem in answer.json["message"]) == (code, True), problem


def test_a_cluster_queue_can_be_edited_in_another_version_than_it_was_made_in(client):
    queue = kueue_object("ClusterQueue", "new", spec={"cohort": "all"})
    older = {"apiVersion": API.replace("v1beta2", "v1beta1")}
    client.call("POST", CLUSTER_QUEUES.replace("v1beta2", "v1beta1"), queue | older)
    client.call("PATCH", f"{CLUSTER_QUEUES}/new", {"spec": {"stopPolicy": "Hold"}})


def test_what_else_the_crds_refuse(client):
    for method, path, body in [
        ("PATCH", f"{LOCAL_QUEUES}/q", {"spec": {"clusterQueue": "other"}}),
        ("POST", PRIORITY_CLASSES, kueue_object("WorkloadPriorityClass", "no-value")),
        ("POST", WORKLOADS, kueue_object("Workload", "a", spec={"active": "false"})),
    ]:
        assert client.request(method, path, body).code == 422, path


@pytest.mark.parametrize("first", [None, "low"])
def test_a_waiting_job_that_is_given_a_higher_priority_preempts(client, running, first):
    for name, value in (("low", 0), ("high", 9)):
        priority = kueue_object("WorkloadPriorityClass", name, value=value)
        client.call("POST", PRIORITY_CLASSES, priority)
    submit(client, "a")
    client.call("POST", JOBS, job("b", first and {PRIORITY_LABEL: first}))
    assert running() == ["a"]

    assert relabel(client, "b", {PRIORITY_LABEL: "high"}).code == 200

    assert running() == ["b"]


def test_a_job_with_no_priority_has_the_default_one(client, running):
    for name, value in (("usual", 9), ("low", 1)):
        body = {"metadata": {"name": name}, "value": value, "globalDefault": name == "usual"}
        client.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", body)
    submit(client, "a")
    assert running() == ["a"]

    client.call("POST", JOBS, job("b", priorityClassName="low"))

    assert running() == ["a"]


@pytest.mark.parametrize(
    "change", [{"metadata": {"labels": {QUEUE_LABEL: "other"}}}, {"spec": {"parallelism": 0}}]
)
def test_a_deactivated_job_stays_so_when_it_is_edited(client, running, change):
    submit(client, "a")
    assert running() == ["a"]
    name = workload_of(client, "a")["metadata"]["name"]
    client.call("PATCH", f"{WORKLOADS}/{name}", {"spec": {"active": False}})
    assert running() == []

    client.call("PATCH", f"{JOBS}/a", change)

    assert running() == []


def test_a_new_toleration_opens_a_tainted_flavor(client, running):
    taints = {"spec": {"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}}
    client.call("PATCH", f"/apis/{API}/resourceflavors/default", taints)
    submit(client, "a")
    assert running() == []

    template = {"spec": {"tolerations": [{"operator": "Exists"}]}}
    client.call("PATCH", f"{JOBS}/a", {"spec": {"template": template}})

    assert running() == ["a"]


def test_a_placement_that_is_edited_while_the_job_waits_reaches_its_pods(client, running):
    submit(client, "a", "b")
    assert running() == ["a"]
    placement = {"nodeSelector": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}]}

    client.call("PATCH", f"{JOBS}/b", {"spec": {"template": {"spec": placement}}})
    client.call("DELETE", f"{JOBS}/a")

    assert running() == ["b"]
    spec = client.call("GET", f"{JOBS}/b")["spec"]["template"]["spec"]
    assert {field: spec.get(field) for field in placement} == placement


@pytest.mark.parametrize("why", ["evicted", "resized"])
def test_a_stopped_job_does_not_keep_its_flavor(client, running, why):
    flavor = f"/apis/{API}/resourceflavors/default"
    spot = {"nodeLabels": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}]}
    client.call("PATCH", flavor, {"spec": spot})
    (made := job("a"))["spec"] |= {"parallelism": 1, "completions": 2}
    before = client.call("POST", JOBS, made)["spec"]["template"]
    assert running() == ["a"]
    assert client.call("GET", f"{JOBS}/a")["spec"]["template"] != before

    if why == "evicted":
        name = workload_of(client, "a")["metadata"]["name"]
        client.call("PATCH", f"{WORKLOADS}/{name}", {"spec": {"active": False}})
    else:
        client.call("PATCH", f"{JOBS}/a", {"spec": {"parallelism": 2}})

    assert running() == []
    assert client.call("GET", f"{JOBS}/a")["spec"]["template"] == before


@pytest.mark.parametrize(
    ("path", "change", "reasons"),
    [
        (CLUSTER_QUEUES, {}, ["Ready", "Ready"]),
        (CLUSTER_QUEUES, {"stopPolicy": "Hold"}, ["Stopped", "ClusterQueueIsInactive"]),
        (LOCAL_QUEUES, {"stopPolicy": "Hold"}, ["Ready", "Stopped"]),
        (
            CLUSTER_QUEUES,
            {"resourceGroups": [group(flavor="absent")]},
            ["FlavorNotFound", "ClusterQueueIsInactive"],
        ),
    ],
)
def test_queues_say_whether_they_are_active(fake, client, path, change, reasons):
    client.call("PATCH", f"{path}/q", {"spec": change})
    fake.advance("1s")

    for queues, reason in zip((CLUSTER_QUEUES, LOCAL_QUEUES), reasons, strict=True):
        active = conditions.find(client.call("GET", f"{queues}/q")["status"], "Active")
        assert (active["status"], active["reason"]) == (str(reason == "Ready"), reason)


def test_a_flavors_missing_topology_closes_its_queue_until_it_is_created(client, running):
    client.call("PATCH", f"/apis/{API}/resourceflavors/default", {"spec": {"topologyName": "t"}})
    submit(client, "a")
    assert running() == []
    active = conditions.find(client.call("GET", f"{CLUSTER_QUEUES}/q")["status"], "Active")
    assert (active["status"], active["reason"]) == ("False", "TopologyNotFound")

    client.call("POST", f"/apis/{API}/topologies", kueue_object("Topology", "t"))

    assert running() == ["a"]


def test_a_queue_that_may_be_multikueues_needs_no_topology(client, running):
    client.call("PATCH", f"/apis/{API}/resourceflavors/default", {"spec": {"topologyName": "t"}})
    checks = {"admissionChecksStrategy": {"admissionChecks": [{"name": "workers"}]}}
    client.call("PATCH", f"{CLUSTER_QUEUES}/q", {"spec": checks})
    submit(client, "a")
    assert running() == ["a"]


@pytest.mark.parametrize("mark", ["prebuilt-workload-name", "elastic-job"])
def test_a_mark_that_is_ignored_is_named(fake, client, mark):
    marked = job("a")
    marked["metadata"]["annotations"] = {f"kueue.x-k8s.io/{mark}": "true"}
    client.call("POST", JOBS, marked)
    fake.advance("1m")

    assert any(mark in note for note in fake.not_modelled)
