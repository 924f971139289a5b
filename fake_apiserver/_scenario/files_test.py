import contextlib
import dataclasses

import hypothesis
import pytest
import yaml
from hypothesis import strategies as st

from _dist_test_formats import errors
from fake_apiserver import (
    ApiFault,
    Evict,
    Exit,
    Hang,
    Image,
    Kill,
    Nodes,
    Print,
    PullError,
    Quota,
    Rule,
    Run,
    Scenario,
    SlowPull,
)
from fake_apiserver._scenario import files
from test_support import properties


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "s.yaml").write_text(text)
        return files.load(tmp_path / "s.yaml")

    return write_and_load


def test_a_file_says_what_python_says(load, tmp_path):
    text = """
        version: 1
        seed: 7
        maxProcesses: 3
        schedulers: kai
        rules: [{role: worker, index: 1, labels: {tier: 1}, outcome: hang}]
        nodes: [{name: gpu, count: 2, cpu: 0.5, gpus: 8, taints: "a=b:NoSchedule"}]
        quotas: [{hard: {pods: 0}}]
        faults: [{effect: error, code: 503, times: always}]
        images: [{image: trainer, command: "python 'a b.py'", paths: {/app: src}}]
    """
    assert load(text) == Scenario(
        seed=7,
        max_processes=3,
        schedulers=("kai",),
        rules=(Rule(role="worker", index=1, labels={"tier": "1"}, outcome=(Hang(),)),),
        nodes=(Nodes(name="gpu", count=2, cpu="0.5", gpus=8, taints=("a=b:NoSchedule",)),),
        quotas=(Quota({"pods": "0"}),),
        faults=(ApiFault("error", code=503, times=None),),
        images=(Image("trainer", command=("python", "a b.py"), paths={"/app": f"{tmp_path}/src"}),),
    )


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        ("{exit: 3, after: 1m}", (Exit(3, after=60),)),
        ("{exit: {code: 3, after: 60}}", (Exit(3, after=60),)),
        (
            "{exit: 0, log: [a, {hex: e296, at: 1s}]}",
            (Exit(log=(Print("a"), Print(b"\xe2\x96", at=1))),),
        ),
        ("[{pull_error: throttled, times: 2}, run]", (PullError("throttled", times=2), Run())),
        ("[{slow_pull: 2m}, evict, {kill: TERM}]", (SlowPull(120), Evict(), Kill("TERM"))),
    ],
)
def test_outcomes(load, text, outcomes):
    assert load(f"version: 1\nrules: [{{outcome: {text}}}]").rules[0].outcome == outcomes


@pytest.mark.parametrize(
    ("text", "line", "fragments"),
    [
        ("rule: []", 2, ["rule", "did you mean 'rules'"]),
        ("rules:\n- rol: worker\n  outcome: hang", 3, ["rules[0].rol", "did you mean 'role'"]),
        ("rules:\n- role: worker\n  outcome: oom", 4, ["rules[0].outcome", "oom_kill"]),
        ("rules:\n- role:\n  outcome: hang", 3, ["rules[0].role", "no value"]),
        ("rules:\n- role: worker", 3, ["'outcome' is missing"]),
        ("rules:\n- outcome: []", 3, ["at least one outcome"]),
        ("rules:\n- outcome:\n    exit: 1\n    aftr: 1m", 5, ["aftr", "did you mean 'after'"]),
        ("rules:\n- outcome:\n    exit: 1\n    after: soon", 5, ["after", "not a duration"]),
        ("rules:\n- outcome:\n    after: 1m\n    exit: 256", 5, ["exit", "from 0 to 255"]),
        ("rules:\n- outcome:\n    exit:\n    after: 1m", 4, ["exit", "no value"]),
        ("rules:\n- outcome: {exit: 1, hang: true}", 3, ["separate outcomes"]),
        ("rules:\n- outcome: {hang: true, after: 1m}", 3, ["hang has no such option"]),
        ("rules:\n- outcome: {pull_error: throtled}", 3, ["did you mean 'throttled'"]),
        ("rules:\n- outcome: hang\n  index: -1", 4, ["rules[0].index", "from 0 up"]),
        ("nodes:\n- count: 2\n  memory: 16GB", 4, ["nodes[0].memory", "like 4, 500m or 32Gi"]),
        ("nodes:\n- taints: [gpu]", 3, ["not a taint"]),
        ("nodes:\n- count: 10000000", 3, ["from 0 to 5000"]),
        ("nodes: [{}, {}]", 2, ["two groups of nodes"]),
        ("quotas:\n- hard: {pod: 1}", 3, ["quotas[0].hard", "did you mean 'pods'"]),
        ("faults:\n- effect: throtle", 3, ["did you mean 'throttle'"]),
        ("images:\n- image: a\n  paths: {app: .}", 4, ["absolute path"]),
    ],
)
def test_a_fault_in_a_file_is_given_its_line_key_and_nearest_spelling(load, text, line, fragments):
    with pytest.raises(errors.FormatError) as caught:
        load(f"version: 1\n{text}\n")
    for fragment in (f"s.yaml:{line}", *fragments):
        assert fragment in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [("rules: []", "start the file with `version: 1`"), ("version: 2\nnew: 1", "only version 1")],
)
def test_the_version_is_required(load, text, message):
    with pytest.raises(errors.FormatError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Rule(outcome="hang"), "an outcome is such as"),
        (lambda: Rule(outcome=Hang), "an outcome is such as"),
        (lambda: Rule(outcome=Hang(), index="1"), "index must be a whole number"),
        (lambda: Exit(1, after="soon"), "after: 'soon' is not a duration"),
        (lambda: Exit(log=[1]), "a log holds text"),
        (lambda: Kill("STOP"), "signal cannot be"),
        (lambda: Image("a", command="python a.py"), "lists of words"),
        (lambda: Scenario(rules=[Exit(1)]), "rules is a list of Rule"),
        (lambda: Scenario(schedulers="kai"), "schedulers is a list of str"),
    ],
)
def test_a_mistake_in_python_is_refused_where_it_is_made(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


SHAPES = (Scenario, Rule, Nodes, Quota, ApiFault, Image, Exit, Print)
KEYS = sorted({field.name for shape in SHAPES for field in dataclasses.fields(shape)})
WORDS = st.sampled_from([*KEYS, "exit", "hang", "kill", "slow_pull", "hex", "/a", "1m", "'", "~x"])
SCALARS = WORDS | st.integers(-1, 300) | st.none() | st.booleans() | st.floats()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=4
)
SECTIONS = st.sampled_from(["rules", "nodes", "quotas", "faults", "images"])


@properties.seeded(50)
@hypothesis.given(section=SECTIONS, entry=st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_file_is_read_or_refused(load, section, entry):
    for shape in ({section: [entry]}, {"rules": [{"outcome": entry}]}):
        with contextlib.suppress(errors.FormatError):
            assert isinstance(load(yaml.safe_dump({"version": 1, **shape})), Scenario)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("rules: [{outcome: exit}]", "give an exit code"),
        ("rules: [{outcome: {exit: true}}]", "give an exit code"),
        ("nodes: []", "count: 0"),
    ],
)
def test_what_would_quietly_mean_that_all_goes_well_is_refused(tmp_path, text, advice):
    (path := tmp_path / "scenario.yaml").write_text(f"version: 1\n{text}")
    with pytest.raises(errors.FormatError, match=advice):
        files.load(path)
