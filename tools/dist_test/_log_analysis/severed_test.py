"""A broken plain connection is a victim's error only where another replica's end explains it."""

import math

import pytest

from dist_test._log_analysis import culprit, reader, witnesses


def raised(error, file="/app/train.py"):
    frame = f'  File "{file}", line 9, in <module>\n    f()'
    return f"Traceback (most recent call last):\n{frame}\n{error}\n"


EOF = raised("EOFError", "/usr/lib/python3.11/multiprocessing/connection.py")
RESET = raised("ConnectionResetError: [Errno 104] Connection reset by peer")
PIPE = raised("BrokenPipeError: [Errno 32] Broken pipe")
DOWNLOAD = raised("ConnectionResetError: [Errno 104] reset", "/usr/lib/python3.11/http/client.py")
WORDED = raised("EOFError: peer closed the connection")
HOWTO = raised("RuntimeError: socket connection broken")
DATABASE = raised("OperationalError: server closed the connection", "/a/site-packages/db/io.py")
STORE = raised("RuntimeError: Broken pipe", "/a/site-packages/torch/distributed/rendezvous.py")
TIMEOUT = raised("TimeoutError: timed out")
KEY = raised("KeyError: 'label'")
DISK = raised("OSError: [Errno 28] No space left on device")
KILLED = "failed (exitcode: -9) local_rank: 1 (pid: 9) of binary: python\n"
EXITED = KILLED.replace("-9", "1")
GLOO = raised("RuntimeError: Connection closed by peer [10.0.0.9]:4411")
CAUGHT = GLOO.replace("<module>", "main")
THEN = "During handling of the above exception, another exception occurred:\n" + KEY
METRICS = PIPE.replace("<module>", "report")
RETRIED = raised("Unavailable: 503 Socket closed").replace("<module>", "fetch")
MISSING = raised("FileNotFoundError: last.pt")
STEPS = "step 1 loss 0.5\n" * 2

# Each replica's log, fate and time; and the culprit.
CASES = {
    "a bare exit": ([(EOF, "failed", 0), ("step 3", "failed", 0)], 1),
    "an error in the same second": ([(PIPE, "failed", 0), (KEY, "failed", 0.5)], 1),
    "a slow exit": ([(RESET, "failed", 0), (EOF, "failed", 0), (KEY, "failed", 2)], 2),
    "an early exit with 0": ([(EOF, "failed", 0), ("", "succeeded", 0), (RESET, "failed", 0)], 1),
    "it is caught": ([(EOF.replace("<module>", "main"), "failed", 0), ("", "failed", 0)], 1),
    "its own child is killed": ([(RESET + KILLED, "failed", 0), ("", "failed", 0)], 0),
    "saved logs": ([(RESET, "unknown", math.inf), (KEY, "unknown", math.inf)], 1),
    "the others still run": ([("step 3", "running", 0), (RESET, "failed", 0)], 1),
    "the others lose it": ([(GLOO, "failed", 0), (RESET, "failed", 0)], 1),
    "it goes on alone": ([(PIPE, "failed", 0.5), ("done", "succeeded", 0)], 0),
    "one had long finished": ([(PIPE, "failed", 60), ("", "succeeded", 0), (EOF, "failed", 61)], 0),
    "a later error": ([(RESET, "failed", 0), (KEY, "failed", 5)], 0),
    "a later bare exit": ([(RESET, "failed", 0), (EOF, "failed", 0), ("", "failed", 5)], 0),
    "a quiet saved log": ([(RESET, "unknown", math.inf), ("step 3", "unknown", math.inf)], 0),
    "an error, with no times": ([(log, "unknown", math.inf) for log in (EOF, KEY, EOF)], 1),
    "a kill, with no times": ([(log, "unknown", math.inf) for log in (EOF, KILLED, EOF)], 1),
    "a log that stops first": ([(EOF, "unknown", 3), ("", "unknown", 2), (EOF, "unknown", 3)], 1),
    "a log that goes on": ([(EOF, "unknown", 3), ("", "unknown", 9), (RESET, "unknown", 3)], 0),
    "a log that is done": ([(EOF, "unknown", 9), ("Done", "unknown", 0), (RESET, "unknown", 9)], 0),
    "its handler fails": ([(RESET + THEN, "failed", 0), ("", "failed", 0)], 1),
    "a download's handler fails": ([(DOWNLOAD + THEN, "failed", 0), ("", "failed", 0)], 0),
    "a database's handler fails": ([(DATABASE + THEN, "failed", 0), ("", "failed", 0)], 0),
    "it goes on without its peer": ([(CAUGHT + MISSING, "failed", 0), (KEY, "failed", 0.5)], 1),
    "its peer's log stops": ([(CAUGHT + KEY, "unknown", math.inf), ("", "unknown", math.inf)], 1),
    "its peer left with 0": ([(CAUGHT + KEY, "failed", 3), ("", "succeeded", 0)], 1),
    "only its sibling lost a peer": ([(RESET + GLOO, "failed", 0), (KEY, "failed", 5)], 0),
    "a bug after a harmless error": ([(METRICS + KEY, "failed", 0), ("", "failed", 0)], 0),
    "a bug after a retried call": ([(RETRIED + KEY, "failed", 3), ("", "succeeded", 0)], 0),
    "a bug after a restart": ([(CAUGHT + EXITED + KEY, "failed", 0), ("", "failed", 0)], 0),
    "it trains on": ([(CAUGHT + STEPS + MISSING, "failed", 0), (KEY, "failed", 0.5)], 0),
    "it meets a known fault": ([(CAUGHT + DISK, "failed", 0), ("", "failed", 0)], 0),
    "a sibling complains first": ([(GLOO + KEY, "failed", 0), ("", "failed", 0)], 0),
    "no other has failed": ([(CAUGHT + KEY, "failed", 0), (GLOO, "failed", 0)], 0),
    "in its own words": ([(WORDED, "failed", 0), ("bad shard", "failed", 0)], 1),
    "in other words": ([(HOWTO, "failed", 0), ("", "succeeded", 0), (HOWTO, "failed", 0)], 1),
    "an older store": ([(STORE, "failed", 0), (KEY, "failed", 0.5)], 1),
    "a database": ([(DATABASE, "failed", 0), ("step 3", "failed", 0)], 0),
    "a hang": ([(TIMEOUT, "failed", 3), ("step 3", "running", 0), (RESET, "failed", 3)], 1),
    "no hang": ([(TIMEOUT, "failed", 3), ("step 9", "running", 8), (TIMEOUT, "failed", 3)], 0),
    "chance words": (
        [(raised("ValueError: broken: connection table"), "failed", 0), ("", "failed", 0)],
        0,
    ),
    "a lone timeout": ([(TIMEOUT, "failed", 3), ("step 3", "running", 0)], 0),
    "a download": ([(DOWNLOAD, "failed", 0), ("step 3", "failed", 0)], 0),
    "a cut file": ([(raised("EOFError: Ran out of input"), "failed", 0), ("", "failed", 0)], 0),
}


@pytest.mark.parametrize("name", CASES)
def test_who_is_named(name):
    replicas, index = CASES[name]
    found = culprit.find(
        [
            witnesses.Witness(name=str(number), fate=fate, at=at, log=reader.read_text(log))
            for number, (log, fate, at) in enumerate(replicas)
        ]
    )
    assert found.culprit.name == str(index)


@pytest.mark.parametrize("fate", ["failed", "running", "unknown"])
@pytest.mark.parametrize("log", [RESET, TIMEOUT])
def test_an_error_well_after_several_broken_connections_names_no_one(log, fate):
    replicas = [(KEY, fate, 5), (log, "failed", 0.5), (log, "failed", 0)]
    found = culprit.find(
        [
            witnesses.Witness(name=str(number), fate=fate, at=at, log=reader.read_text(log))
            for number, (log, fate, at) in enumerate(replicas)
        ]
    )
    assert (found.culprit, found.teller.name) == (None, "2")
    assert sorted(each.name for each in found.suspects) == ["0", "1", "2"]


def test_a_quiet_log_among_broken_connections_with_no_times_names_no_one():
    found = culprit.find(
        [
            witnesses.Witness(name=str(number), fate="unknown", log=reader.read_text(each))
            for number, each in enumerate([RESET, "step 3", RESET])
        ]
    )
    assert (found.culprit, found.teller.name, len(found.suspects)) == (None, "0", 3)


def test_a_replica_that_its_peers_name_keeps_its_own_error():
    barrier = (
        "DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::76::0.\n"
        "# of tasks that reached the barrier: 1/2.\nThe first task at the barrier: 0.\n"
    )
    found = culprit.find(
        [
            witnesses.Witness(name=str(n), fate="failed", at=0, order=-n, log=reader.read_text(log))
            for n, log in enumerate([RESET, barrier])
        ]
    )
    assert (found.culprit.name, found.account) == ("0", "")
    assert found.error.text.startswith("ConnectionResetError")
