"""Takes a benchmark's points through a cluster, to its files and to the screen."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from dist_test._bench import images, points, result_files, runner, summaries
from dist_test._cli import clusters, commands, deadlines, progress, reporting
from dist_test._process import interrupts
from dist_test._results import recording, results
from dist_test._running import runs

RESULTS_FILE = "bench-results.json"


def measure(
    invocation: commands.Invocation,
    title: str,
    spec: str,
    load: Callable[[], Sequence[points.Point]],
    on_ready: Callable[[Sequence[points.Point]], None] = lambda _: None,
) -> int:
    """Runs the points that `load` gives, and returns the exit status.

    Args:
        spec: The config or manifest that `load` reads.
        on_ready: Gets the points once their images are built.
    """
    flags = invocation.flags
    with (
        reporting.reported(
            invocation, title, [results.Case("config", "config")], spec=spec
        ) as reporter,
        contextlib.ExitStack() as stack,
    ):
        planned = load()
        for warning in dict.fromkeys(each for point in planned for each in point.warnings):
            invocation.console.warning(warning)
        baseline = None
        if flags.baseline:
            baseline = summaries.Baseline(Path(flags.baseline), flags.threshold, planned)
        path = flags.results_path or Path(flags.artifacts_path or "", RESULTS_FILE)
        claim = result_files.claimed(path, planned, may_rename=not flags.results_path)
        file = stack.enter_context(claim)
        if file.path != path:
            invocation.console.warning(f"{path} is another sweep's; this one's is {file.path}")
        if flags.baseline and Path(flags.baseline).resolve() == file.path.resolve():
            raise commands.CommandLineError(
                f"this sweep would overwrite its baseline; copy {file.path} elsewhere first"
            )
        with clusters.connected(invocation) as target:
            if baseline:
                baseline.check_comparable(target.cluster.mode)
            note = invocation.console.progress
            builder = images.ImageBuilder(target.cluster, flags.docker_registry, note)
            planned = builder.with_images(planned)
            on_ready(planned)
            if backup := file.start(planned, target.cluster.mode, resume=not flags.restart):
                note(f"Kept the earlier results as {backup}")
            found = _SweepRun(invocation, reporter, target, planned, file).run()
            reporter.check_rules(target, allow_unmatched=flags.allow_unmatched_rules)
        for result in baseline.compare(found) if baseline else ():
            reporter.add(result)
    return reporter.exit_status


class _SweepRun:
    """Runs what remains of a sweep, and saves and reports each trial as it ends."""

    def __init__(
        self,
        invocation: commands.Invocation,
        reporter: reporting.Reporter,
        target: clusters.Target,
        planned: Sequence[points.Point],
        file: result_files.ResultsFile,
    ) -> None:
        flags = invocation.flags
        self._console = invocation.console
        self._reporter = reporter
        self._planned = planned
        self._file = file
        self._has_baseline = bool(flags.baseline)
        is_alone = flags.max_concurrent == 1
        self._runner = runner.Runner(
            cluster=target.cluster,
            settings=runs.Settings(
                deadlines=deadlines.of(invocation),
                keep_name=is_alone and target.fake is not None,
                fresh_claims=True,
                delete_all=flags.delete_all,
                artifacts_path=flags.artifacts_path,
                redactor=invocation.console.redactor,
            ),
            listener=progress.Display(invocation.console, live=is_alone),
            at_once=flags.max_concurrent,
        )

    def run(self) -> result_files.SweepResults:
        to_run = self._remaining_runs()
        compared = self._planned if self._has_baseline else ()
        comparisons = (summaries.comparison_of(point.name) for point in compared)
        self._reporter.plan([*(run.case for run in to_run), *comparisons])
        to_run = [dataclasses.replace(run, case=self._reporter.placed(run.case)) for run in to_run]
        try:
            self._runner.run_all(to_run, self._take)
        finally:
            found = self._file.results
            self._reporter.add_figures(summaries.table(found), *summaries.plots(found))
            self._reporter.add_to_json("benchmarks", result_files.as_dict(found))
            resume = "" if found.complete else "; the same command will resume the sweep"
            saved = f"Saved results in {self._file.path}, and as CSV beside it"
            self._console.progress(saved + resume)
        return found

    def _remaining_runs(self) -> list[runner.PlannedRun]:
        labels = recording.cases_of([point.name.replace("/", "-") for point in self._planned])
        remaining, resumed = [], 0
        for point, labelled in zip(self._planned, labels, strict=True):
            done = {trial.number for trial in self._file.trials_of(point)}
            remaining += runner.runs_of(point, labelled.label, done)
            resumed += len(done)
        if resumed:
            self._console.progress(
                f"Resuming {self._file.path}, where {resumed} of the trials have passed. "
                "To start afresh, pass --restart."
            )
        return remaining

    def _take(self, finished: runner.FinishedRun) -> None:
        is_cut_off = finished.result.exit_status == results.LOST_CLUSTER_STATUS
        with interrupts.postponed():
            # A trial that lost the cluster has not had its turn, and is left for a resumed sweep.
            if (number := finished.run.trial) and not is_cut_off:
                self._file.add(finished.run.point, finished.as_trial(number))
            self._reporter.add(finished.result)
        if is_cut_off:
            self._reporter.end()
