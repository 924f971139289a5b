"""Gives each job with a queue's label a Workload, and suspends and resumes the job to match."""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence

from fake_apiserver._job_framework import queueing, reencoding, resources, suspension
from fake_apiserver._job_kinds import table
from fake_apiserver._machinery import component, conditions, errors, objects
from fake_apiserver._machinery.objects import Object
from fake_apiserver._scheduling.kueue import api as kueue
from fake_apiserver._scheduling.kueue import workloads
from fake_apiserver._scheduling.kueue.workloads import Workload

_Key = tuple[str, str, str]  # A job's resource, namespace and name.
_JOB_UID = f"{kueue.GROUP}/job-uid"
_ADMISSION_LABELS = tuple(
    f"{kueue.GROUP}/{name}" for name in ("podset", "local-queue-name", "cluster-queue-name")
)
_POD_PRIORITY_CLASSES = "priorityclasses.scheduling.k8s.io"
_OWNER_GONE = True, "OwnerNotFound", "The workload's owner no longer exists"


class JobReconciler:
    def __init__(self, context: component.ControllerContext, *, expects_labels: bool) -> None:
        """With `expects_labels`, a job that is in no queue is told so."""
        self._expects_labels = expects_labels
        self._api = context.api
        self._clock = context.clock
        self._queue = context.work.queue(self._reconcile)
        self._orphans = context.work.queue(self._finish_orphan)
        self.resources = {(r.api_version, r.kind): r.name for r in table.queued_resources()}
        for name in set(self.resources.values()):
            self._api.subscribe(name, self._note_job)
        self._api.subscribe(kueue.WORKLOADS.name, self._note_workload)
        self._bare_pods = context.work.queue(self._warn_of_bare_pod)
        self._api.subscribe("pods", self._note_pod)

    def suspend_if_queued(self, resource: str, job: Object) -> None:
        """As the mutating webhook does. A LocalQueue named `default` takes unlabelled jobs."""
        metadata = job["metadata"]
        if self._is_part_of_a_job(job):
            return
        if self._api.get(kueue.LOCAL_QUEUES.name, metadata["namespace"], "default"):
            metadata["labels"] = {kueue.QUEUE_LABEL: "default"} | metadata.get("labels", {})
        if _queue_of(job):
            reencoding.respell_fractions(job)
            with contextlib.suppress(AttributeError, TypeError):  # Validation comes after this.
                table.queued(resource, job)[1].set_suspended(job, True)

    def _is_part_of_a_job(self, job: Object) -> bool:
        owner = objects.controller_of(job) or {}
        return owner.get("kind") in {kind for _, kind in self.resources}

    def _note_job(self, change: component.Change) -> None:
        is_of_interest = _queue_of(change.obj) or (self._expects_labels and change.type == "ADDED")
        if is_of_interest and not self._is_part_of_a_job(change.obj):
            self._queue.add((change.resource, *objects.key_of(change.obj)))

    def _note_pod(self, change: component.Change) -> None:
        if (
            change.type == "ADDED"
            and _queue_of(change.obj)
            and not objects.controller_of(change.obj)
        ):
            self._bare_pods.add(objects.key_of(change.obj))

    def _warn_of_bare_pod(self, key: tuple[str, str]) -> None:
        if pod := self._api.get("pods", *key):
            note = "dist-test does not queue a bare pod. Kueue would hold it until there is quota."
            self._tell(pod, "NotModelled", note, warning=True)

    def _note_workload(self, change: component.Change) -> None:
        metadata, owner = change.obj["metadata"], objects.controller_of(change.obj) or {}
        if resource := self.resources.get((owner.get("apiVersion", ""), owner.get("kind", ""))):
            self._queue.add((resource, metadata["namespace"], owner["name"]))
        elif _JOB_UID in metadata.get("labels", {}) and not metadata.get("ownerReferences"):
            self._orphans.add(objects.key_of(change.obj))

    def _finish_orphan(self, key: tuple[str, str]) -> None:
        found = self._api.get(kueue.WORKLOADS.name, *key)
        if found and not (workload := Workload(found)).is_finished:
            self._set(workload, Finished=_OWNER_GONE)

    def _reconcile(self, key: _Key) -> None:
        job = self._api.get(*key)
        if job is None:
            return
        found = self._api.owned_by(kueue.WORKLOADS.name, job["metadata"]["uid"])
        if objects.is_deleting(job):
            for each in found:
                self._orphans.add(objects.key_of(each))
            return
        if not _queue_of(job):
            note = f"It has no label {kueue.QUEUE_LABEL}, so no queue of the scenario holds it."
            self._tell(job, "NotModelled", note, warning=True)
            return
        resource, kind = table.queued(key[0], job)
        workload = Workload(found[0]) if found else None
        if ending := kind.ending(job):
            if workload and not workload.is_finished:
                said = True, "Succeeded" if ending.has_succeeded else "Failed", ending.message
                self._set(workload, Finished=said)
                self._tell(
                    job,
                    "FinishedWorkload",
                    f"Workload '{_title(workload.obj)}' is declared finished",
                )
            return
        wanted = _pod_sets(kind.pod_sets(job, self._lookup))
        is_current = workload is not None and _is_alike(workload, job, wanted)
        if workload and is_current and _has_a_new_priority_class(job, workload):
            self._update(workload, self._priority(job, wanted))
        elif workload and is_current:
            self._follow(resource, kind, job, workload)
        elif not kind.is_suspended(job):
            self._stop(resource, kind, job, workload, "No matching Workload")
        elif workload and workload.admitted_by is None:  # It keeps its age, and `active`.
            self._update(workload, {"queueName": _queue_of(job), "podSets": wanted})
        elif workload:
            self._api.delete(kueue.WORKLOADS.name, workload.obj)
        else:
            self._create(resource, job, wanted)

    def _follow(
        self,
        resource: resources.ApiResource,
        kind: queueing.Queueable,
        job: Object,
        workload: Workload,
    ) -> None:
        is_let_in = workload.admitted_by is not None and not workload.is_evicted
        is_suspended = kind.is_suspended(job)
        if is_let_in and is_suspended:
            self._start(resource, kind, job, workload)
        elif not is_let_in and not is_suspended:
            why = workload.reason_and_message("Evicted")[1] or "Not admitted"
            self._stop(resource, kind, job, workload, why)
        elif workload.admitted_by is not None and is_suspended and not kind.is_active(job):
            status = workloads.released(workload, self._clock.now())
            self._api.set_status(kueue.WORKLOADS.name, workload.obj, status)
        elif is_let_in and kind.is_ready(job):
            message = "All pods reached readiness and the workload is running"
            self._set(workload, PodsReady=(True, "Started", message))
        elif not is_let_in or not conditions.holds(workload.status, "PodsReady"):
            self._set(
                workload, PodsReady=(False, "WaitForStart", "Not all pods are ready or succeeded")
            )

    def _create(self, resource: resources.ApiResource, job: Object, pod_sets: list[Object]) -> None:
        metadata, priority = job["metadata"], self._priority(job, pod_sets)
        words = "\n".join((resource.kind, resource.group, metadata["name"], metadata["uid"]))
        digest = hashlib.sha1(words.encode(), usedforsecurity=False).hexdigest()[:5]
        owner = objects.controller_reference(job | {"apiVersion": resource.api_version})
        spec = {"queueName": _queue_of(job), **priority, "active": True}
        workload = {
            "apiVersion": kueue.WORKLOADS.api_version,
            "kind": kueue.WORKLOADS.kind,
            "metadata": {
                "name": f"{resource.kind.lower()}-{metadata['name']}-{digest}",
                "namespace": metadata["namespace"],
                "labels": {_JOB_UID: metadata["uid"]},
                "ownerReferences": [owner],
            },
            "spec": spec | {"podSets": pod_sets},
        }
        self._api.create(kueue.WORKLOADS.name, workload)
        self._tell(job, "CreatedWorkload", f"Created Workload: {_title(workload)}")
        # Told before admission, as what is ignored may be why the job is never admitted.
        local = self._api.get(kueue.LOCAL_QUEUES.name, metadata["namespace"], _queue_of(job)) or {}
        for note in self._notes_on_queue(local.get("spec", {}).get("clusterQueue", "")):
            self._tell(job, "NotModelled", note, warning=True)

    def _update(self, workload: Workload, changes: Object) -> None:
        self._api.update(kueue.WORKLOADS.name, workload.obj | {"spec": workload.spec | changes})

    def _priority(self, job: Object, pod_sets: Sequence[Object]) -> Object:
        """Returns the Workload's fields for it.

        Raises, so that the job is tried again, while its priority class is missing.
        """
        if name := job["metadata"]["labels"].get(kueue.PRIORITY_LABEL):
            reference = {"group": kueue.GROUP, "kind": kueue.PRIORITY_CLASSES.kind}
            found = self._api.get(kueue.PRIORITY_CLASSES.name, "", name)
            if found is None and self._api.list(kueue.CLUSTER_QUEUES.name):
                message = f'WorkloadPriorityClass "{name}" not found'
                self._tell(job, "WorkloadPriorityClassNotFound", message, warning=True)
                raise errors.ApiError(404, "NotFound", message)
        else:
            reference = {"group": "scheduling.k8s.io", "kind": "PriorityClass"}
            names = [each["template"].get("spec", {}).get("priorityClassName") for each in pod_sets]
            classes = self._api.list(_POD_PRIORITY_CLASSES)
            names += [each["metadata"]["name"] for each in classes if each.get("globalDefault")]
            name = next(filter(None, names), "")
            found = self._api.get(_POD_PRIORITY_CLASSES, "", name)
        named = {"priorityClassRef": reference | {"name": name}} if name else {}
        return {"priority": int((found or {}).get("value", 0)), **named}

    def _start(
        self,
        resource: resources.ApiResource,
        kind: queueing.Queueable,
        job: Object,
        workload: Workload,
    ) -> None:
        placed = self._movable(resource, job)
        pod_sets = kind.pod_sets(placed, self._lookup)
        templates = self._placed_templates(workload, pod_sets)
        for pod_set in pod_sets:
            _take_placement(pod_set.template, templates[pod_set.name])
        kind.place(placed, templates)
        kind.set_suspended(placed, False)
        self._api.update(resource.name, placed)
        self._tell(job, "Started", f"Admitted by clusterQueue {workload.admitted_by}")
        for note in self._notes(workload, job):
            self._tell(job, "NotModelled", note, warning=True)

    def _stop(
        self,
        resource: resources.ApiResource,
        kind: queueing.Queueable,
        job: Object,
        workload: Workload | None,
        why: str,
    ) -> None:
        """Also takes the flavor out of the job, as the next admission may give it another."""
        kind.set_suspended(stopped := objects.clone(job), True)
        stopped = self._api.update(resource.name, stopped)
        self._tell(job, "Stopped", why)
        if workload is None:
            return
        restored = self._movable(resource, stopped)
        unplaced = {each["name"]: each["template"] for each in workload.spec["podSets"]}
        for pod_set in kind.pod_sets(restored, self._lookup):
            if pod_set.name in unplaced:
                _take_placement(pod_set.template, unplaced[pod_set.name])
        kind.place(restored, {})
        self._api.update(resource.name, restored)

    def _movable(self, resource: resources.ApiResource, job: Object) -> Object:
        """Returns a copy of a suspended job, once the server lets its placement change."""
        if resource is resources.JOBS and (status := suspension.unstarted_status(job)) is not None:
            job = self._api.set_status(resource.name, job, status)
        return objects.clone(job)

    def _placed_templates(
        self, workload: Workload, pod_sets: Sequence[queueing.PodSet]
    ) -> Mapping[str, Object]:
        """Returns, by pod set, what admission makes of the metadata and the placement."""
        assigned = workload.status["admission"]["podSetAssignments"]
        flavors = {entry["name"]: sorted(set(entry["flavors"].values())) for entry in assigned}
        templates = {}
        for pod_set in pod_sets:
            own = pod_set.template.get("spec", {})
            selector, tolerations = dict(own.get("nodeSelector", {})), [*own.get("tolerations", ())]
            for name in flavors.get(pod_set.name, ()):
                flavor = (self._api.get(kueue.FLAVORS.name, "", name) or {}).get("spec", {})
                selector |= flavor.get("nodeLabels", {})
                tolerations += [t for t in flavor.get("tolerations", ()) if t not in tolerations]
            values = pod_set.name, workload.spec["queueName"], workload.admitted_by
            templates[pod_set.name] = {
                "metadata": {"labels": dict(zip(_ADMISSION_LABELS, values, strict=True))},
                "spec": {"nodeSelector": selector, "tolerations": tolerations},
            }
        return templates

    def _notes(self, workload: Workload, job: Object) -> list[str]:
        name = workload.admitted_by or ""
        notes = [f"dist-test does not model {mark}." for mark in kueue.ignored_marks(job)]
        if self._api.get(kueue.CLUSTER_QUEUES.name, "", name) is None:
            said = f"The queue {name} is taken to exist and to have room, as none is described."
            return [said, *notes]
        return notes + self._notes_on_queue(name)

    def _notes_on_queue(self, name: str) -> list[str]:
        queue = self._api.get(kueue.CLUSTER_QUEUES.name, "", name) or {}
        ignored = kueue.ignored_fields(queue, self._api.list(kueue.COHORTS.name))
        return [f"dist-test does not model the {f} of ClusterQueue {name}." for f in ignored]

    def _set(self, workload: Workload, **said: tuple[bool, str, str]) -> None:
        status = workloads.with_conditions(workload.status, self._clock.now(), **said)
        if status != workload.status:
            self._api.set_status(kueue.WORKLOADS.name, workload.obj, status)

    def _tell(self, job: Object, reason: str, message: str, *, warning: bool = False) -> None:
        self._api.record_event(job, source="kueue", reason=reason, message=message, warning=warning)

    def _lookup(self, resource: resources.ApiResource, namespace: str, name: str) -> Object | None:
        return self._api.get(resource.name, namespace, name)


def _queue_of(job: Object) -> str:
    return str((job["metadata"].get("labels") or {}).get(kueue.QUEUE_LABEL, ""))


def _title(obj: Object) -> str:
    return "/".join(objects.key_of(obj))


def _pod_sets(found: Sequence[queueing.PodSet]) -> list[Object]:
    return [{"name": each.name, "count": each.pods, "template": each.template} for each in found]


def _is_alike(workload: Workload, job: Object, pod_sets: Sequence[Object]) -> bool:
    is_placed = workload.admitted_by is not None

    def outline(pod_set: Object) -> object:
        tolerations = pod_set["template"].get("spec", {}).get("tolerations") or []
        return pod_set["count"], workloads.requests_of(pod_set), [] if is_placed else tolerations

    ours, theirs = (
        {each["name"]: outline(each) for each in sets}
        for sets in (workload.spec.get("podSets", ()), pod_sets)
    )
    return ours == theirs and workload.spec.get("queueName") == _queue_of(job)


def _has_a_new_priority_class(job: Object, workload: Workload) -> bool:
    """Kueue does not replace the pods' class, nor give a first one to a Workload with quota."""
    name = job["metadata"]["labels"].get(kueue.PRIORITY_LABEL)
    if reference := workload.spec.get("priorityClassRef"):
        return bool(name and reference["group"] == kueue.GROUP and reference["name"] != name)
    return bool(name) and workload.admitted_by is None


def _take_placement(template: Object, source: Object) -> None:
    """Makes a pod template agree with another in all that admission writes."""
    metadata, spec = template.setdefault("metadata", {}), template.setdefault("spec", {})
    labels = {k: v for k, v in metadata.get("labels", {}).items() if k not in _ADMISSION_LABELS}
    given = source.get("metadata", {}).get("labels", {})
    _put(metadata, "labels", labels | {k: given[k] for k in _ADMISSION_LABELS if k in given})
    for field in ("nodeSelector", "tolerations"):
        _put(spec, field, source.get("spec", {}).get(field))


def _put(obj: Object, field: str, value: object) -> None:
    if value:
        obj[field] = value
    else:
        obj.pop(field, None)
