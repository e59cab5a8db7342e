"""Removes ended runs, oldest first, once they are too old or the journal is too large."""

import time

from sqlalchemy import ColumnElement, Connection, Text, cast, delete, func, select, true

from sandgate.journal.database import Database
from sandgate.journal.schema import files, runs

# What one commit removes at most, so that runs are not kept waiting behind it.
_RUNS_AT_ONCE = 200
_BYTES_AT_ONCE = 32 << 20

_FILE_BYTES = select(func.sum(files.c.size)).where(files.c.run_id == runs.c.id).scalar_subquery()
_BYTES = runs.c.size + func.coalesce(_FILE_BYTES, 0)


async def prune(database: Database, days: float, most_bytes: int, realm: str = "") -> int:
    """Returns how many runs went, each with its calls, asks and files.

    A process with a realm is a guest, whose settings apply to its own runs only.
    """
    ours = cast(runs.c.spec, Text).contains(f'"realm":"{realm}"') if realm else true()
    cutoff = time.time() - days * 86_400
    excess = await database.read(_size, ours) - most_bytes
    removable = ours & runs.c.id.not_in(await database.read(_being_retried))
    removed = 0
    while doomed := await database.read(_oldest, removable, cutoff, excess):
        await database.write(_remove, list(doomed))
        await database.checkpoint()
        excess -= sum(doomed.values())
        removed += len(doomed)
    return removed


def _size(connection: Connection, ours: ColumnElement[bool]) -> int:
    return int(connection.scalar(select(func.sum(_BYTES)).select_from(runs).where(ours)) or 0)


def _being_retried(connection: Connection) -> list[str]:
    """An unfinished retry needs these, to know which writes not to repeat."""
    earlier = select(runs.c.retry_of).where(runs.c.retry_of != "")
    chain = earlier.where(runs.c.ended_at.is_(None)).cte(recursive=True)
    chain = chain.union(earlier.where(runs.c.id == chain.c.retry_of))
    return list(connection.scalars(select(chain.c.retry_of)))


def _oldest(
    connection: Connection, removable: ColumnElement[bool], cutoff: float, excess: int
) -> dict[str, int]:
    ended = select(runs.c.id, _BYTES, runs.c.ended_at).where(
        removable, runs.c.ended_at.is_not(None)
    )
    doomed: dict[str, int] = {}
    freed = 0
    for run_id, size, ended_at in connection.execute(ended.order_by("id").limit(_RUNS_AT_ONCE)):
        if (ended_at < cutoff or freed < excess) and freed < _BYTES_AT_ONCE:
            doomed[run_id] = int(size)
            freed += int(size)
    return doomed


def _remove(connection: Connection, ids: list[str]) -> None:
    connection.execute(delete(runs).where(runs.c.id.in_(ids)))
