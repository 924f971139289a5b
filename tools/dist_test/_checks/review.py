"""Runs every check on a manifest."""

import dataclasses
import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from _dist_test_formats import errors
from dist_test._api import objects
from dist_test._checks import (
    commands,
    endings,
    findings,
    launch,
    mounts,
    network,
    placeholders,
    places,
    pods,
    ranks,
    references,
    resources,
    restarts,
    starts,
    syntax,
    usage,
    variables,
)
from dist_test._checks.findings import SILENCING_ANNOTATION, Finding, Mistake, Spot
from dist_test._kinds import catalog
from dist_test._manifest import loading
from dist_test._results import credentials
from dist_test._values import Object

_CONTAINER_CHECKS = (
    *(commands.check, syntax.check, variables.check, usage.check, mounts.check),
    *(ranks.check, resources.check, endings.check, starts.check),
)
_MOST_REFUSAL = 400
# Refusals that some clusters do not give.
_DOUBTS = {
    r'unknown field "[^"]*\.(schedulingGroup|workloadRef)"$': "It needs a Kubernetes after 1.34.",
    r"resources\.\w+\.\S+ is a fraction": "Only some operators' webhooks put it in quotes.",
    r'unknown field "spec\.(mlPolicy\.torch\.(numProcPerNode|elasticPolicy)|pod\w+Overrides)"$'
    r'|invalid: \[?spec\.trainer\.numProcPerNode: Invalid value: "string"[^,]*(, <nil>|$)': (
        "Only earlier releases of Kubeflow Trainer take it."
    ),
}
_REMEDIES = {
    r"must be of type string|of type string$": "Put the value in quotes.",
    r"unknown field": "Check its spelling, and how far it is indented.",
    r"Limit must be set": "Name accelerators under `limits`.",
    r"volumeMounts\[\d+\]\.name: Not found": "Add a volume of that name under `volumes`.",
}


class Preview(Protocol):
    """What a cluster would make of one object. `fake_apiserver.preview` gives such."""

    @property
    def is_known(self) -> bool: ...

    @property
    def refusal(self) -> Object | None: ...

    @property
    def pod_sets(self) -> Sequence[pods.PodSet]: ...

    @property
    def objects(self) -> Sequence[Object]: ...

    @property
    def is_partial(self) -> bool: ...


@dataclasses.dataclass(eq=False)
class _Templates:
    """The pods of a role whose controller is not known: as written, and no more."""

    role: str
    count: int
    template: Object

    @property
    def at_once(self) -> int:
        return self.count

    in_a_row = at_once

    def pod(self, _number: int, /) -> Object:
        return {"spec": objects.mapping(self.template, "spec")}


def of(
    manifest: loading.Manifest,
    kinds: catalog.Catalog,
    preview: Callable[[Sequence[Object]], Sequence[Preview]],
    *,
    has_no_services: bool = False,
) -> list[Finding]:
    """Returns the findings in the order of the file.

    `has_no_services` says that the cluster is known to have none but the manifest's.
    """
    review = _Review(manifest, has_no_services=has_no_services)
    for index, obj in enumerate(manifest.objects):
        for placeholder in placeholders.check(obj):
            review.add(placeholder, index)
    if not review.found:  # Else all that follows would be about the placeholders.
        previews = preview(manifest.objects)
        for index, each in enumerate(previews):
            review.add_refusal(index, each.refusal)
            review.add_unknown_names(index)
            if not each.refusal and (mistake := _name_mistake(manifest.objects[index], kinds)):
                review.add(mistake, index)
            if not each.is_known and (mistake := _kind_mistake(manifest.objects[index], kinds)):
                review.add(mistake, index)
        for team in _teams(list(_workloads(manifest, kinds, previews))):
            for container, mistake in _mistakes(team):
                review.add(mistake, container.pod.workload.index, container)
            for workload in team:
                for mistake in restarts.check(workload):
                    review.add(mistake, workload.index)
    ordered = sorted(review.found.values(), key=lambda finding: finding.line or 0)
    return credentials.Redactor(manifest.objects).hide(ordered) if ordered else []


def _name_mistake(obj: Object, kinds: catalog.Catalog) -> Mistake | None:
    name, its_kind = objects.name(obj), kinds.of(obj)
    if not name or not its_kind or not (problem := its_kind.name_problem(obj)):
        return None
    reason = f"{name!r} is no name for a {obj['kind']}: {problem}."
    return Mistake("job-name", reason, "Rename the job.", Spot("name", name), is_certain=True)


def _kind_mistake(obj: Object, kinds: catalog.Catalog) -> Mistake | None:
    """Finds a slip from a known kind. Only a warning, as a cluster may serve any kind."""
    known = [f"{each.api_version} {each.kind}" for each in kinds.kinds]
    given = f"{obj['apiVersion']} {obj['kind']}"
    groups = {"", "apps", *(each.resource.group for each in kinds.kinds)}
    if given in known or obj["apiVersion"].rpartition("/")[0] not in groups:
        return None
    alike = [
        name
        for name, each in zip(known, kinds.kinds, strict=True)
        if difflib.SequenceMatcher(a=each.kind.lower(), b=obj["kind"].lower()).ratio() > 0.9
    ]
    for meant in difflib.get_close_matches(given, alike, n=1, cutoff=0):
        version, name = meant.split()
        reason = f"no usual cluster has the kind {obj['kind']} in {obj['apiVersion']}."
        spot = Spot("apiVersion" if name == obj["kind"] else "kind")
        return Mistake(
            "unknown-kind", reason, f"Write `apiVersion: {version}` and `kind: {name}`.", spot
        )
    return None


def _workloads(
    manifest: loading.Manifest, kinds: catalog.Catalog, previews: Sequence[Preview]
) -> Iterator[pods.Workload]:
    neighbours = [*(obj for each in previews for obj in each.objects), *manifest.objects]
    for index, (obj, each) in enumerate(zip(manifest.objects, previews, strict=True)):
        its_kind, pod_sets = kinds.of(obj), each.pod_sets
        is_unseen = not each.is_known or bool(each.refusal and _advice(_DOUBTS, each.refusal))
        if its_kind and is_unseen:
            pod_sets = [_Templates(r.name, r.replicas, r.template) for r in its_kind.roles(obj)]
        if pod_sets:
            is_partial = each.is_partial or is_unseen
            yield pods.Workload(index, obj, its_kind, pod_sets, is_partial, neighbours)


def _teams(workloads: Sequence[pods.Workload]) -> list[list[pods.Workload]]:
    """Returns the groups whose pods may work together."""
    parts = [each for each in workloads if not each.is_whole]
    return [parts, *([each] for each in workloads if each.is_whole)]


def _mistakes(team: Sequence[pods.Workload]) -> launch.Found:
    for pod in (pod for workload in team for pod in workload.pods):
        for container in pod.containers:
            for check in _CONTAINER_CHECKS:
                yield from ((container, mistake) for mistake in check(container))
            yield from ((container, mistake) for mistake in network.check(container, team))
        for container in pod.containers[-1:]:
            yield from ((container, mistake) for mistake in resources.check_volumes(pod))
            yield from ((container, mistake) for mistake in references.check(pod))
    yield from launch.check(team)


class _Review:
    def __init__(self, manifest: loading.Manifest, *, has_no_services: bool) -> None:
        self.found: dict[object, Finding] = {}
        self._manifest = manifest
        self._has_no_services = has_no_services
        self._seen: set[object] = set()

    def add(self, mistake: Mistake, index: int, container: pods.Container | None = None) -> None:
        """Reports a mistake once for each role, and the common no-shm once for each job."""
        holders = [self._manifest.objects[index], *([container.pod.obj] if container else [])]
        if any(mistake.check in _silenced(each) for each in holders):
            return
        within = (
            (container.pod.pod_set.role, container.name, mistake.spot)
            if container
            else mistake.spot
        )
        key = (mistake.check, mistake.remedy, index, mistake.check != "no-shm" and within)
        if key not in self._seen:
            self._seen.add(key)
            line = places.line_of(mistake.spot, self._manifest.nodes, index, container)
            self._keep(mistake, line)

    def add_refusal(self, index: int, status: Object | None) -> None:
        if status is None or "refused" in _silenced(self._manifest.objects[index]):
            return
        field, message = loading.objection(status)
        if len(message) > _MOST_REFUSAL:
            message = f"{message[:_MOST_REFUSAL]}..."
        title = objects.title(self._manifest.objects[index])
        doubt = _advice(_DOUBTS, status)
        reason = f"a cluster refuses {title}: {message}"
        remedy = doubt or _advice(_REMEDIES, status) or "Mend that field."
        mistake = Mistake("refused", reason, remedy, is_certain=not doubt)
        made = places.line_of_pod_field(field, self._manifest.nodes[index])
        self._keep(mistake, made or self._manifest.line(index, field))

    def add_unknown_names(self, index: int) -> None:
        for holder in objects.all_mappings(self._manifest.objects[index]):
            for name in sorted(set(_silenced(holder)).difference(findings.NAMES)):
                remedy = errors.suggestion(name, findings.NAMES).capitalize()
                reason = f"there is no check named {findings.shown(name)} to skip."
                self.add(
                    Mistake("unknown-check", reason, remedy, Spot(SILENCING_ANNOTATION)), index
                )

    def _keep(self, mistake: Mistake, line: int | None) -> None:
        is_error = mistake.is_certain or (mistake.lacks_service and self._has_no_services)
        reason = mistake.reason
        self.found[mistake.check, line, reason] = Finding(
            mistake.check,
            "error" if is_error else "warning",
            self._manifest.source,
            line,
            reason,
            mistake.remedy,
        )


def _advice(by_sign: Mapping[str, str], status: Object) -> str:
    message = loading.objection(status)[1]
    return next((remedy for sign, remedy in by_sign.items() if re.search(sign, message)), "")


def _silenced(obj: Object) -> list[str]:
    return re.findall(
        r"[^,\s]+", objects.text(obj, "metadata", "annotations", SILENCING_ANNOTATION)
    )
