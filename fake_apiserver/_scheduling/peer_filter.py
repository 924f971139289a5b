"""Where other pods let a pod go: kube-scheduler's PodTopologySpread and InterPodAffinity."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

from fake_apiserver._node import placement
from fake_apiserver._scheduling import census, peer_terms, refusals

_SKEWED = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = refusals.Objection((f"{_SKEWED} (missing required label)",), is_final=True)
_TOO_MANY = refusals.Objection((_SKEWED,), awaits_peers=True)
_TOO_FAR = refusals.Objection(
    ("node(s) didn't match pod affinity rules",), is_final=True, awaits_peers=True
)
_TOO_NEAR = refusals.Objection(("node(s) didn't match pod anti-affinity rules",))
_UNWANTED = refusals.Objection(("node(s) didn't satisfy existing pods anti-affinity rules",))


class PeerFilter:
    """The filter for one incoming pod. It is valid only until a pod is placed or leaves.

    Attributes:
        signature: Equal for two pods whose labels have the same effect on where they fit.
        stamp: Changes when another pod's arrival may have opened a domain to this one.
    """

    def __init__(self, counted: census.Census, demand: placement.Demand) -> None:
        self._census = counted
        pod = demand.pod
        spreads, near = peer_terms.spreads(pod), peer_terms.affinity(pod)
        keys = frozenset(spread.key for spread in spreads)
        # Each tally, with the most pods that a domain may already have.
        self._spreads: list[tuple[census.Tally, int]] = []
        picks_itself = [counted.is_in_all(pod, [spread.pods]) for spread in spreads]
        for spread, own in zip(spreads, picks_itself, strict=True):
            tally = counted.spread_tally(spread, demand, keys)
            least = tally.least if len(tally.counts) >= spread.min_domains else 0
            self._spreads.append((tally, least + spread.max_skew - own))
        # Another pod satisfies the affinity only if it matches all the terms.
        sets = [term.pods for term in near]
        self._affinity = [counted.tally(sets, term.key) for term in near]
        matches_itself = counted.is_in_all(pod, sets)
        # The first of a group of pods with affinity to each other may go anywhere.
        self._is_first = matches_itself and not any(tally.counts for tally in self._affinity)
        self._anti_affinity = [
            counted.tally([term.pods], term.key) for term in peer_terms.anti_affinity(pod)
        ]
        self._repelling = counted.repelling(pod)
        self.signature: Hashable = (*picks_itself, matches_itself, frozenset(self._repelling))
        self.stamp: Hashable = (
            *(most for _, most in self._spreads),
            *(len(tally.counts) for tally in self._affinity),
        )

    def candidates(self) -> Iterator[str] | None:
        """Returns the nodes of the domains that could do, if that narrows the search."""
        tallies = [tally for tally in self._affinity if tally.counts]
        tallies = tallies or [tally for tally, _ in self._spreads]
        if not tallies:
            return None
        coarsest = min(tallies, key=lambda tally: len(tally.counts))
        return (
            name
            for domain in census.in_turn(coarsest.counts)
            if self.allows(coarsest.key, domain)
            for name in self._census.nodes_in(coarsest.key, domain)
        )

    def objection(self, labels: Mapping[str, str]) -> refusals.Objection | None:
        return next((why for _, why in self._objections(labels)), None)

    def allows(self, key: str, domain: str) -> bool:
        return all(about != key for about, _ in self._objections({key: domain}))

    def sought(self, key: str) -> Iterable[str]:
        return next((census.in_turn(each.counts) for each in self._affinity if each.key == key), ())

    def _objections(self, labels: Mapping[str, str]) -> Iterator[tuple[str, refusals.Objection]]:
        """Yields each with its topology key, in the order in which kube-scheduler looks."""
        for tally, most in self._spreads:
            if tally.key not in labels:
                yield tally.key, _UNLABELLED
            elif tally.counts.get(labels[tally.key], 0) > most:
                yield tally.key, _TOO_MANY
        for tally in self._affinity:
            domain = labels.get(tally.key)
            if domain is None or not (self._is_first or domain in tally.counts):
                yield tally.key, _TOO_FAR
        for tallies, why in (
            (self._anti_affinity, _TOO_NEAR),
            (self._repelling.values(), _UNWANTED),
        ):
            for tally in tallies:
                if labels.get(tally.key) in tally.counts:
                    yield tally.key, why
