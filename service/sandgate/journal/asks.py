"""Answers to what runs ask. Each is recorded once, whoever else answers at the same time."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Update, bindparam, func, select, update

from sandgate.errors import NotFound
from sandgate.journal.paging import Pages
from sandgate.journal.records import ANYONE, Ask, AskKind
from sandgate.journal.schema import asks, runs
from sandgate.journal.states import AskState

# Says the same as the state, in a form that lets both databases use their partial indexes.
PENDING = asks.c.decided_at.is_(None)
APPROVAL = asks.c.kind == AskKind.APPROVAL


class Decided(NamedTuple):
    # The asks that were named, as they now stand.
    named: list[Ask]
    # The asks that this very decision settled.
    settled: list[Ask]


class Reply(NamedTuple):
    """The caller's answer to a tool request or a question."""

    ask_id: str
    text: bytes
    is_error: bool


def find(
    connection: Connection, *where: ColumnElement[bool], limit: int | None = None
) -> list[Ask]:
    rows = connection.execute(select(asks).where(*where).order_by(asks.c.id).limit(limit))
    return [Ask(**row) for row in rows.mappings()]


def of_run(connection: Connection, run_id: str) -> list[Ask]:
    return find(connection, asks.c.run_id == run_id)


def settled_among(connection: Connection, ids: list[str]) -> list[Ask]:
    return find(connection, asks.c.id.in_(ids), ~PENDING)


def pending_approvals(
    connection: Connection, tenant: str, after: str, limit: int
) -> tuple[list[Ask], bool]:
    """Returns a page, and whether more follows."""
    query = select(asks).where(asks.c.tenant == tenant, PENDING, APPROVAL, asks.c.id > after)
    rows, more = Pages(query, asks.c.id, func.length(asks.c.subject)).first(connection, limit)
    return [Ask(**row) for row in rows], more


def pending_approval_ids(connection: Connection, tenant: str) -> list[str]:
    query = select(asks.c.id).where(asks.c.tenant == tenant, PENDING, APPROVAL)
    return list(connection.scalars(query.order_by(asks.c.id)))


def pending_among(connection: Connection, ids: Sequence[str]) -> list[Ask]:
    return find(connection, asks.c.id.in_(ids), PENDING)


def backlog(connection: Connection) -> tuple[int, float | None]:
    """How many approvals are pending, and when the oldest arose."""
    query = select(func.count(), func.min(asks.c.created_at)).where(PENDING, APPROVAL)
    count, oldest = connection.execute(query).one()
    return count, oldest


def decide(
    connection: Connection,
    tenant: str,
    ids: Sequence[str],
    run_id: str,
    state: AskState,
    by: str,
    reason: str,
    allow_next: int,
) -> Decided:
    """Decides the approvals with these ids, or else all that the run has pending."""
    chosen = asks.c.id.in_(ids) if ids else (asks.c.run_id == run_id) & PENDING
    query = select(asks.c.id, asks.c.run_id).where(asks.c.tenant == tenant, APPROVAL, chosen)
    named = {row.id: row.run_id for row in connection.execute(query)}
    if missing := set(ids) - named.keys():
        raise NotFound(f"there is no approval {min(missing)!r}; nothing was decided")
    _alert(connection, set(named.values()))
    chosen = asks.c.id.in_(list(named))
    settled = _settle(connection, chosen & (asks.c.expires_at <= time.time()), AskState.EXPIRED)
    verdict = {"decided_by": by, "answer": reason.encode()}
    decided = _settle(connection, chosen, state, **verdict)
    settled += decided
    earlier = find(connection, asks.c.id.in_(named.keys() - {ask.id for ask in settled}))
    standing = sorted([*earlier, *settled], key=lambda ask: ask.id)
    # Calls that already wait are the first of "the next N"; what is left is for calls to come.
    for ask in {(ask.run_id, ask.tool): ask for ask in decided if allow_next}.values():
        alike = asks.c.run_id == ask.run_id, asks.c.tool == ask.tool, PENDING, APPROVAL
        waiting = [other.id for other in find(connection, *alike, limit=allow_next)]
        settled += _settle(connection, asks.c.id.in_(waiting), state, **verdict)
        left = allow_next - len(waiting)
        connection.execute(update(asks).where(asks.c.id == ask.id).values(allow_next=left))
    return Decided(standing, settled)


def reply(
    connection: Connection, tenant: str, run_id: str, by: str, replies: Sequence[Reply]
) -> None:
    mine = (asks.c.tenant == tenant) & (asks.c.run_id == run_id) & ~APPROVAL
    ids = [each.ask_id for each in replies]
    known = connection.scalars(select(asks.c.id).where(mine, asks.c.id.in_(ids)))
    if missing := set(ids) - set(known):
        raise NotFound(f"run {run_id!r} has no tool request or question {min(missing)!r}")
    _alert(connection, [run_id])
    states = {True: AskState.DENIED, False: AskState.APPROVED}
    if rows := [{"ask": r.ask_id, "state": states[r.is_error], "answer": r.text} for r in replies]:
        connection.execute(_settling(asks.c.id == bindparam("ask")).values(decided_by=by), rows)


def overdue(connection: Connection) -> list[str]:
    query = select(asks.c.id).where(PENDING, APPROVAL, asks.c.expires_at <= time.time())
    return list(connection.scalars(query.limit(10_000)))


def expire(connection: Connection, ids: list[str]) -> list[Ask]:
    chosen = asks.c.id.in_(ids)
    _alert(connection, connection.scalars(select(asks.c.run_id).where(chosen).distinct()).all())
    return _settle(connection, chosen, AskState.EXPIRED)


def void(connection: Connection, chosen: ColumnElement[bool]) -> None:
    _settle(connection, chosen, AskState.VOID)


def _settle(
    connection: Connection, chosen: ColumnElement[bool], state: AskState, **values: Any
) -> list[Ask]:
    change = _settling(chosen).values(state=state, **values).returning(asks)
    return [Ask(**row) for row in connection.execute(change).mappings()]


def _settling(chosen: ColumnElement[bool]) -> Update:
    return update(asks).where(chosen, PENDING).values(decided_at=time.time())


def _alert(connection: Connection, run_ids: Iterable[str]) -> None:
    """Marks parked runs as worth a look. The lock keeps one from being parked past the answer."""
    chosen = runs.c.id.in_(list(run_ids))
    connection.execute(select(runs.c.id).where(chosen).order_by(runs.c.id).with_for_update())
    parked = runs.c.owner.is_(None), runs.c.ended_at.is_(None)
    connection.execute(update(runs).where(chosen, *parked).values(owner=ANYONE))
