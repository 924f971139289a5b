"""What the default admission plugins add to a new pod, or refuse it for."""

import zlib

from fake_apiserver._kinds import base
from fake_apiserver._kinds.pods import defaults
from fake_apiserver._machinery import errors, fields, names
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Lister

TOKEN_VOLUME_PREFIX = "kube-api-access-"

_PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
_TOKEN_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOLERATED_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def add_service_account(pod: Object, cluster: Lister) -> None:
    if "kubernetes.io/config.mirror" in base.annotations_of(pod):
        return
    spec, namespace = pod["spec"], pod["metadata"]["namespace"]
    name = spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
    account = cluster.get("serviceaccounts", namespace, name)
    if account is None:
        why = _why_unusable(name) or f'serviceaccount "{name}" not found'
        raise base.refusal(
            "pods", pod, f"error looking up service account {namespace}/{name}: {why}"
        )
    automount = "automountServiceAccountToken"
    if spec.get(automount, account.get(automount, True)):
        _mount_token(pod)
    if "imagePullSecrets" in account:
        spec.setdefault("imagePullSecrets", [dict(entry) for entry in account["imagePullSecrets"]])


def add_priority(pod: Object, cluster: Lister) -> None:
    spec = pod["spec"]
    priority_class = _priority_class(pod, cluster)
    if priority_class:
        spec["priorityClassName"] = priority_class["metadata"]["name"]
    priority = priority_class.get("value", 0)
    if spec.setdefault("priority", priority) != priority:
        raise base.refusal(
            "pods",
            pod,
            f"the integer value of priority ({spec['priority']}) must not be provided in pod spec; "
            f"priority admission controller computed {priority} from the given PriorityClass name",
        )
    policy = priority_class.get("preemptionPolicy", "PreemptLowerPriority")
    if spec.setdefault("preemptionPolicy", policy) != policy:
        raise base.refusal(
            "pods",
            pod,
            f"the string value of PreemptionPolicy ({spec['preemptionPolicy']}) must not be "
            f"provided in pod spec; priority admission controller computed {policy} from the "
            "given PriorityClass name",
        )


def keep_priority(spec: Object, old_spec: Object) -> None:
    for key in ("priority", "preemptionPolicy"):
        if key in old_spec:
            spec.setdefault(key, old_spec[key])


def add_tolerations(spec: Object) -> None:
    """Lets the pod stay for five minutes on a node that is lost, unless it has its own view."""
    tolerations = spec.setdefault("tolerations", [])
    tolerated = {
        toleration.get("key", "")
        for toleration in tolerations
        if toleration.get("effect", "NoExecute") == "NoExecute"
    }
    tolerations.extend(
        {"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for taint in _TOLERATED_TAINTS
        if tolerated.isdisjoint(("", taint))
    )


def add_runtime_class(pod: Object, cluster: Lister) -> None:
    spec = pod["spec"]
    runtime_class: Object | None = {}
    if (name := spec.get("runtimeClassName")) is not None:
        if why := _why_unusable(name):
            raise errors.unclassified(why)
        runtime_class = cluster.get("runtimeclasses.node.k8s.io", "", name)
    if runtime_class is None:
        raise base.refusal("pods", pod, f'pod rejected: RuntimeClass "{name}" not found')
    overhead = runtime_class.get("overhead", {}).get("podFixed")
    if overhead and spec.setdefault("overhead", dict(overhead)) != overhead:
        why = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
        raise base.refusal("pods", pod, why)
    scheduling = runtime_class.get("scheduling", {})
    for key, value in scheduling.get("nodeSelector", {}).items():
        if (own := spec.setdefault("nodeSelector", {}).setdefault(key, value)) != value:
            raise base.refusal(
                "pods",
                pod,
                f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                f"pod.spec.nodeSelector[{key}] = {own}",
            )
    for toleration in scheduling.get("tolerations", ()):
        if toleration not in spec["tolerations"]:
            spec["tolerations"].append(dict(toleration))


def approve_overhead(pod: Object, cluster: Lister) -> None:
    spec = pod["spec"]
    if "overhead" not in spec:
        return
    runtime_class = cluster.get("runtimeclasses.node.k8s.io", "", spec.get("runtimeClassName", ""))
    if "overhead" not in (runtime_class or {}):
        raise base.refusal(
            "pods",
            pod,
            "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead",
        )


def _why_unusable(name: str) -> str:
    """The real plugins look an absent object up over HTTP, and pass on their client's complaint."""
    if problems := names.path_segment(name):
        return f"invalid resource name {fields.quote(name)}: [{' '.join(problems)}]"
    return "" if name else "resource name may not be empty"


def _priority_class(pod: Object, cluster: Lister) -> Object:
    if name := pod["spec"].get("priorityClassName"):
        if named := cluster.get(_PRIORITY_CLASSES, "", name):
            return named
        raise base.refusal("pods", pod, f"no PriorityClass with name {name} was found")
    return next((each for each in cluster.list(_PRIORITY_CLASSES) if each.get("globalDefault")), {})


def _mount_token(pod: Object) -> None:
    spec = pod["spec"]
    volume_names = (volume["name"] for volume in spec.get("volumes", ()))
    existing = next((name for name in volume_names if name.startswith(TOKEN_VOLUME_PREFIX)), None)
    name = existing or _token_volume_name(pod["metadata"])
    lacking = [
        container
        for container in defaults.running_containers(spec)
        if all(
            mount["mountPath"] != _TOKEN_MOUNT_PATH for mount in container.get("volumeMounts", ())
        )
    ]
    for container in lacking:
        mount = {"name": name, "readOnly": True, "mountPath": _TOKEN_MOUNT_PATH}
        container.setdefault("volumeMounts", []).append(mount)
    if lacking and not existing:
        spec.setdefault("volumes", []).append(_token_volume(name))


def _token_volume_name(metadata: Object) -> str:
    digest = zlib.crc32((metadata.get("name") or metadata.get("generateName", "")).encode())
    size = len(names.SUFFIX_ALPHABET)
    suffix = "".join(names.SUFFIX_ALPHABET[digest // size**place % size] for place in range(5))
    return TOKEN_VOLUME_PREFIX + suffix


def _token_volume(name: str) -> Object:
    namespace = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
    ]
    return {"name": name, "projected": {"sources": sources, "defaultMode": 0o644}}
