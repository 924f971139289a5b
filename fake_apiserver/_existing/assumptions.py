"""Stands in for what jobs name and the cluster lacks, and tells each job what that was.

A job is told by Events: `Assumed`, and `NotAssumed` for a name that is taken for a mistake.
"""

from collections.abc import Iterator

from fake_apiserver._existing import blanks, kinds, loading, mix_ups, references, spelling
from fake_apiserver._existing.references import Reference
from fake_apiserver._job_framework import gangs
from fake_apiserver._job_kinds import table
from fake_apiserver._job_kinds.trainjob import rendering, runtimes
from fake_apiserver._machinery import errors, names, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import host_ports, placement
from fake_apiserver._registry import stand_ins
from fake_apiserver._registry.registry import Registry
from fake_apiserver._registry.strategy import ServedResource
from fake_apiserver._scenario import model
from fake_apiserver._scheduling import volumes

_ASSUMED, _NOT_ASSUMED = "Assumed", "NotAssumed"
_JOBS = {"pods", "replicationcontrollers", "jobs.batch", *(k.resource.name for k in table.KINDS)}
_SCHEDULERS = ("default-scheduler", "volcano", "scheduler-plugins-scheduler")
_MOST_POLICIES_NAMED = 5
_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
# What a job relies on without naming it, by the resource that a snapshot would show it in.
_IF_UNREAD = {
    "nodes": "the nodes, which the snapshot lacks, have room",
    "pods": "other pods, which the snapshot lacks, take no room",
    "namespaces": "namespace {}, which the snapshot lacks, enforces no Pod Security standard",
    "resourcequotas": "the quotas of namespace {}, which the snapshot lacks, have room",
    "limitranges": "the limit ranges of namespace {}, which the snapshot lacks, allow the pods",
}

_Key = tuple[str, str, str]  # A resource, a namespace and a name.
_Note = tuple[str, str]  # An Event's reason and message.


class Assumer:
    """Hooks into every create, to supply what the new object names. Runs on the cluster's loop.

    Attributes:
        assumed: All that has been assumed so far. Any thread may read it.
    """

    def __init__(
        self, plane: kinds.HostCluster, scenario: model.Scenario, *, assume_existing: bool
    ) -> None:
        assert isinstance(plane.context.api, Registry)
        self.assumed: list[str] = []
        self._plane = plane
        self._registry = plane.context.api
        self._scenario = scenario
        self._snapshot = scenario.snapshot
        self._assume_existing = assume_existing
        self._unchecked: set[str] = set()  # Resources that `assume_kind` has added.
        # Stand-ins that a manifest's own objects have replaced. Each returns if it is needed again.
        self._replaced: dict[_Key, Object] = {}
        self._manifest_objects = mix_ups.ManifestObjects(self._registry, _JOBS)
        # Notes on objects that are no jobs. They are told to the next job that is created.
        self._for_the_next_job: dict[_Key, str] = {}
        self._told: set[tuple[str, _Note]] = set()

    async def start(self, *, kept_gang_scheduler: str | None) -> None:
        """Creates the scenario's objects, or raises FormatError."""
        registry, work = self._registry, self._plane.context.work
        await loading.ObjectLoader(registry, work, self._scenario, self.assume_kind).load()
        if self._snapshot:
            kept = [gangs.SCHEDULERS[kept_gang_scheduler]] if kept_gang_scheduler else []
            kinds.withdraw_absent(registry, self._snapshot, [each.resource.name for each in kept])
        await work.idle()
        registry.writer.before_create.append(self._before_create)
        registry.writer.after_create.append(self._after_create)

    def assume_kind(self, api_version: str, kind: str) -> None:
        """Serves a kind that the fake does not know, or raises an `ApiError` that says why not."""
        served, snapshot = self._registry.resources, self._snapshot
        if served.of_kind(api_version, kind):
            return
        if not (snapshot or self._assume_existing):
            raise errors.no_such_path()
        known = [each for each in served if each.name not in self._unchecked]
        doubt = spelling.doubt_about_kind(api_version, kind, known)
        if snapshot and not snapshot.serves(api_version, kind):
            raise errors.bad_request(doubt or "the snapshot shows that it is not installed")
        if snapshot and snapshot.kinds:
            group = api_version.rpartition("/")[0]
            is_ours = any((each.group, each.kind) == (group, kind) for each in known)
            doubt = f"the real cluster does, but {doubt}" if is_ours or "." not in group else None
        if doubt:
            raise errors.bad_request(doubt)
        self._unchecked.add(kinds.serve_unchecked(self._plane, api_version, kind))

    def has_scheduler(self, pod: Object, name: str) -> bool:
        """Tells whether the default scheduler is to stand in for one that does not run."""
        # A snapshot knows a scheduler only by its pods, so it cannot show that one is absent.
        is_unknown = self._snapshot is not None and not self._snapshot.lists("pods")
        if not (self._assume_existing or is_unknown) or names.dns_subdomain(name):
            return False
        if meant := spelling.meant_name(name, (*_SCHEDULERS, *self._scenario.schedulers)):
            self._tell(pod, [_refusal(f"The scheduler {name}", f"did you mean {meant}?")])
            return False
        self._tell(pod, [(_ASSUMED, f"the scheduler {name} runs, and acts as the default one")])
        return True

    def _before_create(self, resource: ServedResource, obj: Object) -> None:
        """Creates the namespace and the stand-ins without which admission would refuse `obj`."""
        registry, metadata = self._registry, obj["metadata"]
        namespace = metadata.get("namespace", "")
        is_missing = namespace and registry.get("namespaces", "", namespace) is None
        if is_missing and self._may_assume("namespaces", namespace):
            if names.dns_label(namespace):
                return
            registry.create("namespaces", {"metadata": {"name": namespace}})
            self._remember(f"Namespace {namespace} exists")
        elif is_missing:
            return
        key = resource.name, namespace, metadata.get("name", "")
        existing = registry.get(*key)
        if existing and stand_ins.mark_of(existing) in (stand_ins.NAME_ONLY, stand_ins.PARTIAL):
            self._replaced[key] = existing
        if resource.name in _JOBS:
            # A pod that is refused is never stored, and its owner must learn why.
            self._tell(obj, list(self._supply(resource.name, obj, namespace)))

    def _after_create(self, resource: ServedResource, obj: Object) -> None:
        key = resource.name, *objects.key_of(obj)
        self._manifest_objects.note(resource.name, obj)
        if resource.name in self._unchecked:
            note = f"{_title(obj)} is valid, and its controller does what the job needs"
            self._for_the_next_job[key] = note
        elif key in self._replaced and objects.is_deleting(self._replaced[key]):
            self._for_the_next_job[key] = f"the old {_title(obj)}, which is being deleted, has gone"
        elif key in self._replaced:
            if resource.name == blanks.CLAIMS:
                self._keep_binding(obj, self._replaced[key])
            self._for_the_next_job[key] = f"{_title(obj)}, which exists, is as the manifest has it"
        elif resource.name in _JOBS:
            notes = list(self._supply(resource.name, obj, key[1]))
            if objects.controller_of(obj) is None:
                notes += [
                    (_ASSUMED, each) for each in self._implicit_assumptions(resource.name, obj)
                ]
            self._tell(obj, notes)

    def _implicit_assumptions(self, resource: str, job: Object) -> Iterator[str]:
        """Yields what is assumed for a job, beside the objects that it names."""
        waiting, self._for_the_next_job = self._for_the_next_job, {}
        yield from (note for key, note in waiting.items() if self._registry.get(*key))
        if snapshot := self._snapshot:
            namespace = job["metadata"]["namespace"]
            for unread, note in _IF_UNREAD.items():
                if not snapshot.lists(unread, "" if unread == "pods" else namespace):
                    yield note.format(namespace)
            if policies := snapshot.policies:
                more = ", ..." if len(policies) > _MOST_POLICIES_NAMED else ""
                named = ", ".join(policies[:_MOST_POLICIES_NAMED]) + more
                yield f"the admission webhooks and policies ({named}) let the job in as it is"
        elif self._assume_existing and resource == runtimes.TRAIN_JOBS.name:
            runtime = runtimes.find(job, lambda of, *key: self._registry.get(of.name, *key))
            if group := runtime and rendering.scheduler_of(runtime):
                yield f"the gang scheduler {group.scheduler_names[0]} runs"

    def _supply(self, resource: str, obj: Object, namespace: str) -> Iterator[_Note]:
        """Stands in for what an object names, and for what that names in turn."""
        registry = self._registry
        snapshot = self._snapshot
        if snapshot and resource == "pods" and "uid" in obj["metadata"]:
            if snapshot.pods is None or not snapshot.lists("pods"):
                yield from ((_ASSUMED, note) for note in self._about_other_pods(obj))
            yield from ((_ASSUMED, note) for note in _about_storage(obj, snapshot))
            has_classes = snapshot.lists(volumes.CLASSES)
            if has_classes and not snapshot.lists(volumes.CAPACITIES) and self._needs_a_volume(obj):
                yield _ASSUMED, "the storage drivers have room for its new volumes"
        for reference in references.of(resource, obj):
            served = registry.resources.named(reference.resource)
            if served is None:
                continue
            key = served.name, namespace if served.namespaced else "", reference.name or ""
            try:
                found = registry.get(*key) or self._stand_in(key, (resource, obj))
            except ValueError as why:
                yield _refusal(f"{served.kind} {'/'.join(filter(None, key[1:]))}", str(why))
                if resource == blanks.CLAIMS:
                    self._leave_unbound(obj)
                continue
            if found is not None and stand_ins.is_blank(found):
                blanks.fill(registry, served.name, found, reference.needs)
                yield from ((_ASSUMED, note) for note in _assumptions_about(found, reference))
            elif found is not None:
                yield from self._supply(served.name, found, namespace)

    def _needs_a_volume(self, pod: Object) -> bool:
        named = (self._registry.get(blanks.CLAIMS, *key) for key in volumes.claims_of(pod))
        return any("ephemeral" in each for each in pod["spec"].get("volumes", ())) or any(
            claim and claim["status"]["phase"] == "Pending" for claim in named
        )

    def _about_other_pods(self, pod: Object) -> Iterator[str]:
        """Yields what the pod relies on if a snapshot does not show all other pods."""
        spec = pod["spec"]
        for port in host_ports.of(spec):
            yield f"no other pod, such as a DaemonSet's, has the host port {port.number}"
        if spec.get("affinity", {}).get("podAntiAffinity", {}).get(placement.REQUIRED):
            yield "its podAntiAffinity picks no pod that is on the cluster already"
        for key in volumes.claims_of(pod):
            claim = self._registry.get(blanks.CLAIMS, *key)
            is_real = claim and stand_ins.mark_of(claim) == stand_ins.PARTIAL
            is_bound = claim and is_real and claim["status"]["phase"] == "Bound"
            if claim and is_bound and _SHARED_MODES.isdisjoint(claim["spec"]["accessModes"]):
                yield f"no other pod holds {_title(claim)}"

    def _stand_in(self, key: _Key, user: tuple[str, Object]) -> Object | None:
        """Returns None if nothing is assumed here. Raises ValueError if this must not be."""
        registry, (resource, namespace, name) = self._registry, key
        if earlier := self._replaced.pop(key, None):  # A run has removed its own copy.
            metadata = {k: v for k, v in earlier["metadata"].items() if k != "uid"}
            return registry.overwrite(resource, earlier | {"metadata": metadata})
        if not (self._snapshot or self._assume_existing):
            return None
        is_to_be_made = self._is_made_by_a_companion(namespace, name)
        if not is_to_be_made and (doubt := self._doubt_about(key, user)):
            raise ValueError(doubt)
        return blanks.make(registry, resource, namespace, name, stand_ins.ASSUMED)

    def _doubt_about(self, key: _Key, user: tuple[str, Object]) -> str | None:
        """Says why a missing object is a mistake, and not one that the real cluster has."""
        registry, (resource, namespace, name) = self._registry, key
        beside = {each["metadata"]["name"]: each for each in registry.list(resource, namespace)}
        if not self._may_assume(resource, namespace):
            hint = f"; did you mean {meant}?" if (meant := spelling.nearest(name, beside)) else ""
            return f"the snapshot shows that the cluster has none{hint}"
        whole = (other for other, each in beside.items() if not stand_ins.is_blank(each))
        if meant := spelling.meant_name(name, whole):
            return f"did you mean {meant}?"
        # An object of that name in another namespace is likely the one that was meant. Not so in
        # a snapshot, where it may well be another team's.
        for other in () if self._snapshot else registry.list(resource):
            if other["metadata"]["name"] == name and not stand_ins.is_blank(other):
                return (
                    f"it is in namespace {other['metadata']['namespace']}; define it in {namespace}"
                )
        return self._manifest_objects.doubt_about(key, user)

    def _may_assume(self, resource: str, namespace: str) -> bool:
        snapshot = self._snapshot
        return not snapshot.lists(resource, namespace) if snapshot else self._assume_existing

    def _is_made_by_a_companion(self, namespace: str, name: str) -> bool:
        """A controller that the fake lacks may make it, as one does an ExternalSecret's Secret."""
        companions = (
            obj for each in self._unchecked for obj in self._registry.list(each, namespace)
        )
        return any(_mentions(obj, name) for obj in companions)

    def _keep_binding(self, claim: Object, earlier: Object) -> None:
        """The real cluster would use the claim that it has, and so that claim's volume."""
        is_real = stand_ins.mark_of(earlier) == stand_ins.PARTIAL
        if is_real and earlier["status"]["phase"] != "Pending":
            spec = {key: value for key, value in claim["spec"].items() if key != "volumeName"}
            if volume := earlier["spec"].get("volumeName"):
                spec["volumeName"] = volume
            bound = claim | {"spec": spec, "status": earlier["status"]}
            self._registry.overwrite(blanks.CLAIMS, bound)

    def _leave_unbound(self, claim: Object) -> None:
        """A claim whose StorageClass is missing stays Pending, unless a volume has that class."""
        wanted = claim["spec"]["storageClassName"]
        offered = self._registry.list(volumes.VOLUMES)
        if all(each["spec"].get("storageClassName") != wanted for each in offered):
            unbound = stand_ins.annotated(claim, stand_ins.UNBOUND, "true")
            self._registry.overwrite(blanks.CLAIMS, unbound)

    def _tell(self, about: Object, notes: list[_Note]) -> None:
        """Records each note once on the topmost owner, if that has been stored and so has a UID."""
        job = self._top_owner(about) if notes else about
        for note in notes if "uid" in job["metadata"] else ():
            if (job["metadata"]["uid"], note) not in self._told:
                self._told.add((job["metadata"]["uid"], note))
                reason, message = note
                self._registry.record_event(
                    job, source="dist-test", reason=reason, message=message, warning=True
                )
                if reason == _ASSUMED:
                    self._remember(message)

    def _remember(self, assumption: str) -> None:
        if assumption not in self.assumed:
            self.assumed.append(assumption)

    def _top_owner(self, obj: Object) -> Object:
        registry, seen = self._registry, set()
        while (reference := objects.controller_of(obj)) and reference.get("uid") not in seen:
            seen.add(reference.get("uid"))
            served = registry.resources.of_kind(reference["apiVersion"], reference["kind"])
            key = obj["metadata"].get("namespace", ""), reference["name"]
            if served is None or (owner := registry.get(served.name, *key)) is None:
                break
            obj = owner
        return obj


def _about_storage(pod: Object, snapshot: model.Snapshot) -> Iterator[str]:
    """Either may tie a claim to some nodes, or leave it unbound, though no pod names them."""
    sources = pod["spec"].get("volumes", ())
    if any("persistentVolumeClaim" in each or "ephemeral" in each for each in sources):
        for resource, title in ((volumes.VOLUMES, "volumes"), (volumes.CLASSES, "storage classes")):
            if not snapshot.lists(resource):
                yield f"the {title}, which the snapshot lacks, serve its claims on any node"


def _assumptions_about(blank: Object, reference: Reference) -> Iterator[str]:
    if stand_ins.mark_of(blank) == stand_ins.ASSUMED:
        yield f"{_title(blank)} exists"
    elif reference.resource not in ("configmaps", "secrets", "serviceaccounts"):
        yield f"{_title(blank)}, of which only the name is known, suits the job"
    else:
        yield from (f"{_title(blank)} has the key {key}" for key in reference.needs.get("data", ()))


def _refusal(title: str, why: str) -> _Note:
    return _NOT_ASSUMED, f"{title} is not assumed to exist: {why}"


def _title(obj: Object) -> str:
    return f"{obj['kind']} {'/'.join(filter(None, objects.key_of(obj)))}"


def _mentions(value: object, text: str) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return (
        any(_mentions(each, text) for each in value) if isinstance(value, list) else value == text
    )
