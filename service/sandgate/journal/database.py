"""Connections to SQLite or PostgreSQL, used from threads so that the event loop never waits."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from sandgate.errors import SetupError, Unavailable
from sandgate.journal.migrations import migrate

_READERS = 4
# SQLite's log is copied into its database by `checkpoint`, and else by the commit that fills it.
LOG_BYTES = 64 << 20
_PAGE_BYTES = 4096


class Database:
    """Runs functions that take a connection. Every commit is on disk when it returns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sqlite = engine.dialect.name == "sqlite"
        self._writing: Connection | None = None
        self._writer = ThreadPoolExecutor(1, "journal-writer")
        self._readers = ThreadPoolExecutor(_READERS, "journal-reader")

    async def write[**P, T](
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        job = partial(self._write, lambda connection: work(connection, *args, **kwargs))
        return await asyncio.get_running_loop().run_in_executor(self._writer, job)

    async def read[**P, T](
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """All of `work` sees the database as it was at one moment."""
        job = partial(self._read, lambda connection: work(connection, *args, **kwargs))
        return await asyncio.get_running_loop().run_in_executor(self._readers, job)

    async def checkpoint(self) -> None:
        """Empties SQLite's log: most of it beside other writes, and then what those have added."""
        for threads in (self._readers, self._writer) if self._sqlite else ():
            await asyncio.get_running_loop().run_in_executor(threads, self._checkpoint)

    def close(self) -> None:
        self._writer.shutdown()
        self._readers.shutdown()
        if self._writing is not None:
            self._writing.close()
        self._engine.dispose()

    def _write[T](self, work: Callable[[Connection], T]) -> T:
        # The connection is kept, since every reply waits for this. SQLAlchemy reopens a broken one.
        with _failing_as("written"):
            connection = self._writing = self._writing or self._engine.connect()
            with connection.begin():
                if self._sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                return work(connection)

    def _read[T](self, work: Callable[[Connection], T]) -> T:
        snapshot = "BEGIN" if self._sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with _failing_as("read"), self._engine.begin() as connection:
            connection.exec_driver_sql(snapshot)
            return work(connection)

    def _checkpoint(self) -> None:
        with _failing_as("written"), self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def _failing_as(action: str) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # Further lines, and SQLAlchemy's own message, may quote the data.
        cause = str(error.orig).partition("\n")[0]
        raise Unavailable(f"the journal cannot be {action}: {cause}") from None


@asynccontextmanager
async def open_database(url: str | None, data_dir: Path) -> AsyncIterator[Database]:
    database = Database(_postgresql(url) if url else _sqlite(data_dir / "journal.db"))
    try:
        try:
            await database.write(migrate)
        except Unavailable as error:
            where = "`database_url`" if url else data_dir
            raise SetupError(f"{error}. Check {where}") from None
        yield database
    finally:
        database.close()


def _sqlite(path: Path) -> Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a descriptor of an open database would drop its locks
            os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise SetupError(f"cannot create the journal: {error}. Check `data_dir`") from None
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None, "timeout": 10},
        pool_size=_READERS + 1,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            f"PRAGMA journal_size_limit = {LOG_BYTES};"
            f"PRAGMA wal_autocheckpoint = {LOG_BYTES // _PAGE_BYTES}"
        )

    return engine


def _postgresql(url: str) -> Engine:
    try:
        parsed = make_url(url)
    except ArgumentError, ValueError:
        parsed = None
    if parsed is None or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise SetupError("`database_url` must look like postgresql://USER:PASSWORD@HOST/DATABASE")
    defaults = {
        "connect_timeout": "5",
        "tcp_user_timeout": "10000",
        "keepalives_idle": "10",
        # A frozen replica must not keep its rows locked against those that take over.
        "options": "-c idle_in_transaction_session_timeout=5s",
    }
    try:
        return create_engine(
            parsed.set(drivername="postgresql+psycopg", query=defaults | dict(parsed.query)),
            pool_size=_READERS + 1,
        )
    except ImportError as error:
        raise SetupError("`database_url` needs the package's `postgres` extra") from error
