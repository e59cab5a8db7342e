"""Finds the run that a request started, if the request has been made before."""

import asyncio

from sandgate.errors import InvalidRequest
from sandgate.journal import queries
from sandgate.journal.database import Database
from sandgate.journal.records import RunRecord
from sandgate.runs.request import RunRequest

_MOST_IN_A_READ = 500


class Repeats:
    """Every request that is about to be refused asks here, so an overload is a flood of asking.

    A tenant's lookups therefore share a read, and all of them take one of the journal's readers,
    which leaves the others to the runs that were accepted.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reader = asyncio.Lock()
        self._gathering: dict[str, tuple[list[str], asyncio.Task[dict[str, RunRecord]]]] = {}

    async def run_id(self, tenant: str, request: RunRequest) -> str | None:
        if not request.request_id:
            return None
        ids, reading = self._gathering.get(tenant) or self._gather(tenant)
        ids.append(request.request_id)
        if len(ids) == _MOST_IN_A_READ:
            del self._gathering[tenant]
        run = (await asyncio.shield(reading)).get(request.request_id)
        if run and not request.repeats(run):
            raise InvalidRequest("this `request_id` was used for another request; make a new one")
        return run.id if run else None

    def _gather(self, tenant: str) -> tuple[list[str], asyncio.Task[dict[str, RunRecord]]]:
        ids: list[str] = []
        self._gathering[tenant] = ids, asyncio.create_task(self._read(tenant, ids))
        return self._gathering[tenant]

    async def _read(self, tenant: str, ids: list[str]) -> dict[str, RunRecord]:
        async with self._reader:
            if len(ids) < _MOST_IN_A_READ:  # a later request needs a later look
                del self._gathering[tenant]
            return await self._database.read(queries.runs_of_requests, tenant, ids)
