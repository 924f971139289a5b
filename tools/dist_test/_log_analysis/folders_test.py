"""Real logs of PyTorch and JAX jobs with a planted fault, and folders as people save them."""

import gzip
import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dist_test
from dist_test._log_analysis import folders

LOGS = Path(__file__).parent / "testdata"
KEY_ERROR = "KeyError: 'labels'"
NO_ERROR = "end with no error"
# The culprit, its rank, and what the summary or a warning must say.
TRUTH = {
    "cm-script": ("", None, "ddp-0.ddp does not resolve"),
    "cudaoom": ("worker-0", 1, "CUDA out of memory"),
    "early": ("worker-0", None, "went away"),
    "elastic": ("", None, "In the first attempt, worker-1 went away"),
    "eth0": ("", None, "same error.*Unable to find address for: eth0"),
    "exc": ("worker-1", 2, KEY_ERROR),
    "exc_finally": ("worker-0", 1, KEY_ERROR),
    "hostname": ("", None, "same error.*invalid int value"),
    "jax-exc": ("worker-1", None, "ValueError: bad batch shape"),
    "localhost": ("", None, NO_ERROR),
    "module": ("worker-0", None, "No module named 'flash_attn'"),
    "nan": ("", None, "not a number: step 25 loss nan"),
    "nccl": ("", None, "same error.*NCCL built in"),
    "nproc-master": ("worker-0", 3, KEY_ERROR),
    "nproc2": ("worker-0", 3, KEY_ERROR),
    "nproc2b": ("worker-0", 3, "CUDA out of memory"),
    "nproc2c": ("worker-0", 3, KEY_ERROR),
    "nproc4": ("worker-0", 4, "CUDA out of memory"),
    "port": ("worker-0", None, "could not reach master-0"),
    "s3": ("worker-0", 1, "ConnectionResetError"),
    "shm": ("worker-0", 1, "Bus error"),
    "skip": ("", None, "cannot tell"),
    "slow": ("", None, NO_ERROR),
    "stall": ("worker-0", None, "fell behind"),
    "stall-long": ("", None, NO_ERROR),
    "standalone": ("", None, NO_ERROR),
    "tee": ("worker-0", 1, KEY_ERROR),
    "worldsize": ("", None, "waited for 3 ranks and has 2"),
}


@pytest.mark.parametrize("name", sorted(folder.name for folder in LOGS.iterdir()))
def test_real_logs_get_their_truth(name):
    culprit, rank, words = TRUTH[name]
    found = folders.diagnose(LOGS / name)
    assert (found.culprit, found.first_failure.rank if culprit else None) == (culprit, rank)
    assert re.search(words, " ".join([found.summary, *found.warnings]), re.DOTALL)


def prefixed(prefix):
    return lambda data: b"".join(prefix + line for line in data.splitlines(keepends=True))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("{}.out", bytes),
        ("{}.txt", lambda data: data.replace(b"\n", b"\r\n")),
        ("{}", lambda data: data.decode().encode("utf-16")),
        ("{}.log", lambda data: b"\xff\x00\n" + data.rstrip()),
        ("{}.log.gz", gzip.compress),
        ("{}/pytorch.0.log", prefixed(b"2026-01-05T10:20:00.123456789Z ")),
        ("{}/stderr.log", prefixed(b"\x1b[31m[default0]:")),
    ],
)
def test_a_log_as_it_was_saved_gives_the_same(tmp_path, name, change):
    for file in (LOGS / "nproc2b").iterdir():
        saved = tmp_path / name.format(file.name.removesuffix(".0.log"))
        saved.parent.mkdir(exist_ok=True)
        saved.write_bytes(change(file.read_bytes()))
    assert (
        folders.diagnose(tmp_path).first_failure == folders.diagnose(LOGS / "nproc2b").first_failure
    )


def test_the_excerpt_is_the_users_traceback():
    excerpt = folders.diagnose(LOGS / "nproc2").log_tail.splitlines()
    assert (excerpt[0], excerpt[-1]) == ("Traceback (most recent call last):", KEY_ERROR)
    assert 'File "/app/train.py"' in excerpt[1]


def test_what_holds_no_logs_is_refused(tmp_path):
    with pytest.raises(dist_test.UsageError, match="no folder with logs"):
        folders.diagnose(tmp_path / "absent")
    shutil.copy(LOGS / "exc" / "worker-1.0.log", tmp_path / "a.log.gz")
    with pytest.raises(dist_test.UsageError, match=r"cannot read .*a\.log\.gz"):
        folders.diagnose(tmp_path)


@pytest.mark.parametrize(
    ("master", "worker", "culprit"),
    [
        ("train.0.log", "train.1.log", "train.1"),
        ("10.0.0.1.log", "10.0.0.2.log", "10.0.0.2"),
        ("worker-0.log", "worker-1.txt", "worker-1"),
        ("attempt_0/0/stderr.log", "attempt_0/1/stderr.log", "1"),
    ],
)
def test_replicas_are_told_from_attempts_and_other_files(tmp_path, master, worker, culprit):
    for name, source in ((master, "master-0.0.log"), (worker, "worker-0.0.log")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(LOGS / "stall" / source, tmp_path / name)
    (tmp_path / "nvidia-smi.log").write_text("GPU 0: idle")
    assert folders.diagnose(tmp_path).culprit == culprit


# As kubectl 1.34 and stern 1.34 write them: a notice, and then the prefix of each line.
COLLECTORS = {
    "kubectl": ('Defaulted container "main" out of: main, init (init)', "[pod/{}/main] "),
    "stern": ("+ {} \u203a main", "{} main "),
    "stern -A -t": ("+ ml-1 {} \u203a main", "ml-1 {} main 2027-01-02T19:03:05.791310000Z "),
    "stern in colour": ("", "\x1b[95m{}\x1b[0m \x1b[35mmain\x1b[0m 01-02 19:03:05 "),
    "compose": ("Attaching to {0}\n{0} exited with code 1", "{}  | "),
}


@pytest.mark.parametrize("collector", COLLECTORS)
@pytest.mark.parametrize("name", ["stall", "early", "jax-exc", "nproc2b", "eth0"])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_a_merged_log_gives_what_its_pods_do(tmp_path, name, collector, is_interleaved):
    notice, prefix = COLLECTORS[collector]
    logs = []
    for file in sorted((LOGS / name).iterdir()):
        pod = file.name.removesuffix(".0.log")
        text = prefixed(prefix.format(pod).encode())(file.read_bytes().rstrip() + b"\n")
        logs.append([f"{notice.format(pod)}\n".encode(), *text.splitlines(keepends=True)])
    turns = itertools.zip_longest(*logs, fillvalue=b"") if is_interleaved else logs
    (tmp_path / "all.log").write_bytes(b"".join(itertools.chain(*turns)))
    found, apart = folders.diagnose(tmp_path), folders.diagnose(LOGS / name)
    assert found.summary.partition("failed:")[2] == apart.summary.partition("failed:")[2] != ""


@pytest.mark.parametrize("names", [("master", "worker"), ("master", "worker-1"), ("a-1", "gpu_b")])
@pytest.mark.parametrize("name", ["stall", "nproc2b"])
def test_composes_containers_need_no_numbers(tmp_path, name, names):
    files = sorted((LOGS / name).iterdir())
    with (tmp_path / "run1.log").open("wb") as merged:
        for container, file in zip(names, files, strict=True):
            merged.write(prefixed(f"{container:9} | ".encode())(file.read_bytes().rstrip() + b"\n"))
    assert folders.diagnose(tmp_path).culprit == names[1]


def test_sterns_json_is_read_too(tmp_path):
    with (tmp_path / "all.log").open("w") as merged:
        for file in (LOGS / "nproc2b").iterdir():
            source = {"podName": file.name.removesuffix(".0.log"), "containerName": "main"}
            for line in file.read_text().splitlines():
                print(json.dumps({"message": line, **source}), file=merged)
    found, apart = folders.diagnose(tmp_path), folders.diagnose(LOGS / "nproc2b")
    assert found.first_failure == apart.first_failure


def diagnose(folder, **logs):
    for name, text in logs.items():
        (folder / f"{name.replace('_', '-')}.log").write_text(text)
    return folders.diagnose(folder)


def raised(error, prefix=""):
    texts = ("Traceback (most recent call last):", '  File "t.py", line 1, in <module>', error)
    return "".join(f"{prefix}{text}\n" for text in texts)


STEPS = "".join(f"step {n} loss 0.5\n" for n in range(50))
LOST = raised("RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.7]:4411")


@pytest.mark.parametrize(
    "prefixes",
    [
        (b"worker-0 ", b"worker-0 "),
        (b"fold-1 | ", b"fold-2 | "),
        (b"INFO     | ", b"DEBUG    | "),
        (b"train  | ", b"eval   | "),
    ],
)
def test_a_programs_own_prefix_is_no_collectors(tmp_path, prefixes):
    before, after = (prefixed(each)(STEPS.encode()).decode() for each in prefixes)
    assert NO_ERROR in diagnose(tmp_path, worker_0=before + raised(KEY_ERROR) + after).summary


def test_a_programs_own_words_do_not_split_a_replicas_file(tmp_path):
    log = "train  | step 1\neval   | step 1\n"
    found = diagnose(tmp_path, worker_0=log, worker_1=log)
    assert [each.name for each in found.replicas] == ["worker-0", "worker-1"]


@pytest.mark.parametrize(
    ("main", "other"),
    [
        ("{}/pytorch.log", "{}/s3-sync.log"),
        ("{}_pytorch.log", "{}_fluent-bit.log"),
        ("{}.log", "describe-{}.txt"),
    ],
)
def test_a_pods_other_files_are_no_suspects(tmp_path, main, other):
    for file in (LOGS / "stall").iterdir():
        pod = file.name.removesuffix(".0.log")
        (tmp_path / main.format(pod)).parent.mkdir(exist_ok=True)
        shutil.copy(file, tmp_path / main.format(pod))
        (tmp_path / other.format(pod)).write_text("ready")
    assert folders.diagnose(tmp_path).culprit == main.format("worker-0").removesuffix(".log")


@pytest.mark.parametrize(
    ("ending", "culprit"),
    [(raised(KEY_ERROR), "worker-0-train"), ("done", ""), ("", "worker-0-other")],
)
def test_a_sidecars_error_counts_only_if_the_main_log_does_not_tell(tmp_path, ending, culprit):
    found = diagnose(tmp_path, worker_0_other=raised("OSError: x"), worker_0_train=STEPS + ending)
    assert found.culprit == culprit
    assert found.warnings == ("worker-0-other may have survived this: OSError: x",) * bool(ending)


@pytest.mark.parametrize(("name", "culprit"), [("tensorboard_1", ""), ("llm_2", "llm-2")])
def test_a_service_that_does_not_train_is_no_suspect(tmp_path, name, culprit):
    assert diagnose(tmp_path, llm_0=LOST, llm_1=LOST, **{name: "started"}).culprit == culprit


@pytest.mark.parametrize(
    ("master", "worker", "culprit"),
    [
        ("2026-03-04T10:11:40.002000000Z ", "2026-03-04T10:01:40.002000000Z ", "worker-0"),
        ("2026-03-04T10:11:40Z ", "2026-03-04T11:01:40+01:00 ", "worker-0"),
        ("2026-03-04T10:01:40Z ", "2026-03-04T10:11:40Z ", "master-0"),
        ("", "2026-03-04T10:11:40Z ", "master-0"),
    ],
)
def test_the_earliest_error_is_the_culprits(tmp_path, master, worker, culprit):
    later = f"{worker and '2026-03-04T12:00:00Z '}closing\n"
    found = diagnose(
        tmp_path,
        master_0=raised("FileNotFoundError: rank1.pt", master),
        worker_0=raised("OSError: [Errno 28] No space left on device", worker) + later,
    )
    assert found.culprit == culprit
    assert ("worker-0 may have failed first" in " ".join(found.warnings)) == (not master)


@pytest.mark.parametrize(("end", "verdict"), [("Training complete", "unfinished"), ("", "failed")])
def test_a_silent_rank_got_over_its_crash_if_the_job_then_finished(tmp_path, end, verdict):
    report = "\nfailed (exitcode: 1) local_rank: 0 (pid: 7) of binary: python\n"
    master = LOST + report + "step 1 loss 0.5\n" * 3 + end
    found = diagnose(tmp_path, master_0=master, worker_0=raised(KEY_ERROR) + report)
    (warning,) = found.warnings
    assert (found.verdict, KEY_ERROR in warning) == (verdict, bool(end))


def test_a_kill_that_torchrun_reports_late_still_comes_first(tmp_path):
    report = "2026-03-04T10:00:31Z failed (exitcode: -9) local_rank: 0 (pid: 7) of binary: python"
    master = raised("FileNotFoundError: rank1.pt", "2026-03-04T10:00:02Z ")
    assert diagnose(tmp_path, master_0=master, worker_0=report).culprit == "worker-0"


def test_with_no_times_a_timeout_is_taken_for_the_later(tmp_path):
    master = raised("TimeoutError: waited 600 s for rank1.done")
    assert diagnose(tmp_path, master_0=master, worker_0=raised(KEY_ERROR)).culprit == "worker-0"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (raised(KEY_ERROR) + "Saving at step 9\nSaved checkpoint for step 9\n", KEY_ERROR),
        (raised(KEY_ERROR, "2026-03-04 10:05:01,100 - train - ERROR - "), KEY_ERROR),
        ("Received 15 death signal, shutting down workers", "was told to stop, and"),
        ("10:05:01.100 | ERROR | shard 17 is corrupt", "went away, and"),
        ("", "went away and reported no error"),
    ],
)
def test_how_a_replica_went_is_told_as_its_log_has_it(tmp_path, ending, words):
    found = diagnose(tmp_path, master_0=LOST, worker_0=STEPS + ending)
    assert (found.culprit, words in found.summary) == ("worker-0", True)


@pytest.mark.parametrize(("handler", "culprit"), [("raise", "worker-0"), ("print_exc()", "")])
def test_steps_that_were_flushed_after_the_traceback_are_no_survival(tmp_path, handler, culprit):
    (tmp_path / "train.py").write_text(
        f"from traceback import print_exc\nprint({STEPS!r})\n"
        f"try:\n  {{}}['labels']\nexcept KeyError:\n  {handler}\n"
    )
    with (tmp_path / "worker-0.log").open("w") as log:
        command = [sys.executable, "-E", "-m", "train"]
        subprocess.run(command, cwd=tmp_path, stdout=log, stderr=log, check=False)
    assert folders.diagnose(tmp_path).culprit == culprit


@pytest.mark.parametrize(
    "text",
    [
        'Error from server (NotFound): pods "train-worker-0" not found\n',
        'error: error from server (NotFound): pods "train-worker-0" not found in namespace "ml"\n',
        'Defaulted container "a" out of: a, b\nunable to retrieve container logs for containerd://1',
    ],
)
def test_a_log_that_kubectl_could_not_get_is_not_taken_for_silence(tmp_path, text):
    timeout = raised("RuntimeError: Timed out waiting 15000ms for recv operation to complete")
    found = diagnose(tmp_path, master_0=timeout, worker_0=text)
    assert (found.culprit, found.suspects) == ("", ("worker-0",))
    assert found.warnings == (
        f"kubectl could not get the log of worker-0: {text.splitlines()[-1]}",
    )


def test_later_jobs_in_a_shared_folder_are_left_out(tmp_path):
    (other := tmp_path / "others/b/worker-0").mkdir(parents=True)
    (other / "main.0.log").write_text(raised(KEY_ERROR))
    found = diagnose(tmp_path, worker_0=STEPS)
    assert (found.culprit, "are other jobs'" in found.warnings[0]) == ("", True)
    assert folders.diagnose(other.parent).culprit == "worker-0"


def grep(pattern, file, prefix=""):
    kept = (each for each in enumerate(file.read_text().split("\n")) if re.search(pattern, each[1]))
    return "".join(f"{prefix.format(file.name, number)}{line}\n" for number, line in kept)


@pytest.mark.parametrize("pattern", ["exitcode", "(?i)failed", "failed|error_file", "failed|Root"])
def test_any_line_of_torchruns_closing_report_rules_out_a_restart(tmp_path, pattern):
    found = diagnose(tmp_path, worker_1=grep(pattern, LOGS / "exc/worker-1.0.log") + STEPS)
    (warning,) = found.warnings
    assert "its script went on after torchrun failed" in warning


def test_a_filtered_report_is_no_second_crash(tmp_path):
    crashed = grep("rank2|exitcode", LOGS / "exc/worker-1.0.log")
    master = LOST + "failed (exitcode: 1) local_rank: 0 (pid: 7)\n" + STEPS + LOST
    found = diagnose(tmp_path, master_0=master, worker_0=crashed, worker_1=raised("OSError: x"))
    assert found.first_failure.error == KEY_ERROR


@pytest.mark.parametrize("prefix", ["{}:", "{}:{}:", "./logs/{}-{}-"])
@pytest.mark.parametrize("name", ["exc", "nproc2b"])
def test_what_grep_took_from_several_files_is_read_file_by_file(tmp_path, name, prefix):
    files = sorted((LOGS / name).iterdir())
    found = diagnose(tmp_path, all="--\n".join(grep("Error|failed|step", f, prefix) for f in files))
    assert (found.culprit, found.warnings) == (TRUTH[name][0], ())


def test_greps_order_of_files_does_not_put_steps_after_an_error(tmp_path):
    errors, output = prefixed(b"a-1.err:"), prefixed(b"a-1.out:")
    log = errors(raised(KEY_ERROR).encode()) + output(STEPS.encode())
    assert diagnose(tmp_path, all=log.decode()).culprit == "a-1"


CANCELLED = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-05T10:20:00 ***\n"
SRUN = "srun: error: {}\n"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (SRUN.format("n2: task 2: Exited with exit code 3"), "(rank 2) on n2 had a process that"),
        (SRUN.format("n2: task 3: Aborted (core dumped)"), "(rank 3) on n2 had a process that"),
        (SRUN.format("n2: tasks 2-3,5: Killed"), "7 on n2 had a process that was killed"),
        ("pdsh@n1: n2: ssh exited with exit code 255", "on n2 had a process that exited"),
        (CANCELLED.replace("00 ***", "00 DUE TO NODE FAILURE, SEE LOG ***"), "from outside"),
    ],
)
def test_a_failure_that_only_slurm_or_pdsh_tells_of_is_one(tmp_path, ending, words):
    assert words in diagnose(tmp_path, slurm_7=STEPS + ending).summary


def test_a_task_that_is_a_torchrun_is_not_taken_for_a_rank(tmp_path):
    lost = (LOGS / "exc/worker-0.0.log").read_text()
    found = diagnose(tmp_path, slurm_7=lost + SRUN.format("n1: task 0: Exited with exit code 1"))
    assert (found.cause, found.culprit) == ("lost_peer", "")


LIGHTNING = (
    "[rank: {}] Child process with PID 71 terminated with code 1. Forcefully terminating all "
    "other processes to avoid zombies\nrun.sh: line 3:    12 Killed    python train.py\n"
)


def test_lightnings_kill_of_itself_does_not_make_a_victim_the_culprit(tmp_path):
    lost = prefixed(b"[rank1]: ")(LOST.encode()).decode() + LIGHTNING.format(1)
    own = raised(KEY_ERROR, "[rank3]: ") + LIGHTNING.format(3)
    found = diagnose(tmp_path, worker_0=lost, worker_1=own)
    assert "worker-1 (rank 3) raised an error" in found.summary


def test_a_task_that_srun_kills_after_a_failure_is_not_the_culprit(tmp_path):
    log = raised(KEY_ERROR, "2: ") + SRUN.format("n2: task 2: Exited with exit code 1")
    found = diagnose(tmp_path, slurm_7=log + CANCELLED + SRUN.format("n1: task 0: Killed"))
    assert "(rank 2) on n2 raised an error" in found.summary


def test_the_tasks_that_srun_stops_are_not_quoted_as_the_culprits_error(tmp_path):
    ends = ("n2: task 2: Exited with exit code 3", "n1: tasks 0-1: Terminated")
    found = diagnose(tmp_path, slurm_7="".join(map(SRUN.format, ends)))
    assert found.summary.endswith("on n2 had a process that exited with code 3.")
