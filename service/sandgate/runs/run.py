"""One attempt at a run, from the job's start to its ending or its parking."""

import asyncio
import time
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

import structlog

from sandgate.config.limits import Limits
from sandgate.errors import SandgateError
from sandgate.journal.queries import Report
from sandgate.journal.records import ANYONE, Ask, AskKind, CallRecord, Plan
from sandgate.journal.states import RunState, step
from sandgate.journal.writer import Disowned
from sandgate.runs import endings, plans
from sandgate.runs.attempt import Attempt
from sandgate.runs.calls import Calls
from sandgate.runs.countdown import Countdown
from sandgate.runs.endings import Finish
from sandgate.runs.output import Capture, OverLimit
from sandgate.runs.passage import Progress
from sandgate.runs.seats import Seat, Stage
from sandgate.tools.servers import Servers
from sandgate_bridge.messages import (
    Abandon,
    Answer,
    Call,
    Ended,
    Ending,
    File,
    Job,
    Output,
    Waiting,
)

log = structlog.get_logger()

# How long output may go unsaved, and so how much of it a crash can lose.
_CHECKPOINT_SECONDS = 0.2
# How long writes that were sent get to finish after their script has, so as not to end `unknown`.
_GRACE_SECONDS = 5
# A warm sandbox that is lost this soon, without a word, was dead before the script reached it.
_STILLBORN_SECONDS = 1

Event = CallRecord | Progress | None


class Run:
    def __init__(self, attempt: Attempt, limits: Limits, servers: Servers) -> None:
        self.entry = attempt.entry
        self.record = record = attempt.entry.run
        self.capture = Capture(record, limits)
        # Each is told of every event. None means that there is output, or a new state.
        self.listeners: set[Callable[[Event], None]] = set()
        self.on_parkable: Callable[[], None] = lambda: None
        self.over = False
        self.clock = Countdown(
            record.spec.limits.timeout_seconds,
            lambda: self.stop(endings.timed_out(record.spec.limits)),
        )
        self._patience = Countdown(limits.park_after_seconds, self._tire)
        self._attempt = attempt
        self._limits = limits
        self._calls = Calls(attempt, limits, servers, self, self._tell)
        self.pending = self._calls.asking.pending
        self._writes = self._calls.ledger.writes
        self._loop = asyncio.get_running_loop()
        self._stage: Stage | None = None
        self._python_version = ""
        self._finish: asyncio.Future[Finish] = self._loop.create_future()
        self._waiting: Waiting | None = None
        self._unsaved: asyncio.TimerHandle | None = None
        self._assessing = False
        self.entry.on_disowned = lambda: self.stop(endings.SHUT_DOWN)

    @property
    def parked(self) -> bool:
        return self.over and self.record.ended_at is None

    @property
    def stopping(self) -> bool:
        return self._finish.done() and not self.over

    @property
    def parkable(self) -> bool:
        waits = self.record.state is RunState.AWAITING_APPROVAL
        return waits and not self.record.session_id and not self._finish.done()

    async def store(self) -> None:
        if not self.over:
            self._checkpoint()
        await self.entry.flush()

    def report(self) -> Report:
        """The run as it is now. It is on its way to the journal, and must be flushed to be told."""
        if not self.over:
            self._checkpoint()
        return Report(
            copy(self.record),
            list(self.pending.values()),
            [copy(call) for call in self._writes.values()],
            list(self.capture.files.values()) if self.over else (),
        )

    def begin(self) -> None:
        record = self.record
        record.state, record.result_bytes = step(record.state, RunState.RUNNING), 0
        record.waiting_on = len(self.pending)
        self.entry.save()

    async def conduct(self, seat: Seat, stage: Stage) -> None:
        record = self.record
        self.clock.run(True)
        ended = Ended(Ending.LOST, body=b"The service failed while running the script.")
        try:
            if record.session_id:
                # A repeated request must be found out before it can touch the session's state.
                await self.entry.prove_ownership()
            ended, stillborn = await self._play(stage)
            if stillborn and not record.session_id:
                seat.leave(state_kept=False)
                ended, _ = await self._play(await seat.take())
            if ended.ending is Ending.LOST and self.pending:
                self.interrupt(endings.finish_of(ended))
        except Exception as error:
            self.fail(error)
        finally:
            untouched, self._stage = self._stage is None, None
            kept = bool(record.session_id) and (untouched or ended.session_kept)
            record.session_lost = bool(record.session_id) and not kept
            seat.leave(kept)
        self.clock.run(False)
        await self._let_writes_finish()
        if not self._finish.done() and ended.ending is not Ending.LOST:
            self.capture.supersede()
        self._checkpoint(whole=True)
        try:
            finish = self._judge(ended)
        except OverLimit as error:
            finish = Finish(RunState.FAILED, str(error))
        self.conclude(finish)

    def conclude(self, finish: Finish) -> None:
        record, parking = self.record, finish is endings.PARKED
        self.stop(finish)
        record.state, record.error = step(record.state, finish.state), finish.error
        record.owner = ANYONE if parking else None  # a decision may have come meanwhile
        if not parking:
            record.ended_at = time.time()
            for file in self.capture.files.values():
                self.entry.attach(file)
        self.over = True
        self.entry.save()
        self._tell(None)
        # All that points back here goes, or results and files would wait for the cycle collector.
        self.clock.end()
        self._patience.end()
        del self._calls, self.on_parkable
        self.entry.on_disowned = None

    def stop(self, finish: Finish) -> None:
        """The first reason given stands."""
        if not self._finish.done():
            self._finish.set_result(finish)
            self._calls.close(parking=finish is endings.PARKED)
            if self._stage is not None:
                self._stage.stop(reusable=finish is endings.PARKED)

    def park(self) -> None:
        self.stop(endings.PARKED)

    def interrupt(self, finish: Finish) -> None:
        """An approval must outlive its sandbox, even at the cost of calls in flight."""
        if self._finish.done():
            return
        # Not after a lost sandbox, which the replay might lose again without end.
        go_on = finish is endings.SHUT_DOWN and self._calls.owes_decided
        waits = any(ask.kind is AskKind.APPROVAL for ask in self.pending.values())
        if self.record.session_id or not (waits or go_on):
            self.stop(finish)
        else:
            self.park()
            self.record.waiting_on += go_on

    def fail(self, error: Exception) -> None:
        if isinstance(error, OverLimit):
            self.stop(Finish(RunState.FAILED, str(error)))
        elif isinstance(error, SandgateError | Disowned):
            self.stop(Finish(RunState.INTERRUPTED, f"The run was stopped: {error}."))
        else:
            log.error("run failed", run_id=self.record.id, exc_info=error)
            self.stop(Finish(RunState.INTERRUPTED, "The service failed; its log has the cause."))

    def deliver(self, settled: Iterable[Ask]) -> None:
        if not self.over:
            self._calls.asking.deliver(settled)
            self._assess()

    def answer(self, answer: Answer) -> None:
        if self._stage is not None:
            self._stage.answer(answer)

    def reconsider(self) -> None:
        """Has the state worked out again, once all that is ready to happen has happened."""
        if self._assessing or self.over:
            return
        if self.pending or self._calls.replay.waiting or self.record.state is not RunState.RUNNING:
            self._assessing = True
            self._loop.call_soon(self._assess)

    async def _play(self, stage: Stage) -> tuple[Ended, bool]:
        """Returns the job's last message, and whether the sandbox was dead from the start."""
        if self._finish.done():
            return Ended(Ending.STOPPED), False
        self._stage, started, heard = stage, time.monotonic(), False
        self._python_version = stage.python_version
        stage.start(job := self._job(), self._attempt.files)
        if job.names or job.modules:
            self.entry.hurry()  # the first call has to wait for a commit
        while not isinstance(message := await stage.receive(), Ended):
            heard = True
            try:
                self._take(message)
            except OverLimit as error:
                self.fail(error)
            if isinstance(message, Call):
                await asyncio.sleep(0)  # it leaves before the rest of a batch is looked at
                await self.entry.catch_up()
        silent = not heard and time.monotonic() - started < _STILLBORN_SECONDS
        return message, silent and message.ending is Ending.LOST

    def _job(self) -> Job:
        record, spec = self.record, self.record.spec
        source = "" if spec.direct else record.code.decode()
        names, modules = self._attempt.kit.catalog.bindings(source)
        clock = [*spec.clock, *(reading for call in self._attempt.calls for reading in call.clock)]
        cpu, memory, session = spec.limits.cpu_seconds, spec.limits.memory_mb, record.session_id
        return Job(names, modules, spec.seed, bool(session), cpu, memory, clock, record.code)

    def _take(self, message: Output | Call | Abandon | Waiting | File) -> None:
        if isinstance(message, Output):
            if self._unsaved is None:
                self._unsaved = self._loop.call_later(_CHECKPOINT_SECONDS, self._checkpoint)
            self.capture.write(message.descriptor, message.body)
            self._tell(None)
        elif self._finish.done():
            return
        elif isinstance(message, File):
            self.capture.add_file(message.name, message.body)
        else:
            self._waiting = message if isinstance(message, Waiting) else None
            if isinstance(message, Call):
                if self._unsaved is not None:  # the call's commit may as well carry the output
                    self._checkpoint()
                self._calls.begin(message)
            elif isinstance(message, Abandon):
                self._calls.abandon(message.id)
            self.reconsider()

    def _assess(self) -> None:
        self._assessing = False
        if self._finish.done() or self._stage is None:
            return
        calls, waiting = self._calls, self._waiting
        kinds = {ask.kind for ask in self.pending.values()}
        state, on_people = RunState.RUNNING, False
        if waiting is not None and waiting.answers == calls.answers:
            stuck = calls.idle and not calls.replay.nudge(waiting.restless)
            on_people = stuck and bool(calls.asking.waiting) and AskKind.TOOL_RESULT not in kinds
            if kinds - {AskKind.APPROVAL}:
                state = RunState.AWAITING_TOOL_RESULTS
            elif on_people:
                state = RunState.AWAITING_APPROVAL
            elif stuck and calls.replay.holds_writes and not waiting.restless:
                self.stop(self._explain_divergence())
            elif calls.idle and not stuck:
                self.reconsider()  # the nudge may have freed nothing yet
        self.clock.run(not on_people)
        self._patience.run(state is RunState.AWAITING_APPROVAL)
        if state is not self.record.state:
            self.record.state = step(self.record.state, state)
            if state is RunState.AWAITING_APPROVAL:
                self.capture.supersede()
            self._checkpoint(whole=state is RunState.AWAITING_APPROVAL)
            self._tell(None)
            if self.parkable:
                self.on_parkable()

    def _tire(self) -> None:
        self.stop(endings.SESSION_ENDED if self.record.session_id else endings.PARKED)

    async def _let_writes_finish(self) -> None:
        previewing = self.record.plan is Plan.COLLECTING  # what is cut now must be made on replay
        if not self._finish.done() and (writes := self._calls.keep_only_sent_writes(previewing)):
            either: list[asyncio.Future[Any]] = [
                asyncio.gather(*writes, return_exceptions=True),
                self._finish,
            ]
            await asyncio.wait(either, timeout=_GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED)

    def _judge(self, ended: Ended) -> Finish:
        stopped = self._finish.result() if self._finish.done() else None
        finish = stopped or endings.finish_of(ended)
        went_astray = ended.ending in (Ending.FINISHED, Ending.RAISED) and not stopped
        went_astray |= finish.state is RunState.TIMED_OUT
        if went_astray and self._calls.replay.owes_writes:
            return self._explain_divergence(finish.error)
        if stopped:
            return stopped
        if plans.propose(self.record, self._calls, ended.ending, self._limits.approval_seconds):
            return endings.PARKED
        kit = self._attempt.kit
        if hint := ended.missing_name and kit.catalog.suggest(ended.missing_name, kit.visible):
            return finish._replace(error=f"{finish.error.rstrip()}\n{hint}")
        return finish

    def _explain_divergence(self, script_error: str = "") -> Finish:
        original_version = self.record.spec.python_version
        return endings.explain_divergence(original_version, self._python_version, script_error)

    def _checkpoint(self, whole: bool = False) -> None:
        if self._unsaved is not None:
            self._unsaved.cancel()
            self._unsaved = None
        if self.capture.copy_to_record() and whole and self.record.output_cut:
            for file in self.capture.grown_streams():
                self.entry.attach(file)
        self.entry.save()

    def _tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
