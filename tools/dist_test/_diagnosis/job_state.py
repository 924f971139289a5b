"""All that has been seen of one run of a job. It reads no clock and sends no request."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dist_test._api import containers, objects, resources
from dist_test._diagnosis import lookups, obstacles, pod_history, replicas, timeline, wording
from dist_test._kinds import catalog, kind, queues
from dist_test._values import Object, Phase, Stack

_MOST_EVENTS = 2000
_SUSPENSION = "suspension"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """Pods picked by their labels; see `Cluster.pods`."""

    selector: str
    count: int | None = None
    role: str | None = None
    first_exit: bool = False


class Observation(NamedTuple):
    """One version of a job, of something that it owns, or of an Event about either.

    Attributes:
        at: The cluster's time when it was seen.
        order: Orders changes more finely than their timestamps do.
        is_timely: `at` may stand for the time of the change, as it does not in simulated time.
    """

    obj: Object
    at: float
    gone: bool = False
    order: int = 0
    is_timely: bool = False


class JobState:
    """Is changed only through its methods. Each observation takes the same time in any job.

    Attributes:
        roots: The job; or the Pods or ReplicationControllers that make one; none for a selection.
        owned: What else the job owns, such as Jobs and PodGroups.
        supervisors: The jobs that own selected pods; an empty dict until one has been seen.
        companions: The Jobs and Pods that the manifest runs beside this one.
        is_peer: It is a companion that counts as much as the job, and is waited for as long.
        now: The time that `advance` was last given.
        outcome: The controller's verdict.
        has_vanished: It was found gone, and how it ended was not seen.
        may_have_expired: It has vanished, and its TTL could have been the reason.
        conditions_seen: Those that are true, or have been since a wait last returned for them.
        expected: How many pods there should be at once, where that is known.
        leader: The role whose end is the job's end, if there is one.
        notes: Warnings that came from elsewhere.
        failed_lookup: The latest try at a name that no wait will make resolve.
        stacks: Where its Python processes are, if that was read for this diagnosis.
    """

    def __init__(
        self,
        job_kind: kind.JobKind,
        name: str,
        namespace: str,
        kinds: catalog.Catalog,
        selection: Selection | None = None,
    ) -> None:
        self.kind = job_kind
        self.kinds = kinds
        self.name = name
        self.namespace = namespace
        self.selection = selection
        self.roots: dict[str, Object] = {}
        self.owned: dict[str, Object] = {}
        self.supervisors: dict[str, Object] = {}
        self.companions: list[JobState] = []
        self.events: dict[str, Object] = {}
        self.first_seen = timeline.FirstSeen()
        self.replicas = replicas.Replicas(self.first_seen)
        self.obstacles = obstacles.Obstacles()
        self.now = 0.0
        self.outcome: kind.TerminalState | None = None
        self.is_deleted = False
        self.has_vanished = False
        self.may_have_expired = False
        self.sees_pods = True
        self.conditions_seen: set[str] = set()
        self.expected: int | None = selection.count if selection else None
        self.leader: str | None = selection.role if selection else None
        self.notes: dict[str, None] = {}
        self.failed_lookup: lookups.Lookup | None = None
        self.stacks: tuple[Stack, ...] = ()
        self.is_peer = False
        self._is_companion = False
        self._admitted: Object | None = None
        self._missing_priority = ""
        self._progress_at = 0.0
        self._has_progressed = True
        self._ended_at: float | None = None
        self._job_seen_at = 0.0
        self._roles: dict[str, list[kind.Role]] = {}
        self._complaints: dict[str, Object] = {}
        self._once_complete: set[str] = set()
        self._pods_of_owner: collections.defaultdict[str, set[str]] = collections.defaultdict(set)

    @property
    def kind_name(self) -> str:
        return self.kind.kind + "s" * (self.selection is not None or len(self.roots) > 1)

    @property
    def job(self) -> Object | None:
        return next(iter(self.roots.values()), None)

    @property
    def conditions(self) -> tuple[str, ...]:
        return tuple(objects.conditions(self.job or {}))

    @property
    def phase(self) -> Phase:
        count, members = self.replicas.count, self.replicas.members
        if self.outcome is not None or self.is_deleted:
            return "finished"
        if not self.sees_pods:
            return "running" if self.kind.is_active(self.job or {}) else "queued"
        is_short = len(members) < (self.expected or 1) and not count("succeeded")
        if count("queued") or is_short or len(members) == count("stopped"):
            return "queued"
        return "starting" if count("starting") else "running"

    @property
    def may_be_running(self) -> bool:
        """Whether deleting the job could cut work short."""
        if any(each.is_peer and each.may_be_running for each in self.companions):
            return True
        if self.replicas.pods:
            return any(pod.running() for pod in self.replicas.pods.values())
        return not self.obstacles.by_subject

    @property
    def progress_at(self) -> float:
        """The time of the last change of state or log line, of a companion too."""
        return max(each._progress_at for each in self.family if not each.is_server)

    @property
    def family(self) -> "list[JobState]":
        return [self, *self.companions]

    @property
    def is_server(self) -> bool:
        """Whether it is a companion that runs until it is stopped."""
        return self._is_companion and any(map(self.kind.serves, self.roots.values()))

    def at_work(self) -> Iterator[tuple[pod_history.PodHistory, containers.Attempt]]:
        """Yields the running attempts whose log lines are progress, as a loop's are not."""
        for member in () if self.is_server else self.replicas.in_order():
            pod = member.current
            if pod.state == "succeeded":
                continue
            for attempt in filter(pod.is_work, pod.running()):
                age = self.now - (objects.moment(attempt.state, "startedAt") or 0)
                if max(age, 0) >= member.idle_run:
                    yield pod, attempt

    def expected_in(self, role: str | None) -> int:
        """Returns how many pods of a role must succeed, where no controller decides."""
        if self.selection is not None:
            return self.selection.count or 1
        roles = (each for listed in self._roles.values() for each in listed)
        return sum(each.replicas for each in roles if role in (None, each.name))

    def ended_at(self) -> float:
        """Returns when the controller ended the job, or else when its end was first asked about."""
        if self.outcome is not None and self.outcome.at is not None:
            return min(self.outcome.at, self.now)
        self._ended_at = self._ended_at or self.now
        return self._ended_at

    def supervisor_outcomes(self) -> list[kind.TerminalState | None]:
        return [self.kind_of(job).terminal_state(job) for job in self.supervisors.values()]

    def kind_of(self, obj: Object) -> kind.JobKind:
        return self.kinds.of(obj) or self.kind

    def subject_name(self, uid: str) -> str:
        """Returns what to call the subject of an obstacle; "" for the job itself."""
        if history := self.replicas.pods.get(uid):
            return history.identity.replica
        part = self.owned.get(uid)
        return objects.title(part) if part and not queues.of(part) else ""

    def advance(self, now: float) -> None:
        """Dates what was observed since the last call. Simulated time is known only afterwards."""
        self.now = now
        self.obstacles.date(now)
        if self._has_progressed:
            self._progress_at, self._has_progressed = now, False
        for companion in self.companions:
            companion.advance(now)

    def observe(self, seen: Observation) -> list[containers.Attempt]:
        """Returns, for a pod, the attempts that have begun or ended."""
        obj, is_root = seen.obj, self.selection is None and self.kind.resource.holds(seen.obj)
        if is_root:
            self._observe_root(seen)
        if resources.PODS.holds(obj):
            return self._observe_pod(seen)
        if resources.EVENTS.holds(obj):
            self._observe_event(seen)
        elif objects.uid(obj) in self.supervisors:
            self.supervisors[objects.uid(obj)] = obj
        elif not is_root:
            self._observe_owned(seen)
        return []

    def observe_progress(self, at: float) -> None:
        """Takes a sign of progress that no object shows, such as a log line."""
        self._progress_at = max(self._progress_at, min(at, self.now))

    def observe_stacks(self, stacks: Iterable[Stack]) -> None:
        self.stacks = tuple(stacks)

    def serve_as(self, job_kind: kind.JobKind) -> None:
        """Takes the version and the plural that the server has."""
        self.kind = job_kind

    def add_companion(self, companion: "JobState", *, is_peer: bool) -> None:
        companion._is_companion, companion.is_peer = True, is_peer
        self.companions.append(companion)

    def drop_supervisor(self, uid: str) -> None:
        """Its pods are judged by themselves from now on, as it is gone or may not be read."""
        del self.supervisors[uid]

    def hide_pods(self) -> None:
        self.sees_pods = False

    def mark_deleted(self) -> None:
        self.is_deleted = True

    def forget_conditions(self, names: Iterable[str]) -> None:
        spent = {name.lower() for name in names}
        self.conditions_seen = {name for name in self.conditions_seen if name.lower() not in spent}

    def retract(self, note: str) -> None:
        self.notes.pop(note, None)

    def warn(self, *notes: str) -> None:
        self.notes.update(dict.fromkeys(notes))

    def _observe_root(self, seen: Observation) -> None:
        job, uid = seen.obj, objects.uid(seen.obj)
        before = self.roots.get(uid, {})
        if not seen.gone and objects.revision(job) < objects.revision(before):
            return
        self.roots[uid] = job
        self.outcome = self.outcome or self.kind.terminal_state(job)
        self._note_time(seen, "created")
        if self.outcome is not None:
            self._note_time(seen, "ended")
        elif _was_missed(seen, before) and not (self.is_deleted or self.kind.is_judged_by_pods):
            ttl = self.kind.policy(job).get("ttlSecondsAfterFinished")
            self.has_vanished = True
            self.may_have_expired = isinstance(ttl, int) and self._job_seen_at + ttl <= seen.at
        self._job_seen_at = seen.at
        self.is_deleted |= seen.gone or objects.is_terminating(job)
        self.sees_pods &= not self.kind.runs_elsewhere(job)
        self.conditions_seen.update(objects.conditions(job))
        if self.replicas.pods:
            self._has_progressed |= set(objects.conditions(job)) != set(objects.conditions(before))
        else:
            self._has_progressed |= job.get("status") != before.get("status")
        self._count_roles(job)
        is_suspended = self.kind.is_suspended(job)
        if is_suspended or _SUSPENSION in self.obstacles.by_subject:
            self.replicas.forget_deletions()
            lasting = self._complaints.items()
            self._complaints = {k: e for k, e in lasting if obstacles.is_failed_validation(e)}
            for part in self.owned:
                self._review_owner(part)
        self._review_suspension()
        self._review_owner(uid)

    def _observe_owned(self, seen: Observation) -> None:
        obj, uid = seen.obj, objects.uid(seen.obj)
        self.owned[uid] = obj
        if seen.gone:
            self._complaints.pop(uid, None)
        if queue := queues.of(obj):
            self.obstacles.put(uid, None if seen.gone else obstacles.of_queue(obj, queue))
            self._admitted = (
                obj if "Admitted" in objects.conditions(obj) and not seen.gone else None
            )
            self._review_suspension()
        self._review_owner(uid)
        self._review_owner(objects.text(objects.controller(obj), "uid"))

    def _review_suspension(self) -> None:
        obstacle = None
        if self.kind.is_suspended(self.job or {}):
            lack = self._missing_priority
            if lack and any(map(queues.of, self.owned.values())):  # It has a Workload by now.
                lack = ""
            obstacle = obstacles.of_suspension(self._admitted, lack)
        self.obstacles.put(_SUSPENSION, obstacle)

    def _observe_pod(self, seen: Observation) -> list[containers.Attempt]:
        pod, uid = seen.obj, objects.uid(seen.obj)
        owner = objects.text(objects.controller(pod), "uid")
        known = self.replicas.pods.get(uid)
        if known is None and self._is_from_an_earlier_run(seen):
            return []
        history = known or self._admit(pod, owner)
        is_late = objects.revision(pod) < objects.revision(history.pod)
        if history.is_gone or (is_late and not seen.gone):
            return []
        was = history.state if known else None
        attempts, failures = history.update(
            history.pod if is_late else pod,
            gone=seen.gone,
            was_missed=known is not None and _was_missed(seen, history.pod),
            now=seen.at,
            order=seen.order,
        )
        self._note_time(seen, uid, "queued")
        if history.node:
            self._note_time(seen, uid, "starting")
        for attempt in attempts:
            self._note_time(seen, uid, attempt.container, attempt.number, attempt.has_ended)
        member = self._recount(history, failures)
        if history.state == "succeeded":
            self._has_progressed |= was != "succeeded"
        elif history.state is not was or any(map(history.is_work, attempts)):
            self._has_progressed |= not member.idle_run
        if history.state in ("failed", "stopped"):
            self._pods_of_owner[owner].discard(uid)
        else:
            self._pods_of_owner[owner].add(uid)
        self._review_owner(owner)
        if known is None and self.job is not None and objects.uid(self.job) != owner:
            self._review_owner(objects.uid(self.job))
        return attempts

    def _observe_event(self, seen: Observation) -> None:
        event, about = seen.obj, objects.text(seen.obj, "involvedObject", "uid")
        if event.get("reason") == "NotModelled":
            self.warn(wording.sentence(objects.text(event, "message")))
        if event.get("type") == "Warning":
            if len(self.events) >= _MOST_EVENTS:
                del self.events[next(iter(self.events))]
            self.events[objects.uid(event)] = event
        if history := self.replicas.pods.get(about):
            if (lookup := lookups.read(event)) and lookup.is_hopeless:
                known = self.failed_lookup or lookup
                self.failed_lookup = lookup if lookup.last_at >= known.last_at else known
            history.observe_event(event)
            self._recount(history, [])
            return
        if event.get("reason") == "WorkloadPriorityClassNotFound" and about in self.roots:
            self._missing_priority = objects.text(event, "message")
            self._review_suspension()
        if self.has_vanished and about in self.roots:
            self._learn_outcome(event)
        owner_kind = self.kind_of(self.owned.get(about, {}))
        is_stale = self._predates_resumption(event) and not obstacles.is_failed_validation(event)
        if obstacles.is_complaint(event, owner_kind) and not is_stale:
            self._complaints[about] = event
        self._review_owner(about)

    def _learn_outcome(self, event: Object) -> None:
        announced, known = self.kind.announced_state(event), self.outcome
        if announced and (known is None or (announced.at or 0) > (known.at or 0)):
            self.outcome = announced

    def _predates_resumption(self, event: Object) -> bool:
        if _SUSPENSION in self.obstacles.by_subject:
            return True
        resumed = objects.conditions(self.job or {}, "False").get("Suspended")
        resumed_at, at = objects.moment(resumed, "lastTransitionTime"), objects.last_seen_at(event)
        return resumed_at is not None and at is not None and at < resumed_at

    def _note_time(self, seen: Observation, *change: object) -> None:
        if seen.is_timely:
            self.first_seen.note(seen.at, *change)

    def _count_roles(self, job: Object) -> None:
        uid, roles = objects.uid(job), self.kind.roles(job)
        before, self._roles[uid] = self._roles.get(uid, []), roles
        if not self.kind.is_judged_by_pods:
            self.expected = self.kind.expected_pods(job)
            self.leader = self.kind.leader(roles)
            return
        growth = sum(role.replicas for role in roles) - sum(role.replicas for role in before)
        self.expected = (self.expected or 0) + growth
        if not before and self.leader is None:
            self.leader = self.kind.leader([r for each in self._roles.values() for r in each])

    def _is_from_an_earlier_run(self, seen: Observation) -> bool:
        """Only a pod that is found by its labels can be."""
        if not (self.selection or self.kind.pod_selector):
            return False
        is_older = (objects.created_at(seen.obj) or 0) < (objects.created_at(self.job or {}) or 0)
        return is_older or seen.gone or objects.is_terminating(seen.obj)

    def _admit(self, pod: Object, owner_uid: str) -> pod_history.PodHistory:
        owner = self.owned.get(owner_uid) or self.roots.get(owner_uid) or {}
        identity = self.kind.identify(pod, owner)
        roles = self._roles.get(owner_uid, [])
        role = next((each for each in roles if each.name == identity.role or len(roles) == 1), None)
        template = role.template if role else objects.mapping(owner, "spec", "template")
        own = [objects.text(spec, "name") for spec in objects.items(template, "spec", "containers")]
        if self.selection is None:
            by_first_exit = self.kind.ends_at_first_exit(pod) and not self.is_server
        else:
            by_first_exit = self.selection.first_exit or containers.always_restart(pod)
            supervisor = self.kinds.of(objects.controller(pod))
            if supervisor and supervisor.plural and not supervisor.is_judged_by_pods:
                self.supervisors.setdefault(owner_uid, {})
        history = pod_history.PodHistory(
            pod,
            identity,
            main=self.kind.container,
            own_containers=own or None,
            by_first_exit=by_first_exit,
        )
        self.replicas.add(history)
        return history

    def _recount(
        self, history: pod_history.PodHistory, failures: list[pod_history.FailureRecord]
    ) -> replicas.ReplicaHistory:
        member, obstacle = self.replicas.recount(history, failures), history.obstacle
        if obstacle and obstacle.cause == "image_pull" and member.has_run:
            obstacle = obstacles.passing(obstacle)  # The image was there before.
        self.obstacles.put(history.uid, obstacle)
        return member

    def _review_owner(self, uid: str) -> None:
        """Finds what keeps a job, or a part of it, from having its pods."""
        owner = self.roots.get(uid) or self.owned.get(uid)
        if owner is None or resources.PODS.holds(owner) or (uid in self.owned and queues.of(owner)):
            return
        obstacle = None
        if not self._lacks_pods(owner):
            self._once_complete.add(uid)
            self._complaints.pop(uid, None)
        elif event := self._complaints.get(uid):
            obstacle = obstacles.of_complaint(event)
            if uid in self._once_complete or "Running" in objects.conditions(owner, "False"):
                obstacle = obstacles.passing(obstacle)
        elif uid in self.roots and self._is_neglected(owner):
            obstacle = obstacles.of_neglect(owner, self.kind)
        self.obstacles.put(uid, obstacle)

    def _lacks_pods(self, owner: Object) -> bool:
        uid = objects.uid(owner)
        if uid in self.owned and (its_kind := self.kinds.of(owner)) and not its_kind.through:
            return len(self._pods_of_owner[uid]) < (its_kind.expected_pods(owner) or 0)
        return self.replicas.count(*pod_history.GOING, "succeeded") < (self.expected or 1)

    def _is_neglected(self, job: Object) -> bool:
        if self.replicas.pods or self.owned or self.events or self.kind.is_suspended(job):
            return False
        return not (any(objects.mapping(job, "status").values()) or self.kind.runs_elsewhere(job))


def _was_missed(seen: Observation, before: Object) -> bool:
    """Whether an object was found absent, where a watch would have shown its last version."""
    is_unchanged = seen.gone and objects.revision(seen.obj) == objects.revision(before)
    return is_unchanged and not objects.is_terminating(before)
