"""Puts the requests of anyone but the admin before the authority."""

import contextlib
import fnmatch
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fake_apiserver._auth import least_role, rules, users
from fake_apiserver._machinery import errors, selectors, workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry import options
from fake_apiserver._registry.registry import Registry
from fake_apiserver._server import calls, request_log

if TYPE_CHECKING:
    from fake_apiserver._auth.authority import Authority


class Gate:
    def __init__(self, registry: Registry, work: workqueue.Dispatcher, admin_token: str) -> None:
        self._admin_token = admin_token
        self._registry = registry
        self._work = work
        self._own_namespaces: dict[str, set[str]] = {}  # By user: patterns of those that it made.
        for resource in (rules.CLUSTER_ROLES, rules.CLUSTER_ROLE_BINDINGS):
            registry.resources.on_first_request[resource] = lambda: self.authority

    @functools.cached_property
    def authority(self) -> "Authority":
        from fake_apiserver._auth import authority  # Most clusters only ever see the admin.

        return authority.Authority(self._registry, self._work, self._admin_token)

    def authenticate(self, token: str) -> users.User:
        """Returns the ServiceAccount that has the token, or raises the 401."""
        from fake_apiserver._auth import tokens

        try:
            return self.authority.tokens.verify(token)[0]
        except tokens.Invalid:
            raise errors.unauthorized() from None

    def impersonate(self, call: calls.Call) -> None:
        """Makes the call that of the user whom its headers name, if its sender may."""
        from fake_apiserver._auth import impersonation

        if asked := impersonation.read(call.headers()):
            user, needed = asked
            self.authority.note(call.user, needed)
            for right in needed:
                self.authority.require(call.user, right)
            call.user = user

    def authorize(self, call: calls.Call) -> None:
        """Raises the 403 unless the call's user may make it."""
        right = calls.right_of(call.method, call.verb, call.path, call.route)
        if call.verb in ("list", "watch") and not right.name:
            right = right._replace(name=_selected_name(call))
        self.authority.require(call.user, right)
        call.permit = functools.partial(self._permit, call.user, right)

    def least_role(self, user: str, log: request_log.RequestLog) -> least_role.LeastRole:
        from fake_apiserver._auth import built_in_roles

        rights = log.asked_by(user) | self.authority.implied.get(user, set())
        if (
            user == users.ADMIN.name
        ):  # Its writes are not looked into, so what they grant is unknown.
            rights |= {each for right in rights for each in _to_grant_anything(right)}
        # No Role can be put into a namespace before it is made.
        own = self._own_namespaces.get(user, ())
        rights = {
            right._replace(namespace="")
            if any(fnmatch.fnmatchcase(right.namespace, pattern) for pattern in own)
            else right
            for right in rights
        }
        needed = frozenset(each for each in rights if not built_in_roles.is_everyones(each))
        return least_role.LeastRole(user, needed)

    def _permit(
        self, user: users.User, right: rules.Right, obj: Object, old: Object | None
    ) -> None:
        if old is None and right.verb != "create":
            create = right._replace(verb="create")
            self.authority.note(user, [create._replace(name="")])
            self.authority.require(user, create)
        if right.group == rules.GROUP:
            self.authority.prevent_escalation(user, obj, old)
        elif old is None and (right.group, right.resource) == ("", "namespaces"):
            meta = obj["metadata"]
            pattern = meta.get("name") or f"{meta.get('generateName')}*"
            if self._registry.get("namespaces", "", pattern) is None:
                self._own_namespaces.setdefault(user.name, set()).add(pattern)


def _to_grant_anything(right: rules.Right) -> Iterator[rules.Right]:
    if right.group != rules.GROUP or right.verb not in ("create", "update", "patch"):
        return
    if not right.resource.endswith("bindings"):
        yield right._replace(verb="escalate")
        return
    for resource in ("clusterroles", "roles") if right.namespace else ("clusterroles",):
        yield right._replace(verb="bind", resource=resource)


def _selected_name(call: calls.Call) -> str:
    """A list of one name is allowed by a rule for that name."""
    with contextlib.suppress(errors.ApiError, ValueError):
        selector = selectors.parse_fields(options.text(call.query, "fieldSelector"))
        return selector.exact_values().get("metadata.name", "")
    return ""
