"""The event loop of a client or of an embedded cluster."""

import asyncio
from collections.abc import Mapping


class EventLoop(asyncio.SelectorEventLoop):
    _transports: Mapping[int, asyncio.Transport]  # asyncio's own list, by descriptor.

    def abort_connections(self) -> None:
        """aiohttp forgets one that waits for its peer to end TLS, and would leave it open."""
        for transport in list(self._transports.values()):
            # `abort` raises for one that was closed with data still to send, and has sent it.
            if transport.get_extra_info("socket").fileno() != -1:
                transport.abort()
