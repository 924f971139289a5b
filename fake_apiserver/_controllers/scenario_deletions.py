"""Deletes the objects that a scenario dooms, as a colleague or a clean-up job would."""

import collections
import fnmatch
from collections.abc import Sequence

from _dist_test_formats import durations
from fake_apiserver._machinery import component, objects
from fake_apiserver._scenario import model


class Deletions:
    def __init__(
        self, context: component.ControllerContext, deletions: Sequence[model.Deletion]
    ) -> None:
        self._context = context
        self._ahead = dict(enumerate(deletions))
        self._matched: collections.Counter[int] = collections.Counter()
        self._doomed: dict[int, component.Change] = {}

    @property
    def complaints(self) -> list[str]:
        return [f"{each} deleted nothing" for each in self._ahead.values()]

    def start(self) -> None:
        if self._ahead:
            self._queue = self._context.work.queue(self._delete)
            self._context.api.subscribe(None, self._note)

    def _note(self, change: component.Change) -> None:
        for number, deletion in self._ahead.items():
            if change.type == "ADDED" and _picks(deletion, change):
                if self._matched[number] == deletion.skip:
                    self._doomed[number] = change
                    due = self._context.clock.now() + durations.parse(deletion.after)
                    self._queue.add_at(number, due)
                self._matched[number] += 1

    def _delete(self, number: int) -> None:
        api, (_, resource, doomed, _) = self._context.api, self._doomed[number]
        stored = api.get(resource, *objects.key_of(doomed))
        if stored and stored["metadata"]["uid"] == doomed["metadata"]["uid"]:
            api.delete(resource, stored, propagation="Background")
            del self._ahead[number]


def _picks(deletion: model.Deletion, change: component.Change) -> bool:
    is_of_resource = deletion.resource in (change.resource, change.resource.partition(".")[0])
    return is_of_resource and fnmatch.fnmatchcase(change.obj["metadata"]["name"], deletion.name)
