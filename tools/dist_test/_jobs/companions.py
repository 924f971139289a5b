"""Records on the cluster which runs use a companion, so that the last of them can remove it.

A companion that dist-test made lists its users in an annotation. Each change to that list, and
the deletion, names the resource version that it was decided on. So a run that joins either
stops the deletion, or finds the companion gone and makes it again.
"""

import asyncio
import contextlib
import dataclasses
import http
import json
from collections.abc import Iterator, Mapping, Sequence

from dist_test import _errors
from dist_test._api import objects, resources, transport
from dist_test._jobs import creation
from dist_test._jobs.session import Session
from dist_test._values import Object

LABEL = "dist-test.dev/companion"

# On a companion: a `User` for each run's ID.
_USERS = "dist-test.dev/users.v1"
# On a job: a `_Place` for each of its companions.
_PLACES = "dist-test.dev/companions.v1"
_STORAGE = {("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot")}

# An API version, a kind, a namespace and a name; with no name, all that have `LABEL`.
_Place = tuple[str, str, str, str]


@dataclasses.dataclass(frozen=True)
class User:
    """A run that relies on a companion, named by its job.

    Attributes:
        owns: It may remove the companion: it made it, or shared it with the run that did.
        due: Until this time it counts although its job does not exist yet.
    """

    api_version: str
    kind: str
    namespace: str
    name: str
    owns: bool = True
    due: float = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclasses.dataclass(eq=False)
class Companion(creation.Creation):
    """An object that a run has made beside its job, or shares with the run that did.

    Attributes:
        owns: As for `User`. It is used if the run lacks the right to patch the annotation.
        seen: The object as it was last read or written.
        read_refusal: The 403 that has kept `seen` from being refreshed, if any.
    """

    owns: bool = True
    seen: Object = dataclasses.field(default_factory=dict)
    read_refusal: _errors.ApiError | None = None

    @property
    def users(self) -> dict[str, User]:
        return users_of(self.seen)

    async def refresh(self, api: transport.Transport) -> bool:
        """Reads it again, and returns whether it still exists."""
        try:
            fresh = await api.find(self.path)
        except _errors.ApiError as error:
            # One may have the right to create and delete a Secret, and not to read it.
            if error.code == http.HTTPStatus.FORBIDDEN and self.seen:
                self.read_refusal = error
                return True
            raise
        self.seen, self.read_refusal = fresh or {}, None
        return objects.uid(self.seen) == self.uid

    async def record(self, api: transport.Transport, users: Mapping[str, User]) -> bool:
        """Writes the list of users. Returns False if the object has changed since it was seen."""
        version = objects.text(self.seen, "metadata", "resourceVersion")
        changes = {"resourceVersion": version, "annotations": _annotation(self.seen, users)}
        try:
            if users != self.users:
                self.seen = await api.call("PATCH", self.path, {"metadata": changes})
        except _errors.ApiError as error:
            if error.code in (http.HTTPStatus.CONFLICT, http.HTTPStatus.NOT_FOUND):
                return False
            # Without the right to patch, runs still see one another's jobs: see `is_used_by`.
            if error.code != http.HTTPStatus.FORBIDDEN:
                raise
        return True

    async def join(self, session: Session, existing: Object, user: User) -> bool:
        """Adds the run to an existing object's users. Returns False if that has changed since."""
        self.seen, self.owns = existing, False
        if not self.users:  # No run made it, and none will remove it.
            return True
        self.uid = objects.uid(existing)
        # It inherits the right to delete only from a live run, and never for a claim or the like.
        if not reason_to_spare(self.resource):
            self.owns = any(other.owns for other in (await self.other_users(session)).values())
        joined = self.users | {self.run: dataclasses.replace(user, owns=self.owns)}
        return await self.record(session.api, joined)

    async def set_due(self, api: transport.Transport, due: float) -> None:
        """Records by when the run's job will exist. Once it does, 0 ties the run to that job."""
        while (user := self.users.get(self.run)) and user.due != due:
            users = self.users | {self.run: dataclasses.replace(user, due=due)}
            if await self.record(api, users) or not await self.refresh(api):
                return

    async def other_users(self, session: Session) -> dict[str, User]:
        """Returns the other runs in the list whose jobs exist, or are about to."""
        return {
            run: user
            for run, user in self.users.items()
            if run != self.run and await _is_live(session, run, user)
        }

    def is_used_by(self, job: Object) -> bool:
        """Whether a job, which need not be in the list of users, relies on it."""
        place = (self.resource.api_version, self.resource.kind, self.namespace, self.name)
        if creation.run_of(job) == self.run or place in _places_of(job):
            return True
        # A pod's fields are named for the kind: configMapRef.name, secretName and so on.
        word = "subdomain" if self.resource == resources.SERVICES else self.resource.kind.lower()
        return any(word in field.lower() for field in _fields_holding(self.name, job.get("spec")))


def reason_to_spare(resource: resources.Resource) -> str:
    """Says why a real cluster's companion stays unless the user asks; "" if it need not."""
    if (resource.group, resource.kind) in _STORAGE:
        return "it may hold data"
    is_shared = not resource.namespaced and resource != resources.NAMESPACES
    return "it belongs to the whole cluster" if is_shared else ""


def users_of(obj: Object) -> dict[str, User]:
    try:
        record = json.loads(objects.text(obj, "metadata", "annotations", _USERS))
        listed = record["runs"] if record["of"] == _identity(obj) else {}
        return {run: User(**fields) for run, fields in listed.items()}
    except (ValueError, TypeError, AttributeError, KeyError):
        return {}


def made_by(run: str, user: User, obj: Object) -> Object:
    """Returns a companion as it is to be created."""
    labelled = creation.with_metadata(obj, "labels", {LABEL: "true"})
    return creation.with_metadata(labelled, "annotations", _annotation(obj, {run: user}))


def pointing_to(companions: Sequence[Companion], job: Object, *, by_name: bool) -> Object:
    """Returns a job as it is to be created, with the places of its companions."""
    places = dict.fromkeys(
        (each.resource.api_version, each.resource.kind, each.namespace, each.name * by_name)
        for each in companions
    )
    entry = {_PLACES: json.dumps(list(places))}
    return creation.with_metadata(job, "annotations", entry) if places else job


def drop_records(obj: Object) -> None:
    """Takes an earlier run's records off an object that was saved from a cluster."""
    objects.labels(obj).pop(LABEL, None)
    for key in (_USERS, _PLACES, creation.RUN):
        objects.mapping(obj, "metadata", "annotations").pop(key, None)


async def of_jobs(session: Session, jobs: Sequence[Object]) -> list[Companion]:
    """Finds the companions of jobs that another process has submitted."""
    wanted = {(objects.namespace(job), objects.name(job), creation.run_of(job)) for job in jobs}
    found = []
    for api_version, kind, namespace, name in dict.fromkeys(
        place for job in jobs for place in _places_of(job)
    ):
        if not (resource := await session.discovery.find(api_version, kind)):
            continue
        if name:
            listed = [await session.api.find(resource.path(namespace, name)) or {}]
        else:
            listed = await _labelled(session, resource, namespace)
        # A copy of a job has the annotations of the original. Of a group, only the first is listed.
        found += [
            companion
            for companion, user in _uses(resource, listed)
            if any(
                (user.namespace, companion.run) == (where, run) and (user.name == job or not name)
                for where, job, run in wanted
            )
        ]
    return found


async def left_by(
    session: Session, namespace: str, jobs: Sequence[tuple[str, str]]
) -> list[Companion]:
    """Finds the companions of jobs that are gone, each given as its kind and its name."""

    async def search(resource: resources.Resource) -> list[Companion]:
        with contextlib.suppress(_errors.ApiError):  # Few users may list every kind.
            return [
                companion
                for companion, user in _uses(
                    resource, await _labelled(session, resource, namespace)
                )
                if user.namespace == namespace and (user.kind, user.name) in jobs
            ]
        return []

    served, _ = await listable(session.api)
    return [each for found in await asyncio.gather(*map(search, served)) for each in found]


async def listable(
    api: transport.Transport,
) -> tuple[list[resources.Resource], list[_errors.ApiError]]:
    """Returns each resource that the server can list, and the errors that hide further ones."""
    groups = objects.items(await api.call("GET", "/apis"), "groups")
    versions = [one["groupVersion"] for group in groups for one in objects.items(group, "versions")]
    found: dict[tuple[str, str], resources.Resource] = {}
    errors = []

    async def read(version: str) -> list[Object]:
        try:
            return objects.items(await api.call("GET", resources.root(version)), "resources")
        except _errors.ApiError as error:
            errors.append(error)
            return []

    versions.insert(0, "v1")
    for version, entries in zip(versions, await asyncio.gather(*map(read, versions)), strict=True):
        for entry in entries:
            if "/" not in entry["name"] and "list" in (entry.get("verbs") or ()):
                namespaced = bool(entry.get("namespaced"))
                resource = resources.Resource(version, entry["kind"], entry["name"], namespaced)
                found.setdefault((resource.group, resource.plural), resource)
    return list(found.values()), errors


async def _labelled(session: Session, resource: resources.Resource, namespace: str) -> list[Object]:
    listed = await session.api.list(resource, namespace, {"labelSelector": LABEL})
    return objects.items(listed, "items")


def _uses(resource: resources.Resource, listed: list[Object]) -> Iterator[tuple[Companion, User]]:
    for obj in listed:
        identity = (resource, objects.namespace(obj), objects.name(obj), objects.uid(obj))
        for run, user in users_of(obj).items():
            yield Companion(*identity, run, owns=user.owns, seen=obj), user


async def _is_live(session: Session, run: str, user: User) -> bool:
    if user.due > session.clock.now():
        return True
    try:
        resource = await session.discovery.find(user.api_version, user.kind)
        job = await session.api.find(resource.path(user.namespace, user.name)) if resource else None
    except _errors.ApiError as error:
        if error.code == http.HTTPStatus.FORBIDDEN:
            return True
        raise
    return job is not None and creation.run_of(job) == run and not objects.is_terminating(job)


def _annotation(obj: Object, users: Mapping[str, User]) -> Object:
    runs = {run: dataclasses.asdict(user) for run, user in users.items()}
    return {_USERS: json.dumps({"of": _identity(obj), "runs": runs})}


def _identity(obj: Object) -> str:
    """Is stored in the annotation, so that a copy of the object is not taken for the original."""
    return f"{objects.namespace(obj)}/{objects.title(obj)}"


def _places_of(job: Object) -> list[_Place]:
    try:
        listed = json.loads(objects.text(job, "metadata", "annotations", _PLACES))
        return [(str(a), str(b), str(c), str(d)) for a, b, c, d in listed]
    except (ValueError, TypeError):
        return []


def _fields_holding(name: str, value: object, parent: str = "", key: str = "") -> Iterator[str]:
    """Yields "PARENT.KEY" for each field whose value is the name."""
    if isinstance(value, dict):
        for inner, each in value.items():
            yield from _fields_holding(name, each, key, inner)
    elif isinstance(value, list):
        for each in value:
            yield from _fields_holding(name, each, parent, key)
    elif value == name:
        yield f"{parent}.{key}"
