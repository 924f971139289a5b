"""A traceback in a JSON line is read as if it had been printed."""

import json

import pytest

from dist_test._log_analysis import reader

LINES = [
    "Traceback (most recent call last):",
    '  File "t.py", line 9, in <module>',
    "KeyError: 'é'",
]
TEXT = "\n".join(LINES)
FRAMES = [{"filename": "t.py", "lineno": 9, "name": "<module>", "locals": {"a": "1"}}]
AS_DATA = {"exc_type": "KeyError", "exc_value": "'é'", "is_cause": False, "frames": FRAMES}
STEPS = "".join(f'{{"event": "train", "step": {n}}}\n' for n in range(5))
RECORDS = {
    "python-json-logger": {"message": "failed", "exc_info": TEXT},
    "exc_info_as_array": {"message": "failed", "exc_info": LINES},
    "structlog": {"event": "failed", "exception": TEXT},
    "dict_tracebacks": {"event": "failed", "exception": [AS_DATA]},
    "loguru": {"text": f"10:05 | ERROR | failed\n{TEXT}\n", "record": {"message": "failed"}},
    "nested": {"error": {"type": "KeyError", "stack_trace": TEXT}},
    "long": {"config": "x" * 9000, "exc_info": TEXT},
}


@pytest.mark.parametrize("prefix", ["", "2026-03-04T10:00:31Z [1,3]<stderr>:"])
@pytest.mark.parametrize("logger", RECORDS)
def test_it_gives_what_the_printed_traceback_does(logger, prefix):
    log = f"{STEPS}{prefix}{json.dumps(RECORDS[logger])}\n"
    found = reader.read_text(log)
    printed = reader.read_text("".join(f"{prefix}{line}\n" for line in LINES))
    assert found.last_words == found.own == printed.own
    assert found.tail.endswith(printed.tail)
    assert reader.read_text(log + STEPS).own is None


def test_a_chain_that_is_given_as_data_is_followed_to_its_cause():
    chain = [AS_DATA | {"exc_type": "RuntimeError", "exc_value": "a"}, AS_DATA | {"is_cause": True}]
    found = reader.read_text(json.dumps({"exception": chain}))
    assert found.own.text == "RuntimeError: a; from KeyError: 'é'"


@pytest.mark.parametrize(
    "line",
    [
        json.dumps({"exc_info": TEXT})[:-9],
        json.dumps({"exc_info": [LINES[0], 7]}),
        json.dumps({"exception": [AS_DATA | {"frames": [{}]}]}),
        json.dumps({"exception": [AS_DATA, None]}),
    ],
)
def test_any_other_line_is_left_as_it_is(line):
    assert reader.read_text(line).tail == line
