"""What a Job does over time. Its answers are compared with the real ones in e2e/conformance."""

import itertools

import pytest

import fake_apiserver
from fake_apiserver import Exit, Hang
from fake_apiserver._machinery import objects
from test_support import training_jobs


@pytest.fixture
def bench():
    with fake_apiserver.FakeCluster(simulated_time=True, operator=False) as fake:
        yield training_jobs.Bench(fake)


def _job(**spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "trainer"}]}
    return {"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {"spec": pod}, **spec}}


def test_the_pause_after_a_failure_doubles_up_to_ten_minutes(bench):
    bench.fake.script(outcome=Exit(1, after=5))
    bench.create(_job(backoffLimit=7))
    bench.fake.advance("1h")
    pods = bench.get("pods")["items"]
    times = sorted(objects.parse_time(pod["metadata"]["creationTimestamp"]) for pod in pods)
    pauses = [later - earlier - 5 for earlier, later in itertools.pairwise(times)]
    assert pauses == [10, 20, 40, 80, 160, 320, 600]
    assert bench.conditions("jobs/j") == ["FailureTarget", "Failed"]


def test_resuming_starts_the_deadline_anew(bench):
    bench.fake.script(outcome=Hang())
    bench.create(_job(activeDeadlineSeconds=60))
    bench.write("PATCH", "jobs/j", {"spec": {"suspend": True}})
    bench.fake.advance("1h")
    bench.write("PATCH", "jobs/j", {"spec": {"suspend": False}})
    bench.fake.advance(59)
    assert bench.conditions("jobs/j") == ["!Suspended"]
    bench.fake.advance(1)
    assert bench.last_condition("jobs/j")[0] == "DeadlineExceeded"


def test_a_job_larger_than_one_burst(bench):
    bench.create(_job(completionMode="Indexed", completions=510, parallelism=510))
    assert bench.get("jobs/j")["status"]["active"] == 510
