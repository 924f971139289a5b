"""Writes the status that a kubelet or an operator would, on a cluster that runs neither."""

import datetime
import time
from pathlib import Path
from typing import Any

import dist_test
from test_support import raw_client

Object = dict[str, Any]

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def stamp(seconds: float | None = None) -> str:
    moment = datetime.datetime.fromtimestamp(seconds or time.time(), datetime.UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def running(at: float | None = None) -> Object:
    return {"running": {"startedAt": stamp(at)}}


def waiting(reason: str, message: str = "") -> Object:
    return {"waiting": {"reason": reason, "message": message}}


def exited(code: int, reason: str = "", at: float | None = None) -> Object:
    reason = reason or ("Error" if code else "Completed")
    times = {"startedAt": stamp(at), "finishedAt": stamp(at)}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


class Stage:
    """Acts in one namespace, through a connection of its own."""

    def __init__(self, cluster: "dist_test.Cluster") -> None:
        self.cluster = cluster
        self._core = f"/api/v1/namespaces/{cluster.namespace}"

    def create_pod(self, pod: Object, owner: "dist_test.Job | None" = None) -> Object:
        if owner is not None:
            kind = {"apiVersion": owner.submitted[-1]["apiVersion"], "kind": owner.kind}
            reference = {**kind, "name": owner.name, "uid": owner.uid, "controller": True}
            pod = {**pod, "metadata": {**pod["metadata"], "ownerReferences": [reference]}}
        return self.cluster.request("POST", f"{self._core}/pods", pod)

    def create(self, obj: Object, owner: Object | None = None) -> Object:
        """Creates an object of any kind, as the controller of `owner` would."""
        if owner is not None:
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
            reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
            obj = {**obj, "metadata": {**obj["metadata"], "ownerReferences": [reference]}}
        return self.cluster.request("POST", self.path(obj).rpartition("/")[0], obj)

    def path(self, obj: Object) -> str:
        root = f"/{'apis' if '/' in obj['apiVersion'] else 'api'}/{obj['apiVersion']}"
        plural, name = f"{obj['kind'].lower()}s", obj["metadata"].get("name", "")
        return f"{root}/namespaces/{self.cluster.namespace}/{plural}/{name}"

    def define(self, api_version: str, kind: str) -> None:
        self.cluster.request("POST", _CRDS, definition(api_version, kind))

    def report(self, pod: str, phase: str, *states: Object, **container_status: Any) -> None:
        """Gives each of the pod's containers one of `states`."""
        current = self.cluster.request("GET", f"{self._core}/pods/{pod}")
        statuses = [
            {"name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0}
            | {"state": state, "ready": "running" in state, **container_status}
            for spec, state in zip(current["spec"]["containers"], states, strict=True)
        ]
        self.set_status(f"{self._core}/pods/{pod}", phase=phase, containerStatuses=statuses)

    def finish(self, pod: str, code: int = 0, reason: str = "", at: float | None = None) -> None:
        self.report(pod, "Failed" if code else "Succeeded", exited(code, reason, at))

    def set_status(self, path: str, **status: Any) -> None:
        self.cluster.request("PATCH", f"{path}/status", {"status": status})

    def set_conditions(self, job: "dist_test.Job", *types: str, message: str = "") -> None:
        """A type that starts with "!" is false."""
        conditions = [
            {"type": name.lstrip("!"), "status": str(name[0] != "!"), "message": message}
            for name in types
        ]
        self.set_status(self.path_of(job), conditions=conditions)

    def path_of(self, job: "dist_test.Job") -> str:
        version = job.submitted[-1]["apiVersion"]
        return f"/apis/{version}/namespaces/{job.namespace}/{job.kind.lower()}s/{job.name}"

    def warn(self, about: Object, reason: str, message: str, kind: str = "Warning") -> None:
        place = {key: about["metadata"][key] for key in ("name", "namespace", "uid")}
        event = {
            "metadata": {"generateName": "event-"},
            "involvedObject": {"apiVersion": about["apiVersion"], "kind": about["kind"], **place},
            "type": kind,
            "reason": reason,
            "message": message,
            "lastTimestamp": stamp(self.cluster.now()),
        }
        self.cluster.request("POST", f"{self._core}/events", event)

    def names(self, plural: str) -> list[str]:
        listed = self.cluster.request("GET", f"{self._core}/{plural}")["items"]
        return [item["metadata"]["name"] for item in listed]


def definition(api_version: str, kind: str) -> Object:
    """Returns a CRD that takes any fields, and has the status subresource."""
    group, version = api_version.split("/")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def install(kubeconfig: Path, api_version: str, kind: str) -> None:
    """Creates a `definition`, and returns once it is served.

    `kubectl wait` fails if it comes upon a CRD that has no conditions yet.
    """
    client = raw_client.RawClient(kubeconfig)
    client.call("POST", _CRDS, definition(api_version, kind))
    client.poll(lambda got: f'"kind":"{kind}"'.encode() in got.body, "GET", f"/apis/{api_version}")
