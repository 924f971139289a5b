"""The life of an object, through plain requests and through kubectl."""

from e2e.conformance import case
from e2e.conformance.session import Session

_SETTINGS = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}


def case_create_update_delete(s: Session) -> None:
    with s.watch("configmaps?fieldSelector=metadata.name%3Dsettings&resourceVersion=0") as watch:
        created = s.post("configmaps", _SETTINGS)
        s.put("configmaps/settings", created)
        s.patch("configmaps/settings", {"data": {"rate": "0.1"}})
        s.put("configmaps/settings", created)
        s.delete("configmaps/settings")
        watch.take(3)


def case_kubectl_apply_and_get(s: Session) -> None:
    s.kubectl("apply", "-f", "-", stdin=_SETTINGS)
    s.kubectl("get", "configmap", "settings")
    s.kubectl("get", "configmap", "settings", "-o", "yaml")


@case.table({"named": {"name": "a"}, "generated": {"generateName": "a-"}, "nameless": {}})
def case_create(s: Session, metadata: dict[str, str]) -> None:
    s.post("configmaps", {"metadata": metadata})
