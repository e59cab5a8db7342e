"""Who may hold a sandbox next: a bounded queue that is fair between tenants."""

import asyncio
import math
from collections import Counter, deque

from sandgate.errors import Busy


class Admission:
    """Hands out `places`. A free one goes to the waiting tenant that holds the fewest.

    A run cannot be taken off its sandbox, so fairness between waiters is not enough: a few places
    are kept for tenants that hold none, and one tenant's long runs never shut another out.
    """

    def __init__(self, places: int, max_queued: int) -> None:
        self._free = places
        self._max_queued = max_queued
        self._held: Counter[str] = Counter()
        # In the order of turns: a tenant that is served goes to the back.
        self._queues: dict[str, deque[asyncio.Future[None]]] = {}
        self.reserved = math.ceil(places / 8)

    @property
    def queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def try_enter(self, tenant: str) -> bool:
        """Takes a place if one is open to this tenant. Nobody who waits could have had it."""
        if not self._has_room_for(tenant):
            return False
        self._free -= 1
        self._held[tenant] += 1
        return True

    async def wait(self, tenant: str) -> None:
        """Takes a place when this tenant's turn comes."""
        if self.try_enter(tenant):
            return
        if self.queued >= self._max_queued:
            self._make_room_for(tenant)
        turn = asyncio.get_running_loop().create_future()
        self._queues.setdefault(tenant, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if turn in self._queues.get(tenant, ()):
                self._dequeue(tenant, turn)
            elif not turn.cancelled() and not turn.exception():
                self.leave(tenant)
            raise

    def leave(self, tenant: str) -> None:
        self._free += 1
        self._held[tenant] -= 1
        if not self._held[tenant]:
            del self._held[tenant]
        while self._queues:
            tenant = min(self._queues, key=self._held.__getitem__)
            if not self._has_room_for(tenant):
                return
            queue = self._queues[tenant] = self._queues.pop(tenant)
            turn = queue[0]
            self._dequeue(tenant, turn)
            if not turn.done():
                self.try_enter(tenant)
                turn.set_result(None)

    def _has_room_for(self, tenant: str) -> bool:
        return self._free > (self.reserved if self._held[tenant] else 0)

    def _make_room_for(self, tenant: str) -> None:
        """Refuses the newest run of the tenant with the most waiting, which may be this one."""
        refusal = Busy(
            f"Every sandbox is in use and {self.queued} runs are waiting. Try again shortly, or "
            "raise sandbox.max_sandboxes or sandbox.max_queued."
        )
        lengths = {name: len(queue) for name, queue in self._queues.items()}
        longest = max(lengths, key=lengths.__getitem__, default=tenant)
        if lengths.get(longest, 0) <= lengths.get(tenant, 0) + 1:
            raise refusal
        turn = self._queues[longest][-1]
        self._dequeue(longest, turn)
        if not turn.done():
            turn.set_exception(refusal)

    def _dequeue(self, tenant: str, turn: asyncio.Future[None]) -> None:
        self._queues[tenant].remove(turn)
        if not self._queues[tenant]:
            del self._queues[tenant]
