"""The runs that this replica holds: starting them, resuming parked ones, and letting them go."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from typing import Any

import msgspec
from sqlalchemy import Connection

from sandgate import tracing
from sandgate.config.root import Config
from sandgate.errors import Conflict, InvalidRequest, SandgateError, Unavailable
from sandgate.journal import asks, ownership, queries
from sandgate.journal.database import Database
from sandgate.journal.records import Ask, FileRecord, RunRecord
from sandgate.journal.states import is_final
from sandgate.journal.writer import Disowned, Entry, Writer
from sandgate.runs import endings, plans, telemetry
from sandgate.runs.attempt import Attempt, Credentials
from sandgate.runs.quotas import Quotas
from sandgate.runs.request import RunRequest
from sandgate.runs.retry import Inheritance, inherit
from sandgate.runs.run import Run
from sandgate.runs.seats import DirectSeat, PoolSeat, Seat, Stage
from sandgate.runs.toolbox import Toolbox
from sandgate.sandbox.pool import Pool

# Resumed runs that may queue for a sandbox at once, so that new runs still find room.
_RESUMING_AT_ONCE = 8


class LiveRuns:
    def __init__(
        self,
        config: Config,
        database: Database,
        writer: Writer,
        toolbox: Toolbox,
        pool: Pool | None,
        realm: str,
    ) -> None:
        self.runs: dict[str, Run] = {}
        self.resuming: dict[str, asyncio.Task[None]] = {}
        self.realm = realm
        self.draining = False
        self._limits = config.limits
        self._database = database
        self._writer = writer
        self._toolbox = toolbox
        self._pool = pool
        self._quotas = Quotas(config.tenant_limits)
        self._resume_slots = asyncio.Semaphore(_RESUMING_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        if pool is not None:
            pool.on_shortage = self._free_a_sandbox

    async def start(self, record: RunRecord, request: RunRequest, session: Seat | None) -> None:
        """Starts a run without waiting for its record, which is stored before any call is sent."""
        self._check_open()
        self._quotas.enter(record.tenant)
        try:
            source = "" if request.direct else request.code.decode()
            kit = await self._toolbox.kit_for(source, record.tenant, record.user, request.tools)
            inheritance = await self._prepare_retry(record)
            seat = session or self._seat(record)
            stage = await seat.take()
        except BaseException:
            self._quotas.leave(record.tenant)
            raise
        record.owner = self._writer.replica
        record.spec = msgspec.structs.replace(record.spec, python_version=stage.python_version)
        entry = Entry(self._writer, record, stored=False)
        for name, data in request.files.items():
            entry.attach(FileRecord(record.id, False, name, "", len(data), data))
        attempt = Attempt(entry, kit, request.files, request.credentials, inheritance)
        self._hold(attempt, seat, stage, lambda: self._quotas.leave(record.tenant))

    async def attend(self, run_id: str, credentials: Credentials | None = None) -> None:
        """Brings a run the news that the journal has for it, resuming it if it is parked."""
        if run := self.runs.get(run_id):
            cancel, settled = await self._database.read(_news, run_id, list(run.pending))
            if cancel:
                run.stop(endings.CANCELLED)
            run.deliver(settled)
        elif run_id not in self.resuming and not self.draining:
            task = self.resuming[run_id] = self._spawn(self._resume(run_id, credentials))
            task.add_done_callback(lambda _: self.resuming.pop(run_id))

    async def drain(self, seconds: float) -> None:
        """Lets runs finish or park, and after that long makes them."""
        self.draining = True
        for task in self.resuming.values():
            task.cancel()
        for run in list(self.runs.values()):
            self._park_if_pressed(run)
        await self._until_empty(seconds)
        for run in list(self.runs.values()):
            run.interrupt(endings.SHUT_DOWN)
        await self._until_empty(seconds=8)
        for task in self._tasks:
            task.cancel()

    def _check_open(self) -> None:
        if self.draining:
            raise Unavailable("this replica is shutting down")
        if self._writer.failure:
            raise Unavailable(self._writer.failure)

    def _seat(self, record: RunRecord) -> Seat:
        if record.spec.direct:
            return DirectSeat(record.spec.direct)
        return PoolSeat(self._pool, record.tenant, record.user)

    async def _prepare_retry(self, record: RunRecord) -> Inheritance:
        """A retry repeats the earlier run's randomness and clock, so that its writes match."""
        if not record.retry_of:
            return Inheritance()
        earlier = await self._database.read(queries.run, record.tenant, record.retry_of)
        if earlier.user != record.user:
            raise InvalidRequest("`retry_of` names a run of another user")
        if not is_final(earlier.state):
            raise Conflict("`retry_of` names a run that has not ended; wait for it, or cancel it")
        inheritance = await self._database.read(inherit, record.tenant, earlier.id)
        clock = list(inheritance.clock)
        record.spec = msgspec.structs.replace(record.spec, seed=earlier.spec.seed, clock=clock)
        return inheritance

    async def _resume(self, run_id: str, credentials: Credentials | None) -> None:
        """If this fails, the run stays claimed and due, so it is tried again."""
        read, replica = self._database.read, self._writer.replica
        with suppress(SandgateError):
            claim = run_id, replica, self.realm, credentials is not None
            if (record := await self._database.write(ownership.claim, *claim)) is None:
                return
            asked = await read(asks.of_run, run_id)
            finish = endings.CANCELLED if record.cancel_requested else plans.rejection(asked)
            if finish is None:
                tools = await read(queries.tools_called, run_id)
                await self._toolbox.await_servers(record.tenant, tools)
            async with self._resume_slots if finish is None else nullcontext():
                attempt = Attempt(
                    Entry(self._writer, record, stored=True),
                    await self._toolbox.kit(record.tenant, record.user, record.spec.tools),
                    await read(queries.input_files, run_id),
                    credentials or {},
                    await read(inherit, record.tenant, record.retry_of),
                    await read(queries.all_calls, run_id),
                    asked,
                )
                seat = self._seat(record)
                self._hold(attempt, seat, finish or await seat.take(), lambda: None)

    def _hold(
        self, attempt: Attempt, seat: Seat, course: Stage | endings.Finish, done: Callable[[], None]
    ) -> None:
        run = self.runs[attempt.entry.run.id] = Run(attempt, self._limits, self._toolbox.servers)
        run.on_parkable = lambda: self._park_if_pressed(run)
        if isinstance(course, endings.Finish):
            run.conclude(course)
            self._spawn(self._let_go(run))
        else:
            run.begin()
            self._spawn(self._conduct(run, seat, course, done))

    async def _conduct(self, run: Run, seat: Seat, stage: Stage, done: Callable[[], None]) -> None:
        try:
            with tracing.span("run", run_id=run.record.id):
                await run.conduct(seat, stage)
        finally:
            done()
        await self._let_go(run)

    async def _let_go(self, run: Run) -> None:
        record = run.record
        while True:
            try:
                await run.entry.flush()
                break
            except Disowned:
                break
            except Unavailable:
                await asyncio.sleep(0.5)
        del self.runs[record.id]
        if run.parked or run.entry.disowned:
            if run.entry.stored:
                await self.attend(record.id)  # a decision may have come while it was being parked
            return
        await asyncio.sleep(0)  # the reply goes first
        telemetry.note_ending(record, run.clock.spent)

    def _park_if_pressed(self, run: Run) -> None:
        pressed = self.draining or (self._pool is not None and self._pool.stats().queued > 0)
        # A direct call holds no sandbox, and replays at no cost.
        free = run.record.spec.direct and not run.record.spec.credentials
        if run.parkable and (pressed or free):
            run.park()

    def _free_a_sandbox(self) -> None:
        waiting = (run for run in self.runs.values() if run.parkable and not run.record.spec.direct)
        if oldest := next(waiting, None):
            oldest.park()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _until_empty(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (self._tasks or self._quotas.busy) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def _news(connection: Connection, run_id: str, pending: list[str]) -> tuple[bool, list[Ask]]:
    return ownership.cancel_requested(connection, run_id), asks.settled_among(connection, pending)
