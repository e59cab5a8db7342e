"""What a live run has asked of approvers and of its caller, and has not yet heard back on."""

import asyncio
import time
from collections.abc import Callable, Iterable

from sandgate.config.limits import MIB
from sandgate.gate.gate import Gate
from sandgate.journal.records import Ask, AskKind, CallRecord, new_id
from sandgate.journal.states import AskState
from sandgate.runs.attempt import Attempt
from sandgate.runs.output import OverLimit

# A reply holds all that is pending, and must fit in one message.
_MOST_PENDING_MB = 64


class Asking:
    def __init__(self, attempt: Attempt, gate: Gate, on_change: Callable[[], None]) -> None:
        self.pending: dict[str, Ask] = {}
        self.oldest_read_at: float | None = None
        self._entry = attempt.entry
        self._kit = attempt.kit
        self._gate = gate
        self._on_change = on_change
        self._parked = False
        self._pending_bytes = 0
        self._approvals: dict[int, Ask] = {}
        self._listeners: dict[str, asyncio.Future[None]] = {}
        for ask in attempt.asks:
            if ask.kind is AskKind.APPROVAL and ask.state is not AskState.VOID:
                self._approvals[ask.call] = ask
                gate.grant(ask.tool, ask.allow_next, ask.decided_by)
            if ask.state is AskState.PENDING:
                self._add(ask)

    @property
    def waiting(self) -> int:
        """How many calls wait for an answer from outside."""
        return len(self._listeners)

    def approval_of(self, call: CallRecord) -> Ask | None:
        return self._approvals.get(call.number)

    def ask(
        self, kind: AskKind, call: CallRecord, message: str, subject: str, seconds: float
    ) -> Ask:
        if self._pending_bytes + len(subject.encode()) > _MOST_PENDING_MB * MIB:
            most = _MOST_PENDING_MB
            raise OverLimit(f"The calls that wait for an answer are over the limit of {most} MiB.")
        run, now = self._entry.run, time.time()
        ask = Ask(
            id=new_id(),
            run_id=run.id,
            call=call.number,
            tenant=run.tenant,
            caller=run.caller,
            user=run.user,
            kind=kind,
            tool=call.tool,
            created_at=now,
            expires_at=now + seconds,
            planned=call.planned,
            oldest_read_at=self.oldest_read_at,
            description=self._kit.describe(call.tool),
            message=message,
            subject=subject,
        )
        run.size += len(subject)
        self._add(ask)
        if kind is AskKind.APPROVAL:
            self._approvals[call.number] = ask
        self._entry.ask(ask)
        self._count()
        return ask

    async def hear(self, ask: Ask) -> None:
        """Returns once `ask` is settled. If the wait is cancelled, the ask is withdrawn."""
        if ask.id not in self.pending:
            return
        self._listeners[ask.id] = listener = asyncio.get_running_loop().create_future()
        self._on_change()
        try:
            await listener
        finally:
            self._listeners.pop(ask.id, None)
            self.withdraw(ask)

    def deliver(self, settled: Iterable[Ask]) -> None:
        for news in settled:
            if ask := self._remove(news.id):
                ask.state, ask.decided_by, ask.answer = news.state, news.decided_by, news.answer
                self._gate.grant(ask.tool, news.allow_next, news.decided_by)
                listener = self._listeners.pop(ask.id, None)
                if listener and not listener.done():
                    listener.set_result(None)
                self._count()

    def withdraw(self, ask: Ask) -> None:
        if self._remove(ask.id):
            self._entry.void(ask)
            self._count()

    def withdraw_all(self) -> None:
        for ask in list(self.pending.values()):
            self.withdraw(ask)

    def park(self) -> None:
        """Leaves the approvals pending in the journal, for the next attempt to hear."""
        for ask in list(self.pending.values()):
            if ask.kind is not AskKind.APPROVAL:
                self.withdraw(ask)
        self._parked = True

    def _add(self, ask: Ask) -> None:
        self.pending[ask.id] = ask
        self._pending_bytes += len(ask.subject.encode())

    def _remove(self, ask_id: str) -> Ask | None:
        if self._parked or ask_id not in self.pending:
            return None
        self._pending_bytes -= len(self.pending[ask_id].subject.encode())
        return self.pending.pop(ask_id)

    def _count(self) -> None:
        self._entry.run.waiting_on = len(self.pending)
        self._entry.save()
        self._on_change()
