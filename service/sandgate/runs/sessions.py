"""Sessions: a sandbox whose process is kept between runs. Each lives on one replica."""

import asyncio
import os
from collections.abc import Callable

from sandgate.config.root import Config
from sandgate.errors import Busy, Conflict, NotFound, Unavailable
from sandgate.journal import ownership
from sandgate.journal.database import Database
from sandgate.runs.countdown import Countdown
from sandgate.runs.seats import PoolSeat, Stage
from sandgate.sandbox.pool import Pool


class Elsewhere(Unavailable):
    """The request belongs to the replica at `address`."""

    def __init__(self, address: str) -> None:
        super().__init__("the session lives on another replica, which could not be reached")
        self.address = address


def _gone(session_id: str) -> NotFound:
    return NotFound(f"there is no session {session_id!r} for this user; it may have expired")


class Session:
    """A seat that runs take in turn."""

    def __init__(
        self, session_id: str, tenant: str, user: str, pool: Pool | None, config: Config
    ) -> None:
        self.id = session_id
        self.tenant = tenant
        self.user = user
        self.on_idle: Callable[[], object] = lambda: None
        self._seat = PoolSeat(pool, tenant, user)
        self._config = config
        self._turn = asyncio.Lock()
        self._closed = False
        self._idle = self._start_idling()

    @property
    def taken(self) -> bool:
        return self._turn.locked()

    async def take(self) -> Stage:
        try:
            async with asyncio.timeout(self._config.sandbox.queue_seconds):
                await self._turn.acquire()
        except TimeoutError:
            raise Conflict(
                "the session runs one script at a time, and an earlier one has not ended"
            ) from None
        self._idle.run(False)
        try:
            stage = None if self._closed else await self._seat.take()
            if stage is None or self._closed:
                raise _gone(self.id)
        except BaseException:
            self.leave(state_kept=True)
            raise
        return stage

    def leave(self, state_kept: bool) -> None:
        self._seat.leave(state_kept and not self._closed)
        self._turn.release()
        if not self._closed:
            self._idle = self._start_idling()

    def close(self) -> None:
        self._closed = True
        self._idle.run(False)
        if not self._turn.locked():
            self._seat.leave(state_kept=False)

    def _start_idling(self) -> Countdown:
        idle = Countdown(self._config.limits.session_idle_seconds, lambda: self.on_idle())
        idle.run(True)
        return idle


class Sessions:
    """A session's id begins with its replica's, so any replica can tell where it lives."""

    def __init__(self, config: Config, pool: Pool | None, database: Database, replica: str) -> None:
        self._config = config
        self._pool = pool
        self._database = database
        self._replica = replica
        self._open: dict[str, Session] = {}

    def open(self, tenant: str, user: str) -> Session:
        most = self._config.tenant_limits.sessions
        if sum(session.tenant == tenant for session in self._open.values()) >= most:
            raise Busy(f"the tenant has {most} sessions open (tenant_limits.sessions); close one")
        session_id = f"{self._replica}-{os.urandom(12).hex()}"
        session = self._open[session_id] = Session(
            session_id, tenant, user, self._pool, self._config
        )
        session.on_idle = lambda: self.close(session)
        return session

    async def find(self, session_id: str, tenant: str, user: str | None) -> Session:
        replica = session_id.partition("-")[0]
        if replica != self._replica and (
            address := await self._database.read(ownership.address_of, replica)
        ):
            raise Elsewhere(address)
        session = self._open.get(session_id)
        if session is None or session.tenant != tenant or user not in (None, session.user):
            raise _gone(session_id)
        return session

    def close(self, session: Session) -> None:
        self._open.pop(session.id, None)
        session.close()

    def close_all(self) -> None:
        for session in list(self._open.values()):
            self.close(session)
