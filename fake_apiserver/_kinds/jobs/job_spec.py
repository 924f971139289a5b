"""The spec of a Job, which a CronJob also holds as a template."""

from fake_apiserver._kinds import checks
from fake_apiserver._kinds.jobs import policies
from fake_apiserver._kinds.pods import validation
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.objects import Object

_COUNTS = (
    *("parallelism", "completions", "activeDeadlineSeconds", "backoffLimit"),
    *("ttlSecondsAfterFinished", "backoffLimitPerIndex", "maxFailedIndexes"),
)
_MOST_INDEXES = 100_000
_MOST_OF_MANY_INDEXES = 10_000
_MANAGED_BY_LIMIT = 63


def default_failure_policy(spec: Object) -> None:
    for rule in spec.get("podFailurePolicy", {}).get("rules") or ():
        for pattern in rule.get("onPodConditions") or ():
            pattern["status"] = pattern.get("status") or "True"


def check(path: str, spec: Object) -> checks.Errors:
    yield from checks.not_negative(spec, path, *_COUNTS)
    if "maxFailedIndexes" in spec and "backoffLimitPerIndex" not in spec:
        yield fields.required(f"{path}.backoffLimitPerIndex", "when maxFailedIndexes is specified")
    if (manager := spec.get("managedBy")) is not None:
        yield from checks.domain_prefixed_path(f"{path}.managedBy", manager)
        if len(manager) > _MANAGED_BY_LIMIT:
            yield fields.too_long(f"{path}.managedBy", _MANAGED_BY_LIMIT)
    yield from _completion_mode(path, spec)
    replacement_policies = ["Failed", "TerminatingOrFailed"]
    if "podFailurePolicy" in spec:
        yield from policies.check_failure_policy(path, spec)
        replacement_policies.pop()
    if "successPolicy" in spec:
        yield from policies.check_success_policy(path, spec)
    replacement = spec.get("podReplacementPolicy")
    yield from checks.one_of(f"{path}.podReplacementPolicy", replacement, replacement_policies)
    yield from validation.check_template(f"{path}.template", spec["template"])
    yield from _restart_policy(f"{path}.template.spec.restartPolicy", spec)


def _completion_mode(path: str, spec: Object) -> checks.Errors:
    mode = spec.get("completionMode", "NonIndexed")
    yield from checks.one_of(f"{path}.completionMode", mode, ("NonIndexed", "Indexed"))
    if mode == "Indexed":
        yield from _indexed(path, spec)
    for key in ("backoffLimitPerIndex", "maxFailedIndexes"):
        if key in spec and mode == "NonIndexed":
            yield fields.invalid(f"{path}.{key}", spec[key], "requires indexed completion mode")


def _indexed(path: str, spec: Object) -> checks.Errors:
    def at_most(key: str, limit: int, shown: str) -> checks.Errors:
        if spec.get(key, limit) > limit:
            yield fields.invalid(
                f"{path}.{key}", spec[key], f"must be less than or equal to {shown}"
            )

    when = "when completion mode is Indexed"
    if "completions" not in spec:
        yield fields.required(f"{path}.completions", when)
    yield from at_most("parallelism", _MOST_INDEXES, f"{_MOST_INDEXES} {when}")
    yield from at_most("maxFailedIndexes", spec.get("completions", checks.MAX_INT32), "completions")
    yield from at_most("maxFailedIndexes", _MOST_INDEXES, str(_MOST_INDEXES))
    if spec.get("completions", 0) > _MOST_INDEXES and "backoffLimitPerIndex" in spec:
        if "maxFailedIndexes" not in spec:
            detail = f"must be specified when completions is above {_MOST_INDEXES}"
            yield fields.required(f"{path}.maxFailedIndexes", detail)
        when = f"when completions are above {_MOST_INDEXES} and used with backoff limit per index"
        for key in ("parallelism", "maxFailedIndexes"):
            yield from at_most(key, _MOST_OF_MANY_INDEXES, f"{_MOST_OF_MANY_INDEXES} {when}")


def _restart_policy(path: str, spec: Object) -> checks.Errors:
    policy = spec["template"]["spec"]["restartPolicy"]
    if policy == "Always":
        yield fields.required(path, 'valid values: "OnFailure", "Never"')
    elif policy == "OnFailure" and "podFailurePolicy" in spec:
        detail = 'only "Never" is supported when podFailurePolicy is specified'
        yield fields.invalid(path, policy, detail)
    else:
        yield from checks.one_of(path, policy, ("OnFailure", "Never"))
