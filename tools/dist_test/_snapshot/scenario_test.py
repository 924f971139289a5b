"""What a snapshot keeps of CSI objects, which the embedded cluster does not serve."""

import collections

import pytest
import yaml

from dist_test._snapshot import pods, reading, scenario, sources
from dist_test._snapshot.reading import EVERY, Listing

ROOM = {"nodeTopology": {"matchLabels": {"zone": "a"}}, "capacity": "1Ti"}
CLASSES = [
    {"metadata": {"name": name}, "provisioner": driver, "volumeBindingMode": mode}
    for name, driver, mode in (
        ("lvm", "metering", "WaitForFirstConsumer"),
        ("eager", "metering", "Immediate"),
        ("other", "silent", "WaitForFirstConsumer"),
    )
]


@pytest.mark.parametrize(
    ("scratch", "busy", "forbidden", "is_known"),
    [
        ("other", False, None, True),
        ("lvm", True, None, True),
        ("lvm", False, None, False),
        (None, False, None, False),
        ("other", False, sources.DRIVERS, False),
        ("other", False, sources.CAPACITIES, False),
    ],
)
def test_the_room_of_a_class_is_kept_unless_it_will_grow(scratch, busy, forbidden, is_known):
    volume = {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": scratch}}}}
    owned = {"ownerReferences": [{"controller": True, "name": "job"}]}
    found = {
        reading.PODS: [pods.trimmed({"metadata": owned, "spec": {"volumes": [volume]}})],
        sources.STORAGE_CLASSES: CLASSES,
        sources.DRIVERS: ["metering"],
        sources.CAPACITIES: [ROOM | {"storageClassName": name} for name in ("lvm", "eager")],
    }
    listings = collections.defaultdict(Listing)
    listings |= {each: Listing(found[each], [EVERY]) for each in found if each is not forbidden}
    text = scenario.render(reading.Inventory("lab", {}, listings), busy=busy)
    snapshot = yaml.safe_load(text)["snapshot"]
    assert snapshot.get("storage") == ({"lvm": [ROOM]} if is_known else None)
    assert (sources.CAPACITIES.name in snapshot["listed"]) == is_known
