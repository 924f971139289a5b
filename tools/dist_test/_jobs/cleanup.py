"""Removes what a run created, except what others still need, and waits until it is gone."""

import asyncio
import contextlib
import dataclasses
import http
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from dist_test import _errors, _values
from dist_test._api import informer, objects, resources, transport
from dist_test._jobs import companions, finding, leftovers
from dist_test._jobs.companions import Companion
from dist_test._jobs.creation import Creation
from dist_test._jobs.session import Session
from dist_test._jobs.watcher import Watcher
from dist_test._values import Object

# The cluster's seconds.
_USUAL_TIMEOUT = 120
_KUBELET_LAG = 15
_COLLECTOR_LAG = 45  # It looks for new kinds only every 30 s.
# Real seconds.
_OVERTIME = 10
_BACKSTOP = 240
_MOST_CONFLICTS = 50
_NOT_DELETED = "it was not deleted"
_IN_EVERY_NAMESPACE = (
    "ServiceAccount/default",
    "ConfigMap/kube-root-ca.crt",
    "ConfigMap/istio-ca-root-cert",
    "ConfigMap/openshift-service-ca.crt",
)

_Watch = tuple[informer.Scope, str]
_Target = TypeVar("_Target", bound=Creation)


class Removal:
    """One attempt to remove jobs and their companions.

    Each deletion names a UID, so it cannot hit a newer object of the same name.

    Attributes:
        refusal: The first error with which the cluster refused, or failed, to delete.
    """

    def __init__(self, session: Session, timeout: float | None, *, delete_all: bool) -> None:
        self.refusal: _errors.ClusterError | None = None
        self._session = session
        self._timeout = _USUAL_TIMEOUT if timeout is None else timeout
        self._waits_for_the_overdue = timeout is not None
        self._delete_all = delete_all
        self._deadline = 0.0
        self._own_jobs: set[str] = set()
        self._other_jobs: dict[str, list[finding.Found]] = {}
        self._leaving_pods: list[_Watch] = []
        self._left_claims: list[Companion] = []
        self._deleted: list[str] = []
        self._kept: dict[str, str] = {}
        self._leaked: dict[str, str] = {}

    async def run(
        self, watcher: Watcher | None, jobs: Sequence[Creation], beside: list[Companion]
    ) -> _values.Cleanup:
        """Removes them. `beside` is left with the companions that remain, for another attempt."""
        self._leaked = dict.fromkeys((e.title for e in (*jobs, *beside)), _NOT_DELETED)
        namespaces = [each for each in beside if each.resource == resources.NAMESPACES]
        try:
            async with self._within_the_timeout():
                if watcher is not None:
                    await self._remove_jobs(watcher, jobs)
                others = [each for each in reversed(beside) if each not in namespaces]
                watches = await self._each(others, self._release)
                await self._wait_until_gone([*watches, *self._leaving_pods])
                beside += self._left_claims
                for stage in (self._left_claims, namespaces):
                    await self._wait_until_gone(await self._each(stage, self._release))
        except (TimeoutError, _errors.ClusterError) as error:
            reason = str(error) or "the cluster does not answer"
            self._leaked = dict.fromkeys(self._leaked, reason)
            self.refusal = self.refusal or _errors.ClusterError(reason)
        beside[:] = [e for e in beside if e.title in self._leaked or e.title in self._kept]
        return _values.Cleanup(
            deleted=tuple(title for title in self._deleted if title not in self._leaked),
            leaked=tuple(f"{title}: {reason}" for title, reason in sorted(self._leaked.items())),
            kept=tuple(f"{title}: {why}" for title, why in self._kept.items()),
        )

    @contextlib.asynccontextmanager
    async def _within_the_timeout(self) -> AsyncIterator[None]:
        """Cancels a request that hangs past the timeout.

        The timeout is in the cluster's time, which may stand still, so real time has a limit too.
        """
        clock = self._session.clock

        def cut_off_if_late() -> None:
            if clock.now() > self._deadline:
                limit.reschedule(0)

        async with asyncio.timeout(self._timeout + _BACKSTOP) as limit:
            loop = asyncio.get_running_loop()
            timer = loop.call_later(self._timeout + _OVERTIME, cut_off_if_late)
            try:
                with clock.held():
                    await clock.synchronise()
                    self._deadline = clock.now() + self._timeout
                    yield
            finally:
                timer.cancel()

    async def _remove_jobs(self, watcher: Watcher, jobs: Sequence[Creation]) -> None:
        state = watcher.state
        # The job's last state is kept, unless it turns out that the job cannot be deleted.
        with watcher.paused():
            watches = await self._each(jobs, self._delete)
            if self._deleted:
                watcher.stop_as_deleted()
        if self.refusal is None:  # It may have been gone already.
            watcher.stop_as_deleted()
        self._own_jobs = {each.uid for each in jobs}
        # The job's watches may have lagged, so what is left is read afresh.
        gone = [each.uid for each in jobs if each.uid and each.title not in self._leaked]
        if gone and state.kind.resource != resources.PODS:
            kinds = [
                *state.kind.through,
                resources.PODS,
                *[resources.SERVICES] * bool(state.kind.controller),
            ]
            scopes = [watcher.scope_of(resource) for resource in kinds]
            owners = (*gone, *state.owned)
            watches += [(scope, informer.owned_by(uid)) for scope in scopes for uid in owners]
            of_pods = watcher.scope_of(resources.PODS)
            watches += [(of_pods, uid) for uid in state.replicas.pods]
        await self._wait_until_gone(watches)

    async def _each(
        self, targets: Sequence[_Target], remove: Callable[[_Target], Awaitable[Object | None]]
    ) -> list[_Watch]:
        """Removes each target, and returns what to watch for those that are still terminating."""
        watches = []
        for each in targets:
            try:
                await each.settle(self._session.api)
                answer = await remove(each) if each.uid else None
            except _errors.ApiError as error:
                self._leaked[each.title] = str(error)
                self.refusal = self.refusal or error
                continue
            # Any other reason is that of an object with the same title in another namespace.
            if self._leaked.get(each.title) == _NOT_DELETED:
                del self._leaked[each.title]
            if answer is not None:
                self._deleted.append(each.title)
            if answer is not None and objects.is_terminating(answer):
                name = f"metadata.name={each.name}"
                watches.append(
                    (informer.Scope(each.resource, each.namespace, fields=name), each.uid)
                )
        return watches

    async def _delete(self, target: Creation, **preconditions: str) -> Object | None:
        """Returns None if the object is gone, or fails a precondition."""
        preconditions["uid"] = target.uid
        # A Job's default is to orphan its pods.
        options = {"propagationPolicy": "Background", "preconditions": preconditions}
        try:
            return await self._session.api.call("DELETE", target.path, options)
        except _errors.ApiError as error:
            if error.code in (http.HTTPStatus.NOT_FOUND, http.HTTPStatus.CONFLICT):
                return None
            raise

    async def _release(self, companion: Companion) -> Object | None:
        """Ends the run's use of a companion, and deletes it if nothing speaks against that."""
        api = self._session.api
        for _ in range(_MOST_CONFLICTS):
            if not await companion.refresh(api):
                return None
            users = companion.users
            this = users.pop(companion.run, None)
            if not (this.owns if this else companion.owns):
                if await companion.record(api, users):
                    return None
                continue
            reason = await self._reason_to_spare(companion)
            if not reason and (others := await companion.other_users(self._session)):
                heirs = {run: dataclasses.replace(user, owns=True) for run, user in others.items()}
                ended = {companion.run: dataclasses.replace(this, due=0)} if this else {}
                if not await companion.record(api, ended | heirs):
                    continue
                reason = f"{next(iter(others.values()))} uses it"
            if not reason and (reason := await self._further_use(companion)):
                # That may be the job of a run that has just joined, and must be made an owner.
                before = companion.users
                if not await companion.refresh(api) or companion.users != before:
                    continue
            if reason:
                self._kept[companion.title] = reason
                return None
            version = objects.text(companion.seen, "metadata", "resourceVersion")
            pods = await leftovers.pods_of(self._session, companion)
            if answer := await self._delete(companion, resourceVersion=version):
                self._leaving_pods += pods
                self._left_claims += await leftovers.adopt_claims(self._session, companion)
                return answer
        if refusal := companion.read_refusal:
            reason = f"it has changed, and may not be read again: {refusal}"
            raise _errors.ApiError(reason, refusal.code, {})
        raise _errors.ApiError("it kept changing", http.HTTPStatus.CONFLICT, {})

    async def _reason_to_spare(self, companion: Companion) -> str:
        """All that the embedded cluster holds ends with it, so nothing there is spared."""
        may_go = self._delete_all or await self._session.clock.mode() != "real"
        return "" if may_go else companions.reason_to_spare(companion.resource)

    async def _further_use(self, companion: Companion) -> str:
        """Says what else needs a companion, besides the runs that it lists."""
        if companion.resource == resources.NAMESPACES:
            return await _contents_of(self._session.api, companion.name)
        if not (namespace := companion.namespace):
            return ""
        if namespace not in self._other_jobs:
            self._other_jobs[namespace] = await finding.unfinished(self._session, namespace)
        for job_kind, job in self._other_jobs[namespace]:
            # A companion that is a Job or a Pod goes with its run, too.
            is_ours = objects.uid(job) in self._own_jobs or companions.LABEL in objects.labels(job)
            if not is_ours and companion.is_used_by(job):
                user = Creation(job_kind.resource, namespace, objects.name(job))
                if await self._session.api.find(user.path):
                    return f"{job['kind']} {namespace}/{user.name} uses it"
        return ""

    async def _wait_until_gone(self, watches: Sequence[_Watch]) -> None:
        clock, informers = self._session.clock, self._session.informers
        left: dict[str, Object] = {}
        changed, changed_at = asyncio.Event(), clock.now()

        def listen(obj: Object, gone: bool) -> None:
            nonlocal changed_at
            left[objects.uid(obj)], changed_at = obj, clock.now()
            self._leaked[objects.title(obj)] = _why_left(obj)
            if gone:
                del left[objects.uid(obj)], self._leaked[objects.title(obj)]
            if not left:
                changed.set()

        if watches:
            await clock.synchronise()  # What a simulated cluster collects at once need not be read.
        with contextlib.ExitStack() as stack:
            opened = {}
            for scope, key in watches:
                if scope not in opened:
                    may_widen = scope.resource.namespaced
                    opened[scope] = informers.acquire(scope, may_widen=may_widen, watch=False)
                    stack.callback(informers.release, opened[scope])
                opened[scope].subscribe(key, listen)
                stack.callback(opened[scope].unsubscribe, key, listen)
            for each in opened.values():
                await each.ready()
            for each in opened.values() if left else ():  # Most often all is gone already.
                each.may_watch.set()
            while left and clock.now() < (until := self._time_to_give_up(left, changed_at)):
                changed.clear()
                await clock.park(changed, min(until, clock.now() + _KUBELET_LAG))

    def _time_to_give_up(self, left: dict[str, Object], changed_at: float) -> float:
        """By default the wait ends early once nothing has changed for a grace period.

        What is left by then is held by a finalizer or a dead node, and will not go soon.
        """
        if self._waits_for_the_overdue:
            return self._deadline
        return min(self._deadline, changed_at + max(map(_time_to_go, left.values())))


def jobs_of(watcher: Watcher) -> list[Object]:
    """Returns what makes up the observed job: itself, or the pods that were selected."""
    state = watcher.state
    pods = [each.pod for each in state.replicas.pods.values() if not each.is_gone]
    return pods if state.selection else list(state.roots.values())


def _time_to_go(obj: Object) -> float:
    if not objects.is_terminating(obj) or obj.get("kind") == "Namespace":
        return _COLLECTOR_LAG
    return objects.number(obj, "metadata", "deletionGracePeriodSeconds", default=0) + _KUBELET_LAG


def _why_left(obj: Object) -> str:
    if finalizers := objects.field(obj, "metadata", "finalizers"):
        return f"it is still held by the finalizer {', '.join(finalizers)}"
    if objects.is_terminating(obj):
        return "it is still terminating; is its node down, or its grace period long?"
    return "it has not been garbage-collected"


async def _contents_of(api: transport.Transport, namespace: str) -> str:
    """Says what others have put into a namespace; "" only if that is surely nothing."""
    served, errors = await companions.listable(api)
    served = [each for each in served if each.namespaced and each.kind != "Event"]

    async def read(resource: resources.Resource) -> list[Object]:
        try:
            return objects.items(await api.list(resource, namespace, {}), "items")
        except _errors.ApiError as error:
            errors.append(error)
            return []

    found = [obj for listed in await asyncio.gather(*map(read, served)) for obj in listed]
    automatic = {objects.uid(obj) for obj in found if _is_automatic(obj)}
    kinds = {each.kind for each in served}

    def follows_its_owners(obj: Object) -> bool:
        """A dependent need not count: its owners are either gone, or are counted themselves."""
        owners = objects.items(obj, "metadata", "ownerReferences")
        return bool(owners) and all(
            owner.get("kind") in kinds and owner.get("uid") not in automatic for owner in owners
        )

    for obj in found:
        if not (_is_automatic(obj) or objects.is_terminating(obj) or follows_its_owners(obj)):
            return f"it now holds {objects.title(obj)}"
    return f"what it holds cannot be told: {errors[0]}" if errors else ""


def _is_automatic(obj: Object) -> bool:
    """Whether Kubernetes makes it for every namespace, or as a view of a pod or a Service."""
    if obj["apiVersion"] != "v1":
        return resources.group_of(obj["apiVersion"]) == "metrics.k8s.io"
    if obj["kind"] == "Endpoints":
        sets = objects.items(obj, "subsets")
        return all("targetRef" in one for each in sets for one in objects.items(each, "addresses"))
    account = objects.text(obj, "metadata", "annotations", "kubernetes.io/service-account.name")
    is_token = account == "default" and objects.name(obj).startswith("default-token-")
    return is_token or objects.title(obj) in _IN_EVERY_NAMESPACE
