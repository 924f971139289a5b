"""A Job's podFailurePolicy and successPolicy."""

from fake_apiserver._controllers.workloads import indexes, pods
from fake_apiserver._machinery.objects import Object


def action_for(spec: Object, pod: Object) -> tuple[str, str]:
    """Returns the action of the first rule that a failed pod meets, and why it applies."""
    where = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
    for position, rule in enumerate(spec.get("podFailurePolicy", {}).get("rules", ())):
        if rule["action"] == "FailIndex" and "backoffLimitPerIndex" not in spec:
            continue
        matching = f"matching {rule['action']} rule at index {position}"
        if found := _exit_that_matches(rule.get("onExitCodes"), pod):
            name, code = found
            why = f"Container {name} for pod {where} failed with exit code {code} {matching}"
            return rule["action"], why
        held = {(c["type"], c["status"]) for c in pod["status"].get("conditions", ())}
        for pattern in rule.get("onPodConditions") or ():
            if (pattern["type"], pattern.get("status", "True")) in held:
                return rule["action"], f"Pod {where} has condition {pattern['type']} {matching}"
    return "Count", ""


def success_rule_met(spec: Object, completed: set[int]) -> int | None:
    """Returns the position of the first rule that these indexes satisfy."""
    for position, rule in enumerate(spec.get("successPolicy", {}).get("rules", ())):
        counted, needed = completed, rule.get("succeededCount")
        if "succeededIndexes" in rule:
            wanted = indexes.parse(rule["succeededIndexes"], spec["completions"])
            counted, needed = completed & wanted, needed or len(wanted)
        if counted and len(counted) >= needed:
            return position
    return None


def _exit_that_matches(requirement: Object | None, pod: Object) -> tuple[str, int] | None:
    if requirement is None:
        return None
    for container in pods.container_statuses(pod):
        code = container.get("state", {}).get("terminated", {}).get("exitCode")
        if not code or requirement.get("containerName") not in (None, container["name"]):
            continue
        if (code in requirement["values"]) == (requirement["operator"] == "In"):
            return container["name"], code
    return None
