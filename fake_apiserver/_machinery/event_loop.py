"""An event loop that can tell when it has nothing left to do."""

import asyncio
import selectors

from _dist_test_formats import loops, turns


class Selector(turns.Selector):
    """Completes the futures in `idlers` when its loop would otherwise block."""

    def __init__(self) -> None:
        super().__init__()
        self.idlers: list[asyncio.Future[None]] = []

    def poll(self, timeout: float | None) -> list[tuple[selectors.SelectorKey, int]]:
        if not self.idlers or timeout == 0:  # A loop with callbacks to run asks with 0.
            return super().poll(timeout)
        if events := super().poll(0):
            return events
        while self.idlers:
            if not (idler := self.idlers.pop()).done():
                idler.set_result(None)
        return []


class EventLoop(loops.EventLoop):
    def __init__(self) -> None:
        self.selector = Selector()
        super().__init__(self.selector)

    async def idle(self) -> None:
        """Returns once no callback is ready, and no socket has anything to read or to send."""
        self.selector.idlers.append(idler := self.create_future())
        await idler
