"""Every built-in kind that the fake serves, but for CustomResourceDefinition."""

from typing import Any

from fake_apiserver._kinds import base
from fake_apiserver._kinds.pods import strategy as pods
from fake_apiserver._registry.strategy import Resource, ScalePaths, Strategy

_ADMISSION = "admissionregistration.k8s.io/v1"
_NETWORKING = "networking.k8s.io/v1"
_RBAC = "rbac.authorization.k8s.io/v1"

_CLUSTER_WIDE = {"namespaced": False}
_STATUS = {"has_status": True}
_GENERATION = {"has_generation": True}
_RETURNED = {"delete_returns_object": True}
_IN_ALL = {"categories": ("all",)}
_EXTENSION = {"categories": ("api-extensions",)} | _CLUSTER_WIDE | _GENERATION
_WORKLOAD = _IN_ALL | _STATUS | _GENERATION
_ORPHANING = {"orphans_by_default": True}
_SCALED = _WORKLOAD | {
    "scale": ScalePaths(("spec", "replicas"), ("status", "replicas"), ("spec", "selector"))
}


def _resource(
    api_version: str, names: str, strategy: Strategy, *traits: dict[str, Any]
) -> Resource:
    """`names` holds the kind, the plural and any short names."""
    group, _, version = api_version.rpartition("/")
    kind, plural, *short_names = names.split()
    return Resource(
        group=group,
        version=version,
        kind=kind,
        plural=plural,
        short_names=tuple(short_names),
        strategy=strategy,
        **{key: value for trait in traits for key, value in trait.items()},
    )


RESOURCES = (
    _resource("v1", "ConfigMap configmaps cm", base.BuiltIn()),
    _resource("v1", "Endpoints endpoints ep", base.BuiltIn()),
    _resource("v1", "Event events ev", base.BuiltIn()),
    _resource("v1", "LimitRange limitranges limits", base.BuiltIn()),
    _resource(
        "v1", "Namespace namespaces ns", base.Namespaces(), _CLUSTER_WIDE, _STATUS, _RETURNED
    ),
    _resource("v1", "Node nodes no", base.BuiltIn(), _CLUSTER_WIDE, _STATUS),
    _resource(
        "v1",
        "PersistentVolumeClaim persistentvolumeclaims pvc",
        base.WithStatus(),
        _STATUS,
        _RETURNED,
    ),
    _resource(
        "v1",
        "PersistentVolume persistentvolumes pv",
        base.WithStatus(),
        _CLUSTER_WIDE,
        _STATUS,
        _RETURNED,
    ),
    _resource("v1", "Pod pods po", pods.Pods(), _WORKLOAD, _RETURNED),
    _resource("v1", "PodTemplate podtemplates", base.BuiltIn(), _GENERATION, _RETURNED),
    _resource(
        "v1",
        "ReplicationController replicationcontrollers rc",
        base.WithStatus(),
        _SCALED,
        _ORPHANING,
    ),
    _resource("v1", "ResourceQuota resourcequotas quota", base.WithStatus(), _STATUS, _RETURNED),
    _resource("v1", "Secret secrets", base.BuiltIn()),
    _resource("v1", "ServiceAccount serviceaccounts sa", base.BuiltIn(), _RETURNED),
    _resource("v1", "Service services svc", base.WithStatus(), _IN_ALL, _STATUS, _RETURNED),
    _resource("apps/v1", "ControllerRevision controllerrevisions", base.BuiltIn()),
    _resource("apps/v1", "DaemonSet daemonsets ds", base.WithStatus(), _WORKLOAD),
    _resource("apps/v1", "Deployment deployments deploy", base.WithStatus(), _SCALED),
    _resource("apps/v1", "ReplicaSet replicasets rs", base.WithStatus(), _SCALED),
    _resource("apps/v1", "StatefulSet statefulsets sts", base.WithStatus(), _SCALED),
    _resource("events.k8s.io/v1", "Event events ev", base.BuiltIn()),
    _resource(
        "autoscaling/v2",
        "HorizontalPodAutoscaler horizontalpodautoscalers hpa",
        base.WithStatus(),
        _IN_ALL,
        _STATUS,
    ),
    _resource(
        "autoscaling/v1",
        "HorizontalPodAutoscaler horizontalpodautoscalers hpa",
        base.WithStatus(),
        _IN_ALL,
        _STATUS,
    ),
    _resource("batch/v1", "CronJob cronjobs cj", base.WithStatus(), _WORKLOAD),
    _resource("batch/v1", "Job jobs", base.WithStatus(), _WORKLOAD, _ORPHANING),
    _resource(
        _NETWORKING, "IngressClass ingressclasses", base.BuiltIn(), _CLUSTER_WIDE, _GENERATION
    ),
    _resource(_NETWORKING, "Ingress ingresses ing", base.WithStatus(), _STATUS, _GENERATION),
    _resource(_NETWORKING, "NetworkPolicy networkpolicies netpol", base.BuiltIn(), _GENERATION),
    _resource(
        "policy/v1",
        "PodDisruptionBudget poddisruptionbudgets pdb",
        base.WithStatus(),
        _STATUS,
        _GENERATION,
    ),
    _resource(_RBAC, "ClusterRoleBinding clusterrolebindings", base.BuiltIn(), _CLUSTER_WIDE),
    _resource(_RBAC, "ClusterRole clusterroles", base.BuiltIn(), _CLUSTER_WIDE),
    _resource(_RBAC, "RoleBinding rolebindings", base.BuiltIn()),
    _resource(_RBAC, "Role roles", base.BuiltIn()),
    _resource(
        "storage.k8s.io/v1",
        "StorageClass storageclasses sc",
        base.BuiltIn(),
        _CLUSTER_WIDE,
        _RETURNED,
    ),
    _resource(
        _ADMISSION,
        "MutatingWebhookConfiguration mutatingwebhookconfigurations",
        base.BuiltIn(),
        _EXTENSION,
    ),
    _resource(
        _ADMISSION,
        "ValidatingWebhookConfiguration validatingwebhookconfigurations",
        base.BuiltIn(),
        _EXTENSION,
    ),
    _resource(
        "scheduling.k8s.io/v1",
        "PriorityClass priorityclasses pc",
        base.BuiltIn(),
        _CLUSTER_WIDE,
        _GENERATION,
    ),
    _resource("coordination.k8s.io/v1", "Lease leases", base.BuiltIn()),
    _resource("node.k8s.io/v1", "RuntimeClass runtimeclasses", base.BuiltIn(), _CLUSTER_WIDE),
    _resource("discovery.k8s.io/v1", "EndpointSlice endpointslices", base.BuiltIn(), _GENERATION),
)
