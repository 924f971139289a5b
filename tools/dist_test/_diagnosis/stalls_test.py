"""From the cluster's account of Python processes to folded stacks, and to a culprit or none."""

import json
import sys

import pytest

import dist_test
import fake_apiserver
from dist_test._api import objects
from dist_test._cli import main
from dist_test._diagnosis import explanation, job_state, judge, report, stacks
from dist_test._kinds import catalog
from test_support import linux_namespaces, workloads

LIBRARY = "/opt/conda/lib/python3.11"
TORCH = f"{LIBRARY}/site-packages/torch"


def frames(*places):
    parts = (each.split() for each in places)
    return [{"file": file, "line": int(line), "function": name} for file, line, name in parts]


def collective(name, line):
    inner = f"{TORCH}/distributed/distributed_c10d.py 29 {name}"
    return frames(
        inner, f"{TORCH}/distributed/c10d_logger.py 8 wrapper", f"/app/train.py {line} main"
    )


ALL_REDUCE, BARRIER = collective("all_reduce", 40), collective("barrier", 50)
OWN_CODE = frames("/app/train.py 12 save", "/app/train.py 45 main")
LOADER = frames(
    f"{LIBRARY}/selectors.py 415 select",
    f"{TORCH}/utils/data/dataloader.py 725 __next__",
    "/app/train.py 31 main",
)
TORCHRUN = frames(f"{TORCH}/distributed/launcher/api.py 9 launch_agent", "/opt/bin/torchrun 8 main")
FORK = frames(f"{LIBRARY}/multiprocessing/process.py 314 _bootstrap", "/app/train.py 31 main")
IDLE_WORKER = [*frames(f"{TORCH}/utils/data/_utils/worker.py 3 _worker_loop"), *FORK]


def process(*threads, pid=2, **fields):
    usual = {"parent": None, "rank": None, "localRank": None, "worldSize": None}
    return usual | {"pid": pid, "state": "waiting", "isStill": True, "threads": threads} | fields


@pytest.fixture(scope="module")
def seen():
    """The objects of running jobs, by their number of replicas."""
    with (
        fake_apiserver.FakeCluster(simulated_time=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        fake.script(outcome=fake_apiserver.Hang())
        jobs = {n: cluster.submit(workloads.pytorch_job(n - 1), name=f"j{n}") for n in (2, 4)}
        cluster.sleep("1m")
        return cluster.now(), {size: job.objects() for size, job in jobs.items()}


@pytest.fixture
def diagnose(seen):
    def run(*replicas, limit="stall_timeout", silence=30):
        now, (job, *pods) = seen[0], seen[1][len(replicas)]
        kinds = catalog.Catalog()
        state = job_state.JobState(kinds.of(job), objects.name(job), "default", kinds)
        for each in (job, *pods):
            state.observe(job_state.Observation(each, now))
        state.advance(now)
        accounts = {}
        for rank, (member, its) in enumerate(zip(state.replicas.in_order(), replicas, strict=True)):
            member.current.observe_output("step 9", now - silence)
            accounts[member.name] = [its | {"rank": rank}] if isinstance(its, dict) else its
        state.observe_stacks(stacks.fold(accounts))
        found = explanation.explain(state, judge.timed_out(limit, 30))
        return report.diagnosis(state, found, simulated=False, ruled_at=now)

    return run


def test_a_step_of_tensorflow_is_not_taken_for_the_handling_of_an_error(diagnose):
    folder = f"{LIBRARY}/site-packages/tensorflow"
    step = frames(f"{folder}/f.py 8 __call__", f"{folder}/u.py 9 error_handler", "/t.py 15 main")
    assert "in __call__ at t.py:15" in diagnose(process(step), process(OWN_CODE)).summary


def test_equal_stacks_are_folded_and_the_odd_one_is_named(diagnose):
    def under_torchrun(rank, place, *more):
        launcher = process(TORCHRUN, rank=9)
        below = {"rank": rank, "worldSize": 4}
        workers = (process(each, pid=4 + n, parent=3, **below) for n, each in enumerate(more))
        return [launcher, process(place, pid=3, parent=2, **below), *workers]

    stuck = [*frames("/app/data.py 7 __getitem__"), *IDLE_WORKER]
    waiting = [under_torchrun(rank, ALL_REDUCE, IDLE_WORKER) for rank in range(3)]
    found = diagnose(*waiting, under_torchrun(3, LOADER, IDLE_WORKER, stuck))
    assert (found.culprit, found.first_failure.rank, found.cause) == (
        "worker-2",
        3,
        "stall_timeout",
    )
    assert found.summary.endswith(
        ": worker-2 (rank 3) is in the data loader at train.py:31, "
        "while 3 ranks wait in all_reduce at train.py:40."
    )
    assert found.stack_lines == [
        "worker-2 (rank 3):",
        "  at /app/train.py:31 in main",
        "  inside torch/utils/data/dataloader.py:725 in __next__, "
        "down to selectors.py:415 in select",
        "master-0 (rank 0), worker-0 (rank 1) and worker-1 (rank 2):",
        "  at /app/train.py:40 in main",
        "  inside torch/distributed/distributed_c10d.py:29 in all_reduce",
        "a child of worker-2 (rank 3):",
        "  at /app/data.py:7 in __getitem__",
    ]


@pytest.mark.parametrize(
    ("others", "odd", "is_sure"),
    [
        (3, process(OWN_CODE, state="sleeping"), True),
        (1, process(OWN_CODE, state="sleeping"), True),
        (3, process(OWN_CODE, state="running", isStill=False), True),
        (3, process(state="stopped"), True),
        # These may be waiting for the others, as in `work.wait()` or on a GPU.
        (3, process(OWN_CODE), False),
        (1, process(OWN_CODE, state="running", isStill=False), False),
        (3, process(BARRIER), False),
        # A fifth rank is missing.
        (3, process(LOADER, worldSize=5), False),
    ],
)
def test_the_odd_one_is_a_culprit_only_if_the_others_surely_wait_for_it(
    diagnose, others, odd, is_sure
):
    found = diagnose(odd, *[process(ALL_REDUCE)] * others)
    assert ": master-0 (rank 0) is " in found.summary
    assert (found.culprit, found.suspects) == (("master-0", ()) if is_sure else ("", ("master-0",)))


@pytest.mark.parametrize(
    ("replicas", "said"),
    [
        ([process(ALL_REDUCE)] * 4, "all 4 ranks are in all_reduce at train.py:40"),
        ([process(ALL_REDUCE), process(BARRIER)], "while worker-0 (rank 1) is in barrier"),
        ([process(ALL_REDUCE), process(LOADER)] * 2, "are in the data loader"),
        ([process(LOADER), *[process(ALL_REDUCE, isStill=False)] * 3], "3 ranks are in all_reduce"),
        ([process(LOADER), process(ALL_REDUCE), process(ALL_REDUCE), []], "in the data loader"),
        ([process(LOADER), process(BARRIER), *[process(ALL_REDUCE)] * 2], "are still running"),
        ([process(), *[process(ALL_REDUCE)] * 3], "must keep what it held"),
    ],
)
def test_no_one_is_blamed_where_the_stacks_do_not_decide(diagnose, replicas, said):
    found = diagnose(*replicas)
    assert (found.culprit, found.first_failure) == ("", None)
    assert said in str(found)


@pytest.mark.parametrize(
    ("silence", "culprit", "suspects"), [(1, "", ()), (20, "", ("master-0",)), (60, "master-0", ())]
)
def test_at_a_timeout_it_depends_on_the_silence(diagnose, silence, culprit, suspects):
    found = diagnose(process(LOADER), process(ALL_REDUCE), limit="timeout", silence=silence)
    assert (found.culprit, found.suspects, len(found.stacks)) == (culprit, suspects, 2)


@pytest.mark.parametrize(
    ("parent", "local_rank", "titles"),
    [
        (frames(f"{TORCH}/multiprocessing/spawn.py 9 join", "/app/train.py 60 main"), None, [3, 4]),
        (ALL_REDUCE, 1, [2, 3, 4]),
    ],
    ids=["spawn", "lightning"],
)
def test_ranks_that_a_script_starts_are_not_numbered_by_what_they_inherit(
    parent, local_rank, titles
):
    tracker = frames(f"{LIBRARY}/multiprocessing/resource_tracker.py 2 main", "<string> 1 <module>")
    below = {"parent": 2, "rank": 0}
    ranks = [process(ALL_REDUCE, pid=pid, localRank=local_rank, **below) for pid in (3, 4)]
    (stack,) = stacks.fold(
        {"w": [process(parent, rank=0), *ranks, process(tracker, pid=5, **below)]}
    )
    assert [each.title for each in stack.processes] == [f"w (pid {pid})" for pid in titles]


@pytest.mark.skipif(sys.platform != "linux", reason="stacks are read from /proc")
def test_a_local_run_shows_and_saves_them(tmp_path, capsys):
    script = "import time\ndef load(token):\n    time.sleep(600)\nload('hf_Unseen')"
    pod = workloads.pod()
    pod["spec"]["containers"][0]["command"] = [sys.executable, "-c", script]
    (spec := tmp_path / "job.json").write_text(json.dumps(pod))
    out, shown = tmp_path / "out", "at <string>:3 in load"
    run = ["run", str(spec), "--local", f"--artifacts_path={out}"]
    for seconds in (1, 4, 16):  # On a starved machine, Python may not have got so far.
        assert main.PROGRAM.main([*run, f"--stall_timeout={seconds}s"]) == 3
        if "in load" in (text := capsys.readouterr().out):
            break
    assert shown in text
    assert "hf_Unseen" not in text
    for file in ("junit_job.xml", "report.html"):
        assert shown.replace("<string>", "&lt;string&gt;") in (out / file).read_text()

    def diagnose_again():
        assert main.PROGRAM.main(["diagnose", f"--logs={out}", "--output=json"]) == 3
        return json.loads(capsys.readouterr().out)

    saved = json.loads((file := out / "job" / "diagnosis.json").read_text())
    again = diagnose_again()
    assert (again["stacks"], again["summary"]) == (saved.pop("stacks"), saved["summary"])
    file.write_text(json.dumps(saved))
    assert diagnose_again()["stacks"] == []


def test_a_name_for_which_a_script_waits_in_silence_is_in_the_summary():
    linux_namespaces.require()
    pod = workloads.pod(hostname="w-1", subdomain="peers")
    wait = "getent hosts w-0.peers; echo asked; sleep 600"
    pod["spec"]["containers"][0]["command"] = ["sh", "-c", wait]
    with (
        fake_apiserver.FakeCluster(local=True) as fake,
        dist_test.connect(fake.kubeconfig) as cluster,
    ):
        job = cluster.submit(pod)
        job.wait_for(lambda _: "asked" in job.logs())
        summary = workloads.unhappy(job, stall_timeout="1s").summary
    assert 'does not resolve: there is no Service "peers"' in summary
