"""Writes results as JUnit XML, which parses whatever bytes the logs held, and knows it again."""

import contextlib
import dataclasses
import io
import os
import urllib.parse
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from _dist_test_formats import terminal
from dist_test._results import results

SIMULATED_NOTE = "simulated: no container really ran"

_MOST_MESSAGE = 1000
_MOST_TEXT = 200_000  # Well inside the 10 MB at which libxml2 refuses a text node.


@dataclasses.dataclass(frozen=True)
class Origin:
    """The command that a document is from and, among the artifacts, which of its cases it holds.

    Attributes:
        title: Such as "dist-test run". It names the suite.
        operands: What the command was to run, such as its specs.
        spec: The absolute path of the manifest or config, if there is one.
        part: The label that the cases asked for, unless they are all that the spec has.
        label: The one that they got.
        folders: Those of the cases, if they do not share the one that the label names.
    """

    title: str
    operands: tuple[str, ...] = ()
    spec: str = ""
    part: str = ""
    label: str = ""
    folders: tuple[str, ...] = ()

    @property
    def subject(self) -> tuple[str, str, str]:
        """Is equal for two runs of the same cases."""
        return self.title, self.spec and os.path.realpath(self.spec), self.part

    def is_of(self, spec: str) -> bool:
        return bool(spec and self.spec) and os.path.realpath(spec) == os.path.realpath(self.spec)


def origin_of(head: bytes) -> Origin | None:
    """Reads the start of a document. Returns None unless `render` wrote it."""
    parser: Any = ElementTree.XMLPullParser(["start"])
    elements = []
    with contextlib.suppress(ElementTree.ParseError, ValueError, LookupError):
        parser.feed(head)
        elements = [element for _, element in parser.read_events()]
    if [one.tag for one in elements[:4]] != ["testsuites", "testsuite", "properties", "property"]:
        return None
    root, suite, properties, first = elements[:4]
    # The totals differ if other suites have been merged in.
    if first.get("name") != "simulated" or root.get("tests") != suite.get("tests"):
        return None

    def values(name: str) -> tuple[str, ...]:
        found = (one.get("value", "") for one in properties if one.get("name") == name)
        return tuple(urllib.parse.unquote(value, errors="surrogateescape") for value in found)

    title = suite.get("name", "").removesuffix(" (simulated)")
    spec, part, label = ("".join(values(name)) for name in ("spec", "part", "label"))
    return Origin(title, values("operand"), spec, part, label, values("folder"))


def render(origin: Origin, found: Sequence[results.Result], class_name: str | None = None) -> bytes:
    """Returns one suite. Unless given, the cases' class is the title, marked if simulated."""
    import junitparser  # It takes long to import, and most commands do without it.

    library: Any = junitparser
    title, simulated = origin.title, any(result.simulated for result in found)
    suite = library.TestSuite(f"{title} (simulated)" if simulated else title)
    suite.add_property("simulated", str(simulated).lower())
    properties = [("spec", origin.spec), ("part", origin.part), ("label", origin.label)]
    properties += [("folder", folder) for folder in origin.folders]
    properties += [("operand", operand) for operand in origin.operands]
    for name, value in properties:
        if value:
            suite.add_property(name, _quoted(value))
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
    if result.assumed:
        case.append(properties := library.Properties())
        for assumption in result.assumed:
            properties.add_property(library.Property("assumed", terminal.printable(assumption)))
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


def _quoted(path: str) -> str:
    """Percent-encodes only what XML cannot hold, so that a path in any encoding is read back."""
    return "".join(
        one if one.isprintable() and one != "%" else urllib.parse.quote(os.fsencode(one))
        for one in path
    )


def _clipped(raw: str, most: int) -> str:
    safe = terminal.printable(raw)
    if len(safe) <= most:
        return safe
    return f"{safe[: most // 2]} [{len(safe) - most:,} characters cut] {safe[-most // 2 :]}"
