import tracemalloc

import pytest

import dist_test
from fake_apiserver import Exit, Hang, Print
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]


def test_every_container_and_attempt_gets_a_file(fake_cluster, cluster, tmp_path):
    fake_cluster.script(container="fetch", outcome=Exit(0, log="fetched"))
    fake_cluster.script(
        container="tensorflow", outcome=[Exit(137, log="first"), Exit(0, log="last")]
    )
    manifest = workloads.with_workers(
        workloads.tf_job(1, restart="ExitCode"),
        initContainers=[{"name": "fetch", "image": "tools"}],
    )
    job = cluster.submit(manifest, log_dir=tmp_path)
    job.wait()
    assert {
        str(log.path.relative_to(tmp_path)): log.path.read_text() for log in job.save_logs()
    } == {
        "worker-0/fetch.0.log": "fetched\n",
        "worker-0/fetch.1.log": "fetched\n",
        "worker-0/tensorflow.0.log": "first\n",
        "worker-0/tensorflow.1.log": "last\n",
    }


def test_logs_are_picked_by_role_index_and_tail(fake_cluster, cluster):
    fake_cluster.script(role="worker", outcome=Exit(0, log="one\ntwo"))
    job = cluster.submit(workloads.tf_job(ps=1))
    job.wait()
    assert job.logs("Worker", 1) == job.logs("demo-worker-1") == "one\ntwo\n"
    assert job.logs("worker", tail=1) == "[worker-0] two\n[worker-1] two\n"
    for wrong, words in [
        ({"role": "wroker"}, "did you mean 'worker'"),
        ({"role": "worker", "index": 2}, "no replica 'worker-2'"),
        ({"container": "tensorflw"}, "did you mean 'tensorflow'"),
        ({"attempt": 1}, "no log of an attempt 1"),
    ]:
        with pytest.raises(dist_test.UsageError, match=words):
            job.logs(**wrong)


def test_a_running_containers_log_is_read_up_to_now(fake_cluster, cluster):
    fake_cluster.script(outcome=Hang(log=Print("tick", every="1m", times=100)))
    job = cluster.submit(workloads.pod())
    for minutes in (3, 6):
        cluster.sleep("3m")
        assert job.logs() == "tick\n" * (minutes + 1)


@pytest.mark.parametrize("is_wall_time", [False, True])
def test_following_merges_replicas_until_the_verdict(fake_cluster, cluster, is_wall_time):
    if is_wall_time:
        fake_cluster.use_wall_time()
    fake_cluster.script(outcome=Exit(0, after=0.4, log=["one", Print("tw\xf6".encode(), at=0.2)]))
    job = cluster.submit(workloads.tf_job(successPolicy="AllWorkers"))
    lines = [str(line) for line in job.follow_logs()]
    assert sorted(lines) == [f"[worker-{n}] {text}" for n in (0, 1) for text in ("one", "tw\xf6")]
    assert lines.index("[worker-1] one") < lines.index("[worker-1] tw\xf6")


def indexed_job(completions, parallelism, **spec):
    return workloads.batch_job(
        completionMode="Indexed", completions=completions, parallelism=parallelism, **spec
    )


def texts_and_gaps(job):
    return [(log.path.read_text(), log.gap) for log in job.save_logs() if log.main]


def test_logs_are_whole_although_the_operator_deletes_every_pod(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="1m", log=[Print("speed 100", at=59)]))
    job = cluster.submit(workloads.pytorch_job(63, runPolicy={"cleanPodPolicy": "All"}))
    assert job.wait().warnings == ()
    assert texts_and_gaps(job) == [("speed 100\n", "")] * 64


@pytest.mark.parametrize(("completions", "parallelism"), [(300, 100), (512, 512)])
def test_logs_are_whole_although_a_ttl_removes_the_job(
    fake_cluster, cluster, completions, parallelism
):
    fake_cluster.script(outcome=Exit(0, after=2, log=[Print("n 1", at=2)]))
    job = cluster.submit(indexed_job(completions, parallelism, ttlSecondsAfterFinished=0))
    assert job.wait().warnings == ()
    assert texts_and_gaps(job) == [("n 1\n", "")] * completions


def test_a_log_past_the_bound_is_followed_once_there_is_room(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="1h", log=[Print("last", at="1h")]), job="late")
    fake_cluster.script(outcome=Exit(0, after="1m", log="first"), job="demo")
    first = cluster.submit(indexed_job(512, 512))
    first.wait_for(lambda progress: progress.phase == "running")
    late = cluster.submit(workloads.batch_job("late", ttlSecondsAfterFinished=0))
    cluster.sleep(30)
    followed = {each.name for each in fake_cluster.requests if each.query.get("follow") == "true"}
    assert len(followed) == 512
    late.wait("2h")
    assert texts_and_gaps(late) == [("last\n", "")]


def test_init_containers_do_not_crowd_out_the_logs_of_the_main_ones(fake_cluster, cluster):
    fake_cluster.script(container="pytorch", outcome=Exit(0, after="1m", log="done"))
    job = cluster.submit(workloads.pytorch_job(529, runPolicy={"ttlSecondsAfterFinished": 60}))
    job.wait()
    cluster.sleep("2m")
    assert texts_and_gaps(job) == [("done\n", "")] * 530


def test_an_empty_log_has_a_file_and_no_gap(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, log=[Print("never", at="1h")]))
    job = cluster.submit(workloads.batch_job(ttlSecondsAfterFinished=0))
    job.wait()
    assert texts_and_gaps(job) == [("", "")]


def test_each_attempt_of_a_crash_loop_is_kept(fake_cluster, cluster):
    fake_cluster.script(outcome=[Exit(int(n < 3), log=f"try {n}") for n in range(4)])
    job = cluster.submit(workloads.pod(restart="OnFailure"))
    job.wait()
    assert texts_and_gaps(job) == [(f"try {n}\n", "") for n in range(4)]


def test_a_long_log_does_not_pass_through_memory(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(1, log=[Print("x" * 9999, times=5000), "the end"]))
    tracemalloc.start()
    try:
        job = cluster.submit(workloads.pod())
        diagnosis = unhappy(job)
        (log,) = job.save_logs()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert log.path.stat().st_size == 50_000_008
    assert peak < 25_000_000
    assert diagnosis.log_tail.endswith("the end")
    assert len(diagnosis.log_tail) < 20_000


def test_logs_that_are_read_in_pieces_keep_their_lines(fake_cluster, cluster):
    line = "größe" * 100
    fake_cluster.script(outcome=Exit(0, log=[Print(line, times=4000)]))
    job = cluster.submit(workloads.tf_job())
    job.wait()
    lines = [f"[worker-{index}] {line}" for index in (0, 1) for _ in range(4000)]
    assert job.logs().splitlines() == lines


def test_an_init_containers_log_takes_one_request_while_its_pod_is_at_work(fake_cluster, cluster):
    fake_cluster.script(container="pytorch", outcome=Exit(0, after="1m"))
    job = cluster.submit(workloads.pytorch_job(1))
    job.wait()
    asked = [each for each in fake_cluster.requests if each.name == "demo-worker-0"]
    assert {each.resource for each in asked} == {"pods/log"}
    assert [each.query["container"] for each in asked].count("init-pytorch") == 1
