import contextlib

import pytest

import dist_test
from fake_apiserver import Exit, Hang, Nodes, Queue, Rule, Scenario
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

API = "kueue.x-k8s.io/v1beta2"
PODS = "/api/v1/namespaces/default/pods"
KINDS = {
    "Job": workloads.batch_job,
    "PyTorchJob": workloads.pytorch_job,
    "JobSet": workloads.job_set,
    "TrainJob": workloads.train_job,
    "MPIJob": workloads.mpi_job,
    "RayJob": lambda: workloads.ray_job(shutdownAfterJobFinishes=True),
}
FOR_EVER = Scenario(rules=[Rule(outcome=Hang())])
PLACEMENT = ("nodeSelector", "tolerations")


def queued(job, queue="q", **labels):
    marks = {"queue-name": queue, **labels}
    job["metadata"]["labels"] = {
        f"kueue.x-k8s.io/{k.replace('_', '-')}": v for k, v in marks.items()
    }
    return job


def create(cluster, kind, name, **fields):
    scope = "/namespaces/default" * (kind == "LocalQueue")
    plural = f"{kind.lower()}{'es' if kind.endswith('s') else 's'}"
    obj = {"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields}
    cluster.request("POST", f"/apis/{API}{scope}/{plural}", obj)


def describe(cluster, name="q", cpu=4, flavors=("any",), limits=None, **spec):
    quota = [{"name": "cpu", "nominalQuota": cpu, **(limits or {})}]
    group = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": f, "resources": quota} for f in flavors],
    }
    create(
        cluster,
        "ClusterQueue",
        name,
        spec={"namespaceSelector": {}, "resourceGroups": [group], **spec},
    )
    create(cluster, "LocalQueue", name, spec={"clusterQueue": name})


def submit(cluster, name, cpu, queue="q", **labels):
    job = queued(workloads.batch_job(name), queue, **labels)
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": cpu}}
    submitted = cluster.submit(job)
    cluster.sleep(2)
    return submitted


def running(cluster):
    return sorted(
        pod["metadata"]["labels"]["job-name"] for pod in cluster.request("GET", PODS)["items"]
    )


@pytest.fixture
def kueue(cluster):
    create(cluster, "ResourceFlavor", "any")
    create(cluster, "WorkloadPriorityClass", "high", value=100)
    return cluster


def test_with_no_queue_described_a_job_is_admitted_with_a_note(cluster):
    job = queued(workloads.batch_job(suspend=True))
    assert "q is taken to exist" in cluster.submit(job).wait().warnings[0]


@pytest.mark.fake_cluster(Scenario(queues=[Queue("q", full_for="2h")]))
class TestAQueueThatIsFull:
    @pytest.mark.parametrize("kind", KINDS)
    def test_holds_a_job_for_that_long(self, cluster, kind):
        began, job = cluster.now(), cluster.submit(queued(KINDS[kind]()))
        with pytest.raises(dist_test.JobError, match="insufficient unused quota"):
            job.wait(queue_timeout="1h")
        assert job.wait("3h").verdict == "succeeded"
        assert 0 <= cluster.now() - began - 2 * 3600 < 60

    def test_is_the_only_queue(self, cluster):
        with pytest.raises(dist_test.JobError, match="LocalQueue other doesn't exist"):
            cluster.submit(queued(workloads.batch_job(), "other")).wait()

    def test_says_so_if_a_job_passes_it_by(self, cluster):
        assert "no label" in cluster.submit(workloads.batch_job()).wait().warnings[0]


@pytest.mark.fake_cluster(Scenario(queues=[Queue("q", preempt_after="10m", back_after="5m")]))
@pytest.mark.parametrize("kind", KINDS)
def test_a_preempted_job_starts_again(fake_cluster, cluster, kind):
    role = {"MPIJob": "launcher", "RayJob": "submitter"}.get(kind)
    fake_cluster.script(role=role, outcome=Exit(0, after="20m"))
    began = cluster.now()
    assert cluster.submit(queued(KINDS[kind]())).wait().verdict == "succeeded"
    assert 0 <= cluster.now() - began - 35 * 60 < 60


@pytest.mark.fake_cluster(FOR_EVER)
class TestQuota:
    @pytest.mark.parametrize(
        ("strategy", "admitted"), [("BestEffortFIFO", "ac"), ("StrictFIFO", "a")]
    )
    def test_who_may_overtake(self, kueue, strategy, admitted):
        describe(kueue, queueingStrategy=strategy)
        first, *_ = [submit(kueue, name, cpu) for name, cpu in zip("abc", (3, 3, 1), strict=True)]
        assert running(kueue) == list(admitted)
        first.delete()
        kueue.sleep(2)
        assert running(kueue) == ["b", "c"]

    @pytest.mark.parametrize(
        ("ours", "theirs", "most"),
        [({}, {}, 8), ({"borrowingLimit": 1}, {}, 5), ({}, {"lendingLimit": 2}, 6)],
    )
    def test_borrowing(self, kueue, ours, theirs, most):
        describe(kueue, cohortName="all", limits=ours)
        describe(kueue, "idle", cohortName="all", limits=theirs)
        with pytest.raises(dist_test.JobError, match=rf"maximum capacity \({most}\)"):
            submit(kueue, "large", most + 1).wait(10)
        submit(kueue, "a", most)
        assert running(kueue) == ["a"]

    @pytest.mark.parametrize(("policy", "admitted"), [("Any", "ac"), ("Never", "ab")])
    def test_a_lender_reclaims_no_more_than_it_needs(self, kueue, policy, admitted):
        describe(kueue, cohortName="all")
        describe(kueue, "lender", cohortName="all", preemption={"reclaimWithinCohort": policy})
        for name, queue in zip("abc", ("q", "q", "lender"), strict=True):
            submit(kueue, name, 4, queue)
        assert running(kueue) == list(admitted)

    def test_priority_preempts_the_newest(self, kueue):
        describe(kueue, preemption={"withinClusterQueue": "LowerPriority"})
        for name in "abc":
            submit(kueue, name, 2)
        submit(kueue, "urgent", 2, priority_class="high")
        assert running(kueue) == ["a", "urgent"]

    def test_the_next_flavor_takes_the_overflow_and_places_the_pods(self, kueue):
        create(kueue, "ResourceFlavor", "spot", spec={"nodeLabels": {"pool": "spot"}})
        describe(kueue, flavors=("any", "spot"))
        for name in "ab":
            submit(kueue, name, 3)
        selectors = [pod["spec"].get("nodeSelector") for pod in kueue.request("GET", PODS)["items"]]
        assert selectors == [None, {"pool": "spot"}]

    @pytest.mark.parametrize(("key", "flavor"), [("gpu", "h100"), ("zone", "a100")])
    def test_node_affinity_rules_out_a_flavor_by_the_labels_it_sets(self, kueue, key, flavor):
        for name in ("a100", "h100"):
            create(kueue, "ResourceFlavor", name, spec={"nodeLabels": {"gpu": name}})
        describe(kueue, flavors=("a100", "h100"))
        terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": ["h100"]}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        template = workloads.template(affinity={"nodeAffinity": required})
        template["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 1}}
        kueue.submit(queued(workloads.batch_job(template=template)))
        kueue.sleep(2)
        (pod,) = kueue.request("GET", PODS)["items"]
        assert (pod["spec"]["nodeSelector"], pod["status"]["phase"]) == ({"gpu": flavor}, "Running")


@pytest.mark.parametrize(
    ("defaults", "overhead", "said"),
    [
        ({"memory": "1Gi"}, {}, "resource memory unavailable"),
        ({}, {"cpu": 2}, r"request \(5\) > maximum capacity"),
        ({"cpu": 9}, {"cpu": 1}, None),
    ],
)
def test_quota_counts_a_limit_ranges_defaults_and_the_overhead(kueue, defaults, overhead, said):
    describe(kueue)
    limits = {"limits": [{"type": "Container", "defaultRequest": defaults}]}
    named = {"metadata": {"name": "a"}}
    kueue.request("POST", "/api/v1/namespaces/default/limitranges", named | {"spec": limits})
    runtime = named | {"handler": "kata", "overhead": {"podFixed": overhead}}
    kueue.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime)
    template = workloads.template(runtimeClassName="a")
    template["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 3}}
    job = kueue.submit(queued(workloads.batch_job(template=template)))
    with pytest.raises(dist_test.JobError, match=said) if said else contextlib.nullcontext():
        job.wait("10m")


def test_a_bare_pod_is_told_that_its_queue_does_not_hold_it(kueue):
    describe(kueue)
    assert "does not queue a bare pod" in str(kueue.submit(queued(workloads.pod())).wait().warnings)
    job = workloads.batch_job(template=queued(workloads.template() | {"metadata": {}}))
    assert not kueue.submit(queued(job)).wait().warnings


def test_a_queue_that_lacks_its_flavor_is_inactive(cluster):
    describe(cluster)
    with pytest.raises(dist_test.JobError, match="missing ResourceFlavor any"):
        submit(cluster, "a", 1).wait(10)


@pytest.mark.fake_cluster(Scenario(nodes=[Nodes(cpu=1)]))
def test_a_job_whose_pods_do_not_get_ready_is_requeued(kueue):
    describe(kueue)
    submit(kueue, "a", 2)
    seen = []
    for wait in ("29m", "90s", "1m"):
        kueue.sleep(wait)
        seen.append(running(kueue))
    assert seen == [["a"], [], ["a"]]


def test_a_verdict_names_what_the_job_or_its_queue_asked_for_in_vain(cluster):
    for flavor in ("a", "b"):
        create(cluster, "ResourceFlavor", flavor)
    create(cluster, "Cohort", "all", spec={"parentName": "root"})
    choice = {"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}
    describe(cluster, flavors="ab", cohortName="all", **choice)
    warnings = " ".join(submit(cluster, "timed", 1, max_exec_time_seconds="60").wait().warnings)
    for word in ("max-exec-time-seconds", "flavorFungibility", "Cohort object"):
        assert word in warnings


def with_edited_selector(job, selector):
    """Returns the job as a user who wants its pods elsewhere would rewrite it."""
    if job["kind"] == "TrainJob":
        pod = {"template": {"spec": {"template": {"spec": {"nodeSelector": selector}}}}}
        runtime = {"template": {"spec": {"replicatedJobs": [{"name": "node", **pod}]}}}
        job["spec"]["runtimePatches"].insert(
            0, {"manager": "a.io/b", "trainingRuntimeSpec": runtime}
        )
        return job
    unread = [job["spec"]]
    for part in unread:
        if isinstance(part, dict) and "containers" in part:
            part["nodeSelector"] = part.get("nodeSelector", {}) | selector
        elif isinstance(part, dict | list):
            unread += part.values() if isinstance(part, dict) else part
    return job


@pytest.mark.fake_cluster(
    Scenario(
        queues=[Queue("q", preempt_after="10m", back_after="5m")], rules=[Rule(outcome=Hang())]
    )
)
@pytest.mark.parametrize("kind", ["Job", "PyTorchJob", "JobSet", "TrainJob", "MPIJob"])
def test_a_selector_that_is_edited_after_an_eviction_reaches_the_pods(fake_cluster, cluster, kind):
    manifest = queued(KINDS[kind]())
    job = cluster.submit(manifest)
    fake_cluster.advance("12m")
    prefix = f"/apis/{manifest['apiVersion']}/namespaces/default"
    path, selector = f"{prefix}/{kind.lower()}s/{job.name}", {"kubernetes.io/os": "linux"}

    cluster.request("PUT", path, with_edited_selector(cluster.request("GET", path), selector))
    fake_cluster.advance("6m")

    pods = cluster.request("GET", PODS)["items"]
    assert pods
    assert all(pod["spec"].get("nodeSelector") == selector for pod in pods)


@pytest.mark.fake_cluster(FOR_EVER)
@pytest.mark.parametrize(
    ("kind", "second"),
    [("JobSet", "own"), ("TrainJob", "own"), ("MPIJob", "own"), ("MPIJob", "any"), ("Job", "any")],
)
def test_only_a_jobsets_pods_keep_the_flavor_that_they_were_evicted_from(kueue, kind, second):
    """JobSet's controller merges the new placement into that of its Jobs."""
    for name in ("spot", "own"):
        spec = {"nodeLabels": {name: "yes"}, "tolerations": [{"key": name, "operator": "Exists"}]}
        create(kueue, "ResourceFlavor", name, spec=spec)
    path = f"/apis/{API}/clusterqueues/q"

    def offer(flavor, policy):
        quota = {"name": flavor, "resources": [{"name": "pods", "nominalQuota": 9}]}
        groups = [{"coveredResources": ["pods"], "flavors": [quota]}]
        kueue.request("PATCH", path, {"spec": {"resourceGroups": groups, "stopPolicy": policy}})
        kueue.sleep("1m")
        specs = [pod["spec"] for pod in kueue.request("GET", PODS)["items"]]
        return {tuple("spot" in str(spec.get(key)) for key in PLACEMENT) for spec in specs}

    describe(kueue, stopPolicy="Hold")
    kueue.submit(queued(KINDS[kind]()))
    assert offer("spot", "None") == {(True, True)}
    assert offer("spot", "HoldAndDrain") == set()
    is_kept = kind in ("JobSet", "TrainJob")
    assert offer(second, "None") == {(is_kept, is_kept)}


def test_a_priority_class_that_is_missing_is_named_until_it_is_made(kueue):
    describe(kueue, cpu=1)
    job = submit(kueue, "a", 2, priority_class="urgent")
    found = workloads.unhappy(job, timeout="10m")
    assert 'WorkloadPriorityClass "urgent" not found' in found.summary
    assert "workloadpriorityclasses" in "".join(found.advice)
    assert "timeout" not in "".join(found.advice)

    create(kueue, "WorkloadPriorityClass", "urgent", value=1)

    assert "urgent" not in workloads.unhappy(job, timeout="10m").summary
