"""Advice for a pod that is kept off the nodes by other pods or by its volumes."""

import re

from dist_test import _values
from dist_test._api import objects

_UNBOUND = "unbound immediate PersistentVolumeClaims"
# A scheduler asks about these last, so a node that raised one has room and the right labels.
_ADVICE = {
    "ReadWriteOncePod": (
        "Only one pod at a time can use a ReadWriteOncePod claim. Make it ReadWriteMany, give each "
        "replica a claim of its own (an `ephemeral` volume), or mount it in one replica only."
    ),
    "existing pods anti-affinity": (
        "A pod that already runs has a podAntiAffinity that picks this pod's labels. Narrow that "
        "rule's labelSelector, change the labels, or add nodes."
    ),
    "match pod anti-affinity": (
        "Its required podAntiAffinity needs a node, or other domain of its topologyKey, that holds "
        "none of the pods it picks. Add nodes, run fewer replicas, or make the rule preferred."
    ),
    "match pod affinity": (
        "Its required podAffinity needs room near a running pod that matches all its terms. Check "
        "that such a pod exists in the terms' namespaces, and that the nodes have the topologyKey."
    ),
    r"topology spread constraints(?! \(missing)": (
        "Its topologySpreadConstraints leave it no domain with room. Add nodes to the emptiest "
        "domain, raise maxSkew, lower minDomains, or set `whenUnsatisfiable: ScheduleAnyway`."
    ),
    "missing required label": (
        "The nodes lack the label that its topologySpreadConstraints name: check the topologyKey."
    ),
    "PersistentVolume's node affinity|volume node affinity conflict|no available volume zone": (
        "Its PersistentVolume can be used only from certain nodes. Compare the volume's "
        "nodeAffinity with the pod's selectors, and check that those nodes have room."
    ),
    'persistentvolumeclaim "[^"]*" is being deleted': (
        "Its claim has been deleted, and stays only until the pods that use it have gone. Create "
        "it again once it has gone, or mount another."
    ),
    "enough free storage": (
        "Its StorageClass has no room for its claim on the nodes that suit the pod. Ask for less: "
        "`kubectl get csistoragecapacities -A -o yaml` shows what is free."
    ),
    "find available persistent volumes": (
        "Its claim can get no volume on the nodes that suit the pod. Compare the StorageClass's "
        "allowedTopologies, or the free PersistentVolumes, with the pod's selectors."
    ),
}


def names_a_rule(message: str) -> bool:
    return _UNBOUND in message or any(re.search(pattern, message) for pattern in _ADVICE)


def advice_for(message: str, pod: _values.Object) -> str:
    """Returns nothing for a scheduler's message that names no such rule."""
    if _UNBOUND in message and (claims := _claims_of(pod)):
        # The scheduler does not say which.
        which = "Its claim" if len(claims) == 1 else "One of its claims"
        return (
            f"{which} {_values.listing(claims)} is bound to no volume. See why with `kubectl "
            f"describe pvc {' '.join(claims)} -n {objects.namespace(pod)}`, and check the claim's "
            "storageClassName, volumeName, accessModes and size."
        )
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, message)), "")


def _claims_of(pod: _values.Object) -> list[str]:
    names = (
        f"{objects.name(pod)}-{objects.text(volume, 'name')}"
        if objects.mapping(volume, "ephemeral")
        else objects.text(volume, "persistentVolumeClaim", "claimName")
        for volume in objects.items(pod, "spec", "volumes")
    )
    return list(dict.fromkeys(filter(None, names)))
