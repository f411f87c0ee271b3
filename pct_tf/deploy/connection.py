"""A time limit on sending headers and on reading an answer. Without one, a client could hold the server for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10.0


class Connection(H11Protocol):
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_headers()

    def on_response_complete(self) -> None:
        # First, since a request that was sent ahead starts within the call below.
        self._await_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._cancel_timer()

    def _await_headers(self) -> None:
        self._cancel_timer()
        self._timer = self.loop.call_later(HEADER_SECONDS, self._close_unless_begun, self.cycle)

    def _close_unless_begun(self, earlier_request: object) -> None:
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # `close` would wait for the client to read
        elif self.cycle is earlier_request:
            self.transport.close()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
