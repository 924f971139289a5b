"""The strategy of Services."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from fake_apiserver._kinds import base, checks, tables
from fake_apiserver._kinds.services import allocation, validation
from fake_apiserver._machinery import names
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.strategy import Write

_AFFINITY_SECONDS = 3 * 60 * 60


class Services(base.WithStatus):
    columns = tables.columns(
        "Type", "Cluster-IP", "External-IP", "Port(s)", "Age", wide=["Selector"]
    )
    first_status: ClassVar[Object] = {"loadBalancer": {}}

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        base.fill(spec, sessionAffinity="None", type="ClusterIP")
        if spec["sessionAffinity"] == "None":
            spec.pop("sessionAffinityConfig", None)
        elif spec["sessionAffinity"] == "ClientIP":
            config = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
            config.setdefault("timeoutSeconds", _AFFINITY_SECONDS)
        for port in spec.get("ports", ()):
            port.setdefault("protocol", "TCP")
            port["targetPort"] = port.get("targetPort") or port["port"]
        if validation.is_external(spec):
            spec.setdefault("externalTrafficPolicy", "Cluster")
        if spec["type"] == "ExternalName":
            spec.pop("internalTrafficPolicy", None)
        else:
            spec.setdefault("internalTrafficPolicy", "Cluster")
        if spec["type"] == "LoadBalancer":
            spec.setdefault("allocateLoadBalancerNodePorts", True)
            for ingress in obj.get("status", {}).get("loadBalancer", {}).get("ingress", ()):
                if "ip" in ingress:
                    ingress.setdefault("ipMode", "VIP")

    def prepare(self, obj: Object, write: Write) -> None:
        super().prepare(obj, write)
        if write.subresource:
            return
        if write.old is not None:
            allocation.carry_over(obj["spec"], write.old["spec"])
            if obj["spec"]["type"] != "LoadBalancer":
                obj["status"] = obj["status"] | {"loadBalancer": {}}
        allocation.allocate(obj, write)

    def name_problems(self, name: str, *, prefix: bool) -> Sequence[str]:
        return names.dns_1035_label(name, prefix=prefix)

    def check(self, obj: Object) -> checks.Errors:
        return validation.check(obj["spec"])

    def check_update(self, obj: Object, old: Object) -> checks.Errors:
        yield from validation.check_changes(obj["spec"], old["spec"])
        yield from self.check(obj)

    def advise(self, obj: Object, old: Object | None) -> Iterator[str]:
        spec = obj["spec"]
        if spec.get("clusterIP") == "None":
            for key in filter(spec.get, ("loadBalancerIP", "externalIPs")):
                yield f"spec.{key} is ignored for headless services"
            if spec["sessionAffinity"] != "None":
                yield "spec.SessionAffinity is ignored for headless services"
        if spec["type"] == "ExternalName" and "externalIPs" in spec:
            yield 'spec.externalIPs is ignored when spec.type is "ExternalName"'
        if spec["type"] != "ExternalName" and "externalName" in spec:
            yield 'spec.externalName is ignored when spec.type is not "ExternalName"'

    def selectable_fields(self, obj: Object) -> Mapping[str, str]:
        spec = obj.get("spec", {})
        return {"spec.clusterIP": spec.get("clusterIP", ""), "spec.type": spec.get("type", "")}

    def cells(self, obj: Object, now: float) -> Sequence[object]:
        spec = obj["spec"]
        return (
            base.name_of(obj),
            spec["type"],
            spec.get("clusterIP", tables.NONE),
            _external_addresses(obj),
            ",".join(map(_spell_port, spec.get("ports", ()))) or tables.NONE,
            tables.age(obj, now),
            tables.labels(spec.get("selector")),
        )


def _external_addresses(service: Object) -> str:
    spec = service["spec"]
    if spec["type"] == "ExternalName":
        return str(spec["externalName"])
    addresses = spec.get("externalIPs", [])
    if spec["type"] != "LoadBalancer":
        return ",".join(addresses) or tables.NONE
    return ",".join(tables.addresses(service["status"]["loadBalancer"]) + addresses) or "<pending>"


def _spell_port(port: Object) -> str:
    node_port = f":{port['nodePort']}" if "nodePort" in port else ""
    return f"{port['port']}{node_port}/{port['protocol']}"
