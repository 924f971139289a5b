"""Jobs that are given one folder keep their logs apart."""

import fcntl
import os
from pathlib import Path

import pytest

import dist_test
from dist_test._logs import folders
from fake_apiserver import Exit
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

LOG = "worker-0/tensorflow.0.log"


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def test_the_first_job_has_the_folder_although_another_writes_sooner(
    fake_cluster, cluster, tmp_path
):
    for name in "ab":
        fake_cluster.script(job=name, outcome=Exit(1, log=f"from {name}"))
    first = cluster.submit(
        workloads.tf_job(1, name="a", runPolicy={"suspend": True}), log_dir=tmp_path
    )
    second = cluster.submit(workloads.tf_job(1, name="b"), log_dir=tmp_path)
    assert unhappy(second).log_tail == "from b"
    first.patch({"spec": {"runPolicy": {"suspend": False}}})
    assert unhappy(first).log_tail == "from a"
    assert (first.logs(), second.logs()) == ("from a\n", "from b\n")
    assert [log.path for log in second.save_logs(tmp_path)] == [tmp_path / "others/b" / LOG]
    assert files_in(tmp_path) == {LOG: "from a\n", f"others/b/{LOG}": "from b\n"}


def test_a_resubmission_keeps_the_earlier_logs_and_those_of_companions(fake_cluster, tmp_path):
    for run in "123":
        fake_cluster.script(outcome=Exit(0, log=run))
        with (
            dist_test.connect(fake_cluster.kubeconfig) as cluster,
            cluster.submit([workloads.pod("side"), workloads.tf_job(1)], log_dir=tmp_path) as job,
        ):
            job.wait()
            job.save_logs()
    assert files_in(tmp_path) == {
        f"{folder}{log}": f"{run}\n"
        for run, folder in enumerate(("", "others/demo/", "others/demo_2/"), 1)
        for log in (LOG, "companions/side/side/main.0.log")
    }


def test_companions_of_one_name_have_a_folder_each(cluster, tmp_path):
    beside = [workloads.pod("side"), workloads.batch_job("side")]
    job = cluster.submit([*beside, workloads.tf_job(1)], log_dir=tmp_path)
    job.wait()
    job.save_logs()
    assert {path.name for path in (tmp_path / "companions").iterdir()} == {"side", "side_2"}


def test_saving_replaces_only_the_jobs_own_logs(fake_cluster, cluster, tmp_path):
    jobs = []
    for name in "ab":
        fake_cluster.script(job=name, outcome=Exit(0, log=name))
        jobs.append(cluster.submit(workloads.tf_job(1, name=name)))
    for job in jobs * 2:
        job.wait()
        job.save_logs(tmp_path)
    assert files_in(tmp_path) == {LOG: "a\n", f"others/b/{LOG}": "b\n"}


def test_a_job_that_was_refused_leaves_the_folder_to_the_next(cluster, tmp_path):
    with pytest.raises(dist_test.ManifestError) as _kept_alive:
        cluster.submit(workloads.tf_job(1, unknown=1), log_dir=tmp_path)
    job = cluster.submit(workloads.tf_job(1), log_dir=tmp_path)
    job.wait()
    assert [log.path for log in job.save_logs()] == [tmp_path / LOG]


def test_a_folder_that_another_process_is_taking_is_left_to_it(tmp_path):
    descriptor = os.open(tmp_path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        assert folders.JobFolder(tmp_path, "a=b").locate(Path(LOG)) == Path("others/a_b", LOG)
    finally:
        os.close(descriptor)
