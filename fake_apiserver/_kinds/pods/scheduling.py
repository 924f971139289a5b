"""Checks what a pod tells the scheduler: affinity, tolerations, spread and gates."""

from collections.abc import Iterator

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields, names
from fake_apiserver._machinery.objects import Object

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")

_POSITIVE = "must be greater than zero"


def check_affinity(path: str, affinity: Object) -> checks.Errors:
    rules, at = affinity.get("nodeAffinity", {}), f"{path}.nodeAffinity"
    if REQUIRED in rules:
        yield from check_node_selector(f"{at}.{REQUIRED}", rules[REQUIRED])
    for weighted, term_path in checks.each(rules, PREFERRED, at):
        yield from _weight(term_path, weighted)
        yield from _node_term(f"{term_path}.preference", weighted["preference"], any_value=True)
    for side in ("podAffinity", "podAntiAffinity"):
        for term, at in checks.each(affinity.get(side, {}), REQUIRED, f"{path}.{side}"):
            yield from _pod_term(at, term)
        for weighted, at in checks.each(affinity.get(side, {}), PREFERRED, f"{path}.{side}"):
            yield from _weight(at, weighted)
            yield from _pod_term(f"{at}.podAffinityTerm", weighted["podAffinityTerm"])


def pod_affinity_terms(path: str, spec: Object) -> Iterator[tuple[Object, str]]:
    """Yields the terms of affinity and anti-affinity to other pods, each with its path."""
    for side in ("podAffinity", "podAntiAffinity"):
        rules, at = spec.get("affinity", {}).get(side, {}), f"{path}.affinity.{side}"
        yield from checks.each(rules, REQUIRED, at)
        for weighted, term_path in checks.each(rules, PREFERRED, at):
            yield weighted["podAffinityTerm"], f"{term_path}.podAffinityTerm"


def check_node_selector(path: str, selector: Object) -> checks.Errors:
    if not selector["nodeSelectorTerms"]:
        detail = "must have at least one node selector term"
        yield fields.required(f"{path}.nodeSelectorTerms", detail)
    for term, at in checks.each(selector, "nodeSelectorTerms", path):
        yield from _node_term(at, term, any_value=False)


def check_tolerations(path: str, holder: Object) -> checks.Errors:
    for toleration, at in checks.each(holder, "tolerations", path):
        operator, value = toleration.get("operator", ""), toleration.get("value", "")
        effect = toleration.get("effect", "")
        if "key" in toleration:
            yield from checks.named(f"{at}.key", toleration["key"], names.qualified_name)
        elif operator != "Exists":
            meaning = 'which means "match all values and all keys"'
            detail = f"operator must be Exists when `key` is empty, {meaning}"
            yield fields.invalid(f"{at}.operator", operator, detail)
        if "tolerationSeconds" in toleration and effect != "NoExecute":
            detail = "effect must be 'NoExecute' when `tolerationSeconds` is set"
            yield fields.invalid(f"{at}.effect", effect, detail)
        if operator not in ("", "Equal", "Exists"):
            yield fields.not_supported(f"{at}.operator", operator, ("Equal", "Exists"))
        elif value and operator == "Exists":
            detail = "value must be empty when `operator` is 'Exists'"
            yield fields.invalid(f"{at}.operator", value, detail)
        elif value and (problems := names.label_value(value)):
            yield fields.invalid(f"{at}.operator", value, ";".join(problems))
        if effect and effect not in TAINT_EFFECTS:
            yield fields.not_supported(f"{at}.effect", effect, TAINT_EFFECTS)


def check_gates(path: str, spec: Object) -> checks.Errors:
    seen: set[str] = set()
    for gate, at in checks.each(spec, "schedulingGates", path):
        yield from checks.named(at, gate["name"], names.qualified_name)
        if checks.is_repeat(gate["name"], seen):
            yield fields.duplicate(at, gate["name"])


def check_spread(path: str, spec: Object) -> checks.Errors:
    constraints = spec["topologySpreadConstraints"]
    pairs = [(each["topologyKey"], each["whenUnsatisfiable"]) for each in constraints]
    for constraint, at in checks.each(spec, "topologySpreadConstraints", path):
        key, action = pairs.pop(0)
        yield from checks.positive(constraint, at, "maxSkew", _POSITIVE)
        if not key:
            yield fields.required(f"{at}.topologyKey", "can not be empty")
        actions = ("DoNotSchedule", "ScheduleAnyway")
        yield from checks.one_of(f"{at}.whenUnsatisfiable", action, actions)
        if (key, action) in pairs:
            yield fields.duplicate(
                f"{at}.{{topologyKey, whenUnsatisfiable}}", f"{{{key}, {action}}}"
            )
        yield from checks.positive(constraint, at, "minDomains", _POSITIVE)
        if "minDomains" in constraint and action != "DoNotSchedule":
            detail = f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {action}"
            yield fields.invalid(f"{at}.minDomains", constraint["minDomains"], detail)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            yield from checks.one_of(f"{at}.{policy}", constraint.get(policy), ("Honor", "Ignore"))
        yield from _label_keys(at, constraint)
        yield from checks.label_selector(f"{at}.labelSelector", constraint.get("labelSelector"))


def _weight(path: str, weighted: Object) -> checks.Errors:
    if not 1 <= weighted["weight"] <= 100:
        yield fields.invalid(f"{path}.weight", weighted["weight"], "must be in the range 1-100")


def _node_term(path: str, term: Object, *, any_value: bool) -> checks.Errors:
    for expression, at in checks.each(term, "matchExpressions", path):
        if expression["operator"] not in ("Gt", "Lt"):
            yield from checks.selector_operator(at, expression)
        elif len(expression.get("values", ())) != 1:
            detail = "must be specified single value when `operator` is 'Lt' or 'Gt'"
            yield fields.required(f"{at}.values", detail)
        yield from checks.named(f"{at}.key", expression["key"], names.qualified_name)
        for value, value_path in () if any_value else checks.each(expression, "values", at):
            yield from checks.named(value_path, value, names.label_value)
    for expression, at in checks.each(term, "matchFields", path):
        yield from _node_field(at, expression)


def _node_field(path: str, expression: Object) -> checks.Errors:
    if (operator := expression["operator"]) not in ("In", "NotIn"):
        yield fields.invalid(f"{path}.operator", operator, "not a valid selector operator")
    elif len(expression.get("values", ())) != 1:
        detail = "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
        yield fields.required(f"{path}.values", detail)
    if expression["key"] != "metadata.name":
        yield fields.invalid(f"{path}.key", expression["key"], "not a valid field selector key")
        return
    for value, at in checks.each(expression, "values", path):
        yield from checks.named(at, value, names.dns_subdomain)


def _pod_term(path: str, term: Object) -> checks.Errors:
    for key in ("labelSelector", "namespaceSelector"):
        yield from checks.label_selector(f"{path}.{key}", term.get(key))
    for namespace in term.get("namespaces", ()):
        yield from checks.named(f"{path}.namespace", namespace, names.dns_label)
    yield from _label_keys(path, term)
    if not term["topologyKey"]:
        yield fields.required(f"{path}.topologyKey", "can not be empty")
    yield from checks.named(f"{path}.topologyKey", term["topologyKey"], names.qualified_name)


def _label_keys(path: str, term: Object) -> checks.Errors:
    for side in ("matchLabelKeys", "mismatchLabelKeys"):
        if side in term and "labelSelector" not in term:
            detail = "must not be specified when labelSelector is not set"
            yield fields.forbidden(f"{path}.{side}", detail)
            continue
        for key, at in checks.each(term, side, path):
            yield from checks.named(at, key, names.qualified_name)
    selector, wanted = term.get("labelSelector", {}), term.get("matchLabelKeys", ())
    seen = set(selector.get("matchLabels", ()))
    for key in (expression["key"] for expression in selector.get("matchExpressions", ())):
        if checks.is_repeat(key, seen) and key in wanted:
            detail = "exists in both matchLabelKeys and labelSelector"
            yield fields.invalid(f"{path}[{wanted.index(key)}]", key, detail)
    for key, at in checks.each(term, "matchLabelKeys", path):
        if key in term.get("mismatchLabelKeys", ()):
            yield fields.invalid(at, key, "exists in both matchLabelKeys and mismatchLabelKeys")
