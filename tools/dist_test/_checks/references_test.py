import pytest

from test_support import workloads
from test_support.checked import indexed, verdict


def mounting(*sources):
    volumes = [{"name": f"volume-{number}", **each} for number, each in enumerate(sources)]
    return indexed(["train"], volumes=volumes)


@pytest.mark.parametrize(
    ("expected", "sources"),
    [
        ("warning object-name", [{"configMap": {"name": "setings"}}]),
        ("warning object-name", [{"secret": {"secretName": "tokens"}}]),
        ("warning object-name", [{"projected": {"sources": [{"secret": {"name": "tokens"}}]}}]),
        ("", [{"configMap": {"name": "settings"}}]),
        ("", [{"configMap": {"name": "elsewhere"}}]),
        ("", [{"configMap": {"name": "setings", "optional": True}}]),
        ("", [{"configMap": {"name": "tokens"}}]),
        ("", [{"configMap": {"name": "settings"}}, {"configMap": {"name": "settings-2"}}]),
    ],
)
def test_a_name_that_is_close_to_that_of_an_unused_object_is_a_slip(expected, sources):
    assert verdict(*mounting(*sources), workloads.config_map(), workloads.secret()) == expected


@pytest.mark.parametrize(
    ("expected", "spec"),
    [("warning object-name", {}), ("", {"imagePullSecrets": [{"name": "token"}]})],
)
def test_variables_count_too_and_a_pull_secret_is_in_use(expected, spec):
    container = {"envFrom": [{"secretRef": {"name": "tokens"}}]}
    assert verdict(*indexed(["train"], container=container, **spec), workloads.secret()) == expected
