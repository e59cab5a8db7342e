"""A script's calls while they are outstanding: each has a task, and ends with the run at latest."""

import asyncio
import json
from collections.abc import Callable
from typing import NamedTuple, Protocol

from sandgate import metrics
from sandgate.config.limits import MIB, Limits
from sandgate.gate.gate import Gate
from sandgate.journal.records import GIVEN_UP, Ask, CallRecord
from sandgate.journal.states import AskState, CallState, is_final
from sandgate.nesting import MAX_ARGUMENT_DEPTH, check_json_depth
from sandgate.runs.asking import Asking
from sandgate.runs.attempt import Attempt
from sandgate.runs.ledger import Ledger, call_key
from sandgate.runs.output import OverLimit, head_and_tail
from sandgate.runs.passage import WITHHELD, Passage, Progress, Request, note_decision, refusal
from sandgate.runs.replay import Replay
from sandgate.tools.arguments import InvalidArguments, prepare_arguments
from sandgate.tools.catalog import UnknownTool
from sandgate.tools.servers import Servers
from sandgate.tools.tool import Result
from sandgate_bridge.messages import Answer, Call, Outcome

_REFUSED_ARGUMENTS_KEPT = 4096


class Script(Protocol):
    """The run, as its calls see it."""

    def answer(self, answer: Answer) -> None: ...
    def reconsider(self) -> None: ...
    def fail(self, error: Exception) -> None: ...


class _Outstanding(NamedTuple):
    call: CallRecord
    request: Request | None
    task: asyncio.Task[None]


class Calls:
    def __init__(
        self,
        attempt: Attempt,
        limits: Limits,
        servers: Servers,
        script: Script,
        tell: Callable[[CallRecord | Progress], None],
    ) -> None:
        run = attempt.entry.run
        self.answers = 0
        self._limits = limits
        self._kit = attempt.kit
        self._entry = attempt.entry
        self._script = script
        self._gate = gate = Gate(attempt.kit.policy, run.tenant, run.user)
        self.replay = Replay(attempt.calls, attempt.inheritance.order, script.reconsider)
        self.ledger = Ledger(attempt, limits, gate, self.replay, tell)
        self.asking = Asking(attempt, gate, script.reconsider)
        slots = asyncio.Semaphore(limits.concurrent_calls)
        self._passage = Passage(
            attempt, limits, servers, gate, self.ledger, self.replay, self.asking, slots, tell
        )
        self._outstanding: dict[int, _Outstanding] = {}
        self._cancelled: set[asyncio.Task[None]] = set()

    @property
    def idle(self) -> bool:
        """No call will come any further by itself."""
        waiting = self.asking.waiting + self.replay.waiting
        return not self._cancelled and len(self._outstanding) <= waiting

    @property
    def owes_decided(self) -> bool:
        """A person has decided on a call, and it has not been acted on yet."""
        unsent = (c for c in self.ledger.unsettled.values() if c.state is CallState.PENDING)
        return any(map(self._decided, unsent))

    def begin(self, message: Call) -> None:
        """Resolves, validates and records the call at once, so that calls keep their order."""
        if message.id in self._outstanding:
            raise OverLimit("The script broke the bridge's protocol: it used a call's id twice.")
        catalog, name = self._kit.catalog, message.tool[:200]
        tool = request = None
        try:
            tool = catalog.resolve(message.tool, self._kit.visible)
            name = tool.wire_name
            if len(message.body) > (most := self._limits.arguments_mb) * MIB:
                raise InvalidArguments(f"The arguments are over the limit of {most} MiB.")
            text, arguments = prepare_arguments(catalog, tool, message.body, message.keywords)
        except (UnknownTool, InvalidArguments) as error:
            text = head_and_tail(message.body, _REFUSED_ARGUMENTS_KEPT).decode(errors="replace")
            write = tool is not None and not tool.read_only
            call = self.ledger.enter(name, call_key(name, text), _shown(text), write, message.clock)
            if not is_final(call.state):
                self.ledger.settle(call, refusal(Outcome.ERROR, str(error)))
        else:
            key = call_key(name, arguments)
            call = self.ledger.enter(name, key, text, not tool.read_only, message.clock)
            if call.arguments != text:  # the same but for key order: what was approved is sent
                arguments = json.loads(call.arguments)
            call.write = call.write or not tool.read_only
            verdict = self._gate.weigh(name, tool.read_only, arguments)
            request = Request(call, tool, arguments, verdict)
        task = asyncio.create_task(self._serve(message.id, call, request))
        self._outstanding[message.id] = _Outstanding(call, request, task)

    def abandon(self, call_id: int, parking: bool = False) -> None:
        """Settles the call here and now, so that the gate knows of it before any retry."""
        if call_id not in self._outstanding:
            return
        call, request, task = self._outstanding.pop(call_id)
        task.cancel()
        self._cancelled.add(task)
        task.add_done_callback(self._forget)
        self.replay.leave(call)
        if request is None or is_final(call.state) or (parking and call.state is CallState.PENDING):
            return
        if approval := self.asking.approval_of(call):
            self.asking.withdraw(approval)
        if not parking:
            call.turn = GIVEN_UP
        elif not (call.write and request.sent):
            call.stale = True
        if request.sent:
            why = f"{call.tool} was sent, and cancelled before its answer came"
            outcome = Outcome.UNKNOWN if call.write else Outcome.ERROR
            self._settle(request, Result(outcome, why.encode()))
        else:
            self._settle(request, refusal(Outcome.ERROR, "cancelled before it was sent"))

    def keep_only_sent_writes(self, parking: bool) -> list[asyncio.Task[None]]:
        """Abandons every other call, and returns the tasks of those."""
        for call_id, (call, request, _) in list(self._outstanding.items()):
            if not (call.write and call.state is CallState.SENDING and request and request.sent):
                self.abandon(call_id, parking)
        return [outstanding.task for outstanding in self._outstanding.values()]

    def close(self, parking: bool) -> None:
        """Leaves every call settled, except those of a parked run that wait to be sent."""
        if parking:
            self.asking.park()
        else:
            self.asking.withdraw_all()
        for call_id in list(self._outstanding):
            self.abandon(call_id, parking)
        if not parking:
            for call in list(self.ledger.unsettled.values()):
                approval = self._decided(call)
                denial = note_decision(call, approval) if approval else None
                unsent = refusal(Outcome.ERROR, "the run ended before it was sent")
                self.ledger.settle(call, denial or unsent)

    def _decided(self, call: CallRecord) -> Ask | None:
        approval = self.asking.approval_of(call)
        return approval if approval and approval.state is not AskState.PENDING else None

    async def _serve(self, call_id: int, call: CallRecord, request: Request | None) -> None:
        try:
            if request is None or is_final(call.state):
                result = Result(call.outcome or Outcome.ERROR, call.body, call.extra)
            else:
                result = await self._passage.carry(request)
                if call_id not in self._outstanding:  # a library swallowed the cancellation
                    return
                if result is not WITHHELD:
                    self._settle(request, result)
            await self.replay.take_turn(call)
            self._answer(call_id, call, result)
        except Exception as error:
            self._script.fail(error)

    def _settle(self, request: Request, result: Result) -> None:
        self.ledger.settle(request.call, result)
        metrics.count_call(request.tool.server, request.tool.name, request.call.state)
        if request.call.state is CallState.UNKNOWN:
            metrics.UNKNOWN_WRITES.inc()

    def _answer(self, call_id: int, call: CallRecord, result: Result) -> None:
        self.ledger.charge(len(result.body))
        del self._outstanding[call_id]
        self.answers += 1
        self._script.answer(Answer(call_id, result.outcome, result.extra, result.body))
        self.replay.leave(call)
        self._entry.run.result_bytes += len(result.body) - result.extra
        if call.turn != self.answers:
            call.turn = self.answers
            self._entry.save(call)
        if self.asking.oldest_read_at is None and not call.write:
            self.asking.oldest_read_at = call.ended_at
        self._script.reconsider()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._cancelled.discard(task)
        self._script.reconsider()


def _shown(refused: str) -> str:
    """Arguments are always recorded as a JSON object, also when the script sent none such."""
    try:
        check_json_depth(refused, MAX_ARGUMENT_DEPTH)
        if isinstance(json.loads(refused), dict):
            return refused
    except ValueError:
        pass
    return json.dumps({"(unreadable)": refused})
