import pytest

from fake_apiserver import Exit, Hang, Nodes, Rule
from test_support import constraints, pod_rig, training_jobs

FLAVOURS = pytest.mark.parametrize("flavour", ["volcano", "scheduler-plugins"])


def job(name="demo", workers=3, **scheduling):
    policy = {"schedulingPolicy": scheduling}
    obj = training_jobs.job("TFJob", {"Worker": workers}, name=name, runPolicy=policy)
    (container,) = training_jobs.role_of(obj, "Worker")["template"]["spec"]["containers"]
    container["resources"] = {"requests": {"cpu": "2"}}
    return obj


def placed(rig):
    return sorted(name for name, pod in rig.pods().items() if "nodeName" in pod["spec"])


@pytest.mark.parametrize(
    ("flavour", "phase", "message"),
    [
        (
            "volcano",
            "Inqueue",
            "10/3 tasks in gang unschedulable: pod group is not ready, 10 minAvailable, 3 Pending",
        ),
        ("scheduler-plugins", "Pending", "current pods number: 3, minMember of group: 10"),
    ],
)
def test_a_gang_that_can_never_be_whole_runs_once_it_is_patched(flavour, phase, message):
    with pod_rig.start(gang_scheduler=flavour) as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job(minAvailable=10))
        rig.fake.advance("10m")
        assert (bench.conditions("tfjobs/demo"), placed(rig)) == (["Created"], [])
        assert bench.get(f"{flavour}/demo")["status"]["phase"] == phase
        assert message in rig.condition("PodScheduled", "demo-worker-0")["message"]

        patch = {"spec": {"runPolicy": {"schedulingPolicy": {"minAvailable": 3}}}}
        bench.write("PATCH", "tfjobs/demo", patch)
        status = bench.get(f"{flavour}/demo")["status"]
        assert (status["phase"], status["running"]) == ("Running", 3)
        rig.fake.advance(1)
        assert bench.conditions("tfjobs/demo")[-1] == "Succeeded"


@FLAVOURS
def test_a_gang_takes_no_room_unless_all_of_it_fits(flavour):
    # Six CPUs in all, which is enough to be admitted, but no node holds two replicas.
    with pod_rig.start(gang_scheduler=flavour, nodes=[Nodes(count=2, cpu=3)]) as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job())
        rig.fake.advance(5)
        assert (len(rig.pods()), placed(rig)) == (3, [])
        assert "2 Insufficient cpu" in rig.condition("PodScheduled", "demo-worker-0")["message"]
        rig.add_pod(main={"resources": {"requests": {"cpu": "3"}}})
        assert placed(rig) == ["p"]


@FLAVOURS
def test_gangs_take_turns(flavour):
    rule = Rule(outcome=Exit(after="1h"))
    with pod_rig.start(rule, gang_scheduler=flavour, nodes=[Nodes(cpu=8)]) as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job("a"))
        bench.create(job("b"))
        rig.fake.advance("59m")
        assert placed(rig) == ["a-worker-0", "a-worker-1", "a-worker-2"]
        rig.fake.advance("1m")
        assert bench.conditions("tfjobs/a")[-1] == "Succeeded"
        assert bench.get("tfjobs/b")["status"]["replicaStatuses"]["Worker"] == {"active": 3}


@FLAVOURS
def test_pods_beyond_the_minimum_are_placed_as_far_as_they_fit(flavour):
    with pod_rig.start(gang_scheduler=flavour, nodes=[Nodes(cpu=4)]) as rig:
        training_jobs.Bench(rig.fake).create(job(minAvailable=2))
        assert placed(rig) == ["demo-worker-0", "demo-worker-1"]


@FLAVOURS
@pytest.mark.parametrize(
    ("nodes", "hosts"), [([Nodes(count=2)], 0), ([Nodes(count=3)], 3), ([], 3)]
)
def test_the_pods_of_a_gang_keep_apart_or_do_not_start(flavour, nodes, hosts):
    obj = job()
    template = training_jobs.role_of(obj, "Worker")["template"]
    template["metadata"] = {"labels": {"app": "w"}}
    template["spec"] |= constraints.apart(constraints.term("w"))
    with pod_rig.start(gang_scheduler=flavour, nodes=nodes) as rig:
        training_jobs.Bench(rig.fake).create(obj)
        assert len({rig.pods()[name]["spec"]["nodeName"] for name in placed(rig)}) == hosts


@FLAVOURS
def test_a_pod_of_a_gang_can_seek_one_that_is_tried_after_it(flavour):
    obj = training_jobs.job("TFJob", {"Chief": 1, "Worker": 1})
    training_jobs.role_of(obj, "Worker")["template"]["metadata"] = {"labels": {"app": "w"}}
    training_jobs.role_of(obj, "Chief")["template"]["spec"] |= constraints.near(
        constraints.term("w")
    )
    with pod_rig.start(gang_scheduler=flavour, nodes=[Nodes(count=3)]) as rig:
        training_jobs.Bench(rig.fake).create(obj)
        chief, worker = (pod["spec"]["nodeName"] for pod in rig.pods().values())
        assert chief == worker


def add_tasks(rig, members, minimums, **replicas):
    group = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    for task, count in replicas.items():
        marks = {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task}
        for index in range(count):
            rig.add_pod(
                f"g-{task}-{index}",
                main={"resources": {"requests": {"cpu": "9" if task == "huge" else "1"}}},
                metadata={"annotations": marks},
                schedulerName="volcano",
            )
    group |= {"metadata": {"name": "g"}, "spec": {"minMember": members, "minTaskMember": minimums}}
    rig.client.call("POST", f"/apis/{group['apiVersion']}/namespaces/default/podgroups", group)
    rig.fake.advance(5)


@pytest.mark.parametrize(
    ("members", "minimums", "replicas", "expected"),
    [
        (2, {"huge": 1, "a": 1}, {"huge": 1, "a": 3}, []),
        (2, {"absent": 1, "a": 1}, {"a": 3}, []),
        (2, {"absent": 0, "a": 2}, {"a": 2}, ["g-a-0", "g-a-1"]),
        # They add up to more than minMember, and so do not count.
        (2, {"huge": 1, "a": 2}, {"huge": 1, "a": 2}, ["g-a-0", "g-a-1"]),
        # The tasks take turns, which may or may not give each its minimum.
        (4, {"a": 2, "b": 2}, {"a": 4, "b": 2}, ["g-a-0", "g-a-1", "g-b-0", "g-b-1"]),
        (4, {"a": 1, "b": 3}, {"a": 3, "b": 3}, []),
    ],
)
def test_volcano_wants_the_minimum_of_each_task(members, minimums, replicas, expected):
    rule = Rule(outcome=Exit(after="1h"))
    with pod_rig.start(rule, gang_scheduler="volcano", nodes=[Nodes(cpu=4)]) as rig:
        add_tasks(rig, members, minimums, **replicas)
        assert placed(rig) == expected
        status = training_jobs.Bench(rig.fake).get("volcano/g")["status"]
        said = status["phase"], status["conditions"][-1]["type"]
        assert said == (("Running", "Scheduled") if expected else ("Inqueue", "Unschedulable"))


def test_a_gang_starts_once_its_missing_task_comes():
    with pod_rig.start(gang_scheduler="volcano") as rig:
        add_tasks(rig, 2, {"a": 1, "b": 1}, a=2)
        assert placed(rig) == []
        marks = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
        marks["labels"] = {"volcano.sh/task-spec": "b"}
        rig.add_pod("late", metadata=marks, schedulerName="volcano")
        assert placed(rig) == ["g-a-0", "g-a-1", "late"]


def add_member(rig, flavour, name, task="a"):
    labels = {"scheduling.x-k8s.io/pod-group": "g", "volcano.sh/task-spec": task}
    marks = {"labels": labels, "annotations": {"scheduling.k8s.io/group-name": "g"}}
    rig.add_pod(name, metadata=marks, schedulerName=flavour)
    rig.fake.advance(2)


def add_group(rig, flavour, **spec):
    version = {
        "volcano": "scheduling.volcano.sh/v1beta1",
        "scheduler-plugins": "scheduling.x-k8s.io/v1alpha1",
    }[flavour]
    group = {"apiVersion": version, "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}
    rig.client.call("POST", f"/apis/{version}/namespaces/default/podgroups", group)


@pytest.mark.parametrize(
    ("flavour", "end", "refusal"),
    [
        ("volcano", "fails", "2/3 tasks in gang unschedulable: pod group is not ready, 1 Pending"),
        ("volcano", "is deleted", "1 Pending, 2 Releasing, 2 minAvailable"),
        ("volcano", "succeeds", None),
        ("scheduler-plugins", "fails", "current pods number: 1, minMember of group: 2"),
        ("scheduler-plugins", "is deleted", None),
        ("scheduler-plugins", "succeeds", "current pods number: 1, minMember of group: 2"),
    ],
)
def test_which_pods_still_count_towards_the_minimum(flavour, end, refusal):
    with pod_rig.start(Rule(outcome=Hang(ignore_sigterm=True)), gang_scheduler=flavour) as rig:
        add_group(rig, flavour, minMember=2)
        for name in "ab":
            add_member(rig, flavour, name)
        for name in "ab":
            if end == "is deleted":
                rig.delete_pod(name)
            else:
                rig.fake.end_container("default", name, int(end == "fails"))

        add_member(rig, flavour, "c")

        assert placed(rig) == (["a", "b"] if refusal else ["a", "b", "c"])
        assert (refusal or "") in rig.condition("PodScheduled", "c").get("message", "")
        add_member(rig, flavour, "d")
        assert placed(rig) == ["a", "b", "c", "d"]


def test_a_failed_pod_does_not_count_for_its_task():
    with pod_rig.start(Rule(outcome=Hang()), gang_scheduler="volcano") as rig:
        add_group(rig, "volcano", minMember=2, minTaskMember={"a": 1, "b": 1})
        add_member(rig, "volcano", "a-0")
        add_member(rig, "volcano", "b-0", task="b")
        rig.fake.end_container("default", "b-0", 1)
        add_member(rig, "volcano", "a-1")
        assert placed(rig) == ["a-0", "b-0"]
        add_member(rig, "volcano", "b-1", task="b")
        assert placed(rig) == ["a-0", "a-1", "b-0", "b-1"]


def test_a_volcano_queue_is_said_to_be_ignored():
    with pod_rig.start(gang_scheduler="volcano", nodes=[Nodes()]) as rig:
        training_jobs.Bench(rig.fake).create(job(queue="research"))
        assert rig.events("demo-worker-0")[1].endswith("regard to the queue of its PodGroup")


def test_a_volcano_group_that_is_not_admitted_is_the_only_one_to_say_so():
    with pod_rig.start(gang_scheduler="volcano", nodes=[Nodes(cpu=4)]) as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job())
        rig.fake.advance(5)
        status = bench.get("volcano/demo")["status"]
        (condition,) = status["conditions"]
        assert (status["phase"], condition["reason"]) == ("Pending", "NotEnoughResources")
        assert bench.events("Unschedulable") == [condition["message"]]
        assert not rig.pods()


def test_volcano_counts_the_pods_that_would_fit():
    with pod_rig.start(gang_scheduler="volcano", nodes=[Nodes(count=2, cpu=3)]) as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job())
        rig.fake.advance(5)
        assert bench.get("volcano/demo")["status"]["conditions"][-1]["message"] == (
            "1/3 tasks in gang unschedulable: pod group is not ready, 3 Pending, 3 minAvailable; "
            "Pending: 1 Unschedulable, 2 Schedulable"
        )


def test_a_gang_that_starts_at_once_leaves_no_warnings():
    with pod_rig.start(gang_scheduler="volcano") as rig:
        bench = training_jobs.Bench(rig.fake)
        bench.create(job())
        rig.fake.advance(5)
        assert bench.events("FailedScheduling") == bench.events("Unschedulable") == []


def test_a_pod_waits_for_a_group_that_does_not_exist():
    with pod_rig.start(gang_scheduler="volcano") as rig:
        marks = {"annotations": {"scheduling.k8s.io/group-name": "absent"}}
        rig.add_pod(metadata=marks, schedulerName="volcano")
        rig.add_pod("loner", schedulerName="volcano")
        rig.fake.advance(1)
        assert "PodGroup not found" in rig.condition("PodScheduled")["message"]
        assert placed(rig) == ["loner"]
