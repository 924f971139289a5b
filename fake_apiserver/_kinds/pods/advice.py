"""The warnings that a valid pod, or pod template, gets."""

import itertools
from collections.abc import Iterator

from fake_apiserver._kinds import base, checks
from fake_apiserver._kinds.pods import profiles, scheduling
from fake_apiserver._machinery import fields, names, quantities
from fake_apiserver._machinery.objects import Object

_OLD_NODE_LABELS = {
    "beta.kubernetes.io/arch": 'deprecated since v1.14; use "kubernetes.io/arch" instead',
    "beta.kubernetes.io/os": 'deprecated since v1.14; use "kubernetes.io/os" instead',
    "beta.kubernetes.io/instance-type": (
        'deprecated since v1.17; use "node.kubernetes.io/instance-type" instead'
    ),
    "failure-domain.beta.kubernetes.io/region": (
        'deprecated since v1.17; use "topology.kubernetes.io/region" instead'
    ),
    "failure-domain.beta.kubernetes.io/zone": (
        'deprecated since v1.17; use "topology.kubernetes.io/zone" instead'
    ),
    "node-role.kubernetes.io/master": 'use "node-role.kubernetes.io/control-plane" instead',
}
_OLD_VOLUMES = {
    "gitRepo": "deprecated in v1.11, and disabled by default in v1.33+",
    "photonPersistentDisk": "deprecated in v1.11, non-functional in v1.16+",
    "scaleIO": "deprecated in v1.16, non-functional in v1.22+",
    "flocker": "deprecated in v1.22, non-functional in v1.25+",
    "storageos": "deprecated in v1.22, non-functional in v1.25+",
    "quobyte": "deprecated in v1.22, non-functional in v1.25+",
    "glusterfs": "deprecated in v1.25, non-functional in v1.26+",
    "cephfs": "deprecated in v1.28, non-functional in v1.31+",
    "rbd": "deprecated in v1.28, non-functional in v1.31+",
}
_OLD_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": (
        'non-functional in v1.16+; use the "priorityClassName" field instead'
    ),
    "seccomp.security.alpha.kubernetes.io/pod": (
        'non-functional in v1.27+; use the "seccompProfile" field instead'
    ),
}
_FILE_VOLUMES = {"configMap": "ConfigMap", "secret": "Secret", "downwardAPI": "DownwardAPI"}
# For each port or volume, or the work would grow with the square of the request.
_MOST_CLASHES = 10
_MOST_FILES = 100
_MATCHES_NOTHING = "labelSelector: a null labelSelector results in matching no pod"


def about_name(obj: Object, used_in: str = "Pod names and hostnames") -> Iterator[str]:
    if problems := names.dns_label(base.name_of(obj)):
        yield (
            f"metadata.name: this is used in {used_in}, which can result in surprising behavior; "
            f"a DNS label is recommended: [{' '.join(problems)}]"
        )


def about_pod(pod: Object, prefix: str = "") -> Iterator[str]:
    """`prefix` is the path of a template, with a final dot."""
    spec, path = pod["spec"], f"{prefix}spec"
    if not spec.keys().isdisjoint(("nodeSelector", "affinity", "topologySpreadConstraints")):
        yield from _node_labels(path, spec)
    for key in _OLD_ANNOTATIONS.keys() & base.annotations_of(pod).keys():
        yield f"{prefix}metadata.annotations[{key}]: {_OLD_ANNOTATIONS[key]}"
    yield from profiles.advise(pod, prefix)
    if "volumes" in spec:
        yield from _volumes(path, spec)
    if "hostAliases" in spec or "imagePullSecrets" in spec:
        yield from _repeated_entries(path, spec)
    for key in ("initContainers", "containers"):
        for container, at in checks.each(spec, key, path):
            yield from _container(at, container)
    yield from _repeated_ports(path, spec)
    if spec["terminationGracePeriodSeconds"] < 0:
        yield (
            f"{path}.terminationGracePeriodSeconds: must be >= 0; negative values are invalid and "
            "will be treated as 1"
        )
    for term, at in scheduling.pod_affinity_terms(path, spec) if "affinity" in spec else ():
        if "labelSelector" not in term:
            yield f"{at}.{_MATCHES_NOTHING}"


def about_claim(path: str, spec: Object) -> Iterator[str]:
    for side in ("requests", "limits"):
        if amount := spec["resources"].get(side, {}).get("storage"):
            yield from _fractional_bytes(f"{path}.resources.{side}[storage]", amount)


def _volumes(path: str, spec: Object) -> Iterator[str]:
    for volume, at in checks.each(spec, "volumes", path):
        for kind in volume.keys() & _OLD_VOLUMES.keys():
            yield f"{at}.{kind}: {_OLD_VOLUMES[kind]}"
        if "ephemeral" in volume:
            claim = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
            yield from about_claim(f"{at}.ephemeral.volumeClaimTemplate.spec", claim)
    for volume in spec["volumes"]:
        yield from _overlapping_files(volume)
        if {} in (volume.get("projected", {}).get("sources") or ()):
            yield f"volume {fields.quote(volume['name'])} (Projected) has no sources provided"


def _overlapping_files(volume: Object) -> Iterator[str]:
    for kind in volume.keys() & _FILE_VOLUMES.keys():
        source, title = volume[kind], _FILE_VOLUMES[kind]
        if name := source.get("name") or source.get("secretName"):
            title += f" {fields.quote(name)}"
        files = [item["path"].rstrip("/") for item in source.get("items", ())]
        overlaps = (
            f"{fields.quote(file)} with {fields.quote(earlier)}"
            for index, file in enumerate(files[:_MOST_FILES])
            for earlier in files[:index]
            if f"{file}/".startswith(f"{earlier}/") or earlier.startswith(f"{file}/")
        )
        for overlap in itertools.islice(overlaps, _MOST_CLASHES):
            yield f"volume {fields.quote(volume['name'])} ({title}): overlapping paths: {overlap}"


def _fractional_bytes(path: str, amount: str) -> Iterator[str]:
    if quantities.parse(amount).denominator != 1:
        yield f'{path}: fractional byte value "{amount}" is invalid, must be an integer'


def _node_labels(path: str, spec: Object) -> Iterator[str]:
    for key in filter(_OLD_NODE_LABELS.get, spec.get("nodeSelector", ())):
        yield f"{path}.nodeSelector[{key}]: {_OLD_NODE_LABELS[key]}"
    rules, at = spec.get("affinity", {}).get("nodeAffinity", {}), f"{path}.affinity.nodeAffinity"
    required = rules.get(scheduling.REQUIRED, {})
    terms = list(checks.each(required, "nodeSelectorTerms", f"{at}.{scheduling.REQUIRED}"))
    for weighted, term_path in checks.each(rules, scheduling.PREFERRED, at):
        terms.append((weighted["preference"], f"{term_path}.preference"))
    for term, term_path in terms:
        for expression, at in checks.each(term, "matchExpressions", term_path):
            if (key := expression["key"]) in _OLD_NODE_LABELS:
                yield f"{at}.key: {key} is {_OLD_NODE_LABELS[key]}"
            for value, value_path in checks.each(expression, "values", at):
                for problem in names.label_value(value):
                    yield f"{value_path}: {value} is invalid, {problem}"
    for constraint, at in checks.each(spec, "topologySpreadConstraints", path):
        if (key := constraint["topologyKey"]) in _OLD_NODE_LABELS:
            yield f"{at}.topologyKey: {key} is {_OLD_NODE_LABELS[key]}"
        if "labelSelector" not in constraint:
            yield f"{at}.{_MATCHES_NOTHING}"


def _repeated_entries(path: str, spec: Object) -> Iterator[str]:
    for key, identity in (("hostAliases", "ip"), ("imagePullSecrets", "name")):
        seen: set[str] = set()
        for entry, at in checks.each(spec, key, path):
            if checks.is_repeat(value := entry.get(identity, ""), seen):
                yield f"{at}.{identity}: duplicate {identity} {fields.quote(value)}"
    for secret, at in checks.each(spec, "imagePullSecrets", path):
        if "name" not in secret:
            yield f'{at}.name: invalid empty name ""'


def _container(path: str, container: Object) -> Iterator[str]:
    if resources := container["resources"]:
        for name in ("memory", "ephemeral-storage"):
            for side in ("limits", "requests"):
                if amount := resources.get(side, {}).get(name):
                    yield from _fractional_bytes(f"{path}.resources.{side}[{name}]", amount)
    seen: set[str] = set()
    for index, variable in enumerate(container.get("env", ())):
        name = variable["name"]
        # A variable that builds on its earlier value, as PATH often does, hides nothing.
        if checks.is_repeat(name, seen) and f"$({name})" not in variable.get("value", ""):
            yield (
                f"{path}.env[{index}]: hides previous definition of {fields.quote(name)}, which "
                "may be dropped when using apply"
            )


def _repeated_ports(path: str, spec: Object) -> Iterator[str]:
    ports = [
        entry
        for key in ("initContainers", "containers")
        for container, container_path in checks.each(spec, key, path)
        for entry in checks.each(container, "ports", container_path)
    ]
    by_number: dict[tuple[int, str], list[tuple[Object, str]]] = {}
    by_name: dict[str, str] = {}
    for port, at in ports:
        if "hostIP" in port and "hostPort" not in port:
            yield (
                f"{at}: hostIP set without hostPort: {{Name:{port.get('name', '')} HostPort:0 "
                f"ContainerPort:{port['containerPort']} Protocol:{port['protocol']} "
                f"HostIP:{port['hostIP']}}}"
            )
        earlier = by_number.setdefault((port["containerPort"], port["protocol"]), [])
        for other, other_path in earlier[:_MOST_CLASHES]:
            if clash := _clash(port, other):
                yield f"{at}: {clash} port definition with {other_path}"
        earlier.append((port, at))
        if "name" in port and (first := by_name.setdefault(port["name"], at)) != at:
            yield (
                f'{at}: duplicate port name "{port["name"]}" with {first}, services and '
                f"probes that select ports by name will use {first}"
            )


def _clash(port: Object, other: Object) -> str:
    if base.without(port, "name") == base.without(other, "name"):
        return "duplicate"
    if "hostPort" not in port or "hostPort" not in other:
        return "overlapping"
    is_ambiguous = port["hostPort"] == other["hostPort"] and ("hostIP" in port) != (
        "hostIP" in other
    )
    return "dangerously ambiguous" if is_ambiguous else ""
