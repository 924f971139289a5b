"""Matches claims with volumes that exist already, where no provisioner would make one."""

import collections
from collections.abc import Iterable, Sequence

import orjson

from fake_apiserver._controllers import claims
from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import placement


def node_terms(volume: Object) -> list[Object]:
    """Returns none for a volume that every node can use."""
    required = volume["spec"].get("nodeAffinity", {}).get("required", {})
    return list(required.get("nodeSelectorTerms") or ())


def match(wanted: Sequence[Object], volumes: Iterable[Object]) -> list[Object] | None:
    """Returns a volume of its own for each claim, or None if they do not go round."""
    free, chosen = list(volumes), []
    # The largest go first, so that a small claim does not take the only volume that suits one.
    for claim in sorted(wanted, key=claims.size_of, reverse=True):
        if (volume := claims.best_volume(claim, free)) is None:
            return None
        free.remove(volume)
        chosen.append(volume | {"spec": volume["spec"] | {"claimRef": claims.reference_to(claim)}})
    return chosen


def reach(wanted: Sequence[Object], volumes: Iterable[Object]) -> list[Object] | None:
    """Returns the terms of the nodes that have volumes for all the claims; None for every node."""
    by_site: dict[bytes, list[Object]] = collections.defaultdict(list)
    for volume in volumes:
        by_site[orjson.dumps(node_terms(volume))].append(volume)
    anywhere = by_site.pop(b"[]", [])
    if match(wanted, anywhere):
        return None
    sites = (site for site in by_site.values() if match(wanted, [*site, *anywhere]))
    return [term for site in sites for term in node_terms(site[0])]


def usable_from(node: Object, volumes: Iterable[Object]) -> list[Object]:
    return [
        volume
        for volume in volumes
        if not (terms := node_terms(volume)) or placement.meets_any(node, terms)
    ]
