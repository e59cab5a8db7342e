"""Leads a script that runs again along the course that the journal recorded.

A call is found again by tool, arguments and occurrence. Answers are given in their recorded order,
because what concurrent tasks do next depends on it. No I/O happens here.
"""

import asyncio
from collections.abc import Callable, Sequence

from sandgate.journal.records import GIVEN_UP, CallRecord
from sandgate.journal.states import CallState

Identity = tuple[str, int]


def identity(call: CallRecord) -> Identity:
    return call.key, call.occurrence


class Replay:
    def __init__(
        self,
        recorded: Sequence[CallRecord],
        likely: Sequence[Identity],
        on_wait: Callable[[], None],
    ) -> None:
        """With nothing `recorded`, answers follow the `likely` order as far as the script does."""
        self._on_wait = on_wait
        # A later record replaces the stale one that it repeats.
        calls = {identity(call): call for call in recorded}
        likely = () if calls else likely
        self._unmatched: dict[Identity, CallRecord | None] = {**dict.fromkeys(likely), **calls}
        # A preview's guesses at what would come may well be wrong once the plan is carried out.
        self._guesses = {*likely} | {
            which
            for which, call in calls.items()
            if call.stale or (call.planned and call.state is CallState.PENDING)
        }
        self._owed_writes = {which for which in calls if calls[which].write} - self._guesses
        # The script gave up on these, and may well give up again.
        self._unanswered = {which for which in calls if calls[which].turn == GIVEN_UP}
        self._unanswered -= self._guesses
        answered = sorted((call.turn, which) for which, call in calls.items() if call.turn > 0)
        # The answers still to be given, the next one last.
        self._line = dict.fromkeys(reversed(likely or [which for _, which in answered]))
        self._awaiting_turn: dict[Identity, asyncio.Future[None]] = {}
        self._held_writes: dict[Identity, asyncio.Future[None]] = {}

    @property
    def waiting(self) -> int:
        """How many calls the replay is holding back."""
        return len(self._awaiting_turn) + len(self._held_writes)

    @property
    def owes_writes(self) -> bool:
        return bool(self._owed_writes)

    @property
    def holds_writes(self) -> bool:
        return bool(self._held_writes)

    def match(self, key: str, occurrence: int) -> CallRecord | None:
        call = self._unmatched.pop((key, occurrence), None)
        if call is not None and self._owed_writes:
            self._owed_writes.discard((key, occurrence))
            if not self._owed_writes:
                for held in list(self._held_writes):
                    _release(self._held_writes, held)
        return call

    async def hold(self, write: CallRecord) -> None:
        """Keeps a write back until the script has repeated every recorded one."""
        if self._owed_writes:
            await self._wait(self._held_writes, identity(write))

    async def take_turn(self, call: CallRecord) -> None:
        """Waits until it is this call's turn to be answered. `leave` must follow."""
        if (self._line or self._unanswered) and not self._is_next(identity(call)):
            await self._wait(self._awaiting_turn, identity(call))

    def leave(self, call: CallRecord) -> None:
        if self._line:
            self._drop(identity(call))

    def nudge(self, restless: bool) -> bool:
        """For a script that is stuck: lets one answer out of order, if any can be.

        A restless script may yet wake by itself and come to the expected call, so it gets time.
        """
        expected = next(reversed(self._line), None)
        if not self._awaiting_turn or (expected and expected not in self._unmatched):
            return False
        if restless and expected not in self._guesses:
            return False
        outsiders = [each for each in self._awaiting_turn if each not in self._line]
        if fresh := [each for each in outsiders if each not in self._unanswered]:
            _release(self._awaiting_turn, fresh[0])
        elif expected:
            self._drop(expected)
        else:
            _release(self._awaiting_turn, outsiders[0])
        return True

    def _is_next(self, which: Identity) -> bool:
        if self._line:
            return which == next(reversed(self._line))
        return which not in self._unanswered

    def _drop(self, which: Identity) -> None:
        if self._line and which == next(reversed(self._line)):
            self._line.popitem()  # unlike `del`, leaves no hole for the next look to skip
        else:
            self._line.pop(which, None)
        ready = [next(reversed(self._line))] if self._line else list(self._awaiting_turn)
        for each in ready:
            if each in self._awaiting_turn and self._is_next(each):
                _release(self._awaiting_turn, each)

    async def _wait(self, room: dict[Identity, asyncio.Future[None]], which: Identity) -> None:
        room[which] = future = asyncio.get_running_loop().create_future()
        self._on_wait()
        try:
            await future
        finally:
            room.pop(which, None)


def _release(room: dict[Identity, asyncio.Future[None]], which: Identity) -> None:
    future = room.pop(which)
    if not future.done():
        future.set_result(None)
