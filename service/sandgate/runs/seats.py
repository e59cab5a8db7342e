"""Where an attempt takes place: a sandbox from the pool, a session's own, or none at all."""

import time
from collections.abc import Mapping
from typing import Protocol

from sandgate import metrics
from sandgate.errors import Unavailable
from sandgate.runs.direct import OneCall
from sandgate.sandbox.pool import Pool
from sandgate.sandbox.sandbox import Message, Sandbox
from sandgate_bridge.messages import Answer, Job


class Stage(Protocol):
    """What a run needs of a sandbox."""

    python_version: str

    def start(self, job: Job, files: Mapping[str, bytes]) -> None: ...
    async def receive(self) -> Message: ...
    def answer(self, answer: Answer) -> None: ...
    def stop(self, reusable: bool) -> None: ...


class Seat(Protocol):
    async def take(self) -> Stage:
        """Raises `Busy` or `Unavailable`. Otherwise `leave` must follow."""

    def leave(self, state_kept: bool) -> None: ...


class PoolSeat:
    def __init__(self, pool: Pool | None, tenant: str, user: str) -> None:
        self._pool = pool
        self._tenant = tenant
        self._user = user
        self._sandbox: Sandbox | None = None

    async def take(self) -> Stage:
        if self._pool is None:
            raise Unavailable("this process was started without sandboxes")
        if self._sandbox is None:
            started = time.monotonic()
            self._sandbox = await self._pool.acquire(self._tenant, self._user)
            metrics.QUEUE_SECONDS.observe(time.monotonic() - started)
        return self._sandbox

    def leave(self, state_kept: bool) -> None:
        if self._pool and self._sandbox and not state_kept:
            self._pool.release(self._sandbox)
            self._sandbox = None


class DirectSeat:
    def __init__(self, tool: str) -> None:
        self._tool = tool

    async def take(self) -> Stage:
        return OneCall(self._tool)

    def leave(self, state_kept: bool) -> None:
        pass
