"""`dist-test check`: the mistakes in manifests, with no cluster."""

import re
import time
from pathlib import Path
from typing import Literal

from _dist_test_formats import encoding
from _dist_test_formats.errors import FormatError
from dist_test._checks import findings, review
from dist_test._cli import clusters, commands, reporting, specs
from dist_test._cli.commands import Option
from dist_test._kinds import catalog
from dist_test._manifest import loading
from dist_test._results import junit, recording, results, text

_FORMAT_VERSION = 1
_MISTAKE_STATUS = 2
_HELM_ACTION = re.compile(
    r"\{\{-? *(\$|\.[A-Z]|(include|template|tpl|toYaml|if|with|range|default|required|printf) )"
)


def findings_in(
    invocation: commands.Invocation, manifest: loading.Manifest, *, has_no_services: bool = False
) -> list[findings.Finding]:
    import fake_apiserver

    kinds = catalog.Catalog(clusters.kinds(invocation))
    return review.of(manifest, kinds, fake_apiserver.preview, has_no_services=has_no_services)


def problem_of(
    found: list[findings.Finding], outcome: Literal["failure", "error"]
) -> results.Problem:
    return results.Problem(
        outcome=outcome,
        cause=found[0].check,
        message=found[0].headline,
        details="\n".join(map(str, found)),
        exit_status=_MISTAKE_STATUS,
    )


def _execute(invocation: commands.Invocation) -> int:
    flags, console = invocation.flags, invocation.console
    paths = specs.named(invocation)
    cases = recording.cases_of(paths, 1)
    origin = junit.Origin("dist-test check", tuple(console.redactor.hide(paths)))
    destination = recording.Destination(junit_path=flags.junit_path)
    recorder = recording.JUnitRecorder(origin, destination, cases)
    found: list[findings.Finding] = []
    invocation.end_start_up()
    for case in cases:
        began = time.monotonic()
        own = _check(invocation, case.name)
        found += own
        for finding in own if flags.output == "text" else ():
            tone = "bad" if finding.severity == "error" else "warning"
            console.result(str(finding), label=f"{finding.severity}:", tone=tone)
        fatal = [each for each in own if each.severity == "error" or flags.strict]
        recorder.add(
            results.Result(
                case=case,
                problem=problem_of(fatal, "failure") if fatal else None,
                warnings=tuple(str(each) for each in own if each not in fatal),
                seconds=time.monotonic() - began,
            )
        )
    recorder.close()
    status = results.exit_status(recorder.finished)
    if flags.output == "json":
        listed = [each.to_dict() for each in found]
        console.json({"version": _FORMAT_VERSION, "exit_status": status, "findings": listed})
    else:
        wrong = sum(each.severity == "error" for each in found)
        counts = {"error": wrong, "warning": len(found) - wrong, "spec": len(cases)}
        said = (text.counted(count, noun) for noun, count in counts.items())
        console.result("{} and {} in {}".format(*said))
    return status


def _check(invocation: commands.Invocation, spec: str) -> list[findings.Finding]:
    try:
        if invocation.flags.only_jobs and not _holds_a_job(invocation, spec):
            return []
        return findings_in(invocation, specs.load(invocation, spec))
    except FormatError as error:
        reason, remedy = invocation.console.redactor.hide(error.problem), "Mend the file."
        if not invocation.flags.only_jobs:
            remedy += " To skip files that hold no job, pass --only_jobs."
        return [findings.Finding("unreadable", "error", error.source, error.line, reason, remedy)]


def _holds_a_job(invocation: commands.Invocation, spec: str) -> bool:
    """Goes by the text, as a job's file that cannot be parsed must be reported."""
    if not Path(spec).is_file():
        return True
    content = encoding.read_file(spec)
    names = "|".join(
        re.escape(each.kind) for each in catalog.Catalog(clusters.kinds(invocation)).kinds
    )
    # Unless the whole document is in braces, as JSON is, an object's kind starts its line.
    start = r"(^|[{,]\s*)" if re.search(r"^(--- )?[{[]", content, re.MULTILINE) else "^"
    has_a_kind = re.search(rf"""{start}["']?kind["']?: *["']?({names})\b""", content, re.M | re.I)
    return bool(has_a_kind) and not _HELM_ACTION.search(content)


COMMAND = commands.Command(
    name="check",
    summary="Find the mistakes in manifests that would break their jobs, with no cluster.",
    usage="SPEC... [FLAGS]",
    details=f"""
        An error is certain to break the job, and makes the exit status 2. A warning is
        likely to. To skip a check, name it in the job's annotation
        {findings.SILENCING_ANNOTATION}.

        Examples:
          dist-test check job.yaml
          helm template chart | dist-test check -
          dist-test check jobs/*.yaml --junit_path junit.xml
    """,
    options={
        "Checking": (
            Option("strict", "", "Exit with 2 for a warning too."),
            Option("only_jobs", "", "Pass over files that hold no job, and Helm's templates."),
        ),
        "Manifest": (*specs.OPTIONS, clusters.NAMESPACE, clusters.KINDS),
        "Results": (reporting.OUTPUT, reporting.JUNIT_PATH),
    },
    execute=_execute,
)
