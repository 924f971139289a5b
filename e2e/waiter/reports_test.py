"""Reported failures on the real control plane. `play.json` says what the other components do."""

import concurrent.futures
import json
import time
from pathlib import Path

import pytest

import dist_test
from test_support import command_line, control_plane, hand_played, reports

REPORTS = sorted((Path(__file__).parent / "testdata").iterdir())
KUEUE = "kueue.x-k8s.io/v1beta2"
ADMISSION = "admissionregistration.k8s.io/v1"
INDEX = "batch.kubernetes.io/job-completion-index"


class Player:
    """Stands in for the scheduler, the kubelet and Kueue. Each method is a step of a play."""

    def __init__(self, cluster):
        self._cluster, self._stage = cluster, hand_played.Stage(cluster)
        self._pod = self._workload = None

    def _first(self, path):
        while not (items := self._cluster.request("GET", path % self._cluster.namespace)["items"]):
            time.sleep(0.1)
        return items[0]

    @property
    def _job(self):
        found = self._first("/apis/batch/v1/namespaces/%s/jobs")
        return found | {"apiVersion": "batch/v1", "kind": "Job"}

    def pod(self, _):
        self._pod = self._first("/api/v1/namespaces/%s/pods") | {"apiVersion": "v1", "kind": "Pod"}

    def bind(self, node):
        self.pod(1)
        binding = {"metadata": {"name": self._pod["metadata"]["name"]}, "target": {"name": node}}
        self._cluster.request("POST", f"{self._stage.path(self._pod)}/binding", binding)

    def status(self, status):
        self._stage.set_status(self._stage.path(self._pod), **status)

    def remove(self, _):
        self._cluster.request("DELETE", self._stage.path(self._pod), {"gracePeriodSeconds": 0})

    def event(self, event, about=None):
        self._stage.warn(about or self._pod, event["reason"], event["message"], event["type"])

    def job_event(self, event):
        self.event(event, self._job)

    def suspend(self, value):
        self._cluster.request("PATCH", self._stage.path(self._job), {"spec": {"suspend": value}})

    def workload(self, conditions):
        new = {"apiVersion": KUEUE, "kind": "Workload", "metadata": {"name": "wl"}}
        self._workload = self._workload or self._stage.create(new, self._job)
        self._stage.set_status(self._stage.path(self._workload), conditions=conditions)

    def before(self, _):
        """Refuses every pod but the leader, as JobSet's exclusive placement does."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        is_leader = f"object.metadata.annotations['{INDEX}'] == '0'"
        here = {"matchLabels": {"kubernetes.io/metadata.name": self._cluster.namespace}}
        specs = {
            "validatingadmissionpolicies": {
                "matchConstraints": {"resourceRules": [rule | {"operations": ["CREATE"]}]},
                "validations": [{"expression": is_leader, "message": "leader not yet scheduled"}],
            },
            "validatingadmissionpolicybindings": {
                "policyName": "followers",
                "validationActions": ["Deny"],
                "matchResources": {"namespaceSelector": here},
            },
        }
        for plural, spec in specs.items():
            body = {"metadata": {"name": "followers"}, "spec": spec}
            self._cluster.request("POST", f"/apis/{ADMISSION}/{plural}", body)


def play(kubeconfig, folder):
    steps = (folder / "play.json").read_text()
    with dist_test.connect(kubeconfig, namespace=folder.name) as cluster:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": folder.name}})
        player, start = Player(cluster), hand_played.stamp()

        def take(step):
            timed = json.dumps(step).replace("START", start).replace("NOW", hand_played.stamp())
            ((name, argument),) = json.loads(timed).items()
            getattr(player, name)(argument)
            time.sleep(1)

        for step in (each for each in json.loads(steps) if "before" in each):
            take(step)
        place = ("--kubeconfig", kubeconfig, "-n", folder.name, "--keep")
        with command_line.started(*reports.arguments(folder), *place) as process:
            for step in (each for each in json.loads(steps) if "before" not in each):
                take(step)
            output, _ = process.communicate()
    return process.returncode, json.loads(output)["results"][0]["diagnosis"]


@pytest.fixture(scope="module")
def outcomes():
    """All are played at once, as most of their time is spent waiting for a deadline."""
    with (
        control_plane.RealControlPlane() as plane,
        concurrent.futures.ThreadPoolExecutor(8) as pool,
    ):
        hand_played.install(plane.kubeconfig, KUEUE, "Workload")
        yield {folder: pool.submit(play, plane.kubeconfig, folder) for folder in REPORTS}


@pytest.mark.parametrize("folder", REPORTS, ids=lambda folder: folder.name)
def test_a_report_gets_its_diagnosis(outcomes, folder):
    reports.check(folder, *outcomes[folder].result())
