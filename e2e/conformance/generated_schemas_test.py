"""The schemas that the fake ships are those of the pinned real server."""

from pathlib import Path

from fake_apiserver._schema import tables
from test_support import control_plane, raw_client
from third_party.kubernetes import generate_schemas


def test_files_are_current():
    with control_plane.RealControlPlane(controllers=False) as real:
        generated = generate_schemas.generate(raw_client.RawClient(real.kubeconfig))
    stale = [
        name
        for name, text in generated.items()
        if Path(tables.__file__).with_name(name).read_text() != text
    ]
    assert not stale, (
        "Run: python -m third_party.kubernetes.generate_schemas fake_apiserver/_schema"
    )
