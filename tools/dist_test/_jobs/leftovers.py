"""Finds what outlasts a deleted Deployment or StatefulSet: its pods for a while, and its claims."""

import contextlib
import re

from dist_test import _errors
from dist_test._api import informer, objects, resources
from dist_test._jobs import companions
from dist_test._jobs.companions import Companion
from dist_test._jobs.session import Session
from dist_test._kinds import servers

_CLAIMS = resources.Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")


async def pods_of(session: Session, companion: Companion) -> list[tuple[informer.Scope, str]]:
    """Returns what to watch until a companion's pods are gone. Call it before the deletion."""
    if (its_kind := servers.of(companion.seen)) is None:
        return []
    selector, owners = its_kind.selector_for(companion.seen), [companion.uid]
    for resource in its_kind.through:
        with contextlib.suppress(_errors.ApiError):
            listed = await session.api.list(
                resource, companion.namespace, {"labelSelector": selector}
            )
            parts = objects.items(listed, "items")
            owners += [objects.uid(p) for p in parts if objects.controller(p).get("uid") in owners]
    scope = informer.Scope(resources.PODS, companion.namespace, labels=selector)
    return [(scope, informer.owned_by(uid)) for uid in owners]


async def adopt_claims(session: Session, deleted: Companion) -> list[Companion]:
    """Makes companions of the claims that a StatefulSet has made, and leaves behind."""
    templates = objects.items(deleted.seen, "spec", "volumeClaimTemplates")
    user = deleted.users.get(deleted.run)
    if not templates or user is None:
        return []
    stems = "|".join(re.escape(objects.name(each)) for each in templates)
    found = []
    with contextlib.suppress(_errors.ApiError):
        for claim in objects.items(await session.api.list(_CLAIMS, deleted.namespace, {}), "items"):
            # One that is older holds the data of an earlier run, or of someone else.
            is_new = (objects.created_at(claim) or 0) >= (objects.created_at(deleted.seen) or 0)
            is_free = not (objects.controller(claim) or companions.users_of(claim))
            name = objects.name(claim)
            if (
                is_new
                and is_free
                and re.fullmatch(rf"({stems})-{re.escape(deleted.name)}-\d+", name)
            ):
                place = (_CLAIMS, deleted.namespace, name, objects.uid(claim))
                found.append(Companion(*place, deleted.run, seen=claim))
    for each in found:
        marked = companions.made_by(deleted.run, user, each.seen)["metadata"]
        marks = {field: marked[field] for field in ("uid", "labels", "annotations")}
        with contextlib.suppress(_errors.ApiError):  # They only let a later command find it.
            each.seen = await session.api.call("PATCH", each.path, {"metadata": marks})
    return found
