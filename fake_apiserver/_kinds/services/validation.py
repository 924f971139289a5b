"""Checks a Service, once its addresses and ports are allocated."""

from fake_apiserver._kinds import checks
from fake_apiserver._kinds.services import allocation
from fake_apiserver._machinery import fields, names, string_maps
from fake_apiserver._machinery.objects import Object

_TYPES = ("ClusterIP", "ExternalName", "LoadBalancer", "NodePort")
_TRAFFIC_POLICIES = ("Cluster", "Local")
_DISTRIBUTIONS = ("PreferClose", "PreferSameZone", "PreferSameNode")
_LONGEST_AFFINITY_SECONDS = 86400
_ONLY_LOAD_BALANCERS = "may only be used when `type` is 'LoadBalancer'"


def is_external(spec: Object) -> bool:
    return allocation.has_node_ports(spec) or (
        spec["type"] == "ClusterIP" and "externalIPs" in spec
    )


def check(spec: Object) -> checks.Errors:
    yield from _type_rules(spec)
    yield from _ports(spec)
    yield from string_maps.check_labels("spec.selector", spec.get("selector"))
    yield from checks.one_of("spec.sessionAffinity", spec["sessionAffinity"], ("ClientIP", "None"))
    if spec["sessionAffinity"] == "ClientIP":
        seconds = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"]
        if not 0 < seconds <= _LONGEST_AFFINITY_SECONDS:
            detail = f"must be greater than 0 and less than {_LONGEST_AFFINITY_SECONDS}"
            yield fields.invalid(
                "spec.sessionAffinityConfig.clientIP.timeoutSeconds", seconds, detail
            )
    for address, at in checks.each(spec, "externalIPs", "spec"):
        yield from checks.routable_ip(at, address)
    yield from checks.one_of("spec.type", spec["type"], _TYPES)
    yield from _port_conflicts(spec)
    if "clusterIP" in spec and spec["type"] != "ExternalName":
        # Only a Service that was created through its status can lack them.
        yield from checks.present(spec, "spec", "clusterIPs")
    yield from _load_balancer_fields(spec)
    yield from _traffic(spec)


def check_changes(spec: Object, old: Object) -> checks.Errors:
    if (
        "clusterIP" in old
        and spec["type"] != "ExternalName"
        and spec["clusterIP"] != old["clusterIP"]
    ):
        yield fields.invalid("spec.clusterIPs[0]", spec["clusterIPs"], "may not change once set")
    key = "loadBalancerClass"
    if spec["type"] == old["type"] == "LoadBalancer" and spec.get(key) != old.get(key):
        yield fields.invalid(f"spec.{key}", spec.get(key), "may not change once set")
    key = "healthCheckNodePort"
    if key in spec and key in old and spec[key] != old[key]:
        yield fields.forbidden(f"spec.{key}", "field is immutable")


def _type_rules(spec: Object) -> checks.Errors:
    is_headless = spec.get("clusterIPs") == ["None"]
    if spec["type"] == "ExternalName":
        if "clusterIP" in spec:
            spec = spec | {"clusterIPs": [spec["clusterIP"]]}
        for key in filter(spec.get, ("clusterIPs", "ipFamilies", "ipFamilyPolicy")):
            yield fields.forbidden(f"spec.{key}", "may not be set for ExternalName services")
        name = spec.get("externalName", "").removesuffix(".")
        yield from checks.required_name("spec.externalName", name, names.dns_subdomain)
    elif not is_headless:
        yield from checks.present(spec, "spec", "ports")
    elif allocation.has_node_ports(spec):
        detail = f"may not be set to 'None' for {spec['type']} services"
        yield fields.invalid("spec.clusterIPs[0]", "None", detail)


def _ports(spec: Object) -> checks.Errors:
    seen: set[str] = set()
    for port, at in checks.each(spec, "ports", "spec"):
        if "name" in port or len(spec["ports"]) > 1:
            yield from checks.required_name(f"{at}.name", port.get("name"), names.dns_label)
        if "name" in port and checks.is_repeat(port["name"], seen):
            yield fields.duplicate(f"{at}.name", port["name"])
        yield from checks.port_number(f"{at}.port", port["port"])
        yield from checks.one_of(f"{at}.protocol", port["protocol"], checks.PROTOCOLS)
        yield from checks.port_number_or_name(f"{at}.targetPort", port["targetPort"])
        yield from checks.named(f"{at}.appProtocol", port.get("appProtocol"), names.qualified_name)


def _port_conflicts(spec: Object) -> checks.Errors:
    ports = list(checks.each(spec, "ports", "spec"))
    seen: set[tuple[str, str, int]] = set()
    for port, at in ports:
        if "nodePort" in port and spec["type"] == "ClusterIP":
            yield fields.forbidden(f"{at}.nodePort", "may not be used when `type` is 'ClusterIP'")
        if "nodePort" in port and checks.is_repeat(
            ("node", port["protocol"], port["nodePort"]), seen
        ):
            yield fields.duplicate(f"{at}.nodePort", port["nodePort"])
    for port, at in ports:
        if checks.is_repeat(("own", port["protocol"], port["port"]), seen):
            shown = checks.go_struct(
                {"protocol": port["protocol"], "port": port["port"]},
                name="",
                protocol="",
                appProtocol=None,
                **dict.fromkeys(("port", "targetPort", "nodePort"), 0),
            )
            yield fields.duplicate(at, shown)


def _load_balancer_fields(spec: Object) -> checks.Errors:
    is_load_balancer = spec["type"] == "LoadBalancer"
    ranges = spec.get("loadBalancerSourceRanges", ())
    if ranges and not is_load_balancer:
        yield fields.forbidden("spec.LoadBalancerSourceRanges", _ONLY_LOAD_BALANCERS)
    for index, block in enumerate(ranges):
        yield from checks.cidr(f"spec.LoadBalancerSourceRanges[{index}]", block.strip())
    for key in ("allocateLoadBalancerNodePorts", "loadBalancerClass"):
        if key in spec and not is_load_balancer:
            yield fields.forbidden(f"spec.{key}", _ONLY_LOAD_BALANCERS)
    if is_load_balancer:
        name = spec.get("loadBalancerClass")
        yield from checks.named("spec.loadBalancerClass", name, names.qualified_name)


def _traffic(spec: Object) -> checks.Errors:
    path, policy = "spec.externalTrafficPolicy", spec.get("externalTrafficPolicy")
    if is_external(spec):
        yield from checks.one_of(path, policy, _TRAFFIC_POLICIES)
    elif policy:
        yield fields.invalid(path, policy, "may only be set for externally-accessible services")
    if "healthCheckNodePort" in spec and not allocation.needs_health_check(spec):
        detail = (
            "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'"
        )
        yield fields.invalid("spec.healthCheckNodePort", spec["healthCheckNodePort"], detail)
    yield from checks.port_number("spec.healthCheckNodePort", spec.get("healthCheckNodePort"))
    policy = spec.get("internalTrafficPolicy")
    yield from checks.one_of("spec.internalTrafficPolicy", policy, _TRAFFIC_POLICIES)
    distribution = spec.get("trafficDistribution")
    yield from checks.one_of("spec.trafficDistribution", distribution, _DISTRIBUTIONS)
