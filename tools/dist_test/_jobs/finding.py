"""Finds jobs that are already on a cluster."""

import asyncio
import contextlib
import http

from dist_test import _errors
from dist_test._api import objects, resources
from dist_test._jobs import creation
from dist_test._jobs.session import Session
from dist_test._kinds import built_in, kind
from dist_test._values import Object

Found = tuple[kind.JobKind, Object]


async def by_name(session: Session, reference: str, namespace: str) -> Found:
    word, _, name = reference.partition("/")
    if not word or not name or "/" in name:
        raise _errors.UsageError(f"{reference!r} does not name a job; write one like tfjob/mnist")
    candidates, refusals, is_served = session.catalog.named(word), [], False
    for candidate in candidates:
        if resource := await session.discovery.find_any_version(candidate.resource):
            is_served = True
            try:
                job = await session.api.find(resource.path(namespace, name))
            except _errors.ApiError as error:
                refusals.append(error)
                continue
            if job is not None:
                return (session.catalog.of(job) or candidate).served_as(resource), job
    if refusals:
        raise refusals[0]
    first = candidates[0]
    if not is_served:
        cure = f"; install {first.controller} with its CRDs" if first.controller else ""
        raise _errors.JobNotFound(f"The cluster does not serve {first.resource.kind}{cure}")
    raise _errors.JobNotFound(f"There is no {first.resource.kind} {name} in namespace {namespace}")


async def by_labels(session: Session, selector: str, namespace: str) -> list[Found]:
    """Passes over kinds that are not installed, or are forbidden, unless all are."""
    refusals = []

    async def list_kind(usual: kind.JobKind) -> list[Found]:
        job_kind = await session.as_served(usual, usual.resource.api_version)
        if job_kind is None:
            return []
        try:
            listed = await session.api.list(
                job_kind.resource, namespace, {"labelSelector": selector}
            )
        except _errors.ApiError as error:
            if error.code not in (http.HTTPStatus.FORBIDDEN, http.HTTPStatus.NOT_FOUND):
                raise blaming_the_selector(error, selector) from None
            refusals.append(error)
            return []
        return [(job_kind, job) for job in listed["items"]]

    kinds = [each for each in session.catalog.kinds if each.resource != resources.PODS]
    lists = await asyncio.gather(*map(list_kind, kinds), return_exceptions=True)
    found: dict[str, Found] = {}
    for listed in lists:
        if isinstance(listed, BaseException):
            raise listed
        found |= {objects.uid(job): (job_kind, job) for job_kind, job in listed}
    if len(refusals) == len(kinds):
        raise refusals[0]
    return [each for each in found.values() if objects.controller(each[1]).get("uid") not in found]


async def unfinished(session: Session, namespace: str) -> list[Found]:
    """Returns the workloads and lone pods that the user may see, and may still need their files.

    A job of dist-test's counts until it is deleted, as its run may not be over.
    """
    found = []
    with contextlib.suppress(_errors.ApiError):
        found += await by_labels(session, "", namespace)
    with contextlib.suppress(_errors.ApiError):
        pods = objects.items(await session.api.list(resources.PODS, namespace, {}), "items")
        found += [(built_in.POD, pod) for pod in pods if not objects.controller(pod)]
    for workload in built_in.LONG_RUNNING:
        with contextlib.suppress(_errors.ApiError):
            listed = await session.api.list(workload.resource, namespace, {})
            found += [(workload, each) for each in objects.items(listed, "items")]

    def has_ended(job_kind: kind.JobKind, job: Object) -> bool:
        phase = objects.text(job, "status", "phase")
        return phase in ("Succeeded", "Failed") or job_kind.terminal_state(job) is not None

    return [
        (job_kind, job)
        for job_kind, job in found
        if not objects.is_terminating(job)
        and (creation.run_of(job) or not has_ended(job_kind, job))
    ]


def blaming_the_selector(error: _errors.ApiError, selector: str) -> _errors.DistTestError:
    if error.code == http.HTTPStatus.BAD_REQUEST:
        return _errors.UsageError(f"{selector!r} is not a label selector: {error}")
    return error
