"""A busy kubelet serves a restarted container's log while the pod's status still shows the last."""

import asyncio

import pytest

from dist_test._api import clock, containers, informers, kubeconfig, transport
from dist_test._kinds import kind
from dist_test._logs import capture, log_copy, pool, reading, source
from fake_apiserver import ApiFault, Exit, Print
from test_support import workloads

pytest_plugins = ["dist_test.pytest_plugin"]

PODS = "/api/v1/namespaces/default/pods"
RUN = 60


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(params=[0, 5], ids=["prompt", "slow"])
def status_after(request, fake_cluster, cluster):
    """Lets time pass, and returns the pod. The copy's own looks at it find nothing new."""
    fake_cluster.script(
        outcome=[
            Exit(
                1, after=RUN, log=[Print(name, at=request.param), Print(f"{name} ends", at=RUN - 5)]
            )
            for name in ("first", "second", "third")
        ]
    )
    cluster.request("POST", PODS, workloads.pod(restartPolicy="OnFailure"))
    fake_cluster.inject(ApiFault("error", verb="get", resource="pods", code=403, times=None))

    def after(seconds):
        fake_cluster.advance(seconds)
        return cluster.request("GET", PODS)["items"][0]

    return after


@pytest.fixture
def api(fake_cluster, run):
    async def connect():
        return transport.Transport(kubeconfig.locate(fake_cluster.kubeconfig, None)[0], patience=5)

    connected = run(connect())
    yield connected
    run(connected.close())


@pytest.fixture
def first_attempt(api, status_after, tmp_path):
    pod = status_after(10)
    origin = source.Source(pod, next(containers.attempts(pod)), lambda _: None)
    return log_copy.Copy(
        api, clock.Clock(api, informers.Informers(api, 60)), origin, lambda: tmp_path / "main.0.log"
    )


def before_the_restart(pod):
    (status,) = pod["status"]["containerStatuses"]
    ended = status | {"state": status["lastState"], "lastState": {}, "restartCount": 0}
    return pod | {"status": pod["status"] | {"containerStatuses": [ended]}}


@pytest.mark.parametrize("is_resumed", [True, False])
def test_the_next_attempts_lines_give_way_to_the_rest(first_attempt, run, status_after, is_resumed):
    if is_resumed:
        run(first_attempt.fetch())
    restarted = status_after(RUN + 20)
    run(first_attempt.fetch())
    assert "second" in first_attempt.file.path.read_text()

    first_attempt.note(restarted)
    first_attempt.has_ended = True
    run(first_attempt.fetch())
    assert first_attempt.file.path.read_text() == "first\nfirst ends\n"


def test_they_also_go_if_no_status_ever_shows_the_end(first_attempt, run, status_after):
    run(first_attempt.fetch())
    status_after(RUN + 20)
    run(first_attempt.fetch())
    first_attempt.note(status_after(RUN + 20))
    assert first_attempt.file.path.read_text() == "first\n"


def test_an_attempts_own_lines_stay(first_attempt, run, status_after):
    run(first_attempt.fetch())
    status_after(RUN - 12)
    run(first_attempt.fetch())
    first_attempt.note(status_after(30))
    assert first_attempt.file.path.read_text() == "first\nfirst ends\n"


def test_the_tail_is_not_the_next_attempts(first_attempt, run, status_after):
    run(first_attempt.fetch())
    first_attempt.note(before_the_restart(status_after(RUN + 20)))
    first_attempt.has_ended = True
    run(first_attempt.catch_up())
    assert run(first_attempt.analysis(run(first_attempt.tail()))).tail == "first"


def test_it_is_fetched_again_once_the_status_shows_the_restart(api, run, status_after, tmp_path):
    chores = pool.Pool(clock.Clock(api, informers.Informers(api, 60)))
    logs = capture.Capture(api, chores, tmp_path.joinpath, lambda _: None, lambda: 1)
    logs.start()

    async def note(pod, changed):
        others = asyncio.all_tasks()
        logs.note(pod, kind.Identity("demo"), "main", changed, gone=False)
        await asyncio.gather(*asyncio.all_tasks() - others)

    restarted = status_after(RUN + 30)
    ended = before_the_restart(restarted)
    run(note(ended, containers.attempts(ended)))
    run(note(restarted, []))
    assert (tmp_path / "demo" / "main.0.log").read_text() == "first\nfirst ends\n"


def test_a_follower_goes_back_with_the_copy(first_attempt, run, status_after):
    entry = capture.AttemptLog(kind.Identity("demo"), "demo", "main", 0, True, first_attempt)
    merger = reading.Merger()
    run(first_attempt.fetch())
    restarted = status_after(RUN + 20)
    run(first_attempt.fetch())
    assert [line.text for line in merger.new_lines([entry], is_last=False)] == ["first", "second"]
    first_attempt.note(restarted)
    run(first_attempt.fetch())
    assert [line.text for line in merger.new_lines([entry], is_last=True)] == ["first ends"]
