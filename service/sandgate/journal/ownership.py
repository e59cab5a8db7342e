"""Which replica holds which run, and what becomes of a dead replica's runs."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, func, insert, or_, select, update

from sandgate.journal import asks as asking
from sandgate.journal.records import ANYONE, RunRecord
from sandgate.journal.schema import asks, calls, replicas, runs, secrets
from sandgate.journal.states import AskState, CallState, RunState
from sandgate_bridge.messages import Outcome

_PENDING_COUNT = (
    select(func.count())
    .where(asks.c.run_id == runs.c.id, asks.c.state == AskState.PENDING)
    .scalar_subquery()
)
_DUE = runs.c.cancel_requested | (runs.c.waiting_on > _PENDING_COUNT)


class Replica(NamedTuple):
    id: str
    beat: int
    machine: str
    pid: int
    address: str


class Recovery(NamedTuple):
    parked: int
    interrupted: int
    unknown_writes: int


def beat(connection: Connection, me: Replica) -> tuple[bool, list[Replica]]:
    """Shows that `me` lives. Returns whether it was still listed, and the other replicas."""
    mine = replicas.c.id == me.id
    listed = connection.execute(update(replicas).where(mine).values(beat=replicas.c.beat + 1))
    if not listed.rowcount:
        connection.execute(insert(replicas).values(me._asdict()))
    others = connection.execute(select(replicas).where(~mine))
    return bool(listed.rowcount), [Replica(*row) for row in others]


def shared_secret(connection: Connection) -> bytes:
    key: bytes = connection.execute(select(secrets.c.key)).scalar_one()
    return key


def address_of(connection: Connection, replica: str) -> str | None:
    query = select(replicas.c.address).where(replicas.c.id == replica)
    return next(connection.scalars(query), None)


def wanting_attention(connection: Connection, owner: str) -> list[str]:
    """The owner's runs that have news; for ANYONE, the parked runs that may have."""
    query = select(runs.c.id).where(runs.c.owner == owner).order_by(runs.c.id).limit(1000)
    return list(connection.scalars(query if owner == ANYONE else query.where(_DUE)))


def request_cancel(connection: Connection, tenant: str, run_id: str) -> None:
    unfinished = runs.c.id == run_id, runs.c.tenant == tenant, runs.c.ended_at.is_(None)
    owner = func.coalesce(runs.c.owner, ANYONE)
    connection.execute(update(runs).where(*unfinished).values(cancel_requested=True, owner=owner))


def left_parked(connection: Connection, since: float) -> list[tuple[str, str]]:
    """The tenants and ids of runs that could have gone on by then, and that nobody has resumed."""
    lately = or_(asking.PENDING, asks.c.decided_at > since)
    parked = runs.c.ended_at.is_(None), runs.c.owner.is_(None)
    query = select(runs.c.tenant, runs.c.id).where(
        *parked, ~exists().where(asks.c.run_id == runs.c.id, lately)
    )
    return [(tenant, run_id) for tenant, run_id in connection.execute(query)]


def cancel_requested(connection: Connection, run_id: str) -> bool:
    return bool(connection.scalar(select(runs.c.cancel_requested).where(runs.c.id == run_id)))


def claim(
    connection: Connection, run_id: str, me: str, realm: str, has_credentials: bool
) -> RunRecord | None:
    """Takes a parked run if it can go on here, and otherwise leaves it parked."""
    this = runs.c.id == run_id
    free = runs.c.owner.is_(None) | runs.c.owner.in_([ANYONE, me])
    query = select(runs).where(this, free, runs.c.ended_at.is_(None)).with_for_update()
    row = connection.execute(query).mappings().first()
    if row is None:
        return None
    run = RunRecord(**row)
    equipped = run.spec.realm == realm and (has_credentials or not run.spec.credentials)
    due = connection.scalar(select(_DUE).where(this))
    if due and not equipped and not run.cancel_requested and realm and not run.spec.realm:
        return None  # a service will come for it
    run.owner = me if due and (equipped or run.cancel_requested) else None
    connection.execute(update(runs).where(this).values(owner=run.owner))
    return run if run.owner else None


def retire(connection: Connection, dead: list[Replica]) -> Recovery:
    """Strikes replicas off unless they have beaten since, and recovers every run without one."""
    for replica in dead:
        same = replicas.c.id == replica.id, replicas.c.beat <= replica.beat
        connection.execute(delete(replicas).where(*same))
    held = runs.c.owner.is_not(None), runs.c.owner != ANYONE
    query = select(runs.c.id, runs.c.state, runs.c.session_id)
    query = query.where(*held, runs.c.owner.not_in(select(replicas.c.id)))
    orphans = connection.execute(query.with_for_update(skip_locked=True)).all()
    unknown_writes = sum(_cut_calls(connection, orphan.id) for orphan in orphans)
    parked = sum(_park_or_end(connection, *orphan) for orphan in orphans)
    return Recovery(parked, len(orphans) - parked, unknown_writes)


def _cut_calls(connection: Connection, run_id: str) -> int:
    """Settles the calls that were in flight, and returns how many of them were writes."""
    cut = update(calls).where(calls.c.run_id == run_id, calls.c.state == CallState.SENDING)
    cut = cut.values(
        ended_at=time.time(),
        outcome=Outcome.UNKNOWN,
        body=b"the service stopped before the answer came",
    )
    writes = connection.execute(cut.where(calls.c.write).values(state=CallState.UNKNOWN))
    connection.execute(cut.values(state=CallState.FAILED, stale=True))
    return writes.rowcount


def _park_or_end(connection: Connection, run_id: str, state: RunState, session: str) -> bool:
    """Parks the run, and returns True, if a person's decision is involved."""
    this, its_asks = update(runs).where(runs.c.id == run_id), asks.c.run_id == run_id
    undecided = asking.find(connection, its_asks, asking.PENDING, asking.APPROVAL, limit=1)
    if not session and (undecided or state is RunState.AWAITING_APPROVAL):
        asking.void(connection, its_asks & ~asking.APPROVAL)
        connection.execute(this.values(state=RunState.AWAITING_APPROVAL, owner=ANYONE))
        return True
    asking.void(connection, its_asks)
    unsent = update(calls).where(calls.c.run_id == run_id, calls.c.state == CallState.PENDING)
    connection.execute(unsent.values(state=CallState.NOT_SENT, ended_at=time.time()))
    ended = this.values(state=RunState.INTERRUPTED, owner=None, waiting_on=0, ended_at=time.time())
    error = "The service stopped while the script was running."
    connection.execute(ended.values(session_lost=bool(session), error=error))
    return False
