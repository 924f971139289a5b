"""Acts as an autoscaler when no nodes are described: it adds whichever node a pod needs."""

from fake_apiserver._machinery.objects import Object
from fake_apiserver._node import nodes, placement, rules
from fake_apiserver._scenario import outcomes
from fake_apiserver._scheduling import ledger, peer_terms, refusals


class Growth:
    def __init__(self, book: ledger.Ledger, fleet: nodes.Fleet, rule_book: rules.RuleBook) -> None:
        self._ledger = book
        self._fleet = fleet
        self._rules = rule_book

    def prepare(self, pod: Object) -> Object:
        """Gives the nodes the topology that the pod speaks of. Returns the pod to search for."""
        if not (keys := peer_terms.topology_keys(pod)):
            return pod
        self._fleet.divide_by(keys)
        if spreads := pod["spec"].get("topologySpreadConstraints"):
            # Domains that the pod cannot use are made up here, so they must not count against it.
            spreads = [each | {"nodeAffinityPolicy": "Honor"} for each in spreads]
            pod = pod | {"spec": pod["spec"] | {"topologySpreadConstraints": spreads}}
        if not peer_terms.shares_a_node(pod):
            return pod
        # It must be able to follow a pod that was given a node of its own.
        tolerations = [*pod["spec"].get("tolerations", ()), nodes.RESERVED_TAINT]
        return pod | {"spec": pod["spec"] | {"tolerations": tolerations}}

    def grow(self, demand: placement.Demand, refusal: refusals.Refusal) -> bool:
        """Adds or changes a node for a pod that was refused, and tells whether it did."""
        reasons = refusal.reasons.keys()
        if reasons <= {placement.CORDONED, placement.TAINTED} and self._fleet.is_restricted:
            return False  # The user has shut every node, which a new one would undo.
        closest = None
        for draft in self._fleet.drafts(demand, self._ledger.peers_of(demand)):
            objection = self._ledger.objection(draft, demand)
            if objection is None:
                self._fleet.put(draft)
                return True
            if reasons.isdisjoint(objection.reasons) and not placement.mismatch(draft, demand):
                closest = closest or draft
        # No new node would take the pod. One that fails for another reason is added all the same,
        # so that FailedScheduling names that cause, and not just the shortage on the old nodes.
        if closest is not None:
            self._fleet.put(closest)
        return closest is not None

    def isolate(self, pod: Object, node: str, *, is_crowded: bool) -> str:
        """Returns the node to bind to, which is a new one if the pod should not share `node`.

        That is so if a rule will take the pod's node down, which must not harm other pods, or if
        it `is_crowded`: the pods that share the pod's disk would not fit on a real machine.
        """
        is_doomed = any(isinstance(each, outcomes.LoseNode) for each in self._rules.foresee(pod))
        if not (is_doomed or is_crowded) or peer_terms.shares_a_node(pod):
            return node
        twin = self._fleet.reserved_twin(node)
        if not placement.is_selected(twin, placement.demand_of(pod)):
            return node
        self._fleet.put(twin)
        return str(twin["metadata"]["name"])
