"""Runs a launcher many times over, each time on a cluster of its own, on all cores."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import json
import multiprocessing
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dist_test
import fake_apiserver
from _dist_test_formats import durations, temporary
from dist_test._cli import explore_folders, explore_git, explore_guard
from dist_test._explore import history, launches, search
from dist_test._fast_forward import command as fast_forward
from dist_test._fast_forward import scheduler, startup
from dist_test._process import children, environment, in_cluster, interrupts
from dist_test._results import text

_LINE_SECONDS = 5
_HEARTBEAT_SECONDS = 30
_OUTPUT_BYTES = 16 << 10
# A run makes headway while the cluster's time passes this much faster than real time.
_LEAST_PACE = 3
# While a command waits for a job with no Python, the cluster skips this much at each look.
_SKIPPED_SECONDS = 600
_LOOK_SECONDS = 0.25
_NEEDS = "explore needs CPython 3.9 or later, run without -E, -I or -S."


class _Spoiled(Exception):
    """Time was skipped in a run, so it does not show what the launcher does."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """What all runs have in common.

    Attributes:
        cluster: Further arguments of `FakeCluster`.
        account: The arguments of its `kubeconfig_for`, if the launcher is not the admin.
        patience: The real seconds after which a run that makes no headway is stopped.
    """

    command: Sequence[str]
    cluster: Mapping[str, Any]
    account: Mapping[str, Any]
    time_limit: float
    patience: float
    allow_network: bool
    allow_writes: bool


@contextlib.contextmanager
def pool(
    setup: Setup, journal: Path, size: int, show: Callable[[str], object]
) -> Iterator[search.Runner]:
    """Yields a runner, which shows its progress. No process outlasts the block, or this one.

    Args:
        journal: Where runs note what they write outside their own folders.
    """
    is_first = True

    def runner(trials: Sequence[search.Trial], title: str) -> list[launches.Launch]:
        nonlocal is_first
        show(f"{title}: {text.counted(len(trials), 'run')}")
        futures = [
            workers.submit(run, setup, journal, trial, may_skip=is_first) for trial in trials
        ]
        is_first = False
        shown, shown_at = 0, time.monotonic()
        while (state := concurrent.futures.wait(futures, interrupts.WAKE_SECONDS)).not_done:
            for future in state.done:
                future.result()  # An error ends the exploration at once.
            pause = _HEARTBEAT_SECONDS if len(state.done) == shown else _LINE_SECONDS
            if time.monotonic() - shown_at > pause:
                shown, shown_at = len(state.done), time.monotonic()
                show(f"{title}: {shown} of {len(trials)} done")
        return [future.result() for future in futures]

    theirs, ours = os.pipe()
    workers = concurrent.futures.ProcessPoolExecutor(
        size, multiprocessing.get_context("fork"), _start_worker, (theirs, ours)
    )
    try:
        with interrupts.postponed():
            workers.submit(int).result()  # They are forked now, before any thread is started.
        yield runner
    finally:
        with interrupts.postponed():
            os.close(ours)
            workers.shutdown()
            os.close(theirs)


def _start_worker(theirs: int, ours: int) -> None:
    def leave_with_the_parent() -> None:
        os.read(theirs, 1)
        os._exit(0)

    os.close(ours)
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # A launcher would inherit SIG_IGN.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=leave_with_the_parent, daemon=True).start()


def run(setup: Setup, journal: Path, trial: search.Trial, *, may_skip: bool) -> launches.Launch:
    """With `may_skip`, a command that has no Python is refused without sitting out its jobs.

    Only its end proves that it has none. If it starts one after all, the run is made anew.
    """
    with contextlib.suppress(_Spoiled):
        return _run(setup, journal, trial, may_skip=may_skip)
    return _run(setup, journal, trial, may_skip=False)


def _run(setup: Setup, journal: Path, trial: search.Trial, *, may_skip: bool) -> launches.Launch:
    with temporary.Folder() as scratch, contextlib.ExitStack() as stack:
        (scenario := scratch / "scenario.json").write_text(json.dumps(trial.scenario, default=str))
        try:
            fake = stack.enter_context(fake_apiserver.FakeCluster(scenario, **setup.cluster))
            kubeconfig = fake.kubeconfig_for(**setup.account) if setup.account else fake.kubeconfig
        except ValueError as error:
            raise dist_test.UsageError(str(error)) from None
        changes, scripted = fake.record(), history.unmatched(fake)
        forwarded = fast_forward.Command(
            scratch / "fast-forward",
            kubeconfig,
            setup.time_limit,
            simulates_network=True,
            hurry_after=trial.hurry_after,
        )
        _prepare_guards(setup, scratch, kubeconfig, journal)
        with _started(setup, scratch, kubeconfig, forwarded) as child:
            ends_within = children.waiter(child)
            skipped = may_skip and _skip_until_python(ends_within, fake, forwarded, setup.patience)
            if skipped and (forwarded.has_started or child.returncode):
                raise _Spoiled
            status = child.returncode if _ends(ends_within, fake, setup.patience) else None
            # Wall time passes as Python shuts down. A script around it may make more requests.
            ended_at = forwarded.ended_at or fake.now().timestamp()
            ended_at = max([ended_at, *(request.time for request in fake.requests[-1:])])
        if status == 0 and not forwarded.has_started:
            raise dist_test.UsageError(
                f"{setup.command[0]} started no Python that could be fast-forwarded. {_NEEDS}"
            )
        fake.advance(history.AFTERMATH)
        ending, detail = _ending(status, forwarded.why_it_was_ended, setup.patience)
        own = functools.partial(_as_the_user_knows_it, scratch)
        return history.read(
            list(changes),
            fake.requests,
            ended_at,
            ending=ending,
            detail=own(detail),
            may_be_counting=scheduler.MAY_BE_COUNTING in detail,
            output=own(_end_of(scratch / "output")),
            unmatched=history.unmatched(fake),
            scripted=scripted,
        )


@contextlib.contextmanager
def _started(
    setup: Setup, scratch: Path, kubeconfig: Path, forwarded: fast_forward.Command
) -> Iterator[subprocess.Popen[bytes]]:
    folder = _working_folder(scratch)
    explore_folders.copy_working_folder(Path.cwd(), scratch / "work", kubeconfig)
    # A path into the working folder, alone or as in --out=PATH, leads into the copy.
    own = re.compile(f"^(-[^=]*=)?{re.escape(str(Path.cwd()))}(?=/|$)")
    program, *arguments = setup.command
    arguments = [own.sub(lambda found: f"{found[1] or ''}{folder}", each) for each in arguments]
    variables = _variables(setup, scratch, kubeconfig, forwarded) | {"PWD": str(folder)}
    with contextlib.ExitStack() as stack:
        group = stack.enter_context(children.process_group())
        try:
            child = subprocess.Popen(
                [program, *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context((scratch / "output").open("wb")),
                stderr=subprocess.STDOUT,
                process_group=group,
            )
        except OSError as error:
            raise dist_test.UsageError(f"cannot run {program}: {error.strerror}") from None
        stack.enter_context(child)
        stack.callback(child.kill)
        yield child


def _working_folder(scratch: Path) -> Path:
    return explore_folders.place_of_copy(Path.cwd(), scratch / "work")


def _prepare_guards(setup: Setup, scratch: Path, kubeconfig: Path, journal: Path) -> None:
    explore_folders.make_home(scratch / "home", kubeconfig)
    began = None if setup.allow_writes else journal.parent
    explore_git.configure(scratch / "home", spare_older_than=began)
    explore_guard.prepare(
        scratch / "guard",
        writes={
            "scratch": str(scratch),
            "copies": [str(_working_folder(scratch)), str(scratch / "home")],
            "journal": str(journal),
            "allow_writes": setup.allow_writes,
        },
        server=json.loads(kubeconfig.read_bytes())["clusters"][0]["cluster"]["server"],
        allow_network=setup.allow_network,
    )


def _variables(
    setup: Setup, scratch: Path, kubeconfig: Path, forwarded: fast_forward.Command
) -> dict[str, str]:
    (scratch / "tmp").mkdir()
    variables = {**os.environ, **environment.pointing_at(kubeconfig, scratch)}
    variables |= dict.fromkeys(explore_git.VARIABLES)
    variables |= forwarded.variables
    variables |= in_cluster.prepare(kubeconfig, scratch / "account", variables)
    variables |= {
        "PYTHONPATH": f"{scratch / 'guard'}{os.pathsep}{variables['PYTHONPATH']}",
        "PYTHONUNBUFFERED": "1",
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
    }
    return {name: value for name, value in variables.items() if value is not None}


def _skip_until_python(
    ends_within: Callable[[float], bool],
    fake: fake_apiserver.FakeCluster,
    forwarded: fast_forward.Command,
    patience: float,
) -> bool:
    """Lets jobs end at once while a command has started no Python. True if time was skipped."""
    has_skipped, deadline = False, time.monotonic() + patience
    while not ends_within(_LOOK_SECONDS) and not forwarded.has_started:
        if time.monotonic() > deadline:
            raise dist_test.UsageError(
                f"the launcher started no Python within {durations.text(patience)}. {_NEEDS} "
                "If it is only slow, raise --run_timeout."
            )
        verbs = [request.verb for request in fake.requests]
        if {"create", "patch"} & {*verbs} and verbs[-1] in launches.READS:
            fake.advance(_SKIPPED_SECONDS)
            has_skipped = True
    return has_skipped


def _ends(
    ends_within: Callable[[float], bool], fake: fake_apiserver.FakeCluster, patience: float
) -> bool:
    """Waits for the command's end, or until the cluster's time has crawled for that long."""
    while True:
        before = fake.now()
        if ends_within(patience):
            return True
        if (fake.now() - before).total_seconds() < patience * _LEAST_PACE:
            return False


def _ending(status: int | None, gave_up: str, patience: float) -> tuple[launches.Ending, str]:
    if gave_up:
        is_endless = "still waits" in gave_up and startup.ALARM_IS_SET not in gave_up
        return "waiting" if is_endless else "unknown", gave_up
    if status is None:
        return "unknown", (
            f"it kept the cluster's time from jumping for {durations.text(patience)}; "
            "if it is only slow, raise --run_timeout"
        )
    return "error" if status else "success", f"exit status {status}"


def _end_of(file: Path) -> str:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - _OUTPUT_BYTES))
        return stream.read().decode(errors="replace")


def _as_the_user_knows_it(scratch: Path, words: str) -> str:
    return words.replace(f"{_working_folder(scratch)}{os.sep}", "")
