"""One run's call records: making them, finding them again, and moving them between states."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from sandgate.config.limits import MIB, Limits
from sandgate.gate.gate import Doubt, Gate
from sandgate.journal.records import CallRecord, Plan
from sandgate.journal.states import CallState, is_final, step
from sandgate.runs.attempt import Attempt
from sandgate.runs.output import OverLimit
from sandgate.runs.replay import Replay
from sandgate.tools.tool import Result
from sandgate_bridge.messages import Outcome

# Stored keys depend on this exact form.
_sorted_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_ROW_BYTES = 300


def call_key(tool: str, arguments: dict[str, Any] | str) -> str:
    return hashlib.sha256(_sorted_json([tool, arguments]).encode()).hexdigest()[:32]


def state_after(result: Result, write: bool) -> CallState:
    if result.outcome is Outcome.DENIED:
        return CallState.DENIED
    if not result.sent:
        return CallState.NOT_SENT
    if result.outcome in (Outcome.RESULT, Outcome.SCRIPT):
        return CallState.SUCCEEDED
    return CallState.UNKNOWN if write and result.outcome is not Outcome.ERROR else CallState.FAILED


class Ledger:
    def __init__(
        self,
        attempt: Attempt,
        limits: Limits,
        gate: Gate,
        replay: Replay,
        on_call: Callable[[CallRecord], None],
    ) -> None:
        # Reads are forgotten once they are settled, so that their results can be freed.
        self.writes = {c.number: c for c in attempt.calls if c.write and not c.stale}
        self.unsettled = {c.number: c for c in attempt.calls if not is_final(c.state)}
        # A preview has withheld a write, so what the script reads from here on is a guess.
        self.guessing = False
        self._entry = attempt.entry
        self._run = attempt.entry.run
        self._limits = limits
        self._gate = gate
        self._replay = replay
        self._on_call = on_call
        self._occurrences: Counter[str] = Counter()
        self._count = 0
        self._bytes = 0
        self._clock: list[int] = []
        self._inheritance = attempt.inheritance
        finished = attempt.inheritance.finished.values()
        self._not_skipped = Counter(call.tool for alike in finished for call in alike)
        for key in attempt.inheritance.unknown:
            gate.doubt(key, Doubt.UNKNOWN)
        for call in attempt.calls:
            gate.grant(call.tool, -call.granted, call.decided_by)
            self._raise_doubt(call)

    def enter(
        self, tool: str, key: str, arguments: str, write: bool, clock: list[int]
    ) -> CallRecord:
        """Returns the call's record from an earlier attempt, or else a new one."""
        run = self._run
        self._count += 1
        if self._count > run.spec.limits.calls:
            most = run.spec.limits.calls
            raise OverLimit(f"The script made more than the limit of {most:,} tool calls.")
        self.charge(len(arguments) + 8 * len(clock))
        self._clock += clock
        occurrence = self._occurrences[key]
        self._occurrences[key] += 1
        call = self._replay.match(key, occurrence)
        if call is None or self._must_repeat(call):
            run.call_count += 1
            run.size += _ROW_BYTES + len(arguments)
            call = CallRecord(
                run_id=run.id,
                number=run.call_count,
                tool=tool,
                key=key,
                occurrence=occurrence,
                write=write,
                started_at=time.time(),
                stale=self.guessing,
                clock=self._clock,
                arguments=arguments,
            )
            self._clock = []
            self.unsettled[call.number] = call
            if write:
                self.writes[call.number] = call
            self.save(call)
        if write and self._inheritance.may_drift:
            self._compare_with_inherited(call)
        return call

    def _raise_doubt(self, call: CallRecord) -> None:
        if call.state is CallState.UNKNOWN:
            self._gate.doubt(call.key, Doubt.UNKNOWN)
        elif call.state is CallState.DENIED:
            self._gate.doubt(call.key, Doubt.DENIED)

    def _compare_with_inherited(self, call: CallRecord) -> None:
        """A new write, while a finished one of that tool has not come up, may be it in disguise."""
        inheritance = self._inheritance
        if inheritance.skips(call):
            self._not_skipped[call.tool] -= 1
        elif self._not_skipped[call.tool] > 0 and call.key not in inheritance.tried:
            self._gate.doubt(call.key, Doubt.DRIFTED)

    def _must_repeat(self, call: CallRecord) -> bool:
        """A preview's guess stands for as long as it is a preview. A call that was cut does not."""
        still_guessing = self._run.plan is Plan.COLLECTING and call.turn > 0
        return call.stale and is_final(call.state) and not still_guessing

    def charge(self, size: int) -> None:
        self._bytes += size
        if self._bytes > (most := self._limits.run_results_mb) * MIB:
            raise OverLimit(f"The script's tool calls moved more than the limit of {most} MiB.")

    def mark_sending(self, call: CallRecord) -> None:
        call.state = step(call.state, CallState.SENDING)
        self.save(call)

    def settle(self, call: CallRecord, result: Result) -> None:
        call.state = step(call.state, state_after(result, call.write))
        call.outcome, call.body, call.extra = result.outcome, result.body, result.extra
        call.ended_at = time.time()
        del self.unsettled[call.number]
        self._run.size += len(result.body)
        self._raise_doubt(call)
        self.save(call)

    def save(self, call: CallRecord) -> None:
        self._entry.save(call)
        self._on_call(call)
