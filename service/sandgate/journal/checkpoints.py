"""Decides when SQLite's log is copied into its database, so that no reply waits for that."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

from sandgate.errors import Unavailable
from sandgate.journal.database import LOG_BYTES, Database
from sandgate.journal.storing import Rows

# A commit to a short log overwrites it, which is several times quicker than one that extends it.
_USUAL_BYTES = 4 << 20
# The pages that any commit for a run changes.
_RUN_BYTES = 20 << 10


class Checkpoints:
    def __init__(self, database: Database, on_done: Callable[[], None]) -> None:
        self.under_way = False
        self._database = database
        self._on_done = on_done
        self._logged = 0
        self._due = asyncio.Event()

    def note(self, stored: Iterable[Rows], amid_pieces: bool) -> None:
        """A large result is first stored whole, if the log has room for it."""
        self._logged += sum(_RUN_BYTES + rows.size() for rows in stored)
        if self._logged > (LOG_BYTES // 2 if amid_pieces else _USUAL_BYTES):
            self._logged, self.under_way = 0, True
            self._due.set()

    async def forever(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            with suppress(Unavailable):  # the next commit will say so
                await self._database.checkpoint()
            self.under_way = False
            self._on_done()
