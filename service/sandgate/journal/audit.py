"""A tenant's runs, filtered, newest first and a page at a time."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, select

from sandgate.journal.paging import Pages
from sandgate.journal.queries import Report, all_calls, reports, without
from sandgate.journal.records import CallRecord, RunRecord, id_at
from sandgate.journal.schema import calls, runs
from sandgate.journal.states import RunState

# A page of records becomes a reply in one step, during which other runs wait.
_RECORDS_BYTES = 256 << 10


class RunFilter(NamedTuple):
    state: RunState | None = None
    user: str = ""
    caller: str = ""
    tool: str = ""
    since: float | None = None
    until: float | None = None


class Record(NamedTuple):
    report: Report
    # None if the run is too large for a page.
    calls: list[CallRecord] | None


def list_runs(
    connection: Connection, tenant: str, wanted: RunFilter, before: str, limit: int
) -> tuple[list[RunRecord], bool]:
    """Returns the page, without scripts and output, and whether more follows."""
    query = select(*without(runs, "code", "stdout", "stderr", "error")).order_by(runs.c.id.desc())
    rows = connection.execute(query.where(*_conditions(tenant, wanted, before)).limit(limit + 1))
    found = [RunRecord(**row) for row in rows.mappings()]
    return found[:limit], len(found) > limit


def list_records(
    connection: Connection, tenant: str, wanted: RunFilter, before: str, limit: int
) -> tuple[list[Record], bool]:
    """Returns the page, and whether more follows."""
    query = select(runs).where(*_conditions(tenant, wanted, before))
    pages = Pages(query, runs.c.id, runs.c.size, _RECORDS_BYTES, descending=True)
    rows, more = pages.first(connection, limit)
    page = [RunRecord(**row) for row in rows]
    small: dict[str, list[CallRecord]] = {run.id: [] for run in page if run.size < _RECORDS_BYTES}
    for call in all_calls(connection, *small):
        small[call.run_id].append(call)
    records = [Record(report, small.get(report.run.id)) for report in reports(connection, page)]
    return records, more


def _conditions(tenant: str, wanted: RunFilter, before: str) -> list[ColumnElement[bool]]:
    where = [runs.c.tenant == tenant]
    for name in ("state", "user", "caller"):
        if value := getattr(wanted, name):
            where.append(runs.c[name] == value)
    if wanted.tool:
        where.append(exists().where(calls.c.run_id == runs.c.id, calls.c.tool == wanted.tool))
    if wanted.since is not None:
        where.append(runs.c.id >= id_at(max(wanted.since, 0)))
    if wanted.until is not None:
        where.append(runs.c.id < id_at(min(max(wanted.until, 0), 2**32)))
    if before:
        where.append(runs.c.id < before)
    return where
