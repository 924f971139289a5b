"""The ClusterRoles and bindings that a cluster comes with, less those of its own components."""

from collections.abc import Iterator, Mapping

from fake_apiserver._auth import rules, users
from fake_apiserver._machinery.objects import Object

_READ = "get list watch"
_WRITE = "create delete deletecollection patch update"
_ALL = "create delete deletecollection get list patch update watch"
_AUTHENTICATION, _AUTHORIZATION = "authentication.k8s.io", "authorization.k8s.io"


def _on(verbs: str, by_group: Mapping[str, str]) -> list[Object]:
    """`pods+log` is short for `pods pods/log`."""
    found = []
    for group, words in by_group.items():
        resources = []
        for plural, *subresources in (word.split("+") for word in words.split()):
            resources += [plural, *(f"{plural}/{each}" for each in subresources)]
        found.append({"verbs": verbs.split(), "apiGroups": [group], "resources": resources})
    return found


def _at(paths: str, verb: str = "get") -> list[Object]:
    return [{"verbs": [verb], "nonResourceURLs": paths.split()}]


_VIEW = _on(
    _READ,
    {
        "": "bindings configmaps endpoints events limitranges namespaces+status "
        "persistentvolumeclaims+status pods+log+status replicationcontrollers+scale+status "
        "resourcequotas+status serviceaccounts services+status",
        "apps": "controllerrevisions daemonsets+status deployments+scale+status "
        "replicasets+scale+status statefulsets+scale+status",
        "autoscaling": "horizontalpodautoscalers+status",
        "batch": "cronjobs+status jobs+status",
        "discovery.k8s.io": "endpointslices",
        "extensions": "daemonsets+status deployments+scale+status ingresses+status "
        "networkpolicies replicasets+scale+status replicationcontrollers/scale",
        "networking.k8s.io": "ingresses+status networkpolicies",
        "policy": "poddisruptionbudgets+status",
        "resource.k8s.io": "resourceclaims+status resourceclaimtemplates",
    },
)
_EDIT = [
    *_on(_ALL, {"": "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"}),
    *_on(_ALL, {"coordination.k8s.io": "leases"}),
    *_on("create", {"": "pods/eviction serviceaccounts/token"}),
    *_on("impersonate", {"": "serviceaccounts"}),
    *_on(
        _WRITE,
        {
            "": "configmaps events persistentvolumeclaims pods replicationcontrollers+scale "
            "serviceaccounts services",
            "apps": "daemonsets deployments+rollback+scale replicasets+scale statefulsets+scale",
            "autoscaling": "horizontalpodautoscalers",
            "batch": "cronjobs jobs",
            "extensions": "daemonsets deployments+rollback+scale ingresses networkpolicies "
            "replicasets+scale replicationcontrollers/scale",
            "networking.k8s.io": "ingresses networkpolicies",
            "policy": "poddisruptionbudgets",
            "resource.k8s.io": "resourceclaims resourceclaimtemplates",
        },
    ),
]
_ADMIN = [
    *_on("create", {_AUTHORIZATION: "localsubjectaccessreviews"}),
    *_on(_ALL, {rules.GROUP: "rolebindings roles"}),
]
_DELEGATOR = _on(
    "create", {_AUTHENTICATION: "tokenreviews", _AUTHORIZATION: "subjectaccessreviews"}
)
_SELF_REVIEWS = {
    _AUTHORIZATION: "selfsubjectaccessreviews selfsubjectrulesreviews",
    _AUTHENTICATION: "selfsubjectreviews",
}
_ISSUER_PATHS = (
    "/.well-known/openid-configuration /.well-known/openid-configuration/ "
    "/openid/v1/jwks /openid/v1/jwks/"
)
_DISCOVERY_PATHS = (
    "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/"
)
# Each role that has a binding of its own name, with the groups in that.
_BOUND: Mapping[str, tuple[list[Object], list[str]]] = {
    "cluster-admin": ([*_on("*", {"*": "*"}), *_at("*", "*")], [users.MASTERS]),
    "system:basic-user": (_on("create", _SELF_REVIEWS), [users.AUTHENTICATED]),
    "system:discovery": (_at(_DISCOVERY_PATHS), [users.AUTHENTICATED]),
    "system:public-info-viewer": (
        _at("/healthz /livez /readyz /version /version/"),
        [users.AUTHENTICATED, users.UNAUTHENTICATED],
    ),
    "system:service-account-issuer-discovery": (_at(_ISSUER_PATHS), ["system:serviceaccounts"]),
}

# No job kind's operator adds to `view`, `edit` or `admin`. Kueue does, for reading alone.
_KUEUE = "kueue.x-k8s.io"
_KUEUE_VIEW = {
    "jobset.x-k8s.io": "jobsets",
    "kubeflow.org": "jaxjobs mpijobs paddlejobs pytorchjobs tfjobs xgboostjobs",
    _KUEUE: "localqueues workloads",
    "ray.io": "rayclusters rayjobs rayservices",
    "trainer.kubeflow.org": "trainjobs",
}
_KUEUE_ADMIN = {_KUEUE: "clusterqueues cohorts resourceflavors topologies"}


def is_everyones(right: rules.Right) -> bool:
    """Tells whether a user has the right just by logging in."""
    granted = (found for found, groups in _BOUND.values() if users.AUTHENTICATED in groups)
    return any(rules.allows(rule, right) for found in granted for rule in found)


def objects(*, has_kueue: bool) -> Iterator[tuple[str, Object]]:
    """Yields each object after the name of its resource."""
    for name, (granted, groups) in _BOUND.items():
        yield _role(name, granted)
        subjects = [{"kind": "Group", "apiGroup": rules.GROUP, "name": each} for each in groups]
        reference = {"apiGroup": rules.GROUP, "kind": "ClusterRole", "name": name}
        binding = _head("ClusterRoleBinding", name) | {"subjects": subjects, "roleRef": reference}
        yield rules.CLUSTER_ROLE_BINDINGS, binding
    yield _role("system:auth-delegator", _DELEGATOR)
    ladder = (("view", _VIEW, "edit"), ("edit", _EDIT, "admin"), ("admin", _ADMIN, ""))
    for name, granted, next_up in ladder:
        yield _role(f"system:aggregate-to-{name}", granted, name)
        resource, whole = _role(name, [], next_up)
        selectors = [{"matchLabels": _part_of(name)}]
        yield resource, whole | {"aggregationRule": {"clusterRoleSelectors": selectors}}
    if has_kueue:
        statuses = {
            group: " ".join(f"{plural}/status" for plural in plurals.split())
            for group, plurals in _KUEUE_VIEW.items()
        }
        yield _role("kueue-viewer", [*_on(_READ, _KUEUE_VIEW), *_on("get", statuses)], "view")
        status = _on("get", {_KUEUE: "clusterqueues/status"})
        yield _role("kueue-cluster-viewer", [*_on(_READ, _KUEUE_ADMIN), *status], "admin")


def _role(name: str, granted: list[Object], whole: str = "") -> tuple[str, Object]:
    role: Object = _head("ClusterRole", name) | {"rules": granted or None}
    role["metadata"]["labels"] |= _part_of(whole) if whole else {}
    return rules.CLUSTER_ROLES, role


def _part_of(whole: str) -> dict[str, str]:
    return {f"{rules.GROUP}/aggregate-to-{whole}": "true"}


def _head(kind: str, name: str) -> Object:
    metadata = {
        "name": name,
        "labels": {"kubernetes.io/bootstrapping": "rbac-defaults"},
        "annotations": {"rbac.authorization.kubernetes.io/autoupdate": "true"},
    }
    return {"kind": kind, "apiVersion": f"{rules.GROUP}/v1", "metadata": metadata}
