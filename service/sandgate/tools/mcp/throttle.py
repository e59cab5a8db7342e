"""A server's limits on calls at once and calls a second."""

import asyncio
import contextlib
import time

from sandgate.config.servers import ServerConfig


class Throttle:
    def __init__(self, config: ServerConfig) -> None:
        self.slot: contextlib.AbstractAsyncContextManager[None] = contextlib.nullcontext()
        if config.concurrent_calls:
            self.slot = asyncio.Semaphore(config.concurrent_calls)
        self._gap = 1 / config.calls_per_second if config.calls_per_second else 0
        self._queue = asyncio.Lock()
        self._next_turn = 0.0

    async def turn(self) -> None:
        """A call that is cancelled while it waits takes nobody's turn."""
        if self._gap:
            async with self._queue:
                await asyncio.sleep(self._next_turn - time.monotonic())
                self._next_turn = time.monotonic() + self._gap
