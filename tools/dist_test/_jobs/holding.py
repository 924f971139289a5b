"""Holds a job back until the companions that serve it are ready."""

import math
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence

from dist_test import _values
from dist_test._api import objects
from dist_test._jobs import evidence, plan
from dist_test._jobs.watcher import Watcher
from dist_test._values import Object

# The fields in which a container is told an address, or what to wait for.
_INSTRUCTIONS = ("command", "args", "value", "host")


async def hold(
    watcher: Watcher, deadlines: _values.Deadlines, renew: Callable[[], Awaitable[float]]
) -> None:
    """Returns once the servers are ready, one has failed, or the time is up.

    It does not raise for a failure: the wait for the job reports that at once.

    Args:
        renew: Is called once the job has to wait, and again at each time that it returns.
    """
    clock = watcher.session.clock
    with clock.held(), watcher.signal() as changed:
        await clock.synchronise()
        began = renew_at = clock.now()
        last = began + (clock.horizon or math.inf)
        while True:
            await watcher.ready()
            changed.clear()
            await evidence.read_crashes_of_servers(watcher)
            now = clock.now()
            times = [each.hold_until(now, deadlines, began) for each in watcher.servers]
            ahead = [time for time in times if time > now]
            outcomes = filter(None, (each.state.outcome for each in watcher.companions))
            is_lost = any(each.has_failed_the_hold for each in watcher.servers)
            if not ahead or now >= last or is_lost or not all(e.succeeded for e in outcomes):
                break
            if now >= renew_at:
                renew_at = await renew()
            await clock.park(changed, min(*ahead, renew_at, last))
            watcher.revive()
    if isinstance(deadlines.timeout, int | float):
        watcher.time_spent = now - began


def refers_to_job(server: Object, intended: plan.Plan) -> bool:
    """Whether a server is told the name of a job or of its Service, or shares a claim with it."""
    beside = [item.obj for item in intended.companions]
    jobs = [item.obj for item in intended.companions if item.is_peer]
    jobs += [item.obj for item in intended.jobs]
    template = objects.mapping(server, "spec", "template")
    if _values_of(template, "claimName") & _values_of(jobs, "claimName"):
        return True
    used = _values_of(template, "name")
    settings = [obj for obj in beside if obj["kind"] == "ConfigMap" and objects.name(obj) in used]
    texts = [*_values_of(template, *_INSTRUCTIONS)]
    texts += [str(text) for each in settings for text in objects.mapping(each, "data").values()]
    names = [*map(objects.name, jobs), *_services_of(jobs, beside)]
    # A job's pods and Services have names that begin with its own. So may its companions.
    others = [objects.name(obj) for obj in beside if objects.name(obj) not in names]
    return any(
        not _begins_with(word, [other for other in others if _begins_with(other, names)])
        for word in re.findall(r"[a-z0-9-]+", "\n".join(texts))
        if _begins_with(word, names)
    )


def _begins_with(word: str, names: Sequence[str]) -> bool:
    return any(f"{word}-".startswith(f"{name}-") for name in names)


def _services_of(jobs: Sequence[Object], beside: Sequence[Object]) -> Iterator[str]:
    """Yields the names of the Services that select the job's pods."""
    labels = [objects.mapping(each, "labels") for each in objects.all_mappings(list(jobs))]
    names = set(map(objects.name, jobs))
    for service in (obj for obj in beside if obj["kind"] == "Service"):
        selector = objects.mapping(service, "spec", "selector")
        # A controller adds labels of its own, one of which holds the job's name.
        by_name = any(key.endswith("-name") and str(selector[key]) in names for key in selector)
        if by_name or (selector and any(selector.items() <= each.items() for each in labels)):
            yield objects.name(service)


def _values_of(tree: object, *keys: str) -> set[str]:
    found = (each[key] for each in objects.all_mappings(tree) for key in keys if key in each)
    return {" ".join(map(str, each)) if isinstance(each, list) else str(each) for each in found}
