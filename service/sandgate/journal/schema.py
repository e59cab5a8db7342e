"""The tables. A change here needs a migration, and a test checks that the two agree."""

from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Enum,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

from sandgate.journal.records import AskKind, Plan, Spec
from sandgate.journal.states import AskState, CallState, RunState
from sandgate_bridge.messages import Outcome


class Prose(TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses NUL, so what must stay exact is stored as bytes."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Json(TypeDecorator[Any]):
    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return msgspec.json.encode(value).decode()

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return msgspec.json.decode(value, type=self.shape)


def _words(kind: type[StrEnum]) -> Enum:
    return Enum(kind, native_enum=False, length=32, values_callable=list)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _of_run(primary_key: bool = True) -> Column[str]:
    run = ForeignKey("runs.id", ondelete="CASCADE")
    return Column("run_id", Text, run, primary_key=primary_key, nullable=False)


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


metadata = MetaData()

# Large columns come last, so that SQLite need not walk through them to reach the others.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _required("tenant", Text),
    _required("caller", Prose),
    _required("user", Prose),
    Column("request_id", Prose),
    _required("session_id", Text),
    _required("retry_of", Text),
    _required("created_at", Double),
    _required("state", _words(RunState)),
    Column("owner", Text),
    _required("waiting_on", Integer),
    _required("cancel_requested", Boolean),
    _required("plan", _words(Plan)),
    _required("session_lost", Boolean),
    _required("output_cut", Boolean),
    _required("call_count", Integer),
    _required("result_bytes", BigInteger),
    _required("size", BigInteger),
    Column("ended_at", Double),
    _required("spec", Json(Spec)),
    _required("error", Prose),
    _required("stdout", LargeBinary),
    _required("stderr", LargeBinary),
    _required("code", LargeBinary),
    Index("runs_by_tenant", "tenant", "id"),
    Index("runs_by_request", "tenant", "request_id", unique=True),
    _partial_index("runs_by_owner", "owner", where="owner IS NOT NULL"),
)

calls = Table(
    "calls",
    metadata,
    _of_run(),
    Column("number", Integer, primary_key=True),
    _required("tool", Prose),
    _required("key", Text),
    _required("occurrence", Integer),
    _required("write", Boolean),
    _required("started_at", Double),
    _required("state", _words(CallState)),
    _required("decision", Prose),
    _required("decided_by", Prose),
    _required("turn", Integer),
    _required("planned", Boolean),
    _required("stale", Boolean),
    _required("granted", Boolean),
    _required("skipped", Boolean),
    Column("ended_at", Double),
    Column("outcome", _words(Outcome)),
    _required("extra", Integer),
    _required("clock", Json(list[int])),
    _required("arguments", Prose),
    _required("body", LargeBinary),
    # If not zero, `body` is empty and `pieces` has it.
    Column("bytes_in_pieces", BigInteger, nullable=False, server_default="0"),
    Index("calls_by_tool", "tool", "run_id"),
)

pieces = Table(
    "pieces",
    metadata,
    _of_run(),
    Column("call", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    _required("data", LargeBinary),
)

asks = Table(
    "asks",
    metadata,
    Column("id", Text, primary_key=True),
    _of_run(primary_key=False),
    _required("call", Integer),
    _required("tenant", Text),
    _required("caller", Prose),
    _required("user", Prose),
    _required("kind", _words(AskKind)),
    _required("tool", Prose),
    _required("created_at", Double),
    _required("expires_at", Double),
    _required("state", _words(AskState)),
    _required("planned", Boolean),
    Column("oldest_read_at", Double),
    _required("decided_by", Prose),
    Column("decided_at", Double),
    _required("allow_next", Integer),
    _required("description", Prose),
    _required("message", Prose),
    _required("subject", Prose),
    _required("answer", LargeBinary),
    Index("asks_by_run", "run_id", "state"),
    _partial_index("asks_pending", "tenant", "id", where="decided_at IS NULL"),
    _partial_index("asks_expiring", "expires_at", where="decided_at IS NULL"),
)

files = Table(
    "files",
    metadata,
    _of_run(),
    Column("output", Boolean, primary_key=True),
    Column("name", Prose, primary_key=True),
    _required("media_type", Text),
    _required("size", BigInteger),
    _required("data", LargeBinary),
)

scripts = Table(
    "scripts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Prose, primary_key=True),
    _required("saved_at", Double),
    _required("description", Prose),
    _required("input_schema", Text),
    _required("code", LargeBinary),
    Index("scripts_by_time", "saved_at"),
)

replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    # Rises while the replica lives. Others watch it on their own clocks, so skew does no harm.
    _required("beat", BigInteger),
    _required("machine", Text),
    _required("pid", Integer),
    _required("address", Text),
)

# One row: a random key that replicas share, for sealing what they hand to browsers and clients.
secrets = Table(
    "secrets", metadata, Column("id", Integer, primary_key=True), _required("key", LargeBinary)
)
