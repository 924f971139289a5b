"""The user's own rules. `search_test.py` holds launchers against the built-in ones."""

import sys

import pytest

import dist_test
from dist_test._explore import launches, rules


def judge(function):
    (rule,) = rules.chosen({}, [function], ()).values()
    return rule(launches.Launch(ending="success"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _: sys.exit(0), r"raised SystemExit\(0\) at .*rules_test.py:\d+"),
        (lambda launch: launch.job, "raised AttributeError"),
        (lambda _: False, "returned False; have it assert"),
        (lambda: None, "must take one launch"),
    ],
)
def test_a_mistake_in_a_rule_is_neither_a_pass_nor_a_finding(function, message):
    with pytest.raises(dist_test.UsageError, match=message):
        judge(function)


def test_a_rule_may_fail_as_a_test_does():
    assert judge(lambda _: pytest.fail("Too slow.")).message == "Too slow."
