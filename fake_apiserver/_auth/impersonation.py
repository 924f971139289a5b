"""Reads the headers by which one user acts as another."""

import urllib.parse
from collections.abc import Iterable, Sequence

from fake_apiserver._auth import users
from fake_apiserver._auth.rules import Right
from fake_apiserver._machinery import errors

_GROUP = "authentication.k8s.io"
_PREFIX, _EXTRA = "impersonate-", "extra-"


def read(headers: Iterable[tuple[str, str]]) -> tuple[users.User, Sequence[Right]] | None:
    """Returns the user that the headers ask for, and the rights that it takes to be that user."""
    asked: dict[str, list[str]] = {}
    for key, value in headers:
        if key.lower().startswith(_PREFIX):
            asked.setdefault(key.lower().removeprefix(_PREFIX), []).append(value)
    name, uid = (asked.get(key, [""])[0] for key in ("user", "uid"))
    groups = asked.get("group", [])
    extra = {
        urllib.parse.unquote(key.removeprefix(_EXTRA)): values
        for key, values in asked.items()
        if key.startswith(_EXTRA)
    }
    needed = [Right("impersonate", "", "groups", name=group) for group in groups]
    for key, values in extra.items():
        needed += (Right("impersonate", _GROUP, f"userextras/{key}", name=each) for each in values)
    if uid:
        needed.append(Right("impersonate", _GROUP, "uids", name=uid))
    if not name:
        if needed:
            raise errors.unclassified("requested groups or the like without impersonating a user")
        return None
    if account := users.account_of(name):
        needed.insert(0, Right("impersonate", "", "serviceaccounts", *account))
        groups = groups or [*users.account_groups(account[0])]
    else:
        needed.insert(0, Right("impersonate", "", "users", name=name))
    implied = users.UNAUTHENTICATED if name == "system:anonymous" else users.AUTHENTICATED
    if not {implied, users.UNAUTHENTICATED}.intersection(groups):
        groups.append(implied)
    return users.User(name, groups, uid, extra), needed
