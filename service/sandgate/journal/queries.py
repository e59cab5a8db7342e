"""Reading runs, their calls and their files. Whatever a caller names is looked up by tenant."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Select,
    Table,
    bindparam,
    func,
    select,
)

from sandgate.errors import NotFound
from sandgate.journal.paging import Pages
from sandgate.journal.pieces import call_of
from sandgate.journal.records import Ask, CallRecord, FileRecord, RunRecord
from sandgate.journal.schema import asks, calls, files, runs
from sandgate.journal.states import AskState, CallState, RunState


class Report(NamedTuple):
    """A run with what a reply says about it. Results and file contents may be left out."""

    run: RunRecord
    pending: Sequence[Ask] = ()
    writes: Sequence[CallRecord] = ()
    files: Sequence[FileRecord] = ()

    @property
    def due(self) -> bool:
        """What the run waited for has come, though it may not have heard yet."""
        run = self.run
        return run.ended_at is None and (run.cancel_requested or len(self.pending) < run.waiting_on)

    @property
    def needs_credentials(self) -> list[str]:
        parked = self.run.owner is None and not self.run.cancel_requested
        return self.run.spec.credentials if parked and self.due else []

    @property
    def state(self) -> RunState:
        return RunState.RUNNING if self.due and not self.needs_credentials else self.run.state


def without(table: Table, *names: str) -> list[Column[Any]]:
    return [column for column in table.c if column.name not in names]


# Building a statement takes longer than running it, so those of every look at a run are kept.
_RUN_ID = bindparam("run_id", type_=runs.c.id.type)
_RUN_IDS = bindparam("run_ids", type_=runs.c.id.type, expanding=True)
_RUN = select(runs).where(runs.c.tenant == bindparam("tenant"), runs.c.id == _RUN_ID)
_REQUESTED = select(runs).where(runs.c.tenant == bindparam("tenant"))
_REQUESTED = _REQUESTED.where(runs.c.request_id.in_(bindparam("ids", expanding=True)))
_PENDING = select(asks).where(asks.c.run_id.in_(_RUN_IDS), asks.c.state == AskState.PENDING)
_PENDING = _PENDING.order_by(asks.c.id)
_WRITES = select(*without(calls, "body", "bytes_in_pieces", "extra", "clock"))
_WRITES = _WRITES.where(calls.c.run_id.in_(_RUN_IDS), calls.c.write).order_by(calls.c.number)
_OUTPUTS = select(*without(files, "data")).where(files.c.run_id.in_(_RUN_IDS), files.c.output)


def run(connection: Connection, tenant: str, run_id: str) -> RunRecord:
    if row := connection.execute(_RUN, {"tenant": tenant, "run_id": run_id}).mappings().first():
        return RunRecord(**row)
    raise NotFound(f"there is no run {run_id!r}")


def runs_of_requests(connection: Connection, tenant: str, ids: list[str]) -> dict[str, RunRecord]:
    rows = connection.execute(_REQUESTED, {"tenant": tenant, "ids": ids}).mappings()
    return {row["request_id"]: RunRecord(**row) for row in rows}


def report(connection: Connection, tenant: str, run_id: str) -> Report:
    return reports(connection, [run(connection, tenant, run_id)])[0]


def reports(connection: Connection, records: Sequence[RunRecord]) -> list[Report]:
    def by_run[T](query: Select[Any], kind: Callable[..., T], ids: list[str]) -> dict[str, list[T]]:
        found = defaultdict(list)
        for row in connection.execute(query, {"run_ids": ids}).mappings() if ids else ():
            found[row["run_id"]].append(kind(**row))
        return found

    callers = [run.id for run in records if run.call_count]
    pending, writes = by_run(_PENDING, Ask, callers), by_run(_WRITES, CallRecord, callers)
    outputs = by_run(_OUTPUTS, partial(FileRecord, data=b""), [run.id for run in records])
    return [Report(run, pending[run.id], writes[run.id], outputs[run.id]) for run in records]


def all_calls(connection: Connection, *run_ids: str) -> list[CallRecord]:
    query = select(calls).where(calls.c.run_id.in_(run_ids)).order_by(calls.c.number)
    return [call_of(connection, row) for row in connection.execute(query).mappings()]


def page_of_calls(
    connection: Connection,
    tenant: str,
    run_id: str,
    state: CallState | None,
    after: int,
    limit: int,
) -> tuple[list[CallRecord], bool]:
    """Returns the page, and whether more follows."""
    run(connection, tenant, run_id)
    rows, more = _pages_of_calls(state).first(connection, limit, run_id=run_id, after=after)
    return [call_of(connection, row) for row in rows], more


@cache
def _pages_of_calls(state: CallState | None) -> Pages:
    query = select(*without(calls, "clock"))
    query = query.where(calls.c.run_id == _RUN_ID, calls.c.number > bindparam("after"))
    size = func.length(calls.c.body) + calls.c.bytes_in_pieces + func.length(calls.c.arguments)
    return Pages(query.where(calls.c.state == state) if state else query, calls.c.number, size)


def tools_called(connection: Connection, run_id: str) -> list[str]:
    return list(connection.scalars(select(calls.c.tool).where(calls.c.run_id == run_id).distinct()))


def input_files(connection: Connection, run_id: str) -> dict[str, bytes]:
    query = select(files.c.name, files.c.data).where(files.c.run_id == run_id, ~files.c.output)
    return {row.name: row.data for row in connection.execute(query)}


def output_file(connection: Connection, run_id: str, name: str) -> FileRecord | None:
    query = select(files).where(files.c.run_id == run_id, files.c.output, files.c.name == name)
    row = connection.execute(query).mappings().first()
    return FileRecord(**row) if row else None
