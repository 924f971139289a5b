"""Writes results as JUnit XML, which parses whatever bytes the logs held."""

import io
from collections.abc import Sequence
from typing import Any

from _dist_test_formats import terminal
from dist_test._results import results

SIMULATED_NOTE = "simulated: no container really ran"

_MOST_MESSAGE = 1000
_MOST_TEXT = 200_000  # Well inside the 10 MB at which libxml2 refuses a text node.


def render(title: str, found: Sequence[results.Result], class_name: str | None = None) -> bytes:
    """Returns one suite. Unless given, the cases' class is the title, marked if simulated."""
    import junitparser  # It takes long to import, and most commands do without it.

    library: Any = junitparser
    simulated = any(result.simulated for result in found)
    suite = library.TestSuite(f"{title} (simulated)" if simulated else title)
    suite.add_property("simulated", str(simulated).lower())
    class_name = class_name or title.replace(" ", ".") + (".simulated" if simulated else "")
    suite.add_testcases([_case(library, result, class_name) for result in found])
    document = library.JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    document.write(output := io.BytesIO())
    return output.getvalue() + b"\n"


def _case(library: Any, result: results.Result, class_name: str) -> Any:
    case = library.TestCase(
        terminal.printable(str(result.case)), class_name, round(result.seconds, 3)
    )
    output = [SIMULATED_NOTE] if result.simulated else []
    if problem := result.problem:
        kind = getattr(library, problem.outcome.title())
        entry = kind(_clipped(problem.message, _MOST_MESSAGE), terminal.printable(problem.cause))
        entry.text = _clipped(problem.details or result.report, _MOST_TEXT)
        case.result = [entry]
    else:
        output.append(result.report)
    if any(output):
        case.system_out = _clipped("\n".join(output), _MOST_TEXT)
    if result.warnings:
        case.system_err = _clipped("\n".join(result.warnings), _MOST_TEXT)
    return case


def _clipped(raw: str, most: int) -> str:
    safe = terminal.printable(raw)
    if len(safe) <= most:
        return safe
    return f"{safe[: most // 2]} [{len(safe) - most:,} characters cut] {safe[-most // 2 :]}"
