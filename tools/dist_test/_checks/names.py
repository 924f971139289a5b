"""Resolves an address as cluster DNS would, from what the manifest holds."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from _dist_test_formats import errors
from dist_test._api import objects
from dist_test._checks import pods
from dist_test._checks.findings import OWN_ADDRESS, UNKNOWN, Mistake, shown
from dist_test._values import Object

LOOPBACK = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|\[?::1?\]?")
_IN_CLUSTER = re.compile(r"(.+?)\.([^.]+)\.svc(\..*)?")
_USUAL_ROLES = ("master", "worker", "chief", "launcher", "node")
_MOST_SEARCHED = 10_000


class Address(NamedTuple):
    host: str
    port: str = ""

    @classmethod
    def of(cls, text: str, port: str = "") -> "Address":
        """Reads `HOST`, `HOST:PORT` or `tcp://HOST:PORT`."""
        parts = re.fullmatch(r"(?:\w+://)?(.*?)\.?(?:(?<!:):([^:\]]*))?", text, re.DOTALL)
        assert parts is not None
        port = parts[2] or port
        return cls(parts[1], port if port.isdecimal() else "")


@dataclasses.dataclass(frozen=True)
class Answer:
    """Where an address leads: to one pod, or nowhere. Both are None if the manifest cannot tell."""

    pod: pods.Place | None = None
    mistake: Mistake | None = None


def resolve(address: Address, asker: pods.Pod, team: Sequence[pods.Workload]) -> Answer:
    """`team` has the workloads whose pods the address may be meant for."""
    host = address.host
    if LOOPBACK.fullmatch(host) or host == OWN_ADDRESS or host == asker.hostname != UNKNOWN:
        return Answer(asker.place)
    if any(each.is_partial for each in team):
        return Answer()
    own = objects.namespace(asker.workload.obj)
    name, namespace = host, own
    if parts := _IN_CLUSTER.fullmatch(host):
        name, namespace = parts[1], parts[2]
    elif host.count(".") == 2 or host.endswith((f".{own or 'default'}", f".{UNKNOWN}")):
        name = host.rpartition(".")[0]
    answer = _Resolver(address, asker, team).resolve(name.split("."))
    if answer.pod and own and namespace != own and UNKNOWN not in namespace:
        reason = f"{shown(host)} is looked up in namespace {namespace}, but the job runs in {own}."
        return Answer(mistake=Mistake("peer-name", reason, f"Use {shown(name)}.", is_certain=True))
    return answer


class _Resolver:
    def __init__(self, address: Address, asker: pods.Pod, team: Sequence[pods.Workload]) -> None:
        self._host, self._port = shown(address.host), address.port
        self._asker = asker
        self._workload = asker.workload
        self._samples = [pod for each in team for pod in each.pods]

    def resolve(self, labels: Sequence[str]) -> Answer:
        if len(labels) == 1 and UNKNOWN not in labels[0]:
            return self._short(labels[0])
        if len(labels) == 2 and UNKNOWN not in labels[1]:
            return self._of_pod(*labels)
        return Answer()

    def _short(self, name: str) -> Answer:
        if service := self._workload.find("Service", name):
            return self._of_service(service)
        spec = self._asker.spec
        if any(name in each.get("hostnames", ()) for each in objects.items(spec, "hostAliases")):
            return Answer()
        if (pod := self._find(name)) is None:
            return self._unknown_host(name)
        if objects.field(spec, "dnsConfig", "searches"):
            return Answer(pod.place)
        why = "other pods cannot look up a pod's bare host name"
        if pod.subdomain:
            return self._fails(why, f"Use {name}.{pod.subdomain}.")
        remedy = "Give the pods a `subdomain`, and add a headless Service of that name."
        return self._fails(why, remedy, lacks_service=True)

    def _of_service(self, service: Object) -> Answer:
        if objects.text(service, "spec", "type") == "ExternalName":
            return Answer()
        ports = [str(each.get("port")) for each in objects.items(service, "spec", "ports")]
        if self._port and ports and self._port not in ports and not _is_headless(service):
            reason = f"Service {objects.name(service)} does not pass on port {self._port}."
            remedy = "Add the port to it, or set `clusterIP: None`."
            return Answer(mistake=Mistake("peer-name", reason, remedy, is_certain=True))
        chosen = [pod for pod in self._samples if _selects(service, pod.obj)]
        if len(chosen) == 1:
            return Answer(chosen[0].place)
        # It may be for a pod that is not among these few, or for one of a companion.
        holders = objects.all_mappings(list(self._workload.neighbours))
        has_others = any(_selects(service, each) for each in holders if each is not service)
        is_plain = objects.field(service, "spec", "selector") and not objects.controller(service)
        if chosen or has_others or not is_plain:
            return Answer()
        return self._selects_none(service, self._asker, lacks_service=True)

    def _of_pod(self, hostname: str, subdomain: str) -> Answer:
        if (pod := self._find(hostname)) is None:
            return self._unknown_host(hostname, subdomain)
        if pod.subdomain != subdomain and self._workload.find("Service", hostname):
            return Answer(pod.place)  # The second label is a namespace.
        if pod.subdomain not in ("", subdomain):
            remedy = f"Use {shown(hostname)}.{pod.subdomain}."
            return self._fails(f"the pods' subdomain is {pod.subdomain}", remedy)
        for field, value in (("subdomain", subdomain), ("hostname", shown(hostname))):
            if not pod.spec.get(field):
                why = f"DNS has no record of a pod without a {field}"
                return self._fails(why, f"Set `{field}: {value}` in the pod spec.")
        if (service := self._workload.find("Service", subdomain)) is None:
            why = f"the manifest has no Service named {subdomain}"
            remedy = f"Add one, with `clusterIP: None` and the selector `{_label_of(pod)}`."
            return self._fails(why, remedy, lacks_service=True)
        if not _selects(service, pod.obj):
            return self._selects_none(service, pod, lacks_service=False)
        place = None if UNKNOWN in hostname else pod.place
        if _is_headless(service):
            return Answer(place)
        reason = f"Service {subdomain} is not headless, so not every DNS resolves {self._host}."
        return Answer(place, Mistake("peer-name", reason, "Set `clusterIP: None` in the Service."))

    def _unknown_host(self, hostname: str, subdomain: str = "") -> Answer:
        """Reports a name that no pod has, if it looks as if it was meant for one of this job's."""
        job, stem = objects.name(self._workload.obj), _stem(hostname)
        if not job or stem == hostname or UNKNOWN in hostname:
            return Answer()
        named = [pod for pod in self._samples if pod.dns_name]
        if not named and stem == job:
            why = "only the pods of an Indexed Job have such names"
            return self._fails(why, "Set `completionMode: Indexed`.")
        usual = {f"{job}-{role}" for role in _USUAL_ROLES}
        is_ours = stem in {_stem(pod.dns_name) for pod in named} or (
            stem in usual and not subdomain
        )
        # As when a job was copied under a new name.
        roles = tuple(f"-{pod.pod_set.role}" for pod in named if pod.pod_set.role)
        is_renamed = stem.startswith(subdomain) and (stem == subdomain or stem.endswith(roles))
        is_in_our_domain = subdomain in {pod.subdomain for pod in named} - {""}
        if not named or not (is_ours or is_renamed or is_in_our_domain):
            return Answer()
        firsts = [pod for pod in named if pod.number == 0] or named
        known = [".".join(filter(None, (pod.dns_name, pod.subdomain))) for pod in firsts]
        remedy = f"Its pods have names such as {errors.nearest(self._host, known) or known[0]}."
        # Beside plain Jobs, another file may have the pod.
        is_certain = is_ours or self._workload.is_whole
        return self._fails("the job has no pod of that name", remedy, lacks_service=not is_certain)

    def _selects_none(self, service: Object, pod: pods.Pod, *, lacks_service: bool) -> Answer:
        selector = objects.mapping(service, "spec", "selector")
        wanted = ", ".join(f"{key}: {value}" for key, value in selector.items()) or "nothing"
        why = f"Service {objects.name(service)} selects `{shown(wanted)}`, and so not the pod"
        remedy = f"Select a label that the pod has, such as `{_label_of(pod)}`."
        return self._fails(why, remedy, lacks_service=lacks_service)

    def _fails(self, why: str, remedy: str, *, lacks_service: bool = False) -> Answer:
        mistake = Mistake(
            "peer-name",
            f"{self._host} will not resolve: {why}.",
            remedy,
            is_certain=not lacks_service,
            lacks_service=lacks_service,
        )
        return Answer(mistake=mistake)

    def _find(self, hostname: str) -> pods.Pod | None:
        """Returns a pod of that host name, in which UNKNOWN stands for a number."""
        pattern = re.compile(r"\d+".join(map(re.escape, hostname.split(UNKNOWN))))
        found = (pod for pod in self._candidates(hostname) if pattern.fullmatch(pod.dns_name))
        return next(found, None) if hostname else None

    def _candidates(self, hostname: str) -> Iterator[pods.Pod]:
        yield from self._samples
        for first in self._samples:
            if first.number == 0 and _stem(first.dns_name) == _stem(hostname):
                for number in range(min(first.pod_set.count, _MOST_SEARCHED)):
                    yield pods.Pod(first.workload, first.pod_set, number)


def _stem(hostname: str) -> str:
    return re.sub(rf"(-[\d{UNKNOWN}]+){{1,2}}$", "", hostname)


def _is_headless(service: Object) -> bool:
    return objects.text(service, "spec", "clusterIP") == "None"


def _selects(service: Object, pod: Object) -> bool:
    selector, labels = objects.mapping(service, "spec", "selector"), objects.labels(pod)
    return bool(selector) and all(labels.get(key) == value for key, value in selector.items())


def _label_of(pod: pods.Pod) -> str:
    labels = objects.labels(pod.obj)
    key = "job-name" if "job-name" in labels else next(iter(labels), "")
    return f"{key}: {labels[key]}" if key else "app: NAME"
