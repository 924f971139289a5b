"""Runs a test that has the marker `explore` under every fault, each time with new fixtures."""

import contextlib
import dataclasses
import json
import os
import shlex
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import pytest

import dist_test
from _dist_test_formats import durations, errors, temporary
from dist_test._explore import faults, findings, history, launches, rules, search
from dist_test._fast_forward import scheduler
from dist_test._fixtures import option_files
from dist_test._results import credentials
from dist_test._values import Object

TIME_LIMIT = durations.parse(search.DEFAULT_TIME_LIMIT)

# The marker's arguments. Each count has its least value.
_COUNTS = {"fault_times": 1, "pairs": 0, "seed": 0}
_ARGUMENTS = ("rules", "skip_rules", "detached", "faults", "skip_faults", "replay", *_COUNTS)


@dataclasses.dataclass
class Run:
    """One run of the test. The fixtures set themselves up for it, and fill in the rest.

    Attributes:
        gave_up: When the time limit was reached, and where the test was waiting.
    """

    scenario: Path
    hurry_after: float | None
    fake: Any = None
    changes: Sequence[Any] = ()
    scripted: tuple[str, ...] = ()
    gave_up: tuple[float, str] | None = None

    def begin(self, fake: Any) -> None:
        self.fake, self.changes, self.scripted = fake, fake.record(), history.unmatched(fake)


RUN = pytest.StashKey[Run]()


class _Abandoned(Exception):
    """The test cannot be explored. Its own run, which follows, is likely to show why."""


def explore(item: pytest.Item, scenario: object, check: Callable[[Path], object]) -> str:
    """Returns the reason for the test to fail, if there is one.

    Args:
        scenario: That of the marker `fake_cluster`.
        check: Raises FormatError unless a scenario file is valid.
    """

    def read(path: Path) -> Object:
        check(path)
        return faults.read(path)

    def runner(trials: Sequence[search.Trial], _title: str) -> Iterator[launches.Launch]:
        return (_run(item, trial) for trial in trials)

    try:
        if "fast_forward" not in getattr(item, "fixturenames", ()):
            raise dist_test.UsageError("the test needs the fixture `fast_forward`")
        if not isinstance(scenario, str | Path | None):
            raise dist_test.UsageError("give fake_cluster its scenario as a file")
        options = _options(item)
        replay = _replayed(item, options.pop("replay", None))
        settings = _settings(options, read(Path(scenario)) if scenario else {})
        if replay:
            found = search.replay(runner, settings, read(replay), replay.name)
        else:
            found = search.explore(runner, settings)
        item.user_properties.append(("dist_test_explored", found.summary))
        return credentials.Redactor().hide(_report(item, found, is_replay=bool(replay)))
    except (dist_test.UsageError, errors.FormatError, _Abandoned) as error:
        return f"Cannot explore: {error}"


def _options(item: pytest.Item) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("explore"))):
        if marker.args:
            raise dist_test.UsageError("the marker explore takes only keyword arguments")
        options |= marker.kwargs
    for name, value in options.items():
        if name not in _ARGUMENTS:
            hint = errors.suggestion(name, _ARGUMENTS)
            raise dist_test.UsageError(f"the marker explore has no argument {name!r}; {hint}")
        if name == "replay" and not isinstance(value, str | os.PathLike | None):
            raise dist_test.UsageError(f"replay is the path of one finding, not {value!r}")
        if name in _COUNTS and (type(value) is not int or value < _COUNTS[name]):
            raise dist_test.UsageError(f"{name} is a whole number from {_COUNTS[name]} up")
    return options


def _replayed(item: pytest.Item, marked: str | Path | None) -> Path | None:
    if given := option_files.path(item.config, "--dist-test-replay"):
        return given
    return item.path.parent / marked if marked else None


def _settings(options: dict[str, Any], scenario: Object) -> search.Settings:
    def listed(name: str) -> list[Any]:
        value = options.pop(name, [])
        return list(value) if isinstance(value, list | tuple | set) else [value]

    built_in = {**rules.BUILT_IN, "assertions": rules.assertions}
    chosen = rules.chosen(built_in, listed("rules"), listed("skip_rules"))
    for key in ("detached", "faults", "skip_faults"):
        options[key] = list(map(str, listed(key)))
    return search.Settings(rules=chosen, scenario=scenario, **options)


def _report(item: pytest.Item, found: search.Exploration, *, is_replay: bool) -> str:
    config = item.config
    folder = Path(config.getoption("--dist-test-artifacts") or findings.FOLDER)
    parts = []
    for finding in found.findings:
        replay = ""
        if not is_replay:
            name = finding.save(config.invocation_params.dir / folder).name
            file = os.path.relpath(item.path, config.invocation_params.dir)
            test = f"{file}::{str(item.nodeid).partition('::')[2]}"
            replay = shlex.join(["pytest", test, f"--dist-test-replay={folder / name}"])
        parts.append(f"{finding.rule}: {finding.report(replay)}".replace("\n", "\n  "))
    parts += [run.doubt for run in found.runs if run.doubt]
    for warning in found.warnings:
        item.warn(pytest.PytestWarning(f"explore: {warning}"))
    return "\n\n".join([found.summary, *parts]) if parts else ""


def _run(item: pytest.Item, trial: search.Trial) -> launches.Launch:
    with temporary.Folder() as scratch, _unreported(item):
        run = item.stash[RUN] = Run(scratch / "scenario.json", trial.hurry_after)
        run.scenario.write_text(json.dumps(trial.scenario, default=str))
        try:
            if error := _phase(item, "setup"):
                raise _Abandoned(f"a fixture raised {error!r}")
            return _launch(item, run, _phase(item, "call"))
        finally:
            # The fixtures of the module and the class stay.
            _phase(item, "teardown", nextitem=item.parent)


@contextlib.contextmanager
def _unreported(item: Any) -> Iterator[None]:
    """Leaves the item as it was before it ran. pytest has no public way to run one twice."""
    properties = list(item.user_properties)
    try:
        yield
    finally:
        del item.stash[RUN]
        item.user_properties[:] = properties
        item._report_sections.clear()
        item._initrequest()
        if vars(item).pop("_instance", None) is not None:  # A method gets a new `self`.
            item._obj = None


def _phase(
    item: pytest.Item, when: Literal["setup", "call", "teardown"], **arguments: object
) -> BaseException | None:
    hook = getattr(item.ihook, f"pytest_runtest_{when}")
    stops = (pytest.exit.Exception, KeyboardInterrupt)
    call = pytest.CallInfo.from_call(lambda: hook(item=item, **arguments), when, stops)
    error = call.excinfo.value if call.excinfo else None
    # Fixtures may count on a report. One of a failure takes long to make, and is never shown.
    call.excinfo = None
    item.ihook.pytest_runtest_makereport(item=item, call=call)
    return error


def _launch(item: pytest.Item, run: Run, error: BaseException | None) -> launches.Launch:
    is_failure = isinstance(error, pytest.fail.Exception)
    if isinstance(error, pytest.skip.Exception) or (is_failure and "Timeout" in str(error)[:7]):
        raise _Abandoned(str(error))  # pytest-timeout's limit is for all runs together.
    ended_at = run.fake.now().timestamp()
    run.fake.advance(history.AFTERMATH)
    fields: dict[str, Any] = {"ending": "success"}
    changes, requests = list(run.changes), run.fake.requests
    if run.gave_up:
        ended_at, detail = run.gave_up
        fields = {"ending": "waiting" if "still waits" in detail else "unknown", "detail": detail}
        fields["may_be_counting"] = scheduler.MAY_BE_COUNTING in detail
        # The limit is an exception, at which the launcher may have cleaned up.
        changes = [each for each in changes if each.time < ended_at]
        requests = [each for each in requests if each.time < ended_at]
    elif error and (is_failure or isinstance(error, AssertionError)):
        fields = {"ending": "unknown", "failed_assertion": f"{_place(item, error)}\n{error}"}
    elif error and not (isinstance(error, SystemExit) and not error.code):
        summary = traceback.format_exception_only(error)[0].partition("\n")[0]
        fields = {"ending": "error", "detail": summary}
    output = "".join(content for when, _, content in item._report_sections if when == "call")
    return history.read(
        changes,
        requests,
        ended_at,
        output=output,
        unmatched=history.unmatched(run.fake),
        scripted=run.scripted,
        **fields,
    )


def _place(item: pytest.Item, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename) == item.path] or frames
    return f"{Path(own[-1].filename).name}:{own[-1].lineno}"
