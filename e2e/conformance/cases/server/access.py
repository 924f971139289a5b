"""Who a request is from, and what RBAC lets that user do."""

import base64
import json
from typing import Any

from e2e.conformance import case
from e2e.conformance.session import APPLY_PATCH, Session

_RBAC = "rbac.authorization.k8s.io/v1"
_CLUSTER_ROLES = f"/apis/{_RBAC}/clusterroles"
_REVIEWS = "/apis/authorization.k8s.io/v1"
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_OWN_RULES = f"{_REVIEWS}/selfsubjectrulesreviews"
_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_POD = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "main", "image": "busybox"}]}}

Headers = dict[str, str]


def _rule(verbs: str, resources: str, group: str = "", **more: object) -> dict[str, Any]:
    return {"verbs": verbs.split(), "apiGroups": [group], "resources": resources.split(), **more}


def _binding(name: str, kind: str, role: str, *subjects: object) -> dict[str, Any]:
    reference = {"kind": kind, "name": role}
    return {"metadata": {"name": name}, "roleRef": reference, "subjects": subjects}


def _token(s: Session, **spec: object) -> str:
    token: str = s.quiet.post("serviceaccounts/default/token", {"spec": spec})["status"]["token"]
    s.alias(token, "<token>")
    return token


def _bearer(token: str) -> Headers:
    return {"Authorization": f"Bearer {token}"}


def _account(s: Session) -> str:
    return f"system:serviceaccount:{s.namespace}:default"


def _await_rules(s: Session, text: str) -> None:
    """The real authorizer learns of a role or a binding a moment after it is stored."""
    review = {"spec": {"namespace": s.namespace}}
    s.post_until(201, _OWN_RULES, review, {"Impersonate-User": _account(s)}, text=text)


def _own_rules(s: Session) -> Any:
    def in_order(review: Any) -> object:
        return {
            key: sorted(value, key=lambda rule: sorted(rule.items())) if "Rules" in key else value
            for key, value in review["status"].items()
        }

    return s.post(
        _OWN_RULES,
        {"spec": {"namespace": s.namespace}},
        headers={"Impersonate-User": _account(s)},
        pick=in_order,
    )


def _grant(s: Session, *rules: object, everywhere: bool = False) -> Headers:
    """Gives the rules to the namespace's default account, and returns its credentials."""
    kind, root = ("ClusterRole", f"/apis/{_RBAC}") if everywhere else ("Role", _RBAC)
    role = {"metadata": {"name": s.namespace}, "rules": [*rules, _rule("get", "markers")]}
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": s.namespace}
    s.quiet.post(f"{root}/{kind.lower()}s", role)
    s.quiet.post(
        f"{root}/{kind.lower()}bindings", _binding(s.namespace, kind, s.namespace, subject)
    )
    _await_rules(s, "markers")
    return _bearer(_token(s))


def _code_only(_: object) -> None:
    return None


def _status(review: Any) -> object:
    return review["status"]


def case_refusals(s: Session) -> None:
    me = _bearer(_token(s))
    for path in (
        *("pods", "pods/a", "pods/a/log", "pods/a/exec", "pods?watch=true", "batch/v1/jobs/a"),
        *("pods?fieldSelector=metadata.name%3Da", "pods/a%3Cb", "no.such.group/v1/things"),
        *("/api/v1/pods", "/api/v1/nodes/a", "/api/v1/namespaces", "/api/v1/watch/pods"),
        *(f"/api/v1/namespaces/{s.namespace}", "/", "/metrics", "/nowhere"),
    ):
        s.get(path, headers=me)
    s.post("pods", _POD, headers=me)
    s.post("pods", b"{", headers=me)
    s.post("pods/a/eviction", {}, headers=me)
    s.post("/version", {}, headers=me)
    s.put("apps/v1/deployments/a/scale", {}, headers=me)
    s.patch("pods/a", {}, headers=me)
    s.delete("pods/a", headers=me)
    s.delete("pods", headers=me)
    for path in ("/version", "/api", "/apis/batch/v1", "/healthz"):
        s.get(path, headers=me, pick=_code_only)


@case.table(
    {
        "exact": _rule("get list", "configmaps"),
        "any-verb": _rule("*", "configmaps"),
        "any-resource": _rule("get", "*"),
        "any-group": _rule("get", "configmaps jobs", "*"),
        "subresource": _rule("get", "pods/status"),
        "any-parent": _rule("get", "*/status"),
        "no-such-wildcard": _rule("get", "pods/* pods"),
        "by-name": _rule("get list create", "configmaps", resourceNames=["a"]),
    }
)
def case_rule(s: Session, rule: object) -> None:
    me = _grant(s, rule)
    for path in (
        *("configmaps/a", "configmaps/b", "configmaps", "pods/a/status", "batch/v1/jobs/a"),
        *("configmaps?fieldSelector=metadata.name%3Da", "/api/v1/namespaces/default/configmaps/a"),
    ):
        s.get(path, headers=me, pick=_code_only)
    s.post("configmaps", {"metadata": {"name": "a"}}, headers=me, pick=_code_only)


def case_cluster_wide(s: Session) -> None:
    urls = {"verbs": ["get"], "nonResourceURLs": ["/some/*", "/exact"]}
    me = _grant(s, _rule("list", "nodes pods"), urls, everywhere=True)
    for path in ("/api/v1/nodes", "/api/v1/pods", "pods", "/some/where", "/exact", "/exact/not"):
        s.get(path, headers=me, pick=_code_only)
    _own_rules(s)


def case_a_role_reaches_only_its_namespace(s: Session) -> None:
    me = _grant(s, _rule("get list", "namespaces nodes"))
    for path in (f"namespaces/{s.namespace}", "namespaces/default", "namespaces", "nodes"):
        s.get(f"/api/v1/{path}", headers=me, pick=_code_only)


def case_missing_role(s: Session) -> None:
    subject = {"kind": "ServiceAccount", "name": "default"}
    s.quiet.post(f"{_RBAC}/rolebindings", _binding("a", "Role", "absent", subject))
    _await_rules(s, "absent")
    s.get("pods", headers=_bearer(_token(s)))
    _own_rules(s)


def case_a_write_that_creates_needs_create(s: Session) -> None:
    me = _grant(s, _rule("patch update", "configmaps services"))
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    s.patch("configmaps/a?fieldManager=m", body, content_type=APPLY_PATCH, headers=me)
    s.put("services/a", {"metadata": {"name": "a"}, "spec": {"clusterIP": "None"}}, headers=me)
    s.quiet.post("configmaps", body)
    s.patch("configmaps/a?fieldManager=m", body, content_type=APPLY_PATCH, headers=me)


@case.table(
    {
        name.removeprefix("system:"): name
        for name in (
            *("cluster-admin", "system:aggregate-to-admin", "system:aggregate-to-edit"),
            *("system:aggregate-to-view", "system:auth-delegator", "system:basic-user"),
        )
    }
)
def case_built_in_role(s: Session, name: str) -> None:
    s.get(f"{_CLUSTER_ROLES}/{name}", pick=lambda role: [role["metadata"], _rights(role)])


def _rights(role: Any) -> list[str]:
    """Spells the rules so that their grouping and order do not count."""
    verbs: dict[str, set[str]] = {}
    for rule in role["rules"] or ():
        named = [f"{r}.{g}" for g in rule.get("apiGroups", ()) for r in rule["resources"]]
        for each in named or rule["nonResourceURLs"]:
            verbs.setdefault(each, set()).update(rule["verbs"])
    return [" ".join([each, *sorted(verbs[each])]) for each in sorted(verbs)]


@case.table({"view": "view", "edit": "edit", "admin": "admin"})
def case_bound_to(s: Session, name: str) -> None:
    s.wait(f"{_CLUSTER_ROLES}/admin", lambda role: "limitranges" in str(role["rules"]))
    s.get(f"{_CLUSTER_ROLES}/{name}", pick=lambda role: [role["aggregationRule"], _rights(role)])
    group = {"kind": "Group", "name": f"system:serviceaccounts:{s.namespace}"}
    s.quiet.post(f"{_RBAC}/rolebindings", _binding("a", "ClusterRole", name, group))
    _await_rules(s, "limitranges")
    me = _bearer(_token(s))
    for path in ("pods", "secrets", f"{_RBAC}/roles"):
        s.get(path, headers=me, pick=_code_only)
    s.post("pods", _POD, headers=me, pick=_code_only)


def case_aggregation(s: Session) -> None:
    def part(name: str, *rules: object) -> None:
        metadata = {"name": f"{s.namespace}-{name}", "labels": {s.namespace: "true"}}
        s.quiet.post(_CLUSTER_ROLES, {"metadata": metadata, "rules": rules})

    def rules_once(count: int) -> None:
        found = s.wait(f"{_CLUSTER_ROLES}/{s.namespace}", lambda r: len(r["rules"] or ()) == count)
        s.note("rules", found["rules"])

    part("b", _rule("get", "pods"), _rule("get", "secrets"))
    whole = {"metadata": {"name": s.namespace}, "rules": [_rule("get", "nodes")]}
    selectors = [{"matchLabels": {s.namespace: "true"}}]
    s.post(_CLUSTER_ROLES, whole | {"aggregationRule": {"clusterRoleSelectors": selectors}})
    rules_once(2)
    part("a", _rule("list", "pods"), _rule("get", "pods"))
    rules_once(3)
    s.quiet.delete(f"{_CLUSTER_ROLES}/{s.namespace}-b")
    rules_once(2)
    s.post(_CLUSTER_ROLES, {"metadata": {"name": s.group}, "aggregationRule": {}})
    wrong = {"clusterRoleSelectors": [{"matchExpressions": [{"key": "a", "operator": "In"}]}]}
    s.post(_CLUSTER_ROLES, {"metadata": {"name": s.group}, "aggregationRule": wrong})


def case_escalation_by_role(s: Session) -> None:
    me = _grant(s, _rule("create patch", "roles", _RBAC[:-3]), _rule("get list", "pods"))
    for name, rules in {
        "held": [_rule("get", "pods", resourceNames=["a"])],
        "more": [_rule("get delete watch", "pods secrets"), _rule("get", "jobs", "batch")],
        "named": [_rule("get list", "secrets", resourceNames=["a", "b"])],
        "wild": [_rule("*", "pods")],
    }.items():
        s.post(f"{_RBAC}/roles", {"metadata": {"name": name}, "rules": rules}, headers=me)
    s.patch(f"{_RBAC}/roles/held", {"rules": [_rule("delete", "pods")]}, headers=me)
    s.quiet.post(f"{_RBAC}/roles", {"metadata": {"name": "big"}, "rules": [_rule("*", "*")]})
    s.patch(f"{_RBAC}/roles/big", {"metadata": {"labels": {"a": "b"}}}, headers=me)
    s.patch(f"{_RBAC}/roles/big", {"metadata": {"finalizers": ["a.b/c"]}}, headers=me)


def case_escalation_by_binding(s: Session) -> None:
    bind = _rule("bind", "clusterroles", _RBAC[:-3], resourceNames=["view"])
    me = _grant(s, _rule("create", "rolebindings", _RBAC[:-3]), bind)
    for name, (kind, role) in {
        "own": ("Role", s.namespace),
        "may-bind": ("ClusterRole", "view"),
        "more": ("ClusterRole", "cluster-admin"),
        "absent": ("Role", "absent"),
    }.items():
        body = _binding(name, kind, role, {"kind": "User", "name": "jo"})
        s.post(f"{_RBAC}/rolebindings", body, headers=me)


def case_escalation_allowed_and_by_aggregation(s: Session) -> None:
    rules = _rule("create escalate", "roles", _RBAC[:-3]), _rule("create", "*", _RBAC[:-3])
    me = _grant(s, *rules, everywhere=True)
    s.post(f"{_RBAC}/roles", {"metadata": {"name": "a"}, "rules": [_rule("*", "*")]}, headers=me)
    gathering = {"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]}}
    s.post(_CLUSTER_ROLES, {"metadata": {"name": s.group}, **gathering}, headers=me)


@case.table(
    {
        "plain": {},
        "audiences": {"audiences": ["vault"], "expirationSeconds": 600},
        "short": {"expirationSeconds": 599},
        "long": {"expirationSeconds": 2**32 + 1},
        "pod": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "a"}},
        "other-uid": {
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}
        },
        "no-secret": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "a"}},
        "other-kind": {"boundObjectRef": {"apiVersion": "v1", "kind": "Service", "name": "a"}},
    }
)
def case_token(s: Session, spec: dict[str, Any]) -> None:
    def without_token(answer: Any) -> object:
        s.alias(answer["status"]["token"], "<token>")
        return answer | {"status": sorted(answer["status"])}

    s.quiet.post("pods", _POD)
    answer = s.post("serviceaccounts/default/token", {"spec": spec}, pick=without_token)
    if answer["kind"] == "Status":
        return
    token = answer["status"]["token"]
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    s.note("claims", claims | {key: claims[key] - claims["iat"] for key in ("iat", "nbf", "exp")})
    s.post(_WHO_AM_I, {}, headers=_bearer(token), pick=_status)
    s.post(_TOKEN_REVIEWS, {"spec": {"token": token}})
    s.post(_TOKEN_REVIEWS, {"spec": {"token": token, "audiences": ["vault", "b"]}}, pick=_status)


def case_token_refusals(s: Session) -> None:
    s.post("serviceaccounts/absent/token", {})
    s.post("serviceaccounts/default/token", {"metadata": {"name": "other"}})
    s.get("serviceaccounts/default/token")
    s.quiet.post("serviceaccounts", {"metadata": {"name": "other"}})
    s.quiet.post("pods", _POD)
    bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "a"}}
    s.post("serviceaccounts/other/token", {"spec": bound})
    s.post(_TOKEN_REVIEWS, {"spec": {}})
    s.post(_TOKEN_REVIEWS, {"spec": {"token": "nonsense"}})
    s.get("pods", headers=_bearer("a.b.c"))


@case.table(
    {
        "user": {"User": "jo"},
        "all": {"User": "jo", "Group": "ml", "Uid": "7", "Extra-Acme.com%2Fteam": "a"},
        "account": {"User": "system:serviceaccount:a:b"},
        "account-in-group": {"User": "system:serviceaccount:a:b", "Group": "ml"},
        "anonymous": {"User": "system:anonymous"},
        "master": {"User": "jo", "Group": "system:masters"},
        "no-user": {"Group": "ml"},
    }
)
def case_impersonation(s: Session, asked: Headers) -> None:
    headers = {f"Impersonate-{key}": value for key, value in asked.items()}
    s.post(_WHO_AM_I, {}, headers=headers, pick=_status)
    s.get("pods", headers=headers, pick=_code_only)


def case_impersonation_needs_the_right(s: Session) -> None:
    me = _grant(s, _rule("impersonate", "users", resourceNames=["jo"]), everywhere=True)
    for asked in (
        {"User": "jo"},
        {"User": "al"},
        {"User": "system:serviceaccount:a:b"},
        {"User": "jo", "Group": "ml"},
        {"User": "jo", "Uid": "7"},
        {"User": "jo", "Extra-Team": "a"},
    ):
        headers = me | {f"Impersonate-{key}": value for key, value in asked.items()}
        s.post(_WHO_AM_I, {}, headers=headers, pick=_status)


def case_reviews(s: Session) -> None:
    me = _grant(s, _rule("get", "pods"))
    pods = {"verb": "get", "resource": "pods", "namespace": s.namespace}
    about_path = {"nonResourceAttributes": {"verb": "get", "path": "/api"}}
    for spec in ({"resourceAttributes": pods}, {"resourceAttributes": pods | {"verb": "list"}}):
        s.post(f"{_REVIEWS}/selfsubjectaccessreviews", {"spec": spec}, headers=me)
        s.post(f"{_REVIEWS}/subjectaccessreviews", {"spec": spec | {"user": _account(s)}})
    for other in (about_path, {"user": "jo"}, about_path | {"groups": ["system:authenticated"]}):
        s.post(f"{_REVIEWS}/subjectaccessreviews", {"spec": other})
    s.post(f"{_REVIEWS}/subjectaccessreviews", {"spec": about_path}, headers=me)
    local = "authorization.k8s.io/v1/localsubjectaccessreviews"
    s.post(local, {"spec": {"user": _account(s), "resourceAttributes": pods}})
    s.post(local, {"spec": {"user": "jo", "resourceAttributes": pods | {"namespace": "other"}}})
    s.post(local, {"spec": {"user": "jo", **about_path}})
    s.post(f"{_REVIEWS}/selfsubjectrulesreviews", {"spec": {}})
    _own_rules(s)


def case_kubectl(s: Session) -> None:
    _grant(s, _rule("get list", "pods"))
    token = s.quiet.kubectl("create", "token", "default", "--duration=1h").strip()
    s.alias(token, "<token>")
    s.kubectl("auth", "whoami", f"--token={token}")
    s.kubectl("auth", "can-i", "list", "pods", f"--as={_account(s)}")
    s.kubectl("auth", "can-i", "--list", f"--token={token}")
    s.kubectl("get", "secrets", "--as=jo", "--as-group=a", "--as-group=b")


def case_token_secret(s: Session) -> None:
    for name, account in (("orphan", "absent"), ("lasting", "default")):
        metadata = {"name": name, "annotations": {"kubernetes.io/service-account.name": account}}
        s.post("secrets", {"metadata": metadata, "type": "kubernetes.io/service-account-token"})
    secret = s.wait("secrets/lasting", lambda found: "data" in found)
    s.note("filled", [secret["metadata"]["annotations"], sorted(secret["data"])])
    me = _bearer(base64.b64decode(secret["data"]["token"]).decode())
    s.post_until(201, _WHO_AM_I, {}, me)
    s.post(_WHO_AM_I, {}, headers=me, pick=lambda review: review["status"]["userInfo"]["username"])
    s.wait_until_gone("secrets/orphan")
