"""Answers `kubectl auth can-i` and `whoami`: the holder of the token may do anything."""

from collections.abc import Mapping

from aiohttp import web

from fake_apiserver._machinery import errors, fields
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Resource, Strategy
from fake_apiserver._server import verbs
from fake_apiserver._server.calls import Call

_AUTHENTICATION, _AUTHORIZATION = "authentication.k8s.io", "authorization.k8s.io"
_STATUSES: Mapping[str, Object] = {
    "SelfSubjectReview": {
        "userInfo": {
            "username": "admin",
            "uid": "admin",
            "groups": ["system:masters", "system:authenticated"],
        }
    },
    "SelfSubjectAccessReview": {"allowed": True},
    "SelfSubjectRulesReview": {
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]}],
        "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        "incomplete": False,
    },
}


def _review(group: str, kind: str, *, namespaced: bool = False) -> Resource:
    return Resource(
        group=group,
        version="v1",
        kind=kind,
        plural=f"{kind.lower()}s",
        strategy=Strategy(),
        namespaced=namespaced,
    )


# They are only ever created, and never stored.
RESOURCES = (
    _review(_AUTHENTICATION, "SelfSubjectReview"),
    _review(_AUTHENTICATION, "TokenReview"),
    _review(_AUTHORIZATION, "LocalSubjectAccessReview", namespaced=True),
    _review(_AUTHORIZATION, "SelfSubjectAccessReview"),
    _review(_AUTHORIZATION, "SelfSubjectRulesReview"),
    _review(_AUTHORIZATION, "SubjectAccessReview"),
)


def create(call: Call, resource: Resource) -> web.Response:
    if resource.kind not in _STATUSES:
        raise errors.not_modelled(f"RBAC enforcement or other users, which a {resource.kind} needs")
    review = verbs.decode(call, resource.codec, verbs.options_of(call, "CreateOptions"))
    if resource.kind == "SelfSubjectAccessReview":
        _require_one_question(review["spec"])
    return call.reply_json(review | {"status": _STATUSES[resource.kind]}, code=201)


def _require_one_question(spec: Object) -> None:
    match "resourceAttributes" in spec, "nonResourceAttributes" in spec:
        case True, True:
            detail = "cannot be specified in combination with resourceAttributes"
            path, value = "spec.nonResourceAttributes", None
        case False, False:
            detail = "exactly one of nonResourceAttributes or resourceAttributes must be specified"
            path, value = "spec.resourceAttributes", None
        case _:
            return
    raise errors.invalid("", "", [fields.invalid(path, value, detail)])
