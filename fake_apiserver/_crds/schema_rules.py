"""Checks the CEL rules in a CRD's schema."""

from collections.abc import Iterator

from fake_apiserver._crds import places, pruning, rules, schemas
from fake_apiserver._crds.cel import checking, cost, syntax
from fake_apiserver._machinery import fields
from fake_apiserver._machinery.fields import FieldError
from fake_apiserver._machinery.objects import Object

_REASONS = tuple(f"FieldValue{name}" for name in ("Duplicate", "Forbidden", "Invalid", "Required"))
_RULE_BUDGET, _SCHEMA_BUDGET = 10**7, 10**8
_MOST_BLAMED = 4


def problems(root: Object, root_path: str) -> Iterator[FieldError]:
    root = root | {pruning.EMBEDDED: True}
    if found := list(_below(root, root_path, unkeyed_list="")):
        yield from found
        return
    costs = dict(_costs(root, root_path, 1))
    for path, amount in costs.items():
        if amount > _RULE_BUDGET:
            subject = f"estimated {path.rpartition('.')[2]} cost"
            yield _over_budget(path, subject, amount / _RULE_BUDGET)
    if (total := sum(costs.values())) > _SCHEMA_BUDGET:
        whole = "for entire OpenAPIv3 schema"
        for path in sorted(costs, key=costs.__getitem__, reverse=True)[:_MOST_BLAMED]:
            if costs[path] >= _SCHEMA_BUDGET // 100:
                detail = f"contributed to estimated rule cost total exceeding cost limit {whole}"
                yield fields.forbidden(path, detail)
        subject = f"{rules.KEYWORD} estimated rule cost total {whole}"
        yield _over_budget(root_path, subject, total / _SCHEMA_BUDGET)


def warnings(root: Object) -> Iterator[str]:
    for schema, _ in schemas.walk(root):
        for rule in schema.get(rules.KEYWORD, ()):
            for name in sorted(checking.not_modelled(rule["rule"])):
                yield (
                    f"dist-test's fake cluster does not model the CEL function {name}(), "
                    f"and does not enforce the rule {fields.quote(rule['rule'])}"
                )


def _below(schema: Object, path: str, unkeyed_list: str) -> Iterator[FieldError]:
    """`unkeyed_list` is the path of a list above, whose old items cannot be matched with new."""
    inner = unkeyed_list
    if "items" in schema and schema.get(places.LIST_TYPE) != "map":
        inner = unkeyed_list or path
    for child, child_path in schemas.children(schema, path):
        yield from _below(child, child_path, inner)
    for index, rule in enumerate(schema.get(rules.KEYWORD, ())):
        where = f"{path}.{rules.KEYWORD}[{index}]"
        yield from list(_form(rule, schema, where)) or _compile(rule, schema, where, unkeyed_list)


def _costs(schema: Object, path: str, occurrences: int | None) -> Iterator[tuple[str, int]]:
    """`occurrences` is how often one object can have this part, or None if nothing limits that."""
    for child, child_path in schemas.children(schema, path):
        limit = 1 if "properties" in schema else schema.get("maxItems", schema.get("maxProperties"))
        below = None if occurrences is None or limit is None else occurrences * limit
        yield from _costs(child, child_path, below)
    for index, rule in enumerate(schema.get(rules.KEYWORD, ())):
        where, scope = f"{path}.{rules.KEYWORD}[{index}]", checking.scope_of(rule, schema)
        times = cost.most_occurrences(schema) if occurrences is None else occurrences
        yield f"{where}.rule", times * cost.estimate(syntax.parse(rule["rule"]), scope)
        if source := rule.get("messageExpression"):
            yield f"{where}.messageExpression", cost.estimate(syntax.parse(source), scope)


def _over_budget(path: str, subject: str, factor: float) -> FieldError:
    shown = "more than 100" if factor > 100 else f"{factor:.{6 if factor < 1.5 else 1}f}"
    return fields.forbidden(
        path,
        f"{subject} exceeds budget by factor of {shown}x (try simplifying the rule, or adding "
        "maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)",
    )


def _form(rule: Object, schema: Object, path: str) -> Iterator[FieldError]:
    message = rule.get("message", "")
    if not rule["rule"].strip():
        yield fields.required(f"{path}.rule", "rule is not specified")
    elif message.isspace():
        yield fields.invalid(f"{path}.message", message, "must be non-empty if specified")
    elif "\n" in message.strip():
        yield fields.invalid(f"{path}.message", message, "must not contain line breaks")
    elif "\n" in rule["rule"].strip() and not message:
        detail = "message must be specified if rule contains line breaks"
        yield fields.required(f"{path}.message", detail)
    if rule.get("reason", _REASONS[0]) not in _REASONS:
        yield fields.not_supported(f"{path}.reason", rule["reason"], _REASONS)
    try:
        rules.resolve(schema, rule.get("fieldPath", ""))
    except ValueError:
        yield fields.invalid(f"{path}.fieldPath", rule["fieldPath"], "must be a valid path")


def _compile(rule: Object, schema: Object, path: str, unkeyed_list: str) -> Iterator[FieldError]:
    if problem := _compile_problem(rule, "rule", schema):
        yield fields.invalid(f"{path}.rule", _as_go_struct(rule), problem)
        return
    if "messageExpression" in rule and (
        problem := _compile_problem(rule, "messageExpression", schema)
    ):
        yield fields.invalid(f"{path}.messageExpression", _as_go_struct(rule), problem)
    if not syntax.parse(rule["rule"]).mentions("oldSelf"):
        if "optionalOldSelf" in rule:
            detail = "may not be set if oldSelf is not used in rule"
            yield fields.invalid(f"{path}.optionalOldSelf", rule["optionalOldSelf"], detail)
    elif unkeyed_list:
        detail = "oldSelf cannot be used on the uncorrelatable portion of the schema within"
        yield fields.invalid(f"{path}.rule", rule["rule"], f"{detail} {unkeyed_list}")


def _compile_problem(rule: Object, key: str, schema: Object) -> str:
    try:
        found = checking.check(rule[key], checking.scope_of(rule, schema))
    except syntax.CompileError as error:
        subject = "compilation" if key == "rule" else f"{key} compilation"
        return f"{subject} failed: {error.shown_in(rule[key])}"
    subject, wanted = ("cel expression", "bool") if key == "rule" else (key, "string")
    return "" if found in ("", wanted) else f"{subject} must evaluate to a {wanted}"


def _as_go_struct(rule: Object) -> Object:
    zeros = {"rule": "", "message": "", "messageExpression": "", "reason": None, "fieldPath": ""}
    members = zeros | {"optionalOldSelf": None} | rule
    return {key[0].upper() + key[1:]: value for key, value in members.items()}
