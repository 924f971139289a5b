"""Properties of selectors. Their agreement with the real server is in e2e/conformance."""

import hypothesis
import pytest
from hypothesis import strategies as st

from fake_apiserver._machinery import errors, selectors
from test_support import properties

keys = st.sampled_from(["a", "in", "notin", "example.com/b", "A.b-c"])
values = st.sampled_from(["1", "x", "in", "A_b"])
labels = st.dictionaries(keys, values | st.just(""))
expressions = st.fixed_dictionaries(
    {
        "key": keys,
        "operator": st.sampled_from(["In", "NotIn"]),
        "values": st.lists(values, min_size=1),
    }
) | st.fixed_dictionaries({"key": keys, "operator": st.sampled_from(["Exists", "DoesNotExist"])})
label_selectors = st.fixed_dictionaries(
    {"matchLabels": labels, "matchExpressions": st.lists(expressions, max_size=3)}
)
words = st.sampled_from([*"!=,()<> \\/", "in", "notin", "a", "1", "-", "é", "\0", "9" * 30])


def holds(expression, present):
    value = present.get(expression["key"])
    return {
        "In": value in expression.get("values", ()),
        "NotIn": value not in expression.get("values", ()),
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[expression["operator"]]


@properties.seeded(150)
@hypothesis.given(label_selectors, labels)
def test_a_selector_means_the_same_as_an_object_and_as_text(selector, present):
    expected = selector["matchLabels"].items() <= present.items() and all(
        holds(expression, present) for expression in selector["matchExpressions"]
    )

    assert selectors.from_label_selector(selector).matches(present) == expected
    assert selectors.parse_labels(selectors.to_text(selector)).matches(present) == expected


@properties.seeded(150)
@hypothesis.given(label_selectors, labels)
def test_an_index_on_exact_values_misses_no_match(selector, present):
    parsed = selectors.from_label_selector(selector)
    wanted = present | selector["matchLabels"]

    assert not parsed.matches(wanted) or parsed.exact_values().items() <= wanted.items()


@properties.seeded(150)
@hypothesis.given(st.text())
def test_any_value_can_be_escaped_into_a_field_selector(value):
    escaped = value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")

    assert selectors.parse_fields(f"a!={escaped}x").matches({"a": f"{value}y"})
    assert selectors.parse_fields(f"a=={escaped}").exact_values() == {"a": value}


@pytest.mark.parametrize("parse", [selectors.parse_labels, selectors.parse_fields])
@properties.seeded(150)
@hypothesis.given(st.lists(words).map("".join))
def test_any_text_is_a_selector_or_a_bad_request(parse, text):
    try:
        outcome = parse(text).matches({"a": "1"})
    except errors.ApiError as refusal:
        outcome = refusal.code

    assert outcome in (True, False, 400)
