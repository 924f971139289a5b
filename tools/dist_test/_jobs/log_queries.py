"""Finds the logs that a caller asks for by role, index and container."""

import dataclasses
import numbers

from _dist_test_formats import errors
from dist_test import _errors
from dist_test._api import objects
from dist_test._jobs import arguments
from dist_test._jobs.watcher import Watcher
from dist_test._kinds import kind
from dist_test._logs import capture


@dataclasses.dataclass(frozen=True)
class Query:
    """`role` may also be the name of a replica or a pod."""

    role: str | None = None
    index: int | None = None
    container: str | None = None

    def __post_init__(self) -> None:
        arguments.check("role", self.role, str, 'text such as "worker"')
        arguments.check("index", self.index, numbers.Integral, "a whole number")

    def matching(self, watcher: Watcher) -> list[capture.AttemptLog]:
        found = [
            entry
            for entry in watcher.logs.entries
            if self._picks(entry.identity, entry.pod) and self.container in (None, entry.container)
        ]
        return sorted(found, key=lambda entry: entry.sort_key)

    def one_for_each_replica(
        self, watcher: Watcher, attempt: int | None
    ) -> list[capture.AttemptLog]:
        """Picks the main container; or, while that has not started, the one that ran last."""
        by_replica: dict[str, list[capture.AttemptLog]] = {}
        for entry in self.matching(watcher):
            by_replica.setdefault(entry.identity.replica, []).append(entry)
        chosen = []
        for replica, entries in by_replica.items():
            history = watcher.state.replicas.members[replica].current
            ran = {entry.container for entry in entries}
            container = next(
                (c for c in (history.main, *reversed(history.latest)) if c in ran), min(ran)
            )
            attempts = [entry for entry in entries if entry.container == container]
            if attempt is None:
                chosen.append(attempts[0 if history.by_first_exit else -1])
            else:
                number = attempt if attempt >= 0 else attempts[-1].attempt + 1 + attempt
                chosen += [entry for entry in attempts if entry.attempt == number]
        if by_replica and not chosen:
            raise _errors.UsageError(f"There is no log of an attempt {attempt}; they count from 0.")
        return chosen

    def check(self, watcher: Watcher) -> None:
        """Refuses what no pod of the job has, or will have."""
        state = watcher.state
        pods = list(state.replicas.pods.values())
        roles = state.kind.roles(state.job) if state.job else []
        picked = [pod for pod in pods if self._picks(pod.identity, pod.name)]
        is_to_come = any(
            (self.role or role.name).lower() == role.name and (self.index or 0) < role.replicas
            for role in roles
        )
        if not picked and not is_to_come and (pods or roles):
            names = [role.name for role in roles] or [pod.identity.role for pod in pods]
            names = [*names, *(member.name for member in state.replicas.in_order()[:10])]
            asked = "-".join(str(part) for part in (self.role, self.index) if part is not None)
            hint = errors.suggestion(asked, filter(None, dict.fromkeys(names)))
            raise _errors.UsageError(
                f"{state.kind_name} {state.name} has no replica {asked!r}; {hint}"
            )
        known = {
            objects.text(spec, "name")
            for pod in picked
            for key in ("initContainers", "containers")
            for spec in objects.items(pod.pod, "spec", key)
        }
        if known and self.container is not None and self.container not in known:
            hint = errors.suggestion(self.container, sorted(known))
            raise _errors.UsageError(f"There is no container {self.container!r}; {hint}")

    def _picks(self, identity: kind.Identity, pod: str) -> bool:
        is_named = self.role is None or self.role.lower() in (identity.role, identity.replica, pod)
        return is_named and self.index in (None, identity.index or 0)
