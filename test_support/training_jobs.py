"""Training jobs, and a cluster whose pods a test moves by hand, for tests of the operator."""

from typing import Any

import fake_apiserver
from test_support import raw_client

Object = dict[str, Any]

_KINDS = {
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "MXJob": ("mxReplicaSpecs", "mxnet"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "PaddleJob": ("paddleReplicaSpecs", "paddle"),
    "MPIJob": ("mpiReplicaSpecs", "mpi"),
    "JAXJob": ("jaxReplicaSpecs", "jax"),
}
_GROUPS = {
    "jobs": "batch/v1",
    "jobsets": "jobset.x-k8s.io/v1alpha2",
    "trainjobs": "trainer.kubeflow.org/v1alpha1",
    "trainingruntimes": "trainer.kubeflow.org/v1alpha1",
    "roles": "rbac.authorization.k8s.io/v1",
    "rolebindings": "rbac.authorization.k8s.io/v1",
    "horizontalpodautoscalers": "autoscaling/v2",
    "volcano": "scheduling.volcano.sh/v1beta1",
    "scheduler-plugins": "scheduling.x-k8s.io/v1alpha1",
    **{f"{kind.lower()}s": "kubeflow.org/v1" for kind in _KINDS},
}


def job(
    kind: str, roles: dict[str, int], *, name: str = "demo", restart: str = "", **spec: object
) -> Object:
    specs_field, container = _KINDS[kind]
    spec[specs_field] = {
        role: {
            "replicas": replicas,
            "template": {"spec": {"containers": [{"name": container, "image": "trainer"}]}},
            **({"restartPolicy": restart} if restart else {}),
        }
        for role, replicas in roles.items()
    }
    if kind == "MXJob":
        spec["jobMode"] = "MXTrain"
    return {"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def role_of(obj: Object, role: str) -> Object:
    found: Object = obj["spec"][_KINDS[obj["kind"]][0]][role]
    return found


def path(what: str) -> str:
    """Expands "pods", "tfjobs/demo" or, for a PodGroup, "volcano/demo"."""
    plural, slash, rest = what.partition("/")
    root = f"/apis/{_GROUPS[plural]}" if plural in _GROUPS else "/api/v1"
    plural = "podgroups" if plural in ("volcano", "scheduler-plugins") else plural
    return f"{root}/namespaces/default/{plural}{slash}{rest}"


def env_of(pod: Object, container: int = 0) -> Object:
    entries = pod["spec"]["containers"][container].get("env", ())
    return {e["name"]: e.get("valueFrom") or e.get("value", "") for e in entries}


class Bench:
    """Acts in the default namespace, and lets the cluster settle after each write."""

    def __init__(self, fake: fake_apiserver.FakeCluster) -> None:
        self.fake = fake
        self.client = raw_client.RawClient(fake.kubeconfig)

    def write(self, method: str, what: str, body: object = None) -> Any:
        answer = self.client.call(method, path(what), body)
        self.fake.settle()
        return answer

    def create(self, obj: Object) -> Any:
        return self.write("POST", f"{obj['kind'].lower()}s", obj)

    def refusal(self, obj: Object) -> str:
        plural = f"{obj['kind'].lower()}s"
        answer = self.client.request("POST", f"{path(plural)}?fieldValidation=Strict", obj)
        assert answer.code >= 400, f"It was accepted: {answer.json}"
        return str(answer.json["message"])

    def get(self, what: str) -> Any:
        return self.client.call("GET", path(what))

    def names(self, plural: str) -> list[str]:
        """Leaves out the Service that every cluster has."""
        names = [item["metadata"]["name"] for item in self.get(plural)["items"]]
        return [name for name in names if name != "kubernetes"]

    def conditions(self, what: str) -> list[str]:
        """Returns the types in order, with "!" before one that is not true."""
        conditions = self.get(what).get("status", {}).get("conditions", ())
        return [("" if c["status"] == "True" else "!") + c["type"] for c in conditions]

    def last_condition(self, what: str) -> tuple[str, str]:
        condition = self.get(what)["status"]["conditions"][-1]
        return condition["reason"], condition["message"]

    def events(self, reason: str) -> list[str]:
        return [e["message"] for e in self.get("events")["items"] if e.get("reason") == reason]

    def run(self, *pods: str, restarts: int = 0) -> None:
        """Plays the kubelet, on a cluster that has none."""
        for name in pods or self.names("pods"):
            self._report(name, "Running", {"running": {}}, restarts)

    def end(self, pod: str, code: int = 0) -> None:
        state = {"terminated": {"exitCode": code}}
        self._report(pod, "Failed" if code else "Succeeded", state, 0)

    def _report(self, name: str, phase: str, state: Object, restarts: int) -> None:
        container = self.get(f"pods/{name}")["spec"]["containers"][0]
        is_ready = phase == "Running"
        report = {"name": container["name"], "image": container["image"], "imageID": ""}
        report |= {"state": state, "ready": is_ready, "restartCount": restarts}
        ready = {"type": "Ready", "status": str(is_ready)}
        status = {"phase": phase, "containerStatuses": [report], "conditions": [ready]}
        self.write("PATCH", f"pods/{name}/status", {"status": status})
