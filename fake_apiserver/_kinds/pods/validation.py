"""Checks a whole pod, or a pod template. Errors come in the real server's order."""

import functools
import re
from collections.abc import Callable, Sequence

import orjson

from fake_apiserver._kinds import base, checks
from fake_apiserver._kinds.pods import (
    containers,
    outlines,
    profiles,
    resources,
    scheduling,
    security,
    volumes,
)
from fake_apiserver._machinery import fields, names, string_maps
from fake_apiserver._machinery.objects import Object

PREEMPTION_POLICIES = ("PreemptLowerPriority", "Never")

_RESTART_POLICIES = ("Always", "OnFailure", "Never")
_DNS_POLICIES = ("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None")
_MIRROR = "kubernetes.io/config.mirror"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_MOST_NAMESERVERS = 3
_MOST_SEARCHES = 32
_SEARCH_LABEL = "_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?"
_SEARCH_DOMAIN = names.NameRule(
    rf"{_SEARCH_LABEL}(\.{_SEARCH_LABEL})*",
    "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '_', '-' "
    "or '.', and must start and end with an alphanumeric character",
    "example.com",
)


def check_pod(pod: Object) -> checks.Errors:
    spec = pod["spec"]
    if annotations := pod["metadata"].get("annotations"):
        yield from _annotations("metadata.annotations", annotations, spec)
    if not ((outline := outlines.of(spec)) and _is_valid(outline)):
        yield from _spec_of_pod(spec)


@functools.lru_cache(32)
def _is_valid(outline: bytes) -> bool:
    return not any(_spec_of_pod(orjson.loads(outline)))


def _spec_of_pod(spec: Object) -> checks.Errors:
    yield from _spec("spec", spec)
    for key in ("containers", "initContainers"):
        for container, at in checks.each(spec, key, "spec"):
            yield from containers.check_image_padding(at, container)


def check_template(path: str, template: Object) -> checks.Errors:
    spec, annotations = template["spec"], base.annotations_of(template)
    yield from string_maps.check_labels(f"{path}.labels", base.labels_of(template))
    yield from string_maps.check_annotations(f"{path}.annotations", annotations)
    yield from _annotations(f"{path}.annotations", annotations, spec)
    yield from _spec(f"{path}.spec", spec)
    if "ephemeralContainers" in spec:
        detail = "ephemeral containers not allowed in pod template"
        yield fields.forbidden(f"{path}.spec.ephemeralContainers", detail)


def _annotations(path: str, annotations: dict[str, str], spec: Object) -> checks.Errors:
    if _MIRROR in annotations and "nodeName" not in spec:
        detail = "must set spec.nodeName if mirror pod annotation is set"
        yield fields.invalid(f"{path}[{_MIRROR}]", annotations[_MIRROR], detail)
    cost = annotations.get(_DELETION_COST, "0")
    if not re.fullmatch("0|-?[1-9][0-9]{0,9}", cost) or not -(2**31) <= int(cost) < 2**31:
        yield fields.invalid(f"{path}[{_DELETION_COST}]", cost, "must be a 32bit integer")
    yield from profiles.check(path, annotations, spec)


def _spec(path: str, spec: Object) -> checks.Errors:
    valid_volumes, volume_errors = volumes.check(path, spec)
    yield from volume_errors
    if "resourceClaims" in spec:
        yield from resources.check_claims(path, spec)
    yield from containers.check(path, spec, valid_volumes)
    # Most pods set few of these, and creating pods must be fast.
    for key, check in _FIELD_CHECKS:
        if key in spec:
            yield from check(path, spec)


_Check = Callable[[str, Object], checks.Errors]


def _choice(key: str, choices: Sequence[str]) -> tuple[str, _Check]:
    return key, lambda path, spec: checks.required_one_of(f"{path}.{key}", spec[key], choices)


def _name(key: str, form: checks.NameForm) -> tuple[str, _Check]:
    return key, lambda path, spec: iter(checks.named(f"{path}.{key}", spec[key], form))


def _host_network(path: str, spec: Object) -> checks.Errors:
    for container, container_path in checks.each(spec, "containers", path):
        for port, at in checks.each(container, "ports", container_path):
            if port.get("hostPort", port["containerPort"]) != port["containerPort"]:
                detail = "must match `containerPort` when `hostNetwork` is true"
                yield fields.invalid(f"{at}.hostPort", port["hostPort"], detail)


def _node_selector(path: str, spec: Object) -> checks.Errors:
    return string_maps.check_labels(f"{path}.nodeSelector", spec["nodeSelector"])


def _security_context(path: str, spec: Object) -> checks.Errors:
    if spec["securityContext"] or "shareProcessNamespace" in spec:
        yield from security.check_pod(path, spec)


def _affinity(path: str, spec: Object) -> checks.Errors:
    return scheduling.check_affinity(f"{path}.affinity", spec["affinity"])


def _dns(path: str, spec: Object) -> checks.Errors:
    config, path = spec.get("dnsConfig"), f"{path}.dnsConfig"
    if spec["dnsPolicy"] == "None" and config is None:
        yield fields.required(path, "must provide `dnsConfig` when `dnsPolicy` is None")
    elif spec["dnsPolicy"] == "None" and "nameservers" not in spec["dnsConfig"]:
        detail = "must provide at least one DNS nameserver when `dnsPolicy` is None"
        yield fields.required(f"{path}.nameservers", detail)
    elif config:
        yield from _dns_config(path, config)


def _dns_config(path: str, config: Object) -> checks.Errors:
    if len(config.get("nameservers", ())) > _MOST_NAMESERVERS:
        detail = f"must not have more than {_MOST_NAMESERVERS} nameservers"
        yield fields.invalid(f"{path}.nameservers", config["nameservers"], detail)
    for server, at in checks.each(config, "nameservers", path):
        yield from checks.ip_address(at, server)
    if len(config.get("searches", ())) > _MOST_SEARCHES:
        detail = f"must not have more than {_MOST_SEARCHES} search paths"
        yield fields.invalid(f"{path}.searches", config["searches"], detail)
    for domain, at in checks.each(config, "searches", path):
        if domain != ".":
            yield from checks.named(at, domain.removesuffix("."), _SEARCH_DOMAIN.problems)
    for option, at in checks.each(config, "options", path):
        if "name" not in option:
            yield fields.required(at, "must not be empty")


def _readiness_gates(path: str, spec: Object) -> checks.Errors:
    for gate, at in checks.each(spec, "readinessGates", path):
        yield from checks.named(f"{at}.conditionType", gate["conditionType"], names.qualified_name)


def _deadline(path: str, spec: Object) -> checks.Errors:
    seconds = spec["activeDeadlineSeconds"]
    return checks.in_range(f"{path}.activeDeadlineSeconds", seconds, 1, checks.MAX_INT32)


def _host_aliases(path: str, spec: Object) -> checks.Errors:
    for alias, at in checks.each(spec, "hostAliases", path):
        yield from checks.ip_address(f"{at}.ip", alias["ip"])
        for hostname, name_path in checks.each(alias, "hostnames", at):
            yield from checks.named(name_path, hostname, names.dns_subdomain)


def _overhead(path: str, spec: Object) -> checks.Errors:
    return resources.check_amounts(f"{path}.overhead", {"limits": spec["overhead"]})


def _operating_system(path: str, spec: Object) -> checks.Errors:
    if name := spec["os"]["name"]:
        yield from checks.one_of(f"{path}.os", name, ("linux", "windows"))
        yield from security.check_operating_system(path, spec)
    else:
        yield fields.required(f"{path}.os.name")


_FIELD_CHECKS: Sequence[tuple[str, _Check]] = (
    ("resources", resources.check_pod_level),
    ("hostNetwork", _host_network),
    _choice("restartPolicy", _RESTART_POLICIES),
    _choice("dnsPolicy", _DNS_POLICIES),
    ("nodeSelector", _node_selector),
    ("securityContext", _security_context),
    ("affinity", _affinity),
    ("dnsPolicy", _dns),
    ("readinessGates", _readiness_gates),
    ("schedulingGates", scheduling.check_gates),
    ("topologySpreadConstraints", scheduling.check_spread),
    ("hostUsers", security.check_user_namespace),
    _name("serviceAccountName", names.dns_subdomain),
    _name("nodeName", names.dns_subdomain),
    ("activeDeadlineSeconds", _deadline),
    _name("hostname", names.dns_label),
    _name("subdomain", names.dns_label),
    ("tolerations", scheduling.check_tolerations),
    ("hostAliases", _host_aliases),
    _name("priorityClassName", names.dns_subdomain),
    _name("runtimeClassName", names.dns_subdomain),
    _choice("preemptionPolicy", PREEMPTION_POLICIES),
    ("overhead", _overhead),
    ("os", _operating_system),
)
