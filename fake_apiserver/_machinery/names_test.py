import string

import hypothesis
import pytest
from hypothesis import strategies

from fake_apiserver._machinery import names
from test_support import properties

_TEXTS = strategies.text("az09Z-_./\né", max_size=6)


def _is_label(text):
    allowed = set(string.ascii_lowercase + string.digits + "-")
    return bool(text) and set(text) <= allowed and "-" not in (text[0], text[-1])


@properties.seeded(300)
@hypothesis.given(_TEXTS)
def test_dns_forms_follow_their_definitions(text):
    assert (not names.dns_label(text)) == _is_label(text)
    assert (not names.dns_subdomain(text)) == all(map(_is_label, text.split(".")))
    assert (not names.dns_1035_label(text)) == (_is_label(text) and text[0].isalpha())


@properties.seeded(300)
@hypothesis.given(_TEXTS, _TEXTS)
def test_qualified_name_is_a_subdomain_and_a_label_value(prefix, name):
    is_valid = not names.dns_subdomain(prefix) and bool(name) and not names.label_value(name)
    assert (not names.qualified_name(f"{prefix}/{name}")) == is_valid


@pytest.mark.parametrize(
    ("form", "limit"),
    [
        (names.dns_label, 63),
        (names.dns_subdomain, 253),
        (names.label_value, 63),
        (names.config_key, 253),
        (names.port_name, 15),
    ],
)
def test_length_limit(form, limit):
    assert not form("a" * limit)
    assert form("a" * (limit + 1)) == [f"must be no more than {limit} characters"]


def test_only_a_prefix_may_end_in_a_dash():
    assert names.dns_label("worker-")
    assert not names.dns_label("worker-", prefix=True)
