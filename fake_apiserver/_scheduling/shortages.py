"""A scenario's spells in which other people's pods have taken all the room."""

from collections.abc import Callable, Sequence

from _dist_test_formats import durations
from fake_apiserver._machinery import component
from fake_apiserver._scenario import model
from fake_apiserver._scheduling import refusals

_FULL = refusals.Objection(("Insufficient cpu",), is_final=True)


class Shortages:
    def __init__(
        self, context: component.ControllerContext, shortages: Sequence[model.Shortage]
    ) -> None:
        self._context = context
        self._ahead = list(shortages)
        self._current = 0
        self._pods = 0

    @property
    def complaints(self) -> list[str]:
        return [f"{each} never began, as too few pods were made" for each in self._ahead]

    def start(self, on_room: Callable[[], None]) -> None:
        self._on_room = on_room
        if self._ahead:
            self._context.api.subscribe("pods", self._note_pod)

    def refusal(self) -> refusals.Refusal | None:
        """Returns why no pod fits, for as long as none does."""
        if not self._current:
            return None
        nodes = [node["metadata"]["name"] for node in self._context.api.list("nodes")]
        return refusals.Refusal(None, dict.fromkeys(nodes, _FULL), nodes)

    def _note_pod(self, change: component.Change) -> None:
        if change.type != "ADDED":
            return
        for shortage in [each for each in self._ahead if each.skip == self._pods]:
            self._ahead.remove(shortage)
            self._current += 1
            if shortage.lasts is not None:
                self._context.clock.call_later(durations.parse(shortage.lasts), self._end)
        self._pods += 1

    def _end(self) -> None:
        self._current -= 1
        self._on_room()
