"""Reads a YAML request body as the API server does: by turning its first document into JSON."""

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
        raise go_json.DecodeError(f"yaml: line {error.line or 1}: {error.problem}") from None
    if not nodes:
        return None, []
    repeats = sorted((r.line, str(r.path[-1])) for node in nodes[0].walk() for r in node.repeated)
    findings = [f"line {line}: key {fields.quote(key)} already set in map" for line, key in repeats]
    try:
        return go_json.parse(orjson.dumps(nodes[0].value, option=orjson.OPT_SORT_KEYS)), findings
    except orjson.JSONEncodeError as error:
        raise go_json.DecodeError(f"yaml: {error}") from None
