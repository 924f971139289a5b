"""The embedded cluster runs no Volcano jobs, so the test plays their controller."""

import pytest

import dist_test
from examples.other_kind import volcano_job
from fake_apiserver import Exit
from test_support import hand_played, workloads

pytest_plugins = ["dist_test.pytest_plugin"]

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
MANIFEST = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "demo"}}
LABELS = {
    "volcano.sh/job-name": "demo",
    "volcano.sh/task-spec": "worker",
    "volcano.sh/task-index": "1",
}


def test_a_described_kind_gets_the_whole_diagnosis(fake_cluster):
    fake_cluster.script(outcome=Exit(3, log="broken"))
    with dist_test.connect(fake_cluster.kubeconfig, kinds=[volcano_job.VOLCANO_JOB]) as cluster:
        controller = hand_played.Stage(cluster)
        cluster.request("POST", CRDS, hand_played.definition(MANIFEST["apiVersion"], "Job"))
        job = cluster.submit(MANIFEST)
        controller.create_pod(workloads.pod("demo-worker-1", LABELS), job)
        cluster.sleep("1m")
        controller.set_status(controller.path_of(job), state={"phase": "Failed"})

        with pytest.raises(dist_test.JobFailed, match=r"worker-1 .* exit code 3"):
            job.wait()
        assert cluster.job("job/demo").logs("worker", 1) == "broken\n"
        job.delete()
        assert controller.names("pods") == []
