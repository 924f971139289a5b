"""The marker `explore`. `_explore/search_test.py` tests what it finds."""

import os
import shlex

import pytest

import fake_apiserver

pytest_plugins = ["pytester"]

TESTS = """
import pytest
from test_support.launchers import Launcher

pytest_plugins = ["dist_test.pytest_plugin"]
pytestmark = pytest.mark.fake_cluster(time_limit="15m", operator=False)
made = []

def explore(fault, **options):
    return pytest.mark.explore(faults=fault, pairs=0, **options)

@pytest.fixture(scope="module", autouse=True)
def once():
    made.append(1)

class TestSound:
    @explore("hang")
    def test_sound(self, fast_forward, tmp_path):
        assert (made, vars(self), list(tmp_path.iterdir())) == ([1], {}, [])
        self.ran = (tmp_path / "state").touch()
        Launcher(fast_forward, "watch").run()

@explore("hang")
def test_waits(fast_forward):
    Launcher(fast_forward, "poll", "has_no_deadline").run()

@explore("lost_reply")
def test_asserts(fast_forward, fake_cluster):
    Launcher(fast_forward, "poll").run()
    assert [each.verb for each in fake_cluster.requests].count("create") == 1

@explore("hang", pair=1)
def test_misspelt(fast_forward):
    pass

@explore("hang")
def test_without_fixture():
    pass

@explore("hang")
def test_skipped(fast_forward):
    pytest.skip("not today")
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with fake_apiserver.FakeCluster(operator=False):
        pass  # It loads extension modules, which cannot be loaded again once pytester drops them.
    pytester.makeini("[pytest]\nmarkers =\n  explore\n  fake_cluster")
    pytester.makepyfile(launch_test=TESTS)
    return lambda *words: pytester.runpytest_inprocess("-p", "dist_test.pytest_plugin", *words)


def test_findings_fail_the_test_and_replay(run):
    result = run("launch_test.py")

    result.assert_outcomes(passed=1, failed=4, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "no_endless_wait: It still waited after 0.25 h, and Job train-* had not finished.",
            "assertions: assert 2 == 1",
            "*Fault: the 1st `create jobs` loses its reply",
            "Cannot explore: the marker explore has no argument 'pair'; did you mean 'pairs'?",
            "Cannot explore: the test needs the fixture `fast_forward`",
        ]
    )
    replay = shlex.split(result.stdout.str().partition("Replay: pytest ")[2].split(os.linesep)[0])
    run(*replay).stdout.fnmatch_lines(["1 finding from 1 single fault*", "*1 failed*"])


def test_a_finding_is_replayed_from_a_pipe(run):
    reader, writer = os.pipe()
    os.write(writer, b"{version: 1, faults: [{effect: lost_reply, verb: create, resource: jobs}]}")
    os.close(writer)
    with os.fdopen(reader):
        result = run("launch_test.py::test_asserts", f"--dist-test-replay=/dev/fd/{reader}")
    result.stdout.fnmatch_lines(["assertions: assert 2 == 1"])


def test_a_replay_that_is_no_path_fails_only_its_own_test(run, pytester):
    source = """
        import pytest

        @pytest.mark.explore(replay=["a.yaml", "b.yaml"])
        def test_several(fast_forward): pass

        def test_next(): pass
    """
    result = run(pytester.makepyfile(replay_test=source))
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["Cannot explore: replay is the path of one finding, not *"])
