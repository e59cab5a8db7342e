"""Carries calls from any event loop to the host, and their answers back in a repeatable way."""

import _thread
import asyncio
import selectors
from collections import deque
from functools import partial
from time import monotonic
from typing import Any

from sandgate_bridge.messages import Answer
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.results import ToolError

# While a loop works through a bunch of answers, its new calls wait this long to share a write.
_BATCH_SECONDS = 0.001
# A loop that never goes idle, as when a task spins on `sleep(0)`, gets an answer this often.
_BUSY_TURNS = 200

_awaited: dict[ToolCall, None] = {}


class ToolCall:
    """One call, from when the script writes it."""

    __slots__ = ("body", "future", "id", "keywords", "line", "tool")
    future: asyncio.Future[Answer]

    def __init__(self, tool: str, keywords: bool, body: bytes, line: int) -> None:
        self.tool = tool
        self.keywords = keywords
        self.body = body
        self.line = line
        self.id = 0  # until it is on its way to the host

    async def exchange(self) -> Answer:
        if not LINK.in_job:
            raise ToolError(f"{self.tool} was not called: the script has ended.")
        loop = asyncio.get_running_loop()
        pump = getattr(loop, "_sandgate_pump", None) or Pump(loop)
        self.future = loop.create_future()
        pump.new_calls.append(self)
        _awaited[self] = None
        try:
            return await self.future
        except BaseException:
            LINK.abandon(self.id)
            raise
        finally:
            del _awaited[self]


class Pump:
    """Stands in for a loop's `select`, the one place that knows when the loop is about to block.

    A replay gives the same answers in the same order, but not at the same moments. So an answer is
    handed over only when nothing else is ready to run, one at a time: the script's course then
    depends on the order alone.
    """

    def __init__(self, loop: Any) -> None:
        self.new_calls: list[ToolCall] = []
        self._loop = loop
        self._answers: deque[tuple[asyncio.Future[Answer], Answer]] = deque()
        self._busy_turns = 0
        self._flush_at = 0.0
        self._select = loop._selector.select
        loop._selector.register(LINK.descriptor, selectors.EVENT_READ, (None, None))
        loop._selector.select = self.select
        loop._sandgate_pump = self

    def select(self, timeout: float | None) -> Any:
        if self.new_calls:
            self._queue_new_calls()
        if self._answers:
            timeout = 0
            if monotonic() >= self._flush_at or self._loop._stopping:
                self._flush_at = monotonic() + _BATCH_SECONDS
                LINK.flush()
        elif timeout == 0:
            LINK.flush()
        else:
            LINK.flush_and_wait(restless=timeout is not None or _thread._count() > 0)

        events = self._select(timeout)
        for key, _ in events:
            if key.fd == LINK.descriptor:
                LINK.receive()

        self._busy_turns = self._busy_turns + 1 if self._loop._ready else 0
        if self._answers and not self._busy_turns % _BUSY_TURNS:
            future, answer = self._answers.popleft()
            if not future.done():
                future.set_result(answer)
        return events

    def _queue_new_calls(self) -> None:
        calls, self.new_calls = self.new_calls, []
        for call in calls:
            # One that was cancelled in the turn that made it never leaves.
            if call in _awaited and not call.future.done():
                receiver = partial(self._take, call.future)
                call.id = LINK.queue_call(call.tool, call.keywords, call.body, receiver)
            call.body = b""

    def _take(self, future: asyncio.Future[Answer], answer: Answer) -> None:
        self._answers.append((future, answer))
        if self._loop._thread_id != _thread.get_ident():
            self._loop._write_to_self()


def awaited() -> list[ToolCall]:
    """The calls that some task, on any loop, is waiting for."""
    return [call for call in list(_awaited) if not call.future.cancelled()]
