"""Who a request is from."""

import dataclasses
from collections.abc import Mapping, Sequence

from fake_apiserver._machinery import names
from fake_apiserver._machinery.objects import Object

AUTHENTICATED, UNAUTHENTICATED = "system:authenticated", "system:unauthenticated"
MASTERS = "system:masters"


@dataclasses.dataclass(frozen=True, slots=True)
class User:
    name: str
    groups: Sequence[str] = ()
    uid: str = ""
    extra: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)

    def info(self) -> Object:
        """Returns the user as reviews spell one."""
        info = {"username": self.name, "uid": self.uid, "groups": self.groups, "extra": self.extra}
        return {key: value for key, value in info.items() if value}


ADMIN = User("admin", (MASTERS, AUTHENTICATED), "admin")


def account_name(namespace: str, name: str) -> str:
    return f"system:serviceaccount:{namespace}:{name}"


def account_groups(namespace: str) -> tuple[str, ...]:
    return "system:serviceaccounts", f"system:serviceaccounts:{namespace}"


def account_of(user_name: str) -> tuple[str, str] | None:
    """Returns the namespace and name of the ServiceAccount that a user name stands for."""
    match user_name.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            is_valid = not (names.dns_label(namespace) or names.dns_subdomain(name))
            return (namespace, name) if is_valid else None
    return None
