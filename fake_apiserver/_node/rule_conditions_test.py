"""Rules that span a launcher's retries: one count for all, and conditions on the pod."""

import pytest

from fake_apiserver import Exit, Hang, OOMKill, Reject, Rule, Run
from test_support import pod_rig, training_jobs, workloads


def ends_of_pods(rig, *mains):
    for number, main in enumerate(mains):
        rig.add_pod(f"try-{number}", main)
        rig.fake.advance(1)
    return [rig.status(f"try-{number}")["phase"] for number in range(len(mains))]


def limited(**limits):
    return {"resources": {"limits": limits}}


@pytest.mark.parametrize("fault", [OOMKill(times=2), Reject(times=2)])
@pytest.mark.parametrize(("count_by", "third"), [("rule", "Complete"), ("replica", "Failed")])
def test_a_count_by_rule_goes_on_in_the_next_job(fault, count_by, third):
    with pod_rig.start(Rule(outcome=fault, count_by=count_by)) as rig:
        bench, verdicts = training_jobs.Bench(rig.fake), []
        for name in "abc":
            bench.create(workloads.batch_job(name, backoffLimit=0))
            rig.fake.advance("1m")
            job = rig.client.call("GET", f"/apis/batch/v1/namespaces/default/jobs/{name}")
            verdicts.append(job["status"]["conditions"][-1]["type"])
        assert verdicts == ["Failed", "Failed", third]
        assert rig.fake.unmatched_rules == []


def test_a_count_by_rule_deals_its_outcomes_to_containers_that_run_already():
    with pod_rig.start(Rule(outcome=Hang())) as rig:
        for name in "abc":
            rig.add_pod(name)
        rig.fake.script(outcome=[Exit(3), Exit(0), Run()], count_by="rule")
        rig.fake.advance(1)
        assert rig.phases() == {"a": "Failed", "b": "Succeeded", "c": "Running"}


@pytest.mark.parametrize(
    ("script", "count_by", "pods", "missed"),
    [
        ([Exit(0), OOMKill()], "rule", 1, "2, for which it scripts OOMKill"),
        ([OOMKill(times=2), Reject()], "rule", 2, "3, for which it scripts Reject"),
        ([Exit(0), OOMKill()], "rule", 2, None),
        ([Exit(0), OOMKill()], "replica", 2, "2, for which it scripts OOMKill"),
        ([Exit(1), OOMKill()], "replica", 1, None),
        ([OOMKill(times=5), Exit(0)], "rule", 1, None),
        ([OOMKill()], "rule", 1, None),
    ],
)
def test_a_count_must_reach_the_first_fault_and_one_by_rule_each(script, count_by, pods, missed):
    rule = Rule(outcome=script, count_by=count_by)
    with pod_rig.start(rule) as rig:
        ends_of_pods(rig, *[{}] * pods)
        assert rig.fake.unmatched_rules == ([rule] if missed else [])
        said = [f"the rule for every pod never came to attempt {missed}"] if missed else []
        assert rig.fake.why_rules_are_unmatched == said


def test_a_bound_compares_quantities_and_no_limit_is_no_low_one():
    with pod_rig.start(Rule(limits={"memory": "<8Gi"}, outcome=OOMKill())) as rig:
        mains = [*(limited(memory=each) for each in ("4Gi", "8G", "8192Mi")), {}]
        assert ends_of_pods(rig, *mains) == ["Failed", "Failed", "Succeeded", "Succeeded"]


@pytest.mark.parametrize("bounds", [{"limits": {"nvidia.com/gpu": 0}}, {"requests": {"cpu": "<1"}}])
def test_no_request_and_no_device_count_as_zero(bounds):
    with pod_rig.start(Rule(**bounds, outcome=Exit(1))) as rig:
        rich = limited(cpu="1", **{"nvidia.com/gpu": "1"})
        assert ends_of_pods(rig, {}, rich) == ["Failed", "Succeeded"]


def test_a_predicate_picks_pods_and_cannot_change_them():
    def is_fresh(pod):
        return "--resume" not in pod["spec"]["containers"].pop().get("args", ())

    with pod_rig.start(Rule(when=is_fresh, outcome=Exit(1))) as rig:
        assert ends_of_pods(rig, {}, {"args": ["--resume"]}) == ["Failed", "Succeeded"]


def test_a_predicate_that_raises_stops_the_container_and_says_why():
    def is_large(pod):
        return pod["metadata"]["labels"]["size"] == "large"

    with pod_rig.start(Rule(when=is_large, outcome=Exit(1))) as rig:
        rig.add_pod()
        message = rig.container_status()["state"]["waiting"]["message"]
        assert message == "in a scenario, the rule for when=is_large raised KeyError('labels')"
        assert rig.fake.why_rules_are_unmatched == [message.removeprefix("in a scenario, ")]


def test_a_condition_that_never_holds_leaves_its_rule_unmatched():
    rule = Rule(limits={"memory": "<1Gi"}, outcome=OOMKill())
    with pod_rig.start(rule) as rig:
        assert ends_of_pods(rig, limited(memory="2Gi")) == ["Succeeded"]
        assert rig.fake.unmatched_rules == [rule]
