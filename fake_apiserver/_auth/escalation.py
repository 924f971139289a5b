"""Keeps users from granting, by a role or a binding, what they do not hold themselves."""

from collections.abc import Iterable, Sequence

from fake_apiserver._auth import authorizer, rules
from fake_apiserver._auth.rules import Right
from fake_apiserver._auth.users import User
from fake_apiserver._machinery import component, errors
from fake_apiserver._machinery.fields import quote
from fake_apiserver._machinery.objects import Object

_EVERYTHING = (Right("*", "*", "*"), Right("*", path="*"))
_COLLECTOR_FIELDS = ("ownerReferences", "finalizers", "managedFields", "resourceVersion")


def needs(api: component.Api, obj: Object, old: Object | None) -> Sequence[Right]:
    """Returns the least that lets a user write this role or binding."""
    if _is_garbage_collection(obj, old):
        return ()
    role = authorizer.role_of(api, obj) if "roleRef" in obj else obj
    if role is None or _aggregates(obj, old):
        return [_exemption(obj, old)]
    granted = list(rules.rights_of(role["rules"], obj["metadata"].get("namespace", "")))
    is_built_in = role["metadata"].get("labels", {}).get("kubernetes.io/bootstrapping")
    # The right to bind `edit` says more plainly what is meant than its hundreds of rights do.
    return [_exemption(obj, old)] if is_built_in and role is not obj else granted


def prevent(api: component.Api, user: User, obj: Object, old: Object | None) -> None:
    """Raises the refusal, if the user may not write this role or binding."""
    if _is_garbage_collection(obj, old):
        return
    exemption = _exemption(obj, old)
    if authorizer.decide(api, user, exemption).is_allowed:
        return
    resource, name = f"{obj['kind'].lower()}s.{rules.GROUP}", obj["metadata"].get("name", "")
    role = authorizer.role_of(api, obj) if "roleRef" in obj else obj
    if role is None:
        raise errors.not_found(resource, obj["roleRef"]["name"])
    held = authorizer.held_by(api, user, exemption.namespace)
    if lacking := _lacking(held, rules.rights_of(role["rules"])):
        groups = " ".join(map(quote, user.groups))
        why = (
            f"user {quote(user.name)} (groups=[{groups}]) is attempting to grant RBAC "
            f"permissions not currently held:\n{_spell(lacking)}"
        )
        why += f"; resolution errors: [{held.problem}]" if held.problem else ""
        raise errors.forbidden(resource, name, why)
    if _aggregates(obj, old) and _lacking(held, _EVERYTHING):
        why = "must have cluster-admin privileges to use the aggregationRule"
        raise errors.forbidden(resource, name, why)


def _exemption(obj: Object, old: Object | None) -> Right:
    """Returns the right that lifts the check."""
    namespace = obj["metadata"].get("namespace", "")
    if role := obj.get("roleRef"):
        return Right("bind", rules.GROUP, f"{role['kind'].lower()}s", namespace, role["name"])
    # The authorizer knows only the name in the path, and a new object's path has none.
    name = old["metadata"]["name"] if old else ""
    return Right("escalate", rules.GROUP, f"{obj['kind'].lower()}s", namespace, name)


def _lacking(held: authorizer.Held, wanted: Iterable[Right]) -> list[Right]:
    return [right for right in wanted if not any(rules.allows(r, right) for r in held.rules)]


def _aggregates(obj: Object, old: Object | None) -> bool:
    return "aggregationRule" in obj or "aggregationRule" in (old or ())


def _is_garbage_collection(obj: Object, old: Object | None) -> bool:
    """Tells whether a write changes no more than the garbage collector would."""

    def rest(whole: Object) -> Object:
        kept = {k: v for k, v in whole["metadata"].items() if k not in _COLLECTOR_FIELDS}
        return whole | {"metadata": kept}

    return old is not None and rest(obj) == rest(old)


def _spell(rights: Iterable[Right]) -> str:
    verbs: dict[Right, list[str]] = {}
    for right in rights:
        verbs.setdefault(right if right.path else right._replace(verb=""), []).append(right.verb)
    lines = set()
    for right, listed in verbs.items():
        parts = {"APIGroups": [right.group], "Resources": [right.resource]}
        parts |= {"ResourceNames": [right.name]} if right.name else {}
        parts = ({"NonResourceURLs": [right.path]} if right.path else parts) | {"Verbs": listed}
        shown = (f"{key}:[{' '.join(map(quote, values))}]" for key, values in parts.items())
        lines.add(f"{{{', '.join(shown)}}}")
    return "\n".join(sorted(lines))
