"""Turns what was read of a cluster into a scenario for the embedded one."""

import collections
import textwrap
from collections.abc import Iterator, Sequence

from dist_test._api import objects
from dist_test._manifest import loading
from dist_test._results import text
from dist_test._snapshot import pods, pools, reading, sources, usage
from dist_test._snapshot.reading import EVERY, Inventory
from dist_test._values import Object

_MOST_NODES = 5000  # The limit of a scenario, and of Kubernetes.
_COMMENT_WIDTH = 98
# Every namespace of the embedded cluster has these.
_USUAL = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}


def render(inventory: Inventory, *, busy: bool) -> str:
    """With `busy`, the pods of running jobs are kept, like those that never end."""
    notes = [summary(inventory, busy=busy), *gaps(inventory)]
    lines = (line for note in notes for line in textwrap.wrap(note, _COMMENT_WIDTH))
    head = "".join(f"# {line}\n" for line in lines)
    return head + loading.as_yaml([_scenario(inventory, busy=busy)])


def summary(inventory: Inventory, *, busy: bool) -> str:
    nodes, running = (inventory.listings[each].items for each in (reading.NODES, reading.PODS))
    count = sum(len(inventory.listings[each].items) for each in sources.OBJECTS)
    said = f"A snapshot of {text.counted(len(nodes), 'node')} and {text.counted(count, 'object')}."
    if (leaving := sum(not pod.stays for pod in running)) and not busy:
        said += f" The room of running jobs ({text.counted(leaving, 'pod')}) counts as free;"
        said += " --busy counts it as taken."
    return said


def gaps(inventory: Inventory) -> Iterator[str]:
    """Yields a sentence for each way in which reading fell short."""
    groups = collections.defaultdict(list)
    for source, listing in inventory.listings.items():
        if listing.refusal:
            groups[listing.refusal, tuple(listing.places)].append(source.resource.plural)
    for (refusal, places), names in groups.items():
        where = f" outside {', '.join(places)}" if places else ""
        yield (
            f"Could not read {', '.join(names)}{where} ({refusal}). "
            "Runs assume that these are as a job needs them."
        )
    if not inventory.kinds:
        yield "Could not read which kinds the cluster serves. Runs assume that it has a job's."
    if len(inventory.listings[reading.NODES].items) > _MOST_NODES:
        yield f"Only the first {_MOST_NODES} nodes are kept."


def _scenario(inventory: Inventory, *, busy: bool) -> Object:
    listings = inventory.listings
    nodes, running = listings[reading.NODES], listings[reading.PODS].items
    scenario: Object = {"version": 1, "namespace": inventory.namespace}
    if nodes.places:
        scenario["nodes"] = pools.of(nodes.items[:_MOST_NODES])
    schedulers = {pod.scheduler for pod in running if pod.node} - {"", "default-scheduler"}
    if listings[sources.VOLCANO_QUEUES].items:
        schedulers.add("volcano")
    if schedulers:
        scenario["schedulers"] = sorted(schedulers)
    policies = sorted({name for each in sources.POLICIES for _, name in listings[each].items})
    if any(listings[each].refusal for each in sources.POLICIES):
        policies.insert(0, "any that could not be read")
    scenario["objects"] = list(_objects(inventory, busy=busy))
    storage, is_all_storage = _storage(inventory, busy=busy)
    unlisted = (
        *sources.POLICIES,
        sources.DRIVERS,
        *(() if is_all_storage else [sources.CAPACITIES]),
    )
    scenario["snapshot"] = {
        "listed": {
            source.name: listing.places[0] if len(listing.places) == 1 else listing.places
            for source, listing in listings.items()
            if listing.places and source not in unlisted
        },
        "policies": policies,
        "kinds": inventory.kinds,
        "pods": pods.grouped(pod for pod in running if busy or pod.stays),
    }
    if storage:
        scenario["snapshot"]["storage"] = storage
    return scenario


def _storage(inventory: Inventory, *, busy: bool) -> tuple[dict[str, list[Object]], bool]:
    """Returns the room of the classes for which the scheduler checks it, and if that is all."""
    listings = inventory.listings
    drivers, published = listings[sources.DRIVERS], listings[sources.CAPACITIES]
    metered = {
        objects.name(each)
        for each in listings[sources.STORAGE_CLASSES].items
        if each["provisioner"] in drivers.items and each.get("volumeBindingMode") != "Immediate"
    }
    # Running jobs will give back the room of their ephemeral volumes.
    leaving = (pod for pod in listings[reading.PODS].items if not (busy or pod.stays))
    changing = {name for pod in leaving for name in pod.scratch}
    known = metered - changing if published.places and "" not in changing else set()
    room: dict[str, list[Object]] = {name: [] for name in sorted(known)}
    for each in map(dict, published.items):
        room.get(each.pop("storageClassName"), []).append(each)
    return room, bool(drivers.places) and known == metered


def _objects(inventory: Inventory, *, busy: bool) -> Iterator[Object]:
    listings, running = inventory.listings, inventory.listings[reading.PODS]
    leaving = [pod.uses for pod in running.items if not pod.stays]
    # The volume of a deleted claim will be released, and no new claim of that name gets it.
    deleted = filter(objects.is_terminating, listings[sources.CLAIMS].items)
    released = {objects.text(each, "spec", "volumeName") for each in deleted}
    volumes = [one for one in listings[sources.VOLUMES].items if objects.name(one) not in released]
    for source in (sources.NAMESPACES, *sources.OBJECTS):
        items = volumes if source is sources.VOLUMES else listings[source].items
        if source.keep is None:
            yield from _by_name(source.resource.kind, items)
        elif source is sources.QUOTAS:
            for quota in items:
                is_known = EVERY in running.places or objects.namespace(quota) in running.places
                used = usage.of_quota(quota, () if busy else leaving if is_known else None)
                yield quota | {"status": {"used": used}}
        elif source is sources.CLAIMS:
            known = set(map(objects.name, volumes)) if listings[sources.VOLUMES].places else None
            yield from (_claim(each, listings[sources.STORAGE_CLASSES], known) for each in items)
        else:
            yield from items


def _by_name(kind: str, keys: Sequence[tuple[str, str]]) -> Iterator[Object]:
    names = collections.defaultdict(list)
    for namespace, name in keys:
        if (kind, name) not in _USUAL:
            names[namespace].append(name)
    for namespace, each in names.items():
        yield {"kind": kind, "namespace": namespace, "name": each}


def _claim(claim: Object, classes: reading.Listing, volumes: set[str] | None) -> Object:
    """A claim that is not bound holds its pods up, unless its class is waiting for one of them.

    `volumes` names those that the snapshot keeps, or is None if they could not be read.
    """
    spec, phase = claim["spec"], claim["status"]["phase"]
    if phase == "Bound" and spec.get("volumeName") not in (volumes or ()):
        return claim | {"spec": {key: value for key, value in spec.items() if key != "volumeName"}}
    if phase != "Pending":
        return claim
    if "volumeName" in spec:
        # A volume that is there does not suit it. One that is not may come with a manifest.
        may_bind = volumes is not None and spec["volumeName"] not in volumes
    else:
        lazy = (each for each in classes.items if each.get("volumeBindingMode") != "Immediate")
        may_bind = not classes.places or spec.get("storageClassName") in map(objects.name, lazy)
    if may_bind:
        return claim
    annotations = claim["metadata"]["annotations"] | {sources.UNBOUND: "true"}
    return claim | {"metadata": claim["metadata"] | {"annotations": annotations}}
