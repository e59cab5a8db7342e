"""What a replica does unasked, each on its own rhythm, for as long as it runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from sandgate import metrics
from sandgate.config.limits import MIB
from sandgate.config.root import Config
from sandgate.errors import Unavailable
from sandgate.journal import asks, ownership, retention
from sandgate.journal.database import Database
from sandgate.journal.records import ANYONE
from sandgate.runs.approvals import Approvals
from sandgate.runs.live import LiveRuns
from sandgate.runs.membership import Membership
from sandgate.runs.toolbox import Toolbox

log = structlog.get_logger()

# How soon news that another replica put in the journal arrives here.
NEWS_SECONDS = 0.2


@dataclass
class Upkeep:
    database: Database
    replica: str
    membership: Membership
    live: LiveRuns
    approvals: Approvals
    toolbox: Toolbox
    config: Config

    async def forever(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(_every(lambda: 1, self._beat))
            group.create_task(
                _every(lambda: 1 if self.membership.alone else NEWS_SECONDS, self._news)
            )
            group.create_task(_every(lambda: 1, self._approvals))
            group.create_task(_every(lambda: 30, self._prune, at_once=True))

    async def _beat(self) -> None:
        if not await self.membership.beat():
            log.warning("this replica was given up for dead, and has rejoined")
            for run in self.live.runs.values():
                if not run.over:
                    run.entry.save()  # the commit tells whether it is still ours

    async def _news(self) -> None:
        for owner in (self.replica,) if self.live.realm else (self.replica, ANYONE):
            for run_id in await self.database.read(ownership.wanting_attention, owner):
                await self.live.attend(run_id)
        await self.toolbox.refresh()

    async def _approvals(self) -> None:
        await self.approvals.expire()
        count, oldest = await self.database.read(asks.backlog)
        metrics.APPROVALS_PENDING.set(count)
        metrics.OLDEST_APPROVAL.set(time.time() - oldest if oldest else 0)

    async def _prune(self) -> None:
        realm, kept = self.live.realm, self.config.retention
        if realm and not self.membership.alone:
            return  # a service sees to it
        since = time.time() - self.config.limits.approval_seconds
        for tenant, run_id in (
            () if realm else await self.database.read(ownership.left_parked, since)
        ):
            await self.database.write(ownership.request_cancel, tenant, run_id)
        if removed := await retention.prune(self.database, kept.days, kept.size_mb * MIB, realm):
            log.info("removed runs past retention", runs=removed)


async def _every(
    seconds: Callable[[], float], chore: Callable[[], Awaitable[None]], at_once: bool = False
) -> None:
    failure = ""
    while True:
        await asyncio.sleep(0 if at_once else seconds())
        at_once = False
        try:
            await chore()
            failure = ""
        except Unavailable as error:
            if str(error) != failure:
                log.warning("upkeep failed", cause=str(error))
            failure = str(error)
        except Exception:
            log.exception("upkeep failed")
