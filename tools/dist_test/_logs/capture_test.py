import tracemalloc

import pytest

import dist_test
from dist_test._logs import pool
from fake_apiserver import ApiFault, Exit, Hang, Print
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


def test_streams_are_bounded_and_no_log_is_lost(fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="1m", log="done"))
    job = cluster.submit(workloads.tf_job(35, successPolicy="AllWorkers"))
    job.wait()
    assert [log.path.read_text() for log in job.save_logs()] == ["done\n"] * 35
    followed = {each.name for each in fake_cluster.requests if each.query.get("follow") == "true"}
    assert len(followed) == 32


def test_a_log_that_is_not_followed_is_fetched_as_it_ends(fake_cluster, cluster, monkeypatch):
    monkeypatch.setattr(pool, "_MOST_FOLLOWS", 0)
    fake_cluster.script(outcome=[Exit(int(n < 3), log=f"try {n}") for n in range(4)])
    job = cluster.submit(workloads.pod(restart="OnFailure"))
    job.wait()
    assert [job.logs(attempt=n) for n in range(4)] == [f"try {n}\n" for n in range(4)]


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


def test_logs_that_cannot_be_read_change_no_verdict(fake_cluster, cluster):
    fake_cluster.inject(ApiFault("error", resource="pods/log", times=None))
    job = cluster.submit(workloads.pod())
    assert job.wait().succeeded
    assert job.save_logs() == []
    with pytest.raises(dist_test.ClusterError, match="The log of demo cannot be read"):
        job.logs()


def test_logs_that_cannot_be_written_change_no_verdict(fake_cluster, cluster, tmp_path):
    (not_a_folder := tmp_path / "file").touch()
    fake_cluster.script(outcome=Exit(3, log="the error"))
    job = cluster.submit(workloads.pod(), log_dir=not_a_folder)
    diagnosis = unhappy(job)
    assert (diagnosis.first_failure.exit_code, diagnosis.log_tail) == (3, "the error")
    assert job.save_logs() == []


def test_logs_that_are_read_in_pieces_keep_their_lines(fake_cluster, cluster, monkeypatch):
    monkeypatch.setattr("dist_test._logs.reading._BLOCK", 3)
    fake_cluster.script(outcome=Exit(0, log="größe 1\ngröße 2"))
    job = cluster.submit(workloads.tf_job())
    job.wait()
    lines = [f"[worker-{index}] größe {step}" for index in (0, 1) for step in (1, 2)]
    assert job.logs().splitlines() == lines
