"""Checks what an update changes in a pod's spec or status."""

from fake_apiserver._kinds import base, checks
from fake_apiserver._kinds.pods import containers, scheduling
from fake_apiserver._machinery import fields, names, quantities
from fake_apiserver._machinery.objects import Object

_DEADLINE = "activeDeadlineSeconds"
_CONTAINER_LISTS = ("containers", "initContainers")
_ONLY_THESE_MAY_CHANGE = (
    "pod updates may not change fields other than `spec.containers[*].image`,"
    "`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only "
    "additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set "
    "to 1 if it was previously negative)"
)


def check_spec(spec: Object, old: Object) -> checks.Errors:
    for key in _CONTAINER_LISTS:
        if len(spec.get(key) or ()) != len(old.get(key, ())):
            yield fields.forbidden(f"spec.{key}", "pod updates may not add or remove containers")
            return
        for container, at in checks.each(spec, key, "spec"):
            yield from checks.present(container, at, "image")
            yield from containers.check_image_padding(at, container)
    if why := _why_deadline_is_refused(spec.get(_DEADLINE), old.get(_DEADLINE)):
        yield fields.invalid(f"spec.{_DEADLINE}", spec.get(_DEADLINE), why)
        if _DEADLINE in spec:
            return
    yield from _tolerations(spec, old)
    for gate, at in checks.each(spec, "schedulingGates", "spec"):
        if gate not in old.get("schedulingGates", ()):
            detail = f"only deletion is allowed, but found new scheduling gate '{gate['name']}'"
            yield fields.forbidden(f"{at}.name", detail)
    is_gated = "schedulingGates" in old
    if is_gated:
        yield from _only_narrows_placement(spec, old)
    before, after = _fixed_part(old, is_gated), _fixed_part(spec, is_gated)
    if before != after:
        detail = f"{_ONLY_THESE_MAY_CHANGE}\n{checks.difference(before, after)}"
        yield fields.forbidden("spec", detail)


def check_ephemeral_containers(spec: Object, old: Object) -> checks.Errors:
    current = {container["name"]: container for container in spec.get("ephemeralContainers", ())}
    for container in old.get("ephemeralContainers", ()):
        name = container["name"]
        subject = f"existing ephemeral containers {fields.quote(name)}"
        if name not in current:
            yield fields.forbidden("spec.ephemeralContainers", f"{subject} may not be removed\n")
        elif current[name] != container:
            detail = f"{subject} may not be changed\n{checks.difference(container, current[name])}"
            yield fields.forbidden("spec.ephemeralContainers", detail)


def check_status(status: Object, old_pod: Object) -> checks.Errors:
    old, spec = old_pod["status"], old_pod["spec"]
    for condition, at in checks.each(status, "conditions", "status"):
        yield from checks.named(f"{at}.Type", condition["type"], names.qualified_name)
    node = status.get("nominatedNodeName")
    yield from checks.named("status.nominatedNodeName", node, names.dns_subdomain)
    yield from checks.not_negative(status, "status", "observedGeneration")
    yield from checks.unchanged(status, old, "status", "qosClass")
    if spec["restartPolicy"] != "Always":
        yield from _stay_terminated(status, old, spec["restartPolicy"])
    for key in ("podIPs", "hostIPs"):
        for entry, at in checks.each(status, key, "status"):
            yield from checks.ip_address(at, entry["ip"])
        addresses = [entry["ip"] for entry in status.get(key, ())]
        shown = [{"IP": address} for address in addresses]
        yield from checks.one_per_family(f"status.{key}", addresses, shown)


def _why_deadline_is_refused(seconds: int | None, old: int | None) -> str:
    if seconds is None:
        return "" if old is None else "must not update from a positive integer to nil value"
    if not 0 <= seconds <= checks.MAX_INT32:
        return checks.between(0, checks.MAX_INT32)
    has_grown = old is not None and seconds > old
    return "must be less than or equal to previous value" if has_grown else ""


def _tolerations(spec: Object, old: Object) -> checks.Errors:
    current = [base.without(each, "tolerationSeconds") for each in spec.get("tolerations", ())]
    if all(
        base.without(each, "tolerationSeconds") in current for each in old.get("tolerations", ())
    ):
        yield from scheduling.check_tolerations("spec", spec)
    else:
        detail = "existing toleration can not be modified except its tolerationSeconds"
        yield fields.forbidden("spec.tolerations", detail)


def _only_narrows_placement(spec: Object, old: Object) -> checks.Errors:
    selector = spec.get("nodeSelector", {})
    if not old.get("nodeSelector", {}).items() <= selector.items():
        detail = "only additions to spec.nodeSelector are allowed (no mutations or deletions)"
        yield fields.invalid("spec.nodeSelector", checks.sort_keys(selector) or {}, detail)
    terms, old_terms = _required_node_terms(spec), _required_node_terms(old)
    path = f"spec.affinity.nodeAffinity.{scheduling.REQUIRED}.nodeSelectorTerms"
    if old_terms and len(terms) != len(old_terms):
        detail = "no additions/deletions to non-empty NodeSelectorTerms list are allowed"
        yield fields.invalid(path, terms or None, detail)
        return
    for index, (term, old_term) in enumerate(zip(terms, old_terms, strict=False)):
        if any(term.get(key, [])[: len(kept)] != kept for key, kept in old_term.items()):
            detail = "only additions are allowed (no mutations or deletions)"
            yield fields.invalid(f"{path}[{index}]", term, detail)


def _required_node_terms(spec: Object) -> list[Object]:
    rules = spec.get("affinity", {}).get("nodeAffinity", {})
    return rules.get(scheduling.REQUIRED, {}).get("nodeSelectorTerms") or []


def _fixed_part(spec: Object, is_gated: bool) -> Object:
    fixed = base.without(spec, _DEADLINE, "tolerations", "schedulingGates")
    for key in _CONTAINER_LISTS:
        fixed[key] = [_fixed_part_of_container(container) for container in spec.get(key, ())]
    if is_gated:
        fixed.pop("nodeSelector", None)
        fixed["affinity"] = base.without(spec.get("affinity", {}), "nodeAffinity")
    return fixed


def _fixed_part_of_container(container: Object) -> Object:
    # One amount has several canonical spellings, such as 1Ki and 1024.
    resources = container["resources"] | {
        side: {name: quantities.spell(quantities.parse(amount)) for name, amount in amounts.items()}
        for side, amounts in container["resources"].items()
        if side != "claims"
    }
    return base.without(container, "image") | {"resources": resources}


def _stay_terminated(status: Object, old: Object, restart_policy: str) -> checks.Errors:
    states = {each["name"]: each["state"] for each in status.get("containerStatuses", ())}
    for before, at in checks.each(old, "containerStatuses", "status"):
        ended = before["state"].get("terminated")
        if not ended or (ended["exitCode"] and restart_policy == "OnFailure"):
            continue
        if "terminated" not in states.get(before["name"], before["state"]):
            yield fields.forbidden(f"{at}.state", "may not be transitioned to non-terminated state")
