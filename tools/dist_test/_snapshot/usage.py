"""What the pods of a cluster take of its nodes and quotas."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from dist_test._api import objects, quantities
from dist_test._values import Object

Amounts = Mapping[str, Fraction]


@dataclasses.dataclass(frozen=True)
class PodUsage:
    """What a pod requests, and which quotas count it.

    Attributes:
        scopes: The scopes of quotas that it is in, with the value that it has for each.
    """

    namespace: str
    requests: Amounts
    limits: Amounts
    scopes: Mapping[str, str]


def of_pod(pod: Object) -> PodUsage:
    spec = objects.mapping(pod, "spec")
    is_best_effort = objects.text(pod, "status", "qosClass") == "BestEffort"
    scopes = {
        "BestEffort" if is_best_effort else "NotBestEffort": "",
        "Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating": "",
    }
    if priority_class := spec.get("priorityClassName"):
        scopes["PriorityClass"] = priority_class
    if any(term.get("namespaces") or "namespaceSelector" in term for term in _pod_terms(spec)):
        scopes["CrossNamespacePodAffinity"] = ""
    return PodUsage(
        namespace=objects.namespace(pod),
        requests={**_effective(pod, "requests"), "pods": Fraction(1)},
        limits=_effective(pod, "limits"),
        scopes=scopes,
    )


def of_quota(quota: Object, leaving: Iterable[PodUsage] | None) -> dict[str, str]:
    """Returns what is used of a quota once those pods have gone; for None, once all have."""
    used = _parsed(objects.mapping(quota, "status", "used"))
    if leaving is None:
        used = {name: amount for name, amount in used.items() if not _is_of_pods(name)}
    for pod in leaving or ():
        if pod.namespace == objects.namespace(quota) and _is_in_scope(pod, quota):
            for name in filter(_is_of_pods, used):
                amounts = pod.limits if name.startswith("limits.") else pod.requests
                used[name] -= amounts.get(re.sub(r"^(requests\.|limits\.|count/)", "", name), 0)
    return {name: spell(name, amount) for name, amount in used.items() if amount > 0}


def spell(resource: str, amount: Fraction) -> str:
    if amount.denominator != 1:
        return (
            f"{math.ceil(amount * 1000)}m" if resource.endswith("cpu") else str(math.ceil(amount))
        )
    is_in_bytes = re.search("memory|storage$|hugepages", resource)
    sizes = quantities.BINARY_UNITS
    unit = next((unit for unit in reversed(sizes) if is_in_bytes and not amount % sizes[unit]), "")
    return f"{amount // sizes.get(unit, 1)}{unit}"


def _is_of_pods(name: str) -> bool:
    of_pods = r"(count/)?pods$|cpu$|memory$|ephemeral-storage$|hugepages-|limits\.|requests\."
    return bool(re.match(of_pods, name)) and name != "requests.storage"


def _is_in_scope(pod: PodUsage, quota: Object) -> bool:
    terms = objects.items(quota, "spec", "scopeSelector", "matchExpressions")
    scopes = objects.field(quota, "spec", "scopes") or ()
    for term in (*terms, *({"scopeName": name, "operator": "Exists"} for name in scopes)):
        value = pod.scopes.get(term["scopeName"])
        is_hit = value in term["values"] if term.get("values") else value is not None
        if is_hit != (term["operator"] in ("In", "Exists")):
            return False
    return True


def _pod_terms(spec: Object) -> Iterator[Object]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = objects.mapping(spec, "affinity", side)
        yield from objects.items(rules, "requiredDuringSchedulingIgnoredDuringExecution")
        for weighted in objects.items(rules, "preferredDuringSchedulingIgnoredDuringExecution"):
            yield objects.mapping(weighted, "podAffinityTerm")


def _effective(pod: Object, side: str) -> dict[str, Fraction]:
    """Init containers run one at a time, each beside the sidecars that were started before it."""
    spec, status = objects.mapping(pod, "spec"), objects.mapping(pod, "status")
    states = (
        *objects.items(status, "initContainerStatuses"),
        *objects.items(status, "containerStatuses"),
    )
    granted = {each["name"]: each for each in states if "resources" in each}
    is_infeasible = any(
        (each["type"], each.get("reason")) == ("PodResizePending", "Infeasible")
        for each in objects.items(status, "conditions")
    )

    def declared(holder: Object) -> dict[str, Fraction]:
        """A container that is being resized counts at the larger size, if it can ever get that."""
        wanted = _parsed(objects.mapping(holder, "resources", side))
        if (state := granted.get(holder.get("name"))) is None:
            return wanted
        held = [objects.mapping(state, "resources", side)]
        held += [objects.mapping(state, "allocatedResources")] if side == "requests" else []
        return _largest([*map(_parsed, held), {} if is_infeasible else wanted])

    sidecars: list[Amounts] = []
    stages = []
    for container in objects.items(spec, "initContainers"):
        stages.append(_sum([*sidecars, declared(container)]))
        if container.get("restartPolicy") == "Always":
            sidecars.append(declared(container))
    stages.append(_sum([*sidecars, *map(declared, objects.items(spec, "containers"))]))
    peak = _largest(stages) | declared(spec)
    overhead = _parsed(objects.mapping(spec, "overhead"))
    return _sum([peak, {k: v for k, v in overhead.items() if side == "requests" or k in peak}])


def _parsed(amounts: Object) -> dict[str, Fraction]:
    return {name: quantities.parse(quantity) for name, quantity in amounts.items()}


def _largest(parts: Sequence[Amounts]) -> dict[str, Fraction]:
    names = {name for part in parts for name in part}
    return {name: max(part.get(name, Fraction()) for part in parts) for name in names}


def _sum(parts: Iterable[Amounts]) -> dict[str, Fraction]:
    total: dict[str, Fraction] = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, Fraction()) + amount
    return total
