"""Follows ownership from a job to its pods, and tells the job's state what happens to them."""

import asyncio
import contextlib
import dataclasses
import http
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dist_test import _errors, _values
from dist_test._api import informer, objects, resources
from dist_test._diagnosis import readiness
from dist_test._diagnosis.job_state import JobState, Observation
from dist_test._jobs.session import Session
from dist_test._kinds import kind, queues, servers
from dist_test._logs import capture, folders
from dist_test._values import Object


class Watcher:
    """The watches and the log capture of one job.

    Attributes:
        companions: The watchers of the workloads beside it, which start and stop with it.
        servers: The companions that must become ready, such as Deployments. The others must finish.
        time_spent: How much of the next wait's timeout has gone on holding the job back.
        verdict: The latest diagnosis that had one.
        changes: How many changes have been observed.
    """

    def __init__(self, session: Session, state: JobState, log_dir: Path | None) -> None:
        self.session = session
        self.state = state
        self._folders: dict[Path, folders.JobFolder] = {}
        self.logs = capture.Capture(
            session.api,
            session.log_pool,
            None if log_dir is None else self.locator(log_dir),
            self._on_fresh_pod,
            lambda: max(state.expected or 0, len(state.replicas.members)),
        )
        self.companions: list[Watcher] = []
        self.servers: list[readiness.Server] = []
        self.time_spent = 0.0
        self.verdict: _values.Diagnosis | None = None
        self.changes = 0
        self.is_stopped = False
        self._is_started = False
        self._jobs: Sequence[Object] = ()
        self._queues: list[resources.Resource] | None = None
        self._informers: dict[resources.Resource, informer.Informer] = {}
        self._subscriptions: dict[tuple[informer.Informer, str], None] = {}
        self._signals: set[asyncio.Event] = set()
        self._pauses = 0
        self._backlog: list[tuple[Object, bool]] = []

    @property
    def family(self) -> "list[Watcher]":
        return [self, *self.companions]

    @property
    def has_seen_the_job(self) -> bool:
        return self._is_started or self.is_stopped

    @property
    def is_in_touch(self) -> bool:
        is_current = all(each.is_in_touch for each in self._needed_informers())
        return self.is_stopped or (self._is_started and is_current)

    @property
    def outage(self) -> Exception | None:
        """The transient error that keeps the job or its pods from being watched, if any."""
        return next((each.error for each in self._needed_informers() if each.may_recover), None)

    @property
    def needs_reviving(self) -> bool:
        return any(one.may_recover for each in self.family for one in each._informers.values())

    async def prepare(self, job_kind: kind.JobKind, jobs: Sequence[Object]) -> None:
        """Opens informers for jobs that need not exist yet. Raises if they cannot be watched."""
        self.session.closers[self.close] = None
        self.state.serve_as(job_kind)
        self._jobs = jobs
        needed = (job_kind.resource, *job_kind.through, resources.EVENTS)
        for resource in (*needed, *([] if job_kind.pod_selector else [resources.PODS])):
            self._informer(resource)
        await self.session.clock.mode()
        await self.ready()

    async def start(self, jobs: Sequence[Object] = ()) -> None:
        """Begins to observe the state's jobs, or its selection. Later calls do nothing."""
        if self._is_started or self.is_stopped:
            return
        state, is_prepared = self.state, bool(self._informers)
        for job in jobs:
            self.observe(job)
        self._jobs = list(state.roots.values())
        if not is_prepared:
            await self.prepare(state.kind, self._jobs)
        self._is_started = True
        for uid in list(state.roots):
            self._subscribe(state.kind.resource, uid)
            self._watch_children(uid)
        if state.selection or state.kind.pod_selector:
            self._subscribe(resources.PODS, informer.EVERYTHING)
        if not is_prepared and not all(map(self._informer(state.kind.resource).under, state.roots)):
            await self.refresh_jobs()

    async def add_companion(self, job_kind: kind.JobKind, job: Object, *, is_peer: bool) -> None:
        """Watches a job or a Pod that the manifest runs beside the job."""
        companion = self._companion(job_kind, job)
        self.state.add_companion(companion.state, is_peer=is_peer)
        await companion.start([job])
        companion.logs.start()

    async def add_server(
        self, its_kind: servers.ServerKind, obj: Object, *, refers_to_job: bool, is_own: bool
    ) -> None:
        """Watches a Deployment or the like. Another's logs are read only to explain a failure."""
        companion = self._companion(its_kind, obj)
        try:
            await companion.start([obj])
        except _errors.ApiError as error:
            if error.code != http.HTTPStatus.FORBIDDEN:
                raise
            self.companions.remove(companion)
            companion.close()
            self.state.warn(f"Its companion {objects.title(obj)} is not waited for: {error}")
            return
        if is_own:
            companion.logs.start()
        await self.session.clock.synchronise()
        now = self.session.clock.now()
        self.servers.append(
            readiness.Server(companion.state, its_kind, now, refers_to_job=refers_to_job)
        )

    async def ready(self, *, rides_out_outages: bool = False) -> None:
        """Returns once all informers have listed. Raises if one that is vital has given up."""
        state = self.state
        while pending := [each for each in self._informers.values() if not each.is_ready]:
            await pending[0].ready()
        for resource, each in self._informers.items():
            is_waited_out = rides_out_outages and each.may_recover
            if each.error is None or is_waited_out or resource in (self._queues or ()):
                continue
            is_of_pods = resource in (resources.PODS, *state.kind.through)
            is_vital = resource == state.kind.resource or (
                is_of_pods and state.kind.is_judged_by_pods
            )
            if is_vital or not isinstance(each.error, _errors.ClusterError):
                raise each.error
            if not each.may_recover:
                state.warn(f"Its {resource.plural} cannot be read: {each.error}")
                if is_of_pods:
                    state.hide_pods()
        if not (self.is_stopped or self.needs_reviving):
            for uid, outcome in zip([*state.supervisors], state.supervisor_outcomes(), strict=True):
                if not (outcome or any(each.under(uid) for each in self._informers.values())):
                    state.drop_supervisor(uid)
        for companion in self.companions:
            await companion.ready(rides_out_outages=True)

    def revive(self) -> None:
        """Gives informers that lost the cluster another chance. One that was refused gets none."""
        for watcher in self.family:
            for resource, each in watcher._informers.items():
                if each.may_recover or resource == watcher.state.kind.resource:
                    each.revive()

    @contextlib.contextmanager
    def signal(self) -> Iterator[asyncio.Event]:
        """Gives an event that is set on each change."""
        changed = asyncio.Event()
        self._signals.add(changed)
        try:
            yield changed
        finally:
            self._signals.remove(changed)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Puts off what is observed until the block ends, and drops it if the watching has too."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            backlog, self._backlog = self._backlog, []
            for obj, gone in () if self.is_stopped else backlog:
                self.observe(obj, gone)

    def observe(self, obj: Object, gone: bool = False) -> None:
        """Takes one version of an object, and watches whatever it leads to."""
        if self._pauses:
            self._backlog.append((obj, gone))
            return
        state, clock, uid = self.state, self.session.clock, objects.uid(obj)
        if gone and resources.EVENTS.holds(obj):
            return
        was_known = uid in state.replicas.pods or uid in state.owned or uid in state.roots
        attempts = state.observe(Observation(obj, clock.now(), gone, *clock.stamp(obj)))
        if history := state.replicas.pods.get(uid):
            self.logs.note(history.pod, history.identity, history.main, attempts, gone=gone)
        if not was_known and uid in state.owned:
            self._watch_children(uid)
        elif not was_known and history and uid not in state.roots:
            self._subscribe(resources.EVENTS, informer.owned_by(uid))
            if (owner := objects.controller(obj)).get("uid") in state.supervisors:
                self._subscribe(state.kind_of(owner).resource, owner["uid"])
        self._notify()

    async def watch_queues(self) -> None:
        """Adds what gang schedulers and Kueue say, which is of use only if a job has to wait."""
        if self._queues is None and self.state.roots:
            find = self.session.discovery.find_any_version
            asked = (find(each.resource) for each in queues.KINDS)
            served = await asyncio.gather(*asked, return_exceptions=True)
            self._queues = [each for each in served if isinstance(each, resources.Resource)]
            for uid in (*self.state.roots, *self.state.owned):
                self._watch_children(uid)
            await self.ready(rides_out_outages=True)

    async def refresh_jobs(self) -> None:
        """Gets the jobs from the server, as their watch may lag or have gone silent."""
        state = self.state
        for uid, job in list(state.roots.items()):
            path = state.kind.resource.path(state.namespace, objects.name(job))
            fresh = await self.session.api.find(path)
            if fresh is not None and objects.uid(fresh) == uid:
                self.observe(fresh)
            else:
                # The watch may still deliver the final status of a job that its TTL has removed.
                await self.session.clock.let_watches_catch_up()
                self.observe(state.roots[uid], gone=True)

    async def refresh_pods(self) -> None:
        state = self.state
        is_by_label = state.selection or state.kind.pod_selector
        if state.sees_pods and (state.selection or state.kind.resource != resources.PODS):
            # Operators of other versions put other labels on their pods.
            is_lost = state.outcome and not (state.replicas.pods or is_by_label)
            if state.kind.pod_selector and not self._has_selected_a_pod:
                is_lost, is_by_label = True, None
            query = {} if is_lost else self.scope_of(resources.PODS).query
            listed = await self.session.api.list(resources.PODS, state.namespace, query)
            for pod in listed["items"]:
                owner = objects.controller(pod).get("uid")
                known = state.replicas.pods.get(objects.uid(pod))
                is_news = known is None or objects.revision(pod) != objects.revision(known.pod)
                if is_news and (is_by_label or owner in state.roots or owner in state.owned):
                    self.observe(pod)
                    if state.kind.pod_selector and not self._has_selected_a_pod:
                        state.warn(f"Its pods do not match {state.kind.pod_selector}.")
            if watched := self._informers.get(resources.PODS):
                # Only the watch can still tell how the pods ended that have been deleted since.
                deleted = state.replicas.pods.keys() - map(objects.uid, listed["items"])
                await self.session.informers.see_deleted(watched, deleted, objects.revision(listed))

    async def events_about(self, uid: str | None = None) -> list[Object]:
        """Lists events of all types, about one object or all. Returns none if it may not."""
        state = self.state
        query = {"fieldSelector": f"involvedObject.uid={uid}"} if uid else {}
        ours = {*state.roots, *state.owned, *state.replicas.pods}
        try:
            listed = await self.session.api.list(resources.EVENTS, state.namespace, query)
        except _errors.ClusterError:
            return []
        return [e for e in listed["items"] if objects.text(e, "involvedObject", "uid") in ours]

    def scope_of(self, resource: resources.Resource) -> informer.Scope:
        """Returns the narrowest scope that holds all the job's objects of a resource."""
        state = self.state
        scope = informer.Scope(resource, state.namespace)
        if resource == resources.EVENTS:
            return dataclasses.replace(scope, fields="type=Warning")
        if state.selection is not None and resource == resources.PODS:
            return dataclasses.replace(scope, labels=state.selection.selector)
        if len(self._jobs) != 1:
            return scope
        if resource in (state.kind.resource, *state.kind.namesakes):
            name = objects.name(self._jobs[0])
            return dataclasses.replace(scope, fields=f"metadata.name={name}")
        if resource in (resources.PODS, *state.kind.labelled_parts):
            return dataclasses.replace(scope, labels=state.kind.selector_for(self._jobs[0]))
        return scope

    def locator(self, root: Path) -> Callable[[Path], Path]:
        """Returns what gives each log its path under `root`, the same one at every call."""
        new = folders.JobFolder(root, self.state.name)
        folder = self._folders.setdefault(new.root, new)
        return lambda name: root / folder.locate(name)

    def log_names(self) -> set[Path]:
        """Returns the paths of the job's logs and its companions', relative to their roots."""
        return set().union(*(folder.located for folder in self._folders.values()))

    def stop(self) -> None:
        """Ends the watching, and keeps what has been seen."""
        self.is_stopped = True
        self.logs.pause()
        for companion in self.companions:
            companion.stop()
        for each, key in self._subscriptions:
            each.unsubscribe(key, self.observe)
        for each in self._informers.values():
            del each.on_error[self]
            self.session.informers.release(each)
        self._subscriptions.clear()
        self._informers.clear()
        self._notify()

    def stop_as_deleted(self) -> None:
        """Gives the waits their verdict, as no watch will be left to tell of the deletion."""
        self.state.mark_deleted()
        self.stop()

    def close(self) -> None:
        self.stop()
        for folder in self._folders.values():
            folder.give_way()
        for watcher in self.family:
            watcher.logs.close()
            watcher.state.replicas.clear()
            self.session.closers.pop(watcher.close, None)

    @property
    def _has_selected_a_pod(self) -> bool:
        watched = self._informers.get(resources.PODS)
        return watched is None or bool(watched.under(informer.EVERYTHING))

    def _companion(self, job_kind: kind.JobKind, job: Object) -> "Watcher":
        name = objects.name(job)
        state = JobState(job_kind, name, objects.namespace(job), self.session.catalog)
        companion = Watcher(self.session, state, None)
        if locate := self.logs.locate:
            number = 1 + sum(each.state.name == name for each in self.companions)
            folder = Path(folders.COMPANIONS, folders.numbered(name, number))
            companion.logs.locate = lambda file: locate(folder / file)
        companion._signals = self._signals
        self.companions.append(companion)
        return companion

    def _needed_informers(self) -> Iterator[informer.Informer]:
        for watcher in self.family:
            state = watcher.state
            of_pods = (resources.PODS, *state.kind.through) if state.sees_pods else ()
            yield from filter(None, map(watcher._informers.get, (state.kind.resource, *of_pods)))

    def _informer(self, resource: resources.Resource) -> informer.Informer:
        if resource not in self._informers:
            by_label = self.state.selection is not None or self.state.kind.pod_selector
            is_exact = resource == resources.EVENTS or (resource == resources.PODS and by_label)
            opened = self.session.informers.acquire(self.scope_of(resource), may_widen=not is_exact)
            opened.on_error[self] = self._notify
            self._informers[resource] = opened
        return self._informers[resource]

    def _subscribe(self, resource: resources.Resource, key: str) -> None:
        if not self.is_stopped and (self._informer(resource), key) not in self._subscriptions:
            self._subscriptions[self._informers[resource], key] = None
            self._informers[resource].subscribe(key, self.observe)

    def _watch_children(self, uid: str) -> None:
        job_kind = self.state.kind
        pods = () if job_kind.pod_selector else (resources.PODS,)
        for resource in (*job_kind.through, *(self._queues or ()), *pods, resources.EVENTS):
            self._subscribe(resource, informer.owned_by(uid))

    def _notify(self) -> None:
        self.changes += 1
        for changed in self._signals:
            changed.set()

    def _on_fresh_pod(self, pod: Object) -> None:
        if not self.is_stopped:
            self.observe(pod)
