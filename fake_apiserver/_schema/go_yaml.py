"""Reads a YAML request body as the API server does: by turning its first document into JSON."""

import re
from typing import Any

import orjson

from fake_apiserver._machinery import fields
from fake_apiserver._schema import go_json


def parse(body: bytes) -> tuple[Any, list[str]]:
    """Returns the value, with its keys sorted, and a finding for each repeated key."""
    # Few clients send YAML, and its parser is slow to import.
    from _dist_test_formats import documents, errors

    try:
        nodes = documents.parse(body.decode(errors="replace"), "")
    except errors.FormatError as error:
        raise go_json.DecodeError(_as_go_words_it(error.problem, error.line or 1)) from None
    if not nodes:
        return None, []
    repeats = sorted((r.line, str(r.path[-1])) for node in nodes[0].walk() for r in node.repeated)
    findings = [f"line {line}: key {fields.quote(key)} already set in map" for line, key in repeats]
    try:
        return go_json.parse(orjson.dumps(nodes[0].value, option=orjson.OPT_SORT_KEYS)), findings
    except orjson.JSONEncodeError as error:
        raise go_json.DecodeError(f"yaml: {error}") from None


def _as_go_words_it(problem: str, line: int) -> str:
    """Both parsers descend from libyaml. Go's gives no advice, nor the first line's number."""
    if alias := re.match(r"the alias \*(\S+)", problem):
        return f"yaml: unknown anchor '{alias[1]}' referenced"
    problem = re.split(r"; | \(", problem.removeprefix("invalid YAML: "))[0]
    has_line = line > 1 or problem.startswith("did not find")
    return f"yaml: line {line}: {problem}" if has_line else f"yaml: {problem}"
