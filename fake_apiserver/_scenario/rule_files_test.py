import pytest

from _dist_test_formats import errors
from fake_apiserver import FailProbe, OOMKill, Reject, Rule, SlowStart
from fake_apiserver._scenario import files


@pytest.fixture
def read(tmp_path):
    def read_rule(text):
        path = tmp_path / "scenario.yaml"
        path.write_text(f"version: 1\nrules:\n  - {text}\n")
        return files.load(path).rules[0]

    return read_rule


def test_conditions_and_a_count(read):
    text = "{limits: {memory: <8Gi}, requests: {cpu: 2}, count_by: rule, outcome: oom_kill}"
    bounds = {"limits": {"memory": "<8Gi"}, "requests": {"cpu": "2"}}
    assert read(text) == Rule(**bounds, count_by="rule", outcome=(OOMKill(),))


def test_probes_and_rejections(read):
    text = "[reject, reject: lost, slow_start: 5m, {fail_probe: readiness, after: 1m, lasts: 9}]"
    assert read(f"outcome: {text}")._outcomes == (
        *(Reject(), Reject("lost")),
        *(SlowStart(300), FailProbe("readiness", after=60, lasts=9)),
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{outcome: hang, limits: {memroy: <8Gi}}", r"limits\.memroy.*did you mean 'memory'"),
        ("{outcome: hang, limits: {memory: <8GB}}", r'limits\.memory.*such as "<8Gi"'),
        ("{outcome: hang, limits: {memory: under 8Gi}}", 'such as "<8Gi"'),
        ("{outcome: hang, requests: {cpu: <}}", 'such as "<8Gi"'),
        ("{outcome: hang, limits: {}}", "limits.*it is empty"),
        ("{outcome: hang, count_by: rules}", "count_by.*did you mean 'rule'"),
        ("outcome: {fail_probe: livenessProbe}", "did you mean 'liveness'"),
        ("outcome: {fail_probe: startup, after: 1m}", "not tried again"),
        ("outcome: slow_start", "'takes' is missing"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, words):
    with pytest.raises(errors.FormatError, match=f":3.*{words}"):
        read(text)
