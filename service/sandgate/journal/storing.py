"""The statements that store a batch of changes to runs, on the database's thread."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, Table, bindparam, update
from sqlalchemy.dialects import postgresql, sqlite

from sandgate.journal import schema
from sandgate.journal.asks import void
from sandgate.journal.pieces import Row

# What a run's owner never changes. Others set `cancel_requested`.
_NOT_UPDATED = {"id", "tenant", "request_id", "cancel_requested", "spec", "code"}


class Rows(NamedTuple):
    """A copy of one run's changes, which the database's thread may read at leisure."""

    stored: bool
    run: Row
    pieces: Sequence[Row]
    calls: Sequence[Row] = ()
    asks: Sequence[Row] = ()
    voided: Sequence[str] = ()
    files: Sequence[Row] = ()

    def size(self) -> int:
        """The bytes of results and files."""
        data = sum(len(row["data"]) for row in (*self.pieces, *self.files))
        return data + sum(len(call["body"]) for call in self.calls)


class _Statements(NamedTuple):
    add_run: Executable
    update_run: Executable
    put_pieces: Executable
    put_calls: Executable
    add_asks: Executable
    put_files: Executable


@cache
def _statements(dialect: str) -> _Statements:
    """Each can be repeated, since a commit whose reply was lost may have gone through."""
    insert: Any = postgresql.insert if dialect == "postgresql" else sqlite.insert

    def put(table: Table, *fixed: str) -> Executable:
        statement, key = insert(table), table.primary_key.columns.keys()
        new = {
            name: value for name, value in statement.excluded.items() if name not in (*key, *fixed)
        }
        upsert: Executable = statement.on_conflict_do_update(index_elements=key, set_=new)
        return upsert

    runs = schema.runs
    return _Statements(
        insert(runs).on_conflict_do_nothing().execution_options(preserve_rowcount=True),
        update(runs).where(runs.c.id == bindparam("run"), runs.c.owner == bindparam("replica")),
        put(schema.pieces),
        put(schema.calls, "arguments"),
        insert(schema.asks).on_conflict_do_nothing(),
        put(schema.files),
    )


def store(connection: Connection, replica: str, batch: list[Rows]) -> set[str]:
    """Returns the runs that are not this replica's. Nothing of theirs is written."""
    statements = _statements(connection.dialect.name)
    lost = set()
    for rows in sorted(batch, key=lambda rows: rows.run["id"]):  # one order of locks everywhere
        run = rows.run
        if rows.stored or not connection.execute(statements.add_run, run).rowcount:
            values = {name: value for name, value in run.items() if name not in _NOT_UPDATED}
            values.update(run=run["id"], replica=replica)
            if not connection.execute(statements.update_run, values).rowcount:
                lost.add(run["id"])
                continue
        if rows.pieces:
            connection.execute(statements.put_pieces, rows.pieces)
        if rows.calls:
            connection.execute(statements.put_calls, rows.calls)
        if rows.asks:
            connection.execute(statements.add_asks, rows.asks)
        if rows.voided:
            void(connection, schema.asks.c.id.in_(rows.voided))
        if rows.files:
            connection.execute(statements.put_files, rows.files)
    return lost
