"""Creates a plan's objects, or shares those companions that exist already."""

import dataclasses
import http
import itertools
import re
import secrets
from collections.abc import Callable, Sequence

from dist_test import _errors, _values
from dist_test._api import objects, resources, transport
from dist_test._diagnosis import assumptions
from dist_test._jobs import cleanup, companions, creation, differences, holding, plan
from dist_test._jobs.companions import Companion
from dist_test._jobs.session import Session
from dist_test._jobs.watcher import Watcher
from dist_test._kinds import servers
from dist_test._manifest import loading
from dist_test._values import Object

# Seconds for a new namespace to get its account, or for an old object to go.
_PATIENCE = 60
# Seconds for which a run holds a shared companion before its job exists.
_TIME_TO_SUBMIT = 600
_MOST_KEYS_NAMED = 10
_TRANSIENT = re.compile(r'because it is being terminated|serviceaccount "default" not found')
_DENIED_TO_THE_USER = re.compile(r"cannot \w+ resource|exceeded quota|RBAC")


class Submission:
    """One attempt to start a job, which can be rolled back at any point.

    Attributes:
        companions: All that may have been created or joined, in order, even if `run` fails.
        sent: The manifest's objects as they were sent.
        delete_all: Whether its clean-up also removes what is spared by default.
    """

    def __init__(self, session: Session, intended: plan.Plan, *, delete_all: bool) -> None:
        self.companions: list[Companion] = []
        self.sent: list[Object] = []
        self.delete_all = delete_all
        self._jobs: list[creation.Creation] = []
        self._session = session
        self._plan = intended
        self._run = secrets.token_hex(8)
        job = intended.jobs[0].obj
        self._user = companions.User(
            job["apiVersion"], job["kind"], intended.namespace, objects.name(job)
        )
        self._namespaces: set[str] = set()
        self._warnings = list(intended.warnings)

    async def run(
        self,
        watcher: Watcher,
        deadlines: _values.Deadlines | None = None,
        on_hold: Callable[[str], object] | None = None,
    ) -> None:
        """`watcher` is watching before the job exists, so that it misses nothing.

        Args:
            deadlines: For holding the job back until its servers are ready; None does not.
        """
        # A companion may be a Job, so none is created before all are known to be acceptable.
        for item in self._plan.companions:
            if (resource := await self._resource_of(item)) and (
                existing := await self._look(resource, item.obj)
            ):
                await self._check_existing(resource, item, existing)
        peers = [item for item in self._plan.companions if item.is_peer]
        for item in self._plan.companions:
            if not item.is_peer:
                await self._provide_companion(item)
        first = self._plan.jobs[0]
        job_kind = await self._session.as_served(self._plan.kind, first.obj["apiVersion"])
        if job_kind is None:
            raise self._not_served(first, self._plan.kind.controller)
        try:
            await watcher.prepare(job_kind, [item.obj for item in self._plan.jobs])
        except _errors.ApiError as error:
            if error.code == http.HTTPStatus.NOT_FOUND:
                raise self._not_served(first, job_kind.controller) from None
            raise
        await self._provide_namespace(first)
        # Shortening a name to fit a suffix must not get a job past a server that refuses it.
        if name := self._plan.doubtful_name:
            await self._dry_run(job_kind.resource, first, name)
        await self._watch(watcher, self.companions, are_peers=False)
        if watcher.servers and deadlines is not None:
            await self._dry_run(job_kind.resource, first, objects.name(first.obj))
            await self._hold(watcher, deadlines, on_hold)
        count = len(self.companions)
        for item in peers:
            await self._provide_companion(item)
        await self._watch(watcher, self.companions[count:], are_peers=True)
        created = [await self._create_job(job_kind.resource, item) for item in self._plan.jobs]
        watcher.state.warn(*self._warnings)
        await watcher.start(created)
        watcher.logs.start()
        for each in self.companions:
            await each.set_due(self._session.api, 0)

    async def roll_back(self, watcher: Watcher) -> _values.Cleanup:
        removal = cleanup.Removal(self._session, None, delete_all=self.delete_all)
        try:
            if not self._jobs and not self.companions:
                return _values.Cleanup()
            return await removal.run(watcher, self._jobs, self.companions)
        finally:
            watcher.close()

    async def _watch(self, watcher: Watcher, made: Sequence[Companion], *, are_peers: bool) -> None:
        for each in made:
            if job_kind := self._session.catalog.of(each.seen):
                served = job_kind.served_as(each.resource)
                await watcher.add_companion(served, each.seen, is_peer=are_peers)
            elif its_kind := servers.of(each.seen):
                refers = holding.refers_to_job(each.seen, self._plan)
                is_own = creation.run_of(each.seen) == self._run
                await watcher.add_server(its_kind, each.seen, refers_to_job=refers, is_own=is_own)

    async def _hold(
        self,
        watcher: Watcher,
        deadlines: _values.Deadlines,
        on_hold: Callable[[str], object] | None,
    ) -> None:
        session = self._session
        if on_hold is not None:
            titles = _values.listing([each.title for each in watcher.servers])
            on_hold(f"Waiting for {titles} to be ready")

        async def renew() -> float:
            """Extends the run's claim on its companions, as no job shows yet that it is alive."""
            for each in self.companions:
                await each.set_due(session.api, session.clock.now() + _TIME_TO_SUBMIT)
            return session.clock.now() + _TIME_TO_SUBMIT / 2

        await holding.hold(watcher, deadlines, renew)

    async def _dry_run(self, resource: resources.Resource, item: plan.Item, name: str) -> None:
        """Raises if the server would refuse the job under that name."""
        written = {**item.obj, "metadata": {**item.obj["metadata"], "name": name}}
        path = resource.path(self._plan.namespace)
        try:
            await self._session.api.call("POST", path, written, {"dryRun": "All"})
        except _errors.ApiError as error:
            refusal = self._explained(error, plan.Item(written, item.index))
            is_transient = error.code == http.HTTPStatus.CONFLICT or _TRANSIENT.search(str(error))
            # A webhook may have side effects, and so refuse any dry run.
            if refusal is not error and not is_transient and "dry run" not in str(error):
                raise refusal from None

    async def _create_job(self, resource: resources.Resource, item: plan.Item) -> Object:
        name = objects.name(item.obj)
        made = creation.Creation(resource, self._plan.namespace, name, run=self._run)
        self._jobs.append(made)
        shared = [each for each in self.companions if each.uid]
        # A large group has a Service for each member, too many to name in each of them.
        body = companions.pointing_to(shared, item.obj, by_name=len(self._plan.jobs) == 1)
        job = await self._create(made, item, body)
        if not made.uid:
            other = (
                "The manifest refers to the job by this name, so it can run only once at a time."
                if self._plan.names_itself
                else "Delete it first, or give this run another name."
            )
            problem = f"{made.title} already exists in namespace {made.namespace}, and is left"
            raise self._plan.error(item, "metadata.name", f"{problem} as it is. {other}")
        self.sent.append(item.obj)
        return job

    async def _resource_of(self, item: plan.Item) -> resources.Resource | None:
        resource = await self._session.discovery.find(item.obj["apiVersion"], item.obj["kind"])
        if resource is not None and not resource.namespaced:
            item.obj["metadata"].pop("namespace", None)
        return resource

    async def _look(self, resource: resources.Resource, obj: Object) -> Object | None:
        """Returns the existing object of that name, if there is one that the user may read."""
        try:
            path = resource.path(objects.namespace(obj), objects.name(obj))
            found = await self._session.api.find(path)
            return None if found and objects.is_stand_in(found) else found
        except _errors.ApiError as error:
            if transport.is_transient(error):
                raise
            return None

    async def _check_existing(
        self, resource: resources.Resource, item: plan.Item, existing: Object
    ) -> None:
        """Refuses an object that would make this run another than the manifest describes."""
        if objects.is_terminating(existing):
            return
        title = objects.title(item.obj)
        if item.is_peer:
            problem = f"{title} already exists, and is left as it is. Delete it, or rename it."
            raise self._plan.error(item, "metadata.name", problem)
        if item.must_be_new:
            problem = (
                f"{title} already exists, and is left as it is. Each run needs it empty, and "
                "cannot get one under another name, as it is tied to a volume or no pod in the "
                "manifest mounts it. If the runs are to share it, take it out of the manifest."
            )
            raise self._plan.error(item, "metadata.name", problem)
        if keys := await differences.between(self._session.api, resource, item.obj, existing):
            reference = f"{resource.plural}.{resource.group}".rstrip(".")
            command = self._session.commands.spell(
                *("kubectl", "get", f"{reference}/{objects.name(existing)}", "-o", "yaml"),
                namespace=objects.namespace(existing),
            )
            problem = (
                f"{title} already exists, and differs from the manifest in "
                f"{_values.listing(keys, _MOST_KEYS_NAMED)}. It is left as it is. Update or delete "
                f"it if nothing needs it, or rename it in the manifest. To see it: {command}"
            )
            raise self._plan.error(item, keys[0], problem)

    async def _provide_companion(self, item: plan.Item) -> None:
        if (resource := await self._resource_of(item)) is None:
            why_not = await self._session.discovery.ask_for(
                item.obj["apiVersion"], item.obj["kind"]
            )
            if (resource := await self._resource_of(item)) is None:
                raise self._not_served(item, "", why_not)
        if resource.namespaced:
            await self._provide_namespace(item)
        try:
            made = await self._provide(resource, item)
        except _errors.ApiError as error:
            # The user may be confined to this namespace. If it is missing, the job is refused.
            if resource == resources.NAMESPACES and error.code == http.HTTPStatus.FORBIDDEN:
                return
            raise
        self.sent.append(item.obj)
        if resource == resources.NAMESPACES:
            self._namespaces.add(made.name)
        elif not made.owns:
            self._warnings.append(f"{made.title} already exists, and is used as it is.")

    async def _provide_namespace(self, item: plan.Item, *, is_missing: bool = False) -> None:
        """Makes an object's namespace if it is missing, or joins it if another run made it."""
        name = objects.namespace(item.obj)
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        existing = None
        if not is_missing:
            if name in self._namespaces:
                return
            self._namespaces.add(name)
            try:
                existing = await self._session.api.find(resources.NAMESPACES.path("", name))
            except _errors.ApiError:
                return  # Whoever is confined to a namespace may well not read it.
            if existing and not companions.users_of(existing):
                return
        try:
            await self._provide(resources.NAMESPACES, plan.Item(namespace, item.index), existing)
        except (_errors.ApiError, _errors.ManifestError) as error:
            reason = str(error).partition(f"Namespace/{name}: ")[2] or error
            problem = f"namespace {name!r} does not exist, and cannot be created: {reason}"
            if isinstance(error, _errors.ManifestError) and "is invalid" in problem:
                raise self._plan.error(item, "metadata.namespace", problem) from None
            raise _errors.ClusterError(f"The {problem}. Name another with --namespace.") from None

    async def _provide(
        self, resource: resources.Resource, item: plan.Item, existing: Object | None = None
    ) -> Companion:
        """Creates a companion, or joins the runs that use it. Another may be removing it."""
        session, obj = self._session, item.obj
        made = Companion(resource, objects.namespace(obj), objects.name(obj), run=self._run)
        self.companions.append(made)
        began = session.clock.now()
        for attempt in itertools.count():
            if existing is None:
                made.uid, made.owns = "", True
                body = companions.made_by(self._run, self._user, obj)
                existing = made.seen = await self._create(made, item, body)
                if made.uid:
                    break
            if not objects.is_terminating(existing):
                await self._check_existing(resource, item, existing)
                user = dataclasses.replace(self._user, due=session.clock.now() + _TIME_TO_SUBMIT)
                if await made.join(session, existing, user):
                    break
            elif session.clock.now() > began + _PATIENCE:
                problem = f"{made.title} is being deleted, and has not gone in {_PATIENCE} s"
                raise self._plan.error(item, "metadata.name", problem)
            else:
                await session.clock.sleep(transport.backoff(attempt))
            existing = await session.api.find(made.path)
        return made

    async def _create(self, made: creation.Creation, item: plan.Item, body: Object) -> Object:
        clock = self._session.clock
        began = clock.now()
        for attempt in itertools.count():
            try:
                obj, warnings = await made.create(self._session.api, body)
                break
            except _errors.ApiError as error:
                lacks_namespace = objects.text(error.status, "details", "kind") == "namespaces"
                lacks_namespace &= error.code == http.HTTPStatus.NOT_FOUND and bool(made.namespace)
                # Its namesake went between the server's answer and our look at it.
                was_taken = objects.text(error.status, "reason") == "AlreadyExists"
                is_transient = lacks_namespace or was_taken or _TRANSIENT.search(str(error))
                if not is_transient or clock.now() - began > _PATIENCE:
                    raise self._explained(error, item) from None
                if lacks_namespace:
                    await self._provide_namespace(item, is_missing=True)
                if attempt or not lacks_namespace:
                    await clock.sleep(transport.backoff(attempt))
        self._warnings += [f"The server warns of {made.title}: {warning}" for warning in warnings]
        return obj

    def _explained(self, error: _errors.ApiError, item: plan.Item) -> _errors.DistTestError:
        """Returns a ManifestError if the object is at fault, and otherwise the error as it is."""
        message = str(error)
        is_policy = error.code == http.HTTPStatus.FORBIDDEN and not _DENIED_TO_THE_USER.search(
            message
        )
        if error.code not in (400, 409, 413, 415, 422) and not is_policy:
            return error
        field, message = loading.objection({**error.status, "message": message})
        if self._session.api.is_embedded and assumptions.is_about_an_absence(message):
            message += f"; {assumptions.FLAG}"
        return self._plan.error(
            item, field, f"the cluster refuses {objects.title(item.obj)}: {message}"
        )

    def _not_served(self, item: plan.Item, controller: str, why: str = "") -> _errors.ManifestError:
        cure = f"install {controller} with its CRDs" if controller else "install its CRD"
        what = f"{item.obj['kind']} in version {item.obj['apiVersion']}"
        problem = f"the cluster does not serve {what}; {why or f'check the spelling, or {cure}'}"
        return self._plan.error(item, "kind", problem)
