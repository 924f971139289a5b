"""Shows and saves the results of a command that has test cases, on every way out."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NoReturn

import dist_test
from dist_test._cli import clusters, commands, stale_results, values
from dist_test._cli import console as consoles
from dist_test._cli.commands import Option
from dist_test._process import interrupts
from dist_test._report import figures
from dist_test._report import report as html_report
from dist_test._results import claims, junit, recording, results

OUTPUT = Option(
    "output",
    "FORMAT",
    "What goes to stdout: text or json.",
    parse=values.one_of("text", "json"),
    default="text",
    short="o",
)
JUNIT_PATH = Option(
    "junit_path", "FILE", "Write JUnit XML to this file or gs:// path.", parse=values.junit_file
)
OPTIONS = (
    OUTPUT,
    JUNIT_PATH,
    Option(
        "artifacts_path",
        "DIR",
        "Save report.html, JUnit XML, the manifest, final objects, events and logs here.",
        parse=values.folder,
    ),
)
ALLOW_UNMATCHED_RULES = Option(
    "allow_unmatched_rules", "", "Only warn if a rule or fault of the scenario matches nothing."
)

_LABELS = {
    "passed": ("PASSED", "good"),
    "failure": ("FAILED", "bad"),
    "error": ("ERROR", "bad"),
    "skipped": ("SKIPPED", "warning"),
}


class Reporter:
    """Takes each result as it comes. `reported` makes one."""

    def __init__(
        self,
        console: consoles.Console,
        recorder: recording.JUnitRecorder,
        held: claims.Claims | None,
        report: html_report.Report | None,
        *,
        as_json: bool,
    ) -> None:
        self._console = console
        self._recorder = recorder
        self._held = held
        self._report = report
        self._as_json = as_json
        self._has_replanned = False
        self._figures: list[figures.Table | figures.Plot] = []
        self._more_json: dict[str, object] = {}
        self._early_warnings: dict[str, list[str]] = collections.defaultdict(list)

    @property
    def finished(self) -> list[results.Result]:
        return self._recorder.finished

    @property
    def exit_status(self) -> int:
        return results.exit_status(self.finished)

    @property
    def lost_cluster(self) -> bool:
        """Whether the cluster is out of reach, so that further cases would fare no better."""
        return self.exit_status == results.LOST_CLUSTER_STATUS

    def plan(self, cases: Iterable[results.Case]) -> None:
        """Replaces the cases still to come, for a command that learns of them as it goes."""
        self._has_replanned = True
        self._recorder.plan(cases)

    def placed(self, case: results.Case) -> results.Case:
        """Returns a planned case as it must be run, so that it writes to a folder of its own."""
        return self._held.placed(case) if self._held else case

    def warn_ahead(self, case: results.Case, warning: str) -> None:
        """Shows a warning now, and saves it with the results of the case and its further trials."""
        self._console.warning(warning)
        self._early_warnings[case.label].append(self._console.redactor.hide(warning))

    def add(self, result: results.Result) -> None:
        """Shows and saves a result. After one that was interrupted, it ends the command."""
        with interrupts.postponed():
            result = dataclasses.replace(self._console.redactor.hide(result), case=result.case)
            self._show(result)
            warnings = (*self._early_warnings[result.case.label], *result.warnings)
            self._recorder.add(dataclasses.replace(result, warnings=warnings))
        if result.exit_status > 128:
            self.end()

    def end(self) -> NoReturn:
        """Leaves the block of `reported`, for a reason that a result has given."""
        raise _Ended

    def add_figures(self, *added: figures.Table | figures.Plot) -> None:
        """Adds to the HTML report. Tables are also printed, after the last result."""
        self._figures += added

    def add_to_json(self, key: str, value: object) -> None:
        self._more_json[key] = value

    def check_rules(self, target: clusters.Target, *, allow_unmatched: bool = False) -> None:
        """Keeps a typo in a scenario from turning a test of a failure into a pass."""
        unmatched = clusters.unmatched_rules(target.fake)
        if allow_unmatched or self.exit_status:
            for sentence in unmatched:
                self._console.warning(sentence)
        elif unmatched:
            advice = "Mend the selectors, or pass --allow_unmatched_rules."
            error = dist_test.UsageError(f"{'; '.join(unmatched)}.\n{advice}")
            case = self._extra_case("scenario")
            self.add(results.Result(case=case, problem=results.Problem.of(error)))

    def _extra_case(self, name: str) -> results.Case:
        """It joins the last case's JUnit file, as the next run would not replace one of its own."""
        return results.Case(name, self.finished[-1].case.label if self.finished else name)

    def _show(self, result: results.Result) -> None:
        for warning in result.warnings:
            self._console.warning(warning)
        named = ": ".join(filter(None, [str(result.case), result.report]))
        if result.problem and result.outcome == "error":
            is_clear = self._recorder.size == 1 or result.report.startswith(result.case.name)
            self._console.problem(result.problem, result.report if is_clear else named)
        elif not self._as_json:
            label, tone = _LABELS[result.outcome]
            label += " (simulated)" if result.simulated else ""
            self._console.result(named, label=label, tone=tone)
        if result.artifacts and result.diagnosis:
            self._console.progress(f"Saved logs and more in {result.artifacts}")

    def _close(self, error: BaseException | None) -> None:
        pending = self._recorder.pending
        try:
            if error and not isinstance(error, _Ended):
                case = pending.pop(0) if pending else self._extra_case("dist-test")
                problem = self._console.redactor.hide(results.Problem.of(error))
                self._console.problem(problem, problem.details or problem.message)
                self._recorder.add(results.Result(case=case, problem=problem))
            if pending:
                skipped = results.Problem.skipped("not run, because of an error in another case")
                self._recorder.add(*(results.Result(case=c, problem=skipped) for c in pending))
            self._recorder.close()
        finally:
            self._sum_up()
        if held := self._held:
            for label in dict.fromkeys(result.case.label for result in self.finished):
                if (given := held.origin(label).label) != label:
                    usual, own = held.junit_file(label), held.junit_file(given)
                    self._console.warning(f"{usual} is another run's; this one's is {own}")
        if self._report:
            self._report.write(self.finished, self._figures)
            self._console.progress(f"Wrote {self._report.path}")

    def _sum_up(self) -> None:
        found = self.finished
        simulated = any(result.simulated for result in found)
        if self._as_json:
            self._console.json(
                {
                    "version": results.FORMAT_VERSION,
                    "exit_status": self.exit_status,
                    "simulated": simulated,
                    "results": [result.to_dict() for result in found],
                    **self._more_json,
                }
            )
            return
        for figure in self._figures:
            if isinstance(figure, figures.Table):
                self._console.result(f"\n{figure}\n\n")
        if len(found) > 1:
            counts = collections.Counter[str](result.outcome for result in found)
            nouns = {
                "passed": "passed",
                "failure": "failed",
                "error": "in error",
                "skipped": "skipped",
            }
            tally = ", ".join(f"{counts[key]} {noun}" for key, noun in nouns.items() if counts[key])
            self._console.result(tally + (" (simulated)" if simulated else ""))


class _Ended(BaseException):
    """Leaves the block of `reported` for a reason that has been reported already."""


@contextlib.contextmanager
def reported(
    invocation: commands.Invocation,
    title: str,
    planned: Iterable[results.Case],
    *,
    spec: str = "",
    class_name: str | None = None,
) -> Iterator[Reporter]:
    """Reports to where `OPTIONS` say. Afterwards, return the reporter's `exit_status`.

    An error or interrupt in the block ends it, and becomes the result of the next planned case.

    Args:
        spec: The manifest or config that all cases come from.
    """
    flags, console = invocation.flags, invocation.console
    origin = junit.Origin(
        title,
        tuple(console.redactor.hide(invocation.operands)),
        spec=stale_results.located(console.redactor.hide(spec)),
    )
    with contextlib.ExitStack() as stack:
        held = None
        if flags.artifacts_path:
            held = stack.enter_context(claims.held(flags.artifacts_path, origin))
        destination = recording.Destination(
            junit_path=flags.junit_path, artifacts=held, class_name=class_name
        )
        recorder = recording.JUnitRecorder(origin, destination, planned)
        report = html_report.Report(held.folder, title, held.number) if held else None
        reporter = Reporter(console, recorder, held, report, as_json=flags.output == "json")
        error: BaseException | None = None
        has_begun = False
        try:
            invocation.end_start_up()
            has_begun = True
            yield reporter
        except (Exception, KeyboardInterrupt, _Ended) as raised:
            error = raised
        with interrupts.postponed():
            reporter._close(error)
            if held and reporter.exit_status and not reporter._has_replanned:
                stale_results.discard_unplanned(held, origin)
            stack.close()
    if not has_begun:  # A signal came during start-up, and `with` has no way to skip its block.
        raise SystemExit(reporter.exit_status)
