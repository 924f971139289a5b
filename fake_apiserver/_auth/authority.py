"""The one place that is asked who a user is, and what that user may do."""

from collections.abc import Iterable

from fake_apiserver._auth import aggregation, authorizer, built_in_roles, escalation, tokens
from fake_apiserver._auth.rules import Right
from fake_apiserver._auth.users import User
from fake_apiserver._machinery import workqueue
from fake_apiserver._machinery.objects import Object
from fake_apiserver._registry.registry import Registry


class Authority:
    """Authenticates and authorizes users. Constructing it installs the built-in roles.

    Attributes:
        implied: By user name, the rights that requests needed beyond what their paths show.
    """

    def __init__(self, registry: Registry, work: workqueue.Dispatcher, admin_token: str) -> None:
        self.api = registry
        self.tokens = tokens.Tokens(registry, registry.clock, admin_token)
        self.implied: dict[str, set[Right]] = {}
        has_kueue = registry.resources.named("workloads.kueue.x-k8s.io") is not None
        for resource, obj in built_in_roles.objects(has_kueue=has_kueue):
            if registry.get(resource, "", obj["metadata"]["name"]) is None:  # A scenario's wins.
                registry.overwrite(resource, obj)
        self._aggregation = aggregation.AggregationController(registry, work)
        self._aggregation.catch_up()

    def decide(self, user: User, right: Right) -> authorizer.Decision:
        self._aggregation.catch_up()
        return authorizer.decide(self.api, user, right)

    def held_by(self, user: User, namespace: str) -> authorizer.Held:
        self._aggregation.catch_up()
        return authorizer.held_by(self.api, user, namespace)

    def require(self, user: User, right: Right) -> None:
        """Raises the 403 unless the user has the right."""
        is_allowed, reason = self.decide(user, right)
        if not is_allowed:
            raise authorizer.refusal(user, right, reason)

    def note(self, user: User, rights: Iterable[Right]) -> None:
        self.implied.setdefault(user.name, set()).update(rights)

    def prevent_escalation(self, user: User, obj: Object, old: Object | None) -> None:
        self.note(user, escalation.needs(self.api, obj, old))
        escalation.prevent(self.api, user, obj, old)
