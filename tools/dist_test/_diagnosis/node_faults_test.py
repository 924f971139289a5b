"""The diagnosis of what a node does to a pod: probes, rejections and volumes."""

import pytest

from dist_test import Verdict
from fake_apiserver import Exit, FailProbe, Nodes, Reject, Scenario, SlowStart
from test_support import workloads
from test_support.workloads import unhappy

pytest_plugins = ["dist_test.pytest_plugin"]

PROBE = {"tcpSocket": {"port": 80}}
EIGHT_GPUS = {"resources": {"limits": {"nvidia.com/gpu": 8}}}


def job_with(container, **options):
    return workloads.with_workers(workloads.pytorch_job(**options), container)


def sharing_a_claim(**pod_spec):
    spec = workloads.mounting()
    spec["containers"][0] |= EIGHT_GPUS
    return workloads.template(**spec, **pod_spec)


@pytest.mark.parametrize(
    ("outcome", "probe", "advice"),
    [
        (SlowStart("5m"), "startupProbe", "about 30s to start. Raise its failureThreshold"),
        (SlowStart("5m"), "livenessProbe", "If it needs longer, add a startupProbe"),
        (FailProbe(after="5m", ignore_sigterm=True), "livenessProbe", "30s without an answer"),
    ],
)
def test_a_kill_by_a_probe_is_named_with_the_advice_that_fits(
    fake_cluster, cluster, outcome, probe, advice
):
    fake_cluster.script(role="worker", index=1, outcome=outcome)
    diagnosis = unhappy(cluster.submit(job_with({probe: PROBE})))
    assert (diagnosis.cause, diagnosis.culprit) == ("probe", "worker-1")
    assert f"{probe.removesuffix('Probe').title()} probe failed: dial tcp" in diagnosis.summary
    assert advice in diagnosis.advice[0]


def test_each_kill_of_a_loop_is_put_down_to_the_probe(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=SlowStart("10m"))
    job = job_with({"startupProbe": PROBE | {"failureThreshold": 30}}, restart="OnFailure")
    diagnosis = unhappy(cluster.submit(job), max_restarts=7)
    assert "stopped by the kubelet: Startup probe failed" in diagnosis.summary
    assert "8 times in a row" in diagnosis.summary
    assert "about 5m to start" in diagnosis.advice[0]


def test_a_crash_soon_after_a_kill_is_not_put_down_to_the_probe(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=[FailProbe(), Exit(137)])
    job = job_with({"livenessProbe": PROBE}, restart="OnFailure")
    diagnosis = unhappy(cluster.submit(job), max_restarts=1)
    assert "the last time it was killed by SIGKILL" in diagnosis.summary


def test_a_replica_that_is_never_ready_is_named(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=FailProbe("readiness"))
    diagnosis = unhappy(cluster.submit(job_with({"readinessProbe": PROBE})), "10m")
    assert "worker-1 (container pytorch) is not ready: Readiness probe failed" in diagnosis.summary


def test_a_sidecar_that_never_starts_up_is_named(fake_cluster, cluster):
    fake_cluster.script(container="fuse", outcome=FailProbe("startup"))
    sidecar = {"name": "fuse", "image": "fuse", "restartPolicy": "Always", "startupProbe": PROBE}
    diagnosis = unhappy(cluster.submit(workloads.pod(initContainers=[sidecar])), "10m")
    assert "(container fuse) is not ready: Startup probe failed" in diagnosis.summary


def test_a_slow_start_within_the_probes_patience_passes(fake_cluster, cluster):
    fake_cluster.script(role="worker", outcome=SlowStart("4m"))
    job = job_with({"startupProbe": PROBE | {"failureThreshold": 30}})
    diagnosis = cluster.submit(job).wait()
    assert (diagnosis.verdict, diagnosis.warnings) == (Verdict.SUCCEEDED, ())


def test_a_lost_device_is_the_nodes_fault(fake_cluster, cluster):
    fake_cluster.script(role="worker", index=1, outcome=Reject("nvml: GPU is lost"))
    diagnosis = unhappy(cluster.submit(workloads.pytorch_job()))
    assert (diagnosis.cause, diagnosis.culprit) == ("rejected", "worker-1")
    assert "on node node-0" in diagnosis.summary
    assert "not the job" in diagnosis.advice[0]


@pytest.mark.fake_cluster(Scenario(nodes=[Nodes(cpu=1)]))
def test_a_pod_that_names_too_small_a_node_is_told_to_use_the_scheduler(cluster):
    pod = workloads.pod(nodeName="node-0")
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 2}}
    diagnosis = unhappy(cluster.submit(pod))
    assert "OutOfcpu" in diagnosis.summary
    assert "use a nodeSelector" in diagnosis.advice[0]


def test_a_pod_for_another_system_is_told_to_select_its_nodes(cluster):
    diagnosis = unhappy(cluster.submit(workloads.pod(os={"name": "windows"})))
    assert diagnosis.cause == "rejected"
    assert "kubernetes.io/os" in diagnosis.advice[0]


@pytest.mark.parametrize(
    ("container", "advice"),
    [
        ({"workingDir": "src"}, "`workingDir`"),
        ({"env": [{"name": "KEY", "value": "a\0b"}]}, "binary data"),
        (
            {
                "volumeMounts": [
                    {"name": "conf", "mountPath": "/conf/"},
                    {"name": "conf", "mountPath": "/conf/more/b", "subPath": "a"},
                ]
            },
            "`projected`",
        ),
    ],
)
def test_a_start_error_gets_the_advice_that_fits(cluster, container, advice):
    config = workloads.config_map(a="1")
    volume = {"name": "conf", "configMap": {"name": config["metadata"]["name"]}}
    pod = workloads.pod(containers=[{"name": "main", "image": "a", **container}], volumes=[volume])
    diagnosis = unhappy(cluster.submit([config, pod]))
    assert diagnosis.cause == "start_error"
    assert advice in diagnosis.advice[0]


def test_a_host_name_that_is_too_long_is_not_blamed_on_the_node(cluster):
    job = cluster.submit(workloads.pod(subdomain="s" * 60, setHostnameAsFQDN=True))
    diagnosis = unhappy(job)
    assert (diagnosis.verdict, diagnosis.cause) == (Verdict.STUCK, "sandbox")
    assert "setHostnameAsFQDN" in diagnosis.advice[0]


def replicas_that_must_meet():
    job_set, mpi, volcano = workloads.job_set(), workloads.mpi_job(), workloads.volcano_job()
    job_set["spec"]["replicatedJobs"][0]["template"]["spec"]["template"] = sharing_a_claim()
    mpi["spec"]["mpiReplicaSpecs"]["Worker"]["template"] = sharing_a_claim()
    volcano["spec"]["tasks"][1]["template"] = sharing_a_claim()
    volcano["spec"]["plugins"] = {"svc": []}
    shape = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    indexed = workloads.batch_job(**shape, template=sharing_a_claim(subdomain="peers"))
    spec = sharing_a_claim()["spec"]
    main = spec["containers"][0] | {"name": "pytorch"}
    pytorch = workloads.with_workers(workloads.pytorch_job(), main, volumes=spec["volumes"])
    return [pytorch, job_set, mpi, volcano, indexed]


@pytest.mark.parametrize("job", replicas_that_must_meet(), ids=lambda job: job["apiVersion"])
def test_replicas_on_several_nodes_cannot_share_a_disk(cluster, job):
    diagnosis = unhappy(cluster.submit([workloads.claim(), job]), "10m")
    assert diagnosis.cause == "volume"
    assert "Multi-Attach error" in diagnosis.summary
    assert "ReadWriteMany" in diagnosis.advice[0]


def test_pods_that_do_not_meet_take_turns_with_a_disk(cluster):
    job = workloads.batch_job(completions=2, parallelism=2, template=sharing_a_claim())
    diagnosis = cluster.submit([workloads.claim(), job]).wait()
    (warning,) = diagnosis.warnings
    assert "could not start (FailedAttachVolume)" in warning
