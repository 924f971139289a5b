"""Writes the report."""

import collections
import dataclasses
import functools
import importlib.resources
from collections.abc import Sequence
from pathlib import Path

import jinja2
import markupsafe

from _dist_test_formats import durations, terminal
from dist_test import _values, _version
from dist_test._report import excerpts, figures, plots, timeline
from dist_test._results import results

_MOST_EVENTS = 100
_MOST_OPEN_CASES = 3


@dataclasses.dataclass(frozen=True)
class _Case:
    result: results.Result
    anchor: str
    summary: str
    is_open: bool
    timeline: timeline.Chart | None
    events: Sequence[_values.Event]
    logs: Sequence[excerpts.Excerpt]
    folder_link: str | None


def render(
    title: str,
    found: Sequence[results.Result],
    extras: Sequence[figures.Table | figures.Plot],
    folder: Path,
) -> str:
    """Returns the page, with links that hold for a file in `folder`."""
    reader = excerpts.Excerpter(folder)
    worst_first = sorted(found, key=lambda result: not result.exit_status)
    opened = [r for r in worst_first[:_MOST_OPEN_CASES] if r.exit_status or len(found) == 1]
    cases = [
        _Case(
            result=result,
            anchor=f"case-{number}",
            summary=_summary(result),
            is_open=number <= len(opened),
            timeline=timeline.lay_out(result.diagnosis) if result.diagnosis else None,
            events=_chosen_events(result.events),
            logs=reader.excerpts(result),
            folder_link=reader.link(result.artifacts) if result.artifacts else None,
        )
        for number, result in enumerate(worst_first, 1)
    ]
    return _template().render(
        title=title,
        version=_version.VERSION,
        status=results.exit_status(found),
        simulated=any(result.simulated for result in found),
        counts=collections.Counter(result.outcome for result in found),
        cases=cases,
        tables=[extra for extra in extras if isinstance(extra, figures.Table)],
        plots=[plots.lay_out(extra) for extra in extras if isinstance(extra, figures.Plot)],
    )


def _summary(result: results.Result) -> str:
    if result.problem:
        return result.problem.message
    return result.diagnosis.summary if result.diagnosis else ""


def _chosen_events(events: Sequence[_values.Event]) -> list[_values.Event]:
    """Returns them in order, and leaves out normal ones before warnings."""
    by_weight = sorted(range(len(events)), key=lambda index: events[index].type != "Warning")
    return [events[index] for index in sorted(by_weight[:_MOST_EVENTS])]


@functools.cache
def _template() -> jinja2.Template:
    files = importlib.resources.files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files.joinpath(name).read_text("utf-8")),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["duration"] = lambda seconds: durations.text(max(0, seconds))
    environment.filters["log_title"] = excerpts.title_of
    return environment.get_template("page.html.j2")


def _printable(value: object) -> object:
    if isinstance(value, str | bytes) and not isinstance(value, markupsafe.Markup):
        return terminal.printable(value)
    return value
