"""Writes the records of the runs that this replica owns, many to a commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import structlog
from msgspec.structs import asdict

from sandgate import metrics
from sandgate.errors import Unavailable
from sandgate.journal import pieces
from sandgate.journal.checkpoints import Checkpoints
from sandgate.journal.database import Database
from sandgate.journal.records import Ask, CallRecord, FileRecord, RunRecord
from sandgate.journal.storing import Rows, store

log = structlog.get_logger()

# How long a record that nobody waits for may gather company before its commit.
_LINGER_SECONDS = 0.05
# Past about this many bytes, results are written while their script works, and not at its end.
_HURRY_BYTES = 256 << 10
# Past this many unwritten calls, a run waits for the journal.
_BACKLOG_CALLS = 128
# How long a failing database is retried before callers are told.
_PATIENCE_SECONDS = 5
# How long a commit proves that a run is still ours. Far less than a replica's lease.
_PROOF_SECONDS = 2

_UNEXPECTED = "the journal cannot be written: a record was refused"


class Disowned(Exception):
    """Another replica took the run over, or its `request_id` belongs to an earlier run."""


class _Changes:
    """What is unwritten of one run, and who waits for it."""

    def __init__(self) -> None:
        self.since = time.monotonic()
        self.result_bytes = 0
        self.pieces: deque[pieces.Row] = deque()
        self.calls: dict[int, CallRecord] = {}
        self.asks: list[Ask] = []
        self.voided: list[str] = []
        self.files: dict[tuple[bool, str], FileRecord] = {}
        self.waiters: list[asyncio.Future[None]] = []

    def rows(self, entry: Entry) -> Rows:
        return Rows(
            entry.stored,
            asdict(entry.run),
            list(self.pieces),
            [pieces.row_of(call) for call in self.calls.values()],
            [asdict(ask) for ask in self.asks],
            self.voided,
            [asdict(file) for file in self.files.values()],
        )

    def release(self, failure: str | None = None) -> None:
        for waiter in self.waiters:
            if waiter.done():
                continue
            if failure:
                waiter.set_exception(Unavailable(failure))
            else:
                waiter.set_result(None)
        self.waiters.clear()


class Entry:
    """One run's way into the journal. Records are read when their batch is taken, not before."""

    def __init__(self, writer: Writer, run: RunRecord, stored: bool) -> None:
        self.run = run
        self.stored = stored
        self.disowned = False
        self.on_disowned: Callable[[], None] | None = None
        self.proven_at = -float("inf")
        self._writer = writer
        self._in_pieces: set[int] = set()

    def save(self, call: CallRecord | None = None) -> None:
        """Notes that the run has changed, and with it `call`."""
        changes = self._writer.changes(self)
        if call is not None:
            changes.calls[call.number] = call
            if pieces.is_large(call) and call.number not in self._in_pieces:
                self._in_pieces.add(call.number)
                changes.pieces += pieces.cut(call)
            changes.result_bytes += len(call.body)
            if changes.result_bytes > _HURRY_BYTES:
                self.hurry()

    def hurry(self) -> None:
        """Has what was saved written now, without waiting for it."""
        self._writer.hurry()

    def ask(self, ask: Ask) -> None:
        self._writer.changes(self).asks.append(ask)

    def void(self, ask: Ask) -> None:
        self._writer.changes(self).voided.append(ask.id)

    def attach(self, file: FileRecord) -> None:
        self._writer.changes(self).files[file.output, file.name] = file

    async def flush(self) -> None:
        """Returns once all that was saved is on disk. Raises `Disowned` or `Unavailable`."""
        await self._writer.flush(self)
        if self.disowned:
            raise Disowned

    async def catch_up(self) -> None:
        """Holds a run that calls faster than its calls are stored.

        The database's thread needs the interpreter for every row, and gets it slowly from a busy
        event loop. The backlog would only grow, and every other run's commit wait behind it.
        """
        if self._writer.backlog(self) > _BACKLOG_CALLS:
            with suppress(Unavailable):  # whatever needs the commit will be told
                await self._writer.flush(self)

    async def prove_ownership(self) -> None:
        """Returns only just after a commit as the run's owner, even if this process was frozen."""
        while self.disowned or time.monotonic() - self.proven_at > _PROOF_SECONDS:
            self.save()
            await self.flush()


class Writer:
    def __init__(self, database: Database, replica: str) -> None:
        self.replica = replica
        self.on_asked: Callable[[list[Ask]], None] = lambda asks: None
        # Why the journal has been unwritable for a while, if it has.
        self.failure: str | None = None
        self._database = database
        self._next: dict[Entry, _Changes] = {}
        self._writing: dict[Entry, _Changes] = {}
        self._due = asyncio.Event()
        self._linger: asyncio.TimerHandle | None = None
        self.checkpoints = Checkpoints(database, on_done=self.hurry)
        metrics.JOURNAL_LAG.set_function(self._lag)

    def changes(self, entry: Entry) -> _Changes:
        if entry not in self._next:
            self._next[entry] = _Changes()
            if self._linger is None:
                self._linger = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.hurry)
        return self._next[entry]

    def backlog(self, entry: Entry) -> int:
        return sum(len(each[entry].calls) for each in (self._next, self._writing) if entry in each)

    def hurry(self) -> None:
        self._due.set()

    async def flush(self, entry: Entry) -> None:
        changes = self._next.get(entry) or self._writing.get(entry)
        if changes is None:
            return
        if self.failure:
            raise Unavailable(self.failure)
        waiter = asyncio.get_running_loop().create_future()
        changes.waiters.append(waiter)
        if entry in self._next:
            self.hurry()
        await waiter

    async def write_forever(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if self._linger is not None:
                self._linger.cancel()
                self._linger = None
            if batch := self._take_batch():
                await self._commit(batch)
                self._writing = {}

    def _take_batch(self) -> dict[Entry, Rows]:
        """Of a run that has several pieces to store, at most one is taken, and all else waits."""
        batch = {}
        for entry, changes in list(self._next.items()):
            if entry.disowned:
                self._next.pop(entry).release()
            elif len(changes.pieces) < 2 or not entry.stored:
                self._writing[entry] = self._next.pop(entry)
                batch[entry] = changes.rows(entry)
            elif not self.checkpoints.under_way:  # which they would outrun
                unchanged = {"id": entry.run.id, "owner": self.replica}
                batch[entry] = Rows(True, unchanged, [changes.pieces.popleft()])
                self.hurry()
        return batch

    async def _commit(self, batch: dict[Entry, Rows]) -> None:
        started = time.monotonic()
        lost = await self._store(list(batch.values()), started)
        metrics.JOURNAL_COMMIT_SECONDS.observe(time.monotonic() - started)
        self.checkpoints.note(batch.values(), amid_pieces=len(batch) > len(self._writing))
        for entry in batch:
            if entry.run.id in lost:
                entry.disowned = True
                if entry.on_disowned:
                    entry.on_disowned()
        for entry, changes in self._writing.items():
            if not entry.disowned:
                entry.stored, entry.proven_at = True, started
                if changes.asks:
                    self.on_asked(changes.asks)
            changes.release()

    async def _store(self, rows: list[Rows], started: float) -> set[str]:
        """Nothing is dropped: a batch is tried until it is written."""
        while True:
            try:
                lost = await self._database.write(store, self.replica, rows)
            except Exception as error:
                cause = str(error) if isinstance(error, Unavailable) else _UNEXPECTED
                metrics.JOURNAL_FAILURES.inc()
                if time.monotonic() - started > _PATIENCE_SECONDS and not self.failure:
                    log.error("journal failing", cause=cause, kind=type(error).__name__)
                    self.failure = cause
                    for changes in self._unwritten():
                        changes.release(cause)
                await asyncio.sleep(0.2)
            else:
                self.failure = None
                return lost

    def _unwritten(self) -> list[_Changes]:
        return [*self._writing.values(), *self._next.values()]

    def _lag(self) -> float:
        now = time.monotonic()
        return max((now - changes.since for changes in self._unwritten()), default=0)
