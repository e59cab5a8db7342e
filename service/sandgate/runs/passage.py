"""The one path of a tool call: gate, journal, then the server or whoever else answers it."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sandgate import metrics, tracing
from sandgate.config.access import Action
from sandgate.config.limits import Limits
from sandgate.config.root import RESERVED_SERVERS
from sandgate.gate.gate import Gate
from sandgate.gate.policy import Verdict
from sandgate.journal.records import Ask, AskKind, CallRecord, Plan
from sandgate.journal.states import AskState
from sandgate.runs.asking import Asking
from sandgate.runs.attempt import Attempt
from sandgate.runs.ledger import Ledger
from sandgate.runs.replay import Replay
from sandgate.tools.servers import CallContext, Servers
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome

WITHHELD = Result(Outcome.WITHHELD, b"", sent=False)


class Progress(NamedTuple):
    number: int
    progress: float
    total: float | None
    message: str | None


@dataclass(slots=True)
class Request:
    """A call that named a tool and has valid arguments."""

    call: CallRecord
    tool: Tool
    arguments: dict[str, Any]
    verdict: Verdict
    sent: bool = False


def refusal(outcome: Outcome, why: str) -> Result:
    return Result(outcome, why.encode(errors="replace"), sent=False)


def note_decision(call: CallRecord, approval: Ask) -> Result | None:
    """Puts a settled approval on the call's record. Returns the denial, if it is one."""
    reason = f": {approval.answer.decode()}" if approval.answer else ""
    expired = approval.state is AskState.EXPIRED
    call.decided_by = approval.decided_by
    call.decision = "denied: nobody decided in time" if expired else approval.state + reason
    if approval.state is AskState.APPROVED:
        return None
    return refusal(Outcome.DENIED, f"{call.tool} was {call.decision}")


@dataclass(slots=True)
class Passage:
    attempt: Attempt
    limits: Limits
    servers: Servers
    gate: Gate
    ledger: Ledger
    replay: Replay
    asking: Asking
    slots: asyncio.Semaphore
    on_progress: Callable[[Progress], None]

    async def carry(self, request: Request) -> Result:
        """Raises `Unavailable` or `Disowned`, with nothing sent, if the journal refuses."""
        call = request.call
        if earlier := self.attempt.inheritance.skips(call):
            call.skipped, call.decision = True, f"already done in run {earlier.run_id}"
            return Result(Outcome.RESULT, earlier.body, earlier.extra)
        if request.verdict.action is Action.DENY:
            call.decision = f"denied: {request.verdict.rule}"
            return refusal(Outcome.DENIED, f"{call.tool} is denied: {request.verdict.rule}")
        if call.write and self.attempt.entry.run.plan is Plan.COLLECTING:
            call.planned, call.stale, self.ledger.guessing = True, False, True
            self.ledger.save(call)
            return WITHHELD
        if call.write:
            await self.replay.hold(call)
        return await self._pass_gate(request) or await self._dispatch(request)

    async def _pass_gate(self, request: Request) -> Result | None:
        """Returns the denial, if that is what comes of it."""
        call = request.call
        approval = self.asking.approval_of(call)
        if approval is None and not call.granted:
            ruling = self.gate.rule_on(call.tool, call.key, request.verdict)
            if ruling.action is Action.ALLOW:
                call.decision, call.decided_by = f"allowed: {ruling.rule}", ruling.granted_by
                call.granted = bool(ruling.granted_by)
                return None
            call.decision = f"asked: {ruling.rule}"
            self.ledger.save(call)
            seconds = self.limits.approval_seconds
            approval = self.asking.ask(AskKind.APPROVAL, call, ruling.rule, call.arguments, seconds)
        if approval is None:
            return None
        await self.asking.hear(approval)
        return note_decision(call, approval)

    async def _dispatch(self, request: Request) -> Result:
        tool, kit = request.tool, self.attempt.kit
        if tool.server not in RESERVED_SERVERS:
            return await self._ask_server(request)
        await self._commit(request)
        if tool.server == "caller":
            return await self._ask_caller(request.call)
        if tool.server == "saved":
            return kit.saved_script(tool, request.arguments)
        return await kit.catalog.call_builtin(tool, request.arguments, kit.visible)

    async def _commit(self, request: Request) -> None:
        """The last step before a call leaves. A write is on disk as `sending` when it returns."""
        entry = self.attempt.entry
        self.ledger.mark_sending(request.call)
        await (entry.flush() if request.call.write else entry.catch_up())
        await entry.prove_ownership()
        request.sent = True

    async def _ask_server(self, request: Request) -> Result:
        call, tool, run = request.call, request.tool, self.attempt.entry.run
        context = CallContext(
            tenant=run.tenant,
            user=run.user,
            headers=self.attempt.credentials.get(tool.server),
            before_send=partial(self._commit, request),
            on_progress=lambda *report: self.on_progress(Progress(call.number, *report)),
            on_question=partial(self._ask_user, call),
        )
        async with self.slots:
            started = time.monotonic()
            with tracing.span("call", tool=call.tool):
                result = await self.servers.call(tool, request.arguments, context)
        metrics.call_seconds(tool.server).observe(time.monotonic() - started)
        # What one user's credentials fetched teaches nothing to the tenant's other users.
        if context.headers is None:
            self.attempt.kit.catalog.observe(tool, result)
        return result if request.sent else result._replace(sent=False)

    async def _ask_caller(self, call: CallRecord) -> Result:
        seconds = self.limits.call_timeout_seconds
        ask = self.asking.ask(AskKind.TOOL_RESULT, call, "", call.arguments, seconds)
        try:
            async with asyncio.timeout(seconds):
                await self.asking.hear(ask)
        except TimeoutError:
            return Result(Outcome.TIMEOUT, f"{call.tool} got no answer in {seconds:g} s".encode())
        return Result(
            Outcome.RESULT if ask.state is AskState.APPROVED else Outcome.ERROR, ask.answer
        )

    async def _ask_user(
        self, call: CallRecord, message: str, schema: dict[str, Any]
    ) -> dict[str, Any] | None:
        seconds = self.limits.call_timeout_seconds
        ask = self.asking.ask(AskKind.QUESTION, call, message, json.dumps(schema), seconds)
        await self.asking.hear(ask)
        return json.loads(ask.answer) if ask.state is AskState.APPROVED else None
