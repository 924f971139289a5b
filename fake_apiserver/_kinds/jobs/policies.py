"""Checks a Job's podFailurePolicy and successPolicy."""

from collections.abc import Sequence

from fake_apiserver._kinds import checks
from fake_apiserver._kinds.jobs import indexes
from fake_apiserver._kinds.pods import defaults
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

_MOST_RULES = 20
_MOST_EXIT_CODES = 255
_ACTIONS = ("Count", "FailIndex", "FailJob", "Ignore")


def check_failure_policy(path: str, spec: Object) -> checks.Errors:
    policy, path = spec["podFailurePolicy"], f"{path}.podFailurePolicy"
    yield from _at_most(f"{path}.rules", policy["rules"], _MOST_RULES)
    for rule, at in checks.each(policy, "rules", path):
        yield from _choice(f"{at}.action", rule["action"], _ACTIONS)
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            detail = "requires the backoffLimitPerIndex to be set"
            yield fields.invalid(f"{at}.action", "FailIndex", detail)
        if "onExitCodes" in rule:
            yield from _exit_codes(f"{at}.onExitCodes", rule["onExitCodes"], spec)
        patterns = rule.get("onPodConditions")
        yield from _at_most(f"{at}.onPodConditions", patterns, _MOST_RULES)
        for pattern, pattern_path in checks.each(rule, "onPodConditions", at):
            yield from checks.named(f"{pattern_path}.type", pattern["type"], names.qualified_name)
            statuses = ("False", "True", "Unknown")
            yield from _choice(f"{pattern_path}.status", pattern["status"], statuses)
        if "onExitCodes" in rule and patterns:
            detail = "specifying both OnExitCodes and OnPodConditions is not supported"
            yield checks.without_value(at, detail)
        elif "onExitCodes" not in rule and not patterns:
            detail = "specifying one of OnExitCodes and OnPodConditions is required"
            yield checks.without_value(at, detail)


def check_success_policy(path: str, spec: Object) -> checks.Errors:
    policy, path = spec["successPolicy"], f"{path}.successPolicy"
    if spec.get("completionMode") != "Indexed":
        yield fields.invalid(path, show_success_policy(policy), "requires indexed completion mode")
        return
    if not policy["rules"]:
        detail = "at least one rules must be specified when the successPolicy is specified"
        yield fields.required(f"{path}.rules", detail)
    yield from _at_most(f"{path}.rules", policy["rules"], _MOST_RULES)
    for rule, at in checks.each(policy, "rules", path):
        yield from _success_rule(at, rule, spec.get("completions", 0))


def show_success_policy(policy: Object) -> Object:
    rules = [
        checks.go_struct(rule, succeededIndexes=None, succeededCount=None)
        for rule in policy["rules"] or ()
    ]
    return {"Rules": rules or None}


def _success_rule(path: str, rule: Object, completions: int) -> checks.Errors:
    if not rule:
        detail = "at least one of succeededCount or succeededIndexes must be specified"
        yield fields.required(path, detail)
    bounds = {"the number of specified completions": completions}
    if (text := rule.get("succeededIndexes")) is not None:
        listed = 0
        try:
            listed = indexes.count(text, completions)
        except ValueError as error:
            detail = f"error parsing succeededIndexes: {error}"
            yield fields.invalid(f"{path}.succeededIndexes", text, detail)
        bounds["the number of indexes in the specified succeededIndexes field"] = listed
    yield from checks.not_negative(rule, path, "succeededCount")
    for meaning, bound in bounds.items():
        if rule.get("succeededCount", bound) > bound:
            detail = f"must be less than or equal to {bound} ({meaning})"
            yield fields.invalid(f"{path}.succeededCount", rule["succeededCount"], detail)


def _exit_codes(path: str, requirement: Object, spec: Object) -> checks.Errors:
    yield from _choice(f"{path}.operator", requirement["operator"], ("In", "NotIn"))
    known = [each["name"] for each in defaults.running_containers(spec["template"]["spec"])]
    if (name := requirement.get("containerName")) not in (None, *known):
        detail = "must be one of the container or initContainer names in the pod template"
        yield fields.invalid(f"{path}.containerName", name, detail)
    values = requirement["values"]
    if not values:
        yield fields.invalid(f"{path}.values", values, "at least one value is required")
        return
    yield from _at_most(f"{path}.values", values, _MOST_EXIT_CODES)
    seen: set[int] = set()
    for value, at in checks.each(requirement, "values", path):
        if value == 0 and requirement["operator"] == "In":
            yield fields.invalid(at, value, "must not be 0 for the In operator")
        if checks.is_repeat(value, seen):
            yield fields.duplicate(at, value)
    if values != sorted(values):
        yield fields.invalid(f"{path}.values", values, "must be ordered")


def _choice(path: str, value: str, choices: Sequence[str]) -> checks.Errors:
    if value:
        yield from checks.one_of(path, value, choices)
    else:
        yield fields.required(path, f"valid values: [{' '.join(map(fields.quote, choices))}]")


def _at_most(path: str, items: Sequence[object] | None, limit: int) -> checks.Errors:
    if items and len(items) > limit:
        yield fields.too_many(path, len(items), limit)
