"""What `dist-test run --fake` says of a job's placement, where it fails and where it passes."""

import json
from xml.etree import ElementTree

import pytest

from dist_test._cli import main
from dist_test._diagnosis import obstacles
from test_support import constraints, training_jobs
from test_support.constraints import apart, mounting, near, spread, term

SOLE_CLAIM = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "checkpoints"},
    "spec": constraints.claim("ReadWriteOncePod"),
}
DEVICES = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]}
DISCLAIMER = "dist-test's scheduler placed a pod without regard to its resourceClaims."


def job(**spec):
    obj = training_jobs.job("PyTorchJob", {"Worker": 3})
    template = training_jobs.role_of(obj, "Worker")["template"]
    template["metadata"] = {"labels": {"app": "train"}}
    template["spec"] |= spec
    obj["metadata"]["annotations"] = {"dist-test.dev/skip-checks": "shared-claim"}
    return obj


@pytest.fixture
def run(tmp_path, capsys):
    def run(documents, *flags, nodes=None):
        (tmp_path / "job.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        if nodes:
            scenario = {"version": 1, "nodes": [{"count": nodes}]}
            (tmp_path / "scenario.yaml").write_text(json.dumps(scenario))
            flags += (f"--scenario={tmp_path / 'scenario.yaml'}",)
        status = main.PROGRAM.main(["run", "--fake", str(tmp_path / "job.yaml"), *flags])
        return status, capsys.readouterr().out

    return run


@pytest.mark.parametrize("flags", [[], ["--gang_scheduler=volcano"]])
@pytest.mark.parametrize(
    ("spec", "nodes", "cause", "advice"),
    [
        (apart(term("train")), 2, "anti-affinity", "run fewer replicas"),
        (near(term("cache")), None, "pod affinity", "such a pod exists"),
        (spread("train", minDomains=3), 2, "topology spread", "lower minDomains"),
        (spread("train", "rack"), 2, "missing required label", "check the topologyKey"),
        (mounting("checkpoints"), None, "ReadWriteOncePod", "Make it ReadWriteMany"),
    ],
)
def test_a_job_that_cannot_be_placed_is_told_why(run, flags, spec, nodes, cause, advice):
    status, output = run([SOLE_CLAIM, job(**spec)], "--output=json", *flags, nodes=nodes)
    diagnosis = json.loads(output)["results"][0]["diagnosis"]
    assert status == 3
    assert cause in diagnosis["summary"]
    assert advice in diagnosis["advice"][0]


@pytest.mark.parametrize(
    ("spec", "which", "names"),
    [
        (mounting("data"), "Its claim data is", "data"),
        (mounting("data", "out"), "One of its claims data and out is", "data out"),
        (
            {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {}}}]},
            "Its claim p-tmp is",
            "p-tmp",
        ),
    ],
)
def test_a_pod_with_an_unbound_claim_is_pointed_to_it(spec, which, names):
    pod = {"metadata": {"name": "p", "namespace": "ml"}, "spec": spec}
    message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found"
    advice = obstacles.of_scheduler(message, pod).advice
    assert advice.startswith(which)
    assert f"`kubectl describe pvc {names} -n ml`" in advice


@pytest.mark.parametrize("is_companions", [False, True])
def test_a_pass_says_once_what_was_not_modelled(run, tmp_path, is_companions):
    documents = [job(**DEVICES)]
    if is_companions:
        spec = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}], **DEVICES}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "helper"}, "spec": spec}
        documents = [pod, job()]

    status, console = run(documents, f"--junit_path={tmp_path / 'junit.xml'}")
    assert (status, console.count(DISCLAIMER)) == (0, 1)
    assert DISCLAIMER in ElementTree.parse(tmp_path / "junit.xml").findtext(".//system-out")
    _, output = run(documents, "--output=json")
    assert json.loads(output)["results"][0]["diagnosis"]["warnings"].count(DISCLAIMER) == 1
