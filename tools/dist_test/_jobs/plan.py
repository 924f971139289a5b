"""Picks the job among a manifest's objects, names it, and checks what a server would not."""

import copy
import dataclasses
import itertools
import re
import secrets

from dist_test import _errors
from dist_test._api import objects
from dist_test._jobs import companions as records
from dist_test._kinds import catalog, kind
from dist_test._manifest import loading
from dist_test._values import Object

MOST_EMBEDDED_PODS = 10_000

_SUFFIX_LENGTH = 5
# Kubernetes' own: with no vowels, a suffix spells no word.
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_CREATED_FIRST = ("Namespace", "CustomResourceDefinition")


@dataclasses.dataclass(frozen=True)
class Item:
    """An object to create, and its place in the manifest.

    Attributes:
        must_be_new: One that exists may not be used in its place.
        is_peer: It is a further job, which must succeed as the first must.
    """

    obj: Object
    index: int
    must_be_new: bool = False
    is_peer: bool = False


@dataclasses.dataclass(frozen=True)
class Plan:
    """The objects of one run, under the names that they are to get.

    Attributes:
        jobs: One job; or several pods or their controllers, which are judged as one.
        companions: In the order of their creation, which is before the job's.
        names_itself: The job keeps its name, because the manifest refers to it.
        doubtful_name: The job's name as written, if the server might find that too long.
    """

    manifest: loading.Manifest
    kind: kind.JobKind
    jobs: tuple[Item, ...]
    companions: tuple[Item, ...]
    warnings: tuple[str, ...] = ()
    names_itself: bool = False
    doubtful_name: str = ""

    @property
    def name(self) -> str:
        jobs = [item.obj for item in self.jobs]
        others = f" and {len(self.jobs) - 1} more" * (len(self.jobs) > 1)
        return self.kind.group_name(jobs) or objects.name(jobs[0]) + others

    @property
    def namespace(self) -> str:
        return objects.namespace(self.jobs[0].obj)

    def error(self, item: Item, field: str, problem: str) -> _errors.ManifestError:
        return _errors.ManifestError(f"{self.manifest.locate(item.index, field)}: {problem}")


def make(
    manifest: loading.Manifest,
    kinds: catalog.Catalog,
    *,
    default_namespace: str,
    name: str | None,
    keep_name: bool | None,
    fresh_claims: bool,
    is_embedded: bool,
) -> Plan:
    items = [Item(copy.deepcopy(obj), index) for index, obj in enumerate(manifest.objects)]
    for item in items:
        item.obj["metadata"]["namespace"] = objects.namespace(item.obj) or default_namespace
        records.drop_records(item.obj)
    job_kind, jobs = _choose(manifest, items, kinds)
    companions = [item for item in items if all(item is not job for job in jobs)]
    if not job_kind.is_judged_by_pods:
        # The job is created after its peers, so choosing the last keeps the manifest's order.
        *peers, last = jobs
        companions += [Item(peer.obj, peer.index, must_be_new=True, is_peer=True) for peer in peers]
        jobs = [last]
    # Jobs come last, so that what they need is there.
    companions.sort(
        key=lambda item: (item.obj["kind"] not in _CREATED_FIRST, bool(kinds.of(item.obj)))
    )
    plan = Plan(manifest, job_kind, tuple(jobs), tuple(companions))
    # The members of a group find one another by their names.
    if len(jobs) == 1 and not job_kind.group_name([jobs[0].obj]):
        plan = _name_job(plan, name, keep_name=is_embedded if keep_name is None else keep_name)
    for item in items:
        if not objects.name(item.obj):
            # Named here, so that it can be found again if the reply to its creation is lost.
            its_kind = kinds.of(item.obj)
            room = its_kind.longest_name(item.obj) if its_kind else kind.LONGEST_LABEL
            item.obj["metadata"]["name"] = _unique(item.obj["metadata"].pop("generateName"), room)
    if fresh_claims:
        own = [_own_claim(plan, item, is_embedded=is_embedded) for item in companions]
        plan = dataclasses.replace(plan, companions=tuple(own))
    _check(plan, kinds, is_embedded=is_embedded)
    return plan


def _choose(
    manifest: loading.Manifest, items: list[Item], kinds: catalog.Catalog
) -> tuple[kind.JobKind, list[Item]]:
    candidates = [(found, item) for item in items if (found := kinds.of(item.obj))]
    if not candidates:
        held = ", ".join(dict.fromkeys(f"{i.obj['kind']} ({i.obj['apiVersion']})" for i in items))
        known = ", ".join(dict.fromkeys(each.resource.kind for each in kinds.kinds))
        raise _errors.ManifestError(
            f"{manifest.locate(0, 'kind')}: there is no job to run, only {held}. "
            f"The known kinds are {known}; describe any other with --kinds or a JobKind."
        )
    best = min((found for found, _ in candidates), key=kinds.kinds.index)
    # Beside a training job, a batch Job or a Pod is a helper.
    jobs = [i for found, i in candidates if found is best or (found.controller and best.controller)]
    if best.is_judged_by_pods and len({objects.namespace(item.obj) for item in jobs}) > 1:
        raise _errors.ManifestError(
            f"{manifest.locate(jobs[1].index)}: the pods of one job must share a namespace. "
            "Give each namespace a file of its own."
        )
    return next(found for found, item in candidates if item is jobs[-1]), jobs


def _unique(prefix: str, longest: int) -> str:
    suffix = "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(_SUFFIX_LENGTH))
    room = max(longest - _SUFFIX_LENGTH, 2)
    if len(prefix) > room:
        prefix = f"{prefix[: room - 1].rstrip('-.')}-"
    return prefix + suffix


def _name_job(plan: Plan, name: str | None, *, keep_name: bool) -> Plan:
    """Names the job in place, with a unique suffix if it may and can have one."""
    job = plan.jobs[0].obj
    written = objects.name(job)
    if name and name != written and _refers_to_job(plan, written):
        warning = f"The manifest refers to its job as {written!r}, but this run is named {name!r}."
        plan = dataclasses.replace(plan, warnings=(*plan.warnings, warning))
    if not (name := name or written):
        return plan
    job["metadata"]["name"] = name
    if _refers_to_job(plan, name):
        return dataclasses.replace(plan, names_itself=True)
    if keep_name or plan.kind.name_problem(job):
        return plan
    longest = plan.kind.longest_name(job)
    # A full host name holds the job's name up to twice, and has little room to spare.
    is_tight = any(each.get("setHostnameAsFQDN") for each in objects.all_mappings(job))
    job["metadata"]["name"] = _unique(f"{name}-", min(longest, len(name)) if is_tight else longest)
    return dataclasses.replace(plan, doubtful_name=name if len(name) > longest else "")


def _refers_to_job(plan: Plan, name: str) -> bool:
    """Looks for the job's name in host names, in selectors and in references to the job."""
    job = plan.jobs[0].obj
    contents = [{**item.obj, "metadata": None} for item in (*plan.jobs, *plan.companions)]
    mappings = list(objects.all_mappings(contents))
    label = re.escape((plan.kind.name_label or "job-name").rpartition("/")[2])
    for each in mappings:
        is_selector = name in _texts(each.get("values")) and re.search(label, str(each.get("key")))
        is_label = any(value == name and re.search(f"{label}$", k) for k, value in each.items())
        is_reference = (each.get("kind"), each.get("name")) == (job["kind"], name)
        is_right = name in _texts(each.get("resourceNames")) and (
            plan.kind.resource.plural in _texts(each.get("resources"))
        )
        if is_selector or is_label or is_reference or is_right:
            return bool(name)
    text = "\n".join(
        text
        for each in mappings
        for key, value in each.items()
        if key not in ("image", "claimName", "secretName", "serviceAccountName", "name")
        for text in _texts(value)
    )
    word = re.escape(name)
    # A pod's number may be a variable of a shell, of Kubernetes or of a format string.
    number = r"""[\d${%"'`]"""
    roles = [role.name for role in plan.kind.roles(job)] or plan.kind.role_names(job)
    hosts = [rf"-{re.escape(role)}(?:-{number}|(?![\w-]))" for role in roles if role]
    if any(each.get("subdomain") for each in mappings):
        hosts += [rf"-{number}"]
    host = f"(?:{'|'.join(hosts) or '(?!)'})"
    patterns = [
        rf"(?:(?<![\w-])|(?<=:-)){word}{host}",
        rf"""-(?:\d+|\$\S{{1,200}})\.{word}(?![\w-])""",
        rf"""{label}(?:\s*[=:]+\s*| in \()["']?{word}(?![\w.-])""",
        rf"\b{job['kind'].lower()}s?(?:\.[\w.]+)?[/\s]{word}(?![\w./-])",
    ]
    # The name may reach a host name through a variable.
    variables = [each.get("name") for each in mappings if each.get("value") == name]
    variables += re.findall(rf"""\b(\w+)=["']?{word}(?![\w./-])""", text)
    patterns += [rf"""\b{re.escape(str(each))}['"\]}})]*{host}""" for each in variables]
    return bool(name and re.search("|".join(patterns), text))


def _own_claim(plan: Plan, item: Item, *, is_embedded: bool) -> Item:
    """Makes sure that a claim starts empty: it gets a name of its own, or else must be new."""
    claim = item.obj
    if (claim["apiVersion"], claim["kind"]) != ("v1", "PersistentVolumeClaim"):
        return item
    everything = [each.obj for each in (*plan.jobs, *plan.companions)]
    neighbours = [obj for obj in everything if objects.namespace(obj) == objects.namespace(claim)]
    name = objects.name(claim)
    uses = [each for each in objects.all_mappings(neighbours) if each.get("claimName") == name]
    if not _is_static(claim, everything):
        if not uses:
            return dataclasses.replace(item, must_be_new=True)
        claim["metadata"]["name"] = _unique(f"{name}-", kind.LONGEST_LABEL)
        for each in uses:
            each["claimName"] = objects.name(claim)
        return item
    if _is_read_only(claim, neighbours):
        return item
    if is_embedded:
        return dataclasses.replace(item, must_be_new=True)
    problem = (
        f"each run must start with {objects.title(claim)} empty, but it binds to a volume that "
        "exists already. Let a storage class provide it, or mount it read-only. If the runs are "
        "meant to share it, create it beforehand and take it out of the manifest."
    )
    raise plan.error(item, "spec", problem)


def _is_static(claim: Object, everything: list[Object]) -> bool:
    """Whether it takes a volume that exists, where others get a new one."""
    spec = objects.mapping(claim, "spec")
    storage_class = spec.get("storageClassName")
    volumes = [obj for obj in everything if obj["kind"] == "PersistentVolume"]
    return bool(spec.get("volumeName") or spec.get("selector") or storage_class == "") or any(
        objects.field(volume, "spec", "storageClassName") == storage_class
        or objects.text(volume, "spec", "claimRef", "name") == objects.name(claim)
        for volume in volumes
    )


def _is_read_only(claim: Object, neighbours: list[Object]) -> bool:
    """Whether no run can change what it holds, as with a data set."""
    verdicts = [
        source.get("readOnly") or mount.get("readOnly")
        for pod in objects.all_mappings(neighbours)
        for volume in objects.items(pod, "volumes")
        if (source := objects.mapping(volume, "persistentVolumeClaim"))
        and source.get("claimName") == objects.name(claim)
        for mount in objects.all_mappings(pod)
        if "mountPath" in mount and mount.get("name") == volume.get("name")
    ]
    is_shared_input = objects.field(claim, "spec", "accessModes") == ["ReadOnlyMany"]
    return is_shared_input or (bool(verdicts) and all(verdicts))


def _texts(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is str]


def _check(plan: Plan, kinds: catalog.Catalog, *, is_embedded: bool) -> None:
    for item in plan.jobs:
        if problem := plan.kind.name_problem(item.obj):
            text = f"{objects.name(item.obj)!r} is no name for a {item.obj['kind']}: {problem}"
            raise plan.error(item, "metadata.name", text)
    everything = (*plan.jobs, *plan.companions)
    for item, field in itertools.product(everything, ("labels", "annotations")):
        for key, value in objects.mapping(item.obj, "metadata", field).items():
            if not isinstance(value, str | None):
                problem = f"the value of {key} in metadata.{field} must be text; put it in quotes"
                raise plan.error(item, f"metadata.{field}[{key}]", problem)
    pods = sum(found.total_pods(item.obj) for item in everything if (found := kinds.of(item.obj)))
    if is_embedded and pods > MOST_EMBEDDED_PODS:
        problem = (
            f"it asks for {pods} replicas; the embedded cluster's limit is {MOST_EMBEDDED_PODS}"
        )
        raise plan.error(plan.jobs[0], "spec", problem)
