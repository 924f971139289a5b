"""Decides whether a manifest is a Jinja template, and renders it."""

import re
from collections.abc import Mapping
from pathlib import Path

_SUFFIXES = {".j2", ".jinja", ".jinja2", ".template", ".tmpl"}


def is_template(path: str) -> bool:
    """Tells by the name alone, since plain manifests hold `{{` too: `a.yaml.j2`, `a.j2.yaml`."""
    return not _SUFFIXES.isdisjoint(suffix.lower() for suffix in Path(path).suffixes[-2:])


def has_markup(text: str, line: int | None) -> bool:
    """Tells whether a line that could not be read looks as if it was meant for Jinja."""
    lines = text.split("\n")[line - 1 : line] if line else []
    return any(re.search(r"\{[{%]", one) for one in lines)


def render(
    text: str, source: str, folder: Path, params: Mapping[str, object]
) -> tuple[str, list[str]]:
    """Returns the rendered text and the unused parameters, or raises FormatError."""
    from dist_test._manifest import sandbox  # Jinja takes long to import.

    return sandbox.render(text, source, folder, params)
