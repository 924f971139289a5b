"""What the server says that it serves, and whom it takes the caller for."""

from typing import Any

from e2e.conformance import case
from e2e.conformance.cases.server import samples
from e2e.conformance.session import Session

_AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
_ACCESS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_NOT_SERVED = ("componentstatuses",)  # docs/fidelity.md says so.


def _served(listed: Any) -> object:
    key = "name" if "groupVersion" in listed else "resource"
    return listed | {"resources": [r for r in listed["resources"] if r[key] not in _NOT_SERVED]}


def _group(s: Session, name: str) -> None:
    def pick(listed: Any) -> object:
        return [group for group in listed["items"] if group["metadata"]["name"] == name]

    s.wait("/apis", lambda listed: name in [group["name"] for group in listed["groups"]])
    s.get("/apis", headers=_AGGREGATED, pick=pick)
    s.get("/apis", pick=lambda listed: [g for g in listed["groups"] if g["name"] == name])
    s.get(f"/apis/{name}")


def case_core(s: Session) -> None:
    s.get("/api")
    s.get("/api/v1", pick=_served)
    s.get("/api", headers=_AGGREGATED, pick=lambda core: _served(core["items"][0]["versions"][0]))


@case.table(
    {
        group: f"{group}/v1"
        for group in (
            "apiextensions.k8s.io",
            "apps",
            "authentication.k8s.io",
            "authorization.k8s.io",
            "autoscaling",
            "batch",
            "coordination.k8s.io",
            "events.k8s.io",
            "policy",
            "rbac.authorization.k8s.io",
            "scheduling.k8s.io",
        )
    }
)
def case_group(s: Session, group_version: str) -> None:
    _group(s, group_version.partition("/")[0])
    s.get(f"/apis/{group_version}")


def case_custom_group(s: Session) -> None:
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    crd = samples.definition(
        s,
        samples.version("v1alpha1", storage=False),
        samples.version("v1", subresources={"status": {}, "scale": scale}),
        samples.version("v2beta1", storage=False),
        samples.version("v3", storage=False, served=False),
    )
    crd["spec"]["names"] |= {"shortNames": ["wd"], "categories": ["toys"]}
    s.install_crd(crd)
    for entry in s.quiet.get(f"/apis/{s.group}/v1")["resources"][:1]:
        s.alias(entry["storageVersionHash"], "<hash>")
    _group(s, s.group)
    for version in ("v1", "v2beta1", "v3"):
        s.get(f"/apis/{s.group}/{version}")


@case.table(
    {
        "resource": {"resourceAttributes": {"verb": "create", "resource": "pods"}},
        "path": {"nonResourceAttributes": {"verb": "get", "path": "/healthz"}},
        "neither": {},
        "both": {"resourceAttributes": {"verb": "get"}, "nonResourceAttributes": {"verb": "get"}},
    }
)
def case_access_review(s: Session, spec: dict[str, object]) -> None:
    s.post(_ACCESS, {"spec": spec})


def case_reviews_are_not_stored(s: Session) -> None:
    s.get(_ACCESS)
    s.get(f"{_ACCESS}/a")


def case_who_am_i(s: Session) -> None:
    s.post(
        "/apis/authentication.k8s.io/v1/selfsubjectreviews",
        {},
        pick=lambda review: [review["metadata"], review["status"]["userInfo"]["groups"]],
    )
