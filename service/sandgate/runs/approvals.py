"""Approvals as approvers meet them: listed, watched, announced and decided."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched

import structlog

from sandgate import metrics
from sandgate.errors import InvalidRequest, Unavailable
from sandgate.gate.webhook import Webhooks
from sandgate.identity import Caller
from sandgate.journal import asks, queries
from sandgate.journal.database import Database
from sandgate.journal.records import Ask, AskKind
from sandgate.journal.states import AskState
from sandgate.runs.live import LiveRuns
from sandgate.runs.request import check_label

log = structlog.get_logger()

_MOST_IN_A_DECISION = 30_000
# How soon a watcher hears of approvals that arise on other replicas.
_WATCH_SECONDS = 0.5


class Approvals:
    def __init__(self, database: Database, live: LiveRuns, webhooks: Webhooks) -> None:
        self._database = database
        self._live = live
        self._webhooks = webhooks
        self._arisen = asyncio.Event()

    def announce(self, asked: Sequence[Ask]) -> None:
        """Takes the asks of one run, once they are stored."""
        if approvals := [ask for ask in asked if ask.kind is AskKind.APPROVAL]:
            self._arisen.set()
            self._arisen = asyncio.Event()
            tenant, run_id = approvals[0].tenant, approvals[0].run_id
            log.info("approval needed", run_id=run_id, tenant=tenant, calls=len(approvals))
            self._webhooks.announce(tenant, run_id, [_announcement(ask) for ask in approvals])

    async def watch(self, tenant: str) -> AsyncIterator[Ask]:
        # Ids are made before their commits, so "every id above the last" would miss some.
        seen: set[str] = set()
        while not self._live.draining:
            arisen = self._arisen
            pending = await self._database.read(asks.pending_approval_ids, tenant)
            new = [ask_id for ask_id in pending if ask_id not in seen]
            seen = set(pending)
            for ask_ids in batched(new, 200, strict=False):
                for ask in await self._database.read(asks.pending_among, ask_ids):
                    yield ask
            with suppress(TimeoutError):
                await asyncio.wait_for(arisen.wait(), _WATCH_SECONDS)
        raise Unavailable("this replica is shutting down")

    async def decide(
        self,
        caller: Caller,
        ids: Sequence[str],
        run_id: str,
        state: AskState,
        reason: str,
        allow_next: int = 0,
    ) -> list[Ask]:
        if bool(ids) == bool(run_id):
            raise InvalidRequest("give either approval ids or a run's id")
        if max(len(ids), allow_next) > _MOST_IN_A_DECISION:
            raise InvalidRequest(f"one decision covers at most {_MOST_IN_A_DECISION:,} calls")
        for ask_id in ids:
            check_label("an approval's id", ask_id)
        verdict = state, caller.name, check_label("the reason", reason, 4000), allow_next
        if run_id:
            await self._database.read(queries.run, caller.tenant, run_id)
        decided = await self._database.write(asks.decide, caller.tenant, ids, run_id, *verdict)
        await self._act_on(decided.settled)
        return decided.named

    async def expire(self) -> None:
        if overdue := await self._database.read(asks.overdue):
            await self._act_on(await self._database.write(asks.expire, overdue))

    async def _act_on(self, settled: Iterable[Ask]) -> None:
        runs = {}
        for ask in settled:
            runs[ask.run_id] = ask
            waited = (ask.decided_at or 0) - ask.created_at
            metrics.APPROVAL_SECONDS.labels(ask.state).observe(max(waited, 0))
        for run_id, ask in runs.items():
            log.info("approval decided", run_id=run_id, state=ask.state.value, by=ask.decided_by)
            with suppress(Unavailable):  # the decision stands, and upkeep will bring it
                await self._live.attend(run_id)


def _announcement(ask: Ask) -> dict[str, object]:
    return {
        "id": ask.id,
        "tool": ask.tool,
        "rule": ask.message,
        "caller": ask.caller,
        "user": ask.user,
        "expires_at": datetime.fromtimestamp(ask.expires_at, UTC),
    }
