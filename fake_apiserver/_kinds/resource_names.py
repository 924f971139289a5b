"""The names of compute resources, and the amounts that each may take."""

from fake_apiserver._kinds import checks
from fake_apiserver._machinery import fields, names, quantities
from fake_apiserver._machinery.objects import Object

HUGE_PAGES = "hugepages-"
OBJECT_COUNTS = frozenset(
    {
        "configmaps",
        "persistentvolumeclaims",
        "pods",
        "replicationcontrollers",
        "resourcequotas",
        "secrets",
        "services",
        "services.loadbalancers",
        "services.nodeports",
    }
)

_OF_CONTAINERS = ("cpu", "memory", "ephemeral-storage")
_OF_QUOTAS = OBJECT_COUNTS | {
    "requests.storage",
    *(prefix + name for prefix in ("", "limits.", "requests.") for name in _OF_CONTAINERS),
}


def is_native(name: str) -> bool:
    return "/" not in name or "kubernetes.io/" in name


def is_extended(name: str) -> bool:
    """Tells a resource that a device plugin offers, such as nvidia.com/gpu."""
    if is_native(name) or name.startswith("requests."):
        return False
    return not names.qualified_name(f"requests.{name}")


def can_overcommit(name: str) -> bool:
    return is_native(name) and not name.startswith(HUGE_PAGES)


def is_standard_for_quota(name: str) -> bool:
    return name in _OF_QUOTAS or name.removeprefix("requests.").startswith(HUGE_PAGES)


def check(path: str, name: str) -> checks.Errors:
    if problems := names.qualified_name(name):
        yield from fields.invalid_each(path, name, problems)
    elif "/" not in name and name != "storage" and not is_standard_for_quota(name):
        yield fields.invalid(path, name, "must be a standard resource type or fully qualified")


def check_for_container(path: str, name: str) -> checks.Errors:
    if name in _OF_CONTAINERS:
        return
    yield from check(path, name)
    if "/" not in name and not name.startswith(HUGE_PAGES):
        yield fields.invalid(path, name, "must be a standard resource for containers")
    elif not is_native(name) and not is_extended(name):
        yield fields.invalid(path, name, "doesn't follow extended resource name standard")


def check_amount(path: str, name: str, amount: str) -> checks.Errors:
    yield from checks.quantity_not_negative(path, amount)
    if quantities.parse(amount).denominator != 1 and (name in OBJECT_COUNTS or is_extended(name)):
        yield fields.invalid(path, amount, "must be an integer")


def round_up(holder: Object, *keys: str) -> None:
    """Rounds the amounts in lists of resources up to thousandths."""
    for key in keys:
        amounts = holder.get(key) or {}
        for name, amount in amounts.items():
            amounts[name] = quantities.round_up_to_milli(amount)
