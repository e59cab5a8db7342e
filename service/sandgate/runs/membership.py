"""This replica among those that share the journal, and the runs of any that have died."""

import os
import time

import structlog

from sandgate import metrics, processes
from sandgate.journal import ownership
from sandgate.journal.database import Database
from sandgate.journal.ownership import Replica
from sandgate.journal.states import RunState

log = structlog.get_logger()

# A replica that shows no sign of life for this long loses its runs.
LEASE_SECONDS = 10


class Membership:
    def __init__(self, database: Database, replica: str, address: str) -> None:
        self.alone = True
        self._database = database
        self._me = Replica(replica, 0, processes.place(), os.getpid(), address)
        # How long each peer's beat has stood still while this replica was watching.
        self._silence: dict[Replica, float] = {}
        self._looked_at = time.monotonic()

    async def beat(self) -> bool:
        """Returns False if the others had given this replica up, and may hold its runs."""
        listed, peers = await self._database.write(ownership.beat, self._me)
        # Time in which the database or this process was away tells nothing about a peer.
        now = time.monotonic()
        watched, self._looked_at = min(now - self._looked_at, 2), now
        self._silence = {peer: self._silence.get(peer, -watched) + watched for peer in peers}
        dead = [peer for peer in peers if self._silence[peer] > LEASE_SECONDS or self._gone(peer)]
        self.alone = len(dead) == len(peers)
        await self._retire(dead)
        return listed

    async def leave(self) -> None:
        await self._retire([self._me._replace(beat=2**62)])

    async def _retire(self, dead: list[Replica]) -> None:
        recovery = await self._database.write(ownership.retire, dead)
        if any(recovery):
            log.warning("recovered the runs of a replica that stopped", **recovery._asdict())
            metrics.RUNS.labels(RunState.INTERRUPTED).inc(recovery.interrupted)
            metrics.UNKNOWN_WRITES.inc(recovery.unknown_writes)

    def _gone(self, peer: Replica) -> bool:
        """On one machine there is no need to wait for the lease."""
        return peer.machine == self._me.machine and processes.start_of(peer.pid) is None
