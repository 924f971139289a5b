from traceback import format_exception_only

import hypothesis
import pytest
from hypothesis import strategies

from dist_test._log_analysis import reader, signatures
from test_support import properties

LOST = "RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.7]:4411"
STEPS = "".join(f"step {n} loss 0.5\n" for n in range(5))
DIRECT = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def traceback(last, prefix="", function="<module>"):
    lines = ["Traceback (most recent call last):", f'  File "t.py", line 1, in {function}', last]
    return "".join(f"{prefix}{line}\n" for line in lines)


def box(*entries):
    return "".join(
        f"  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: {70 + rank})\n"
        for rank, code in entries
    )


@pytest.mark.parametrize("signature", signatures.table(), ids=lambda each: each.sample[:60])
def test_a_signature_is_the_first_to_match_its_sample(signature):
    assert signatures.match(signature.sample).signature is signature
    assert signatures.finder().search(f"[rank3]: {signature.sample}\n".encode())


@pytest.mark.parametrize(
    ("log", "own"),
    [
        (traceback("KeyError: 'a'") + "closing\n" * 5000, "KeyError: 'a'"),
        (traceback("KeyError: 'a'") + "wandb: loss 1\n" * 9, "KeyError: 'a'"),
        (traceback("KeyError: 'a'", "[rank1]: ") + STEPS, "KeyError: 'a'"),
        (traceback("KeyError: 'a'") + DURING + traceback(LOST), "KeyError: 'a'"),
        (traceback("KeyError: 'a'") + DURING + traceback("Exception: b"), "Exception: b"),
        (
            traceback("OSError: a") + DIRECT + traceback("Exception: b"),
            "Exception: b; from OSError: a",
        ),
        (traceback(LOST) + traceback("lib.errors.Stop: halt"), "lib.errors.Stop: halt"),
        (" 45%|####   | 9/20 [3it/s]" + traceback("KeyError: 'a'", "[rank1]: "), "KeyError: 'a'"),
        (traceback("KeyError: 'a'") + STEPS, None),
        (traceback("KeyError: 'a'", function="load") + traceback(LOST), None),
        (traceback(LOST) + DIRECT + traceback("RuntimeError: the step failed"), None),
        (traceback("KeyError: 'a'", "[rank1]: ") + box((1, 1)) + "=====\n" + STEPS, None),
        ("WARNING: CUDA out of memory, skipping this batch\n", None),
    ],
)
def test_only_an_error_that_ended_a_process_is_its_own(log, own):
    found = reader.read_text(log).own
    assert (found and found.text) == own


@pytest.mark.parametrize(
    ("prefix", "rank", "host"),
    [
        ("[1,3]<stderr>:", 3, ""),
        ("[3]<stderr>:", 3, ""),
        (" 3: ", 3, ""),
        ("train-worker-1: [rank3]: ", 3, "train-worker-1"),
        ("\x1b[36m(RayTrainWorker pid=7, ip=10.0.0.7)\x1b[0m ", None, "10.0.0.7"),
        ("[pod/train-1/main] ", None, "train-1"),
    ],
)
def test_interleaved_ranks_are_told_apart(prefix, rank, host):
    logs = traceback(LOST, "[rank0]: "), traceback("KeyError: 'a'", prefix)
    pairs = zip(*(log.splitlines(keepends=True) for log in logs), strict=True)
    found = reader.read_text("".join(first + second for first, second in pairs))
    assert (found.own.rank, found.own.host) == (rank, host)
    assert found.own.traceback == traceback("KeyError: 'a'").strip()
    assert [each.rank for each in found.suffered] == [0]


@pytest.mark.parametrize(
    ("log", "exit_"),
    [
        (traceback(LOST, "[rank0]: ") + box((1, -9), (0, 1)), (1, "was killed by SIGKILL")),
        (traceback(LOST, "[rank0]: ") + box((1, 3), (0, 1)), (1, "exited with code 3")),
        ("Sending process 71 closing signal\n" + traceback(LOST) + box((1, -9), (0, 1)), None),
        (traceback(LOST, "[rank0]: ") + box((0, -11)), None),
        ("['t.py', '--local_rank=1'] exits with return code = -9", (None, "was killed by SIGKILL")),
    ],
)
def test_a_child_is_to_blame_only_for_an_end_that_nothing_explains(log, exit_):
    found = reader.read_text(log).child_exit
    assert (found and (found.rank, str(found))) == exit_


def test_a_long_message_is_cut_around_its_cause():
    text = reader.read_text(traceback(f"RuntimeError: {'a ' * 400}CUDA out of memory {'b ' * 400}"))
    assert "CUDA out of memory" in text.own.text
    assert len(text.own.text) < 320


def test_an_endless_line_hides_nothing():
    blocks = [b"Error" * 200_000] * 8 + [b"\n" + traceback("KeyError: 'a'").encode()]
    assert reader.read(blocks).own.text == "KeyError: 'a'"


SAMPLES = [each.sample for each in signatures.table()]
PIECES = [*SAMPLES, traceback(LOST), traceback("E: x", "[rank1]: "), DIRECT, STEPS, box((1, 1))]


@properties.seeded(200)
@hypothesis.given(strategies.lists(strategies.sampled_from(PIECES)), strategies.integers(1, 500))
def test_the_blocks_in_which_a_log_comes_change_no_error(pieces, size):
    data = "\n".join(pieces).encode()
    whole = reader.read([data])
    cut = reader.read(data[at : at + size] for at in range(0, len(data), size))
    assert (cut.own, cut.suffered, cut.child_exit) == (whole.own, whole.suffered, whole.child_exit)


@pytest.mark.parametrize(
    "log",
    [
        "[rank0]: Exception ignored in: <function f>\n" + traceback("OSError: a", "[rank0]: "),
        "Exception in thread NetStatThr:\n" + traceback("OSError: a", function="_bootstrap_inner"),
        traceback(
            "OSError: [Errno 16] Device or resource busy: '.nfs01'", function="_run_finalizers"
        ),
        traceback("OSError: a") + "[rank1]: Watchdog caught collective operation timeout\n",
        "sample 3:\nKeyError: 'x'\n",
    ],
)
def test_a_harmless_exception_is_only_doubtful(log):
    found = reader.read_text(log)
    assert (found.own, bool(found.doubtful)) == (None, True)


def bar(label, count, total=9):
    return f"\r{label}:  11%|#   | {count}/{total} [00:01<00:08,  1.37it/s]"


@pytest.mark.parametrize(
    ("after", "is_fatal"),
    [
        (bar("epochs", 0, 3) + "\n" + bar("train", 6), True),
        (bar("epochs", 1) + bar("train", 6) + bar("eval", 2), True),
        (bar("train", 6) * 5, True),
        (bar("train", 0) + bar("train", 9), False),
    ],
)
def test_a_progress_bar_shows_survival_only_if_it_moves(after, is_fatal):
    found = reader.read_text(bar("train", 5) + "\n" + traceback("KeyError: 'a'") + after)
    assert bool(found.own) == is_fatal


COLOURED = "\x1b[36m{}\x1b[0m=\x1b[35m{}\x1b[0m\n"


@pytest.mark.parametrize(
    "step",
    [
        bar("train", "{}").replace("it/s", "s/it"),
        bar("train", "{}").replace("it/s", "batch/s"),
        COLOURED.format("step", "{}"),
        "global_step={} reward=3\n",
    ],
)
def test_steps_in_any_usual_form_show_survival(step):
    log = traceback("ImportError: a") + "".join(map(step.format, range(5)))
    assert reader.read_text(log).own is None


def test_a_loss_in_colours_is_read():
    assert reader.read_text(COLOURED.format("loss", "nan")).nan == "loss=nan"


@pytest.mark.parametrize(
    ("log", "has_diverged"),
    [
        ("step: 10  loss:     nan  memory: 1GiB", True),
        ("{'loss': Array(nan, dtype=float32)}", True),
        ("{'loss': np.float32(nan)}", True),
        ("loss: tf.Tensor([inf], shape=(1,))", True),
        ('{"loss": Infinity}', True),
        ("loss/train: nan", True),
        ("loss nan\nbest loss 0.3", True),
        ("loss nan\nloss_scale: 1.0", True),
        ("loss 0.3\nbest_val_loss inf", False),
        ("loss nan\nloss:     np.float32(0.3)", False),
        ("loss 0.3 val_loss nan", False),
        ("Loss: nan(2.31)", True),
        ("Loss: 0.52(nan)", False),
    ],
)
def test_the_last_loss_is_read_in_any_usual_form(log, has_diverged):
    assert bool(reader.read_text(log).nan) == has_diverged


@pytest.mark.parametrize(
    ("frames", "is_fatal"),
    [
        ('> File "t.py", line 9, in <module>\n    main()\n\n  File "t.py", line 2, in main', True),
        ('  File "t.py", line 9, in <module>\n    load()\n\n> File "t.py", line 2, in load', False),
    ],
)
def test_logurus_traceback_begins_where_it_was_caught(frames, is_fatal):
    found = reader.read_text(f"Traceback (most recent call last):\n\n{frames}\n\nKeyError: 'a'")
    assert bool(found.own) == is_fatal


@pytest.mark.parametrize(("function", "is_fatal"), [("<module>", True), ("load", False)])
def test_a_member_of_an_exception_group_is_as_fatal_as_the_group(function, is_fatal):
    found = reader.read_text(
        "  + Exception Group Traceback (most recent call last):\n"
        f'  |   File "t.py", line 9, in {function}\n'
        "  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)\n"
        "  +-+---------------- 1 ----------------\n" + traceback("KeyError: 'a'", "    | ", "fetch")
    )
    assert (bool(found.own), (found.own or found.doubtful).text) == (is_fatal, "KeyError: 'a'")


def test_each_host_of_a_shared_log_has_its_own_exit():
    end = "%s: [ERROR] ['t.py'] exits with return code = %d\n"
    log = end % ("gpu-b", -9) + traceback(LOST, "gpu-a: [rank0]: ") + end % ("gpu-a", 1)
    found = reader.read_text(log).child_exit
    assert (found.host, found.signal) == ("gpu-b", "KILL")


@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
def test_a_message_that_ends_in_a_colon_keeps_the_lines_below_it(prefix):
    head = "RuntimeError: Error(s) in loading state_dict for Net:"
    details = ['Missing key(s): "weight".', *(f"size mismatch for layer {n}" for n in range(99))]
    below = "".join(f"{prefix}\t{each}\n" for each in details)
    found = reader.read_text(traceback(head, prefix) + below).own
    assert found.text == f"{head} {details[0]}"
    assert found.traceback.split("\n")[2:] == [head, *(f"  {each}" for each in details[:8])]


@pytest.mark.parametrize(
    "message", ["\nT5 needs a library.\nSee the site.", "\n\n  T5 needs a library."]
)
def test_a_message_that_begins_with_a_line_break_is_quoted(message):
    (printed,) = format_exception_only(ValueError(message))
    assert reader.read_text(traceback(printed)).own.text == "ValueError: T5 needs a library."


@pytest.mark.parametrize(
    ("last", "after"),
    [
        ("KeyError: 'a'", "  closing"),
        ("AssertionError", "  closing"),
        ("OSError: these failed:", "closing\n  files"),
    ],
)
def test_other_lines_are_no_part_of_a_message(last, after):
    assert reader.read_text(traceback(last) + after).own.traceback.endswith(last)


def test_torchruns_report_does_not_push_a_ranks_last_lines_out_of_the_tail():
    own = "shard 3 is empty, giving up\n"
    siblings = "".join(traceback(LOST, f"[rank{rank}]: ") for rank in range(1, 12))
    verdict = "failed (exitcode: 1) local_rank: 0 (pid: 70) of binary: python\n"
    report = traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
    report += "=====\nt.py FAILED\n" + box(*((rank, 1) for rank in range(12))) + "=====\n"
    found = reader.read_text(own + siblings + verdict + report + "bye")
    assert found.tail == own + verdict + "bye"
    # Where every rank is a victim, their tracebacks are all that there is to see.
    victim = traceback(LOST, "[rank0]: ")
    assert reader.read_text(siblings + victim + report).tail.endswith(victim.strip())
