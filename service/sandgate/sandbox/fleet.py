"""The containers: started ahead of need, handed to whoever may reuse them, and retired."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

import structlog

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import Unavailable
from sandgate.sandbox.backend import Backend
from sandgate.sandbox.sandbox import Sandbox
from sandgate_bridge.messages import Ended, Ending
from sandgate_bridge.settings import HEARTBEAT_SECONDS

log = structlog.get_logger()

FIRST_BACK_OFF_SECONDS = 0.1
MAX_BACK_OFF_SECONDS = 5
_DESTROY_SECONDS = 20
_RETIRED = Ended(Ending.LOST, body=b"The sandbox was shut down.")


class _Request(NamedTuple):
    owner: Hashable
    granted: asyncio.Future[Sandbox]


class Fleet:
    """A sandbox is starting, then idle, busy and resetting in turn, and at last being destroyed.

    Its first run gives it an owner, and it never serves another. `_balance` takes every decision.
    """

    def __init__(self, backend: Backend, config: SandboxConfig, limits: Limits) -> None:
        self._backend, self._config, self._limits = backend, config, limits
        self._lives: set[asyncio.Task[None]] = set()
        self._sandboxes: set[Sandbox] = set()
        self._owners: dict[Sandbox, Hashable] = {}
        self._requests: deque[_Request] = deque()
        self._back_off = 0.0
        self._retry: asyncio.TimerHandle | None = None
        # Those that have not yet said that they are ready, each with the time that its start began.
        self._unborn: dict[Sandbox, float] = {}
        self._closed = False
        self._upkeep = asyncio.create_task(self._keep_up())

        self.starting = 0
        # Each with the time at which it became idle, oldest first.
        self.idle: dict[Sandbox, float] = {}
        self.busy: set[Sandbox] = set()
        self.resetting: set[Sandbox] = set()
        self.warm = 0
        self.on_started: Callable[[float, bool], None] = lambda seconds, ok: None

    @property
    def waiting(self) -> int:
        return len(self._requests)

    async def take(self, owner: Hashable) -> Sandbox:
        if self._closed:
            raise Unavailable("The service is shutting down.")
        request = _Request(owner, asyncio.get_running_loop().create_future())
        self._requests.append(request)
        self._balance()
        try:
            return await request.granted
        except asyncio.CancelledError:
            if request in self._requests:
                self._requests.remove(request)
            elif not request.granted.cancelled() and not request.granted.exception():
                self.give_back(request.granted.result(), reusable=True)
            raise

    def give_back(self, sandbox: Sandbox, *, reusable: bool) -> None:
        self.busy.discard(sandbox)
        sandbox.finish()
        if not reusable or sandbox.spoiled or self._worn_out(sandbox):
            self._retire(sandbox)
        elif sandbox.ready:
            self.idle[sandbox] = time.monotonic()
        else:
            self.resetting.add(sandbox)
        self._balance()

    def disown(self, sandbox: Sandbox) -> None:
        """Lets anyone have a sandbox that has run only the service's own scripts."""
        self._owners.pop(sandbox, None)

    def keep_warm(self, count: int) -> None:
        self.warm = count
        self._balance()

    async def close(self) -> None:
        self._closed = True
        self._upkeep.cancel()
        self._refuse_all("The service is shutting down.")
        for sandbox in list(self._sandboxes):
            self._retire(sandbox)
        # A start is never cancelled, since the engine would carry on and leave a container behind.
        await asyncio.wait([self._upkeep, *self._lives], timeout=_DESTROY_SECONDS)
        for life in self._lives:
            life.cancel()

    def _balance(self) -> None:
        if self._closed:
            return
        unserved, unclaimed = self._serve_requests()
        unowned = sum(sandbox not in self._owners for sandbox in (*self.idle, *self.resetting))
        # One warm sandbox is always without an owner, so that any tenant finds one.
        spare = max(self.warm - len(self.idle) - len(self.resetting), min(self.warm, 1) - unowned)
        wanted = unserved + max(spare, 0) - self.starting
        room = self._config.max_sandboxes - len(self._lives)
        if not self._retry:
            # After a failure, one start finds out whether the engine is back.
            for _ in range(min(wanted, room, 1 - self.starting if self._back_off else room)):
                self.starting += 1
                life = asyncio.create_task(self._live())
                self._lives.add(life)
                life.add_done_callback(self._on_destroyed)
        if unserved:
            self._make_room(unserved, unclaimed)

    def _make_room(self, needed: int, unclaimed: Counter[Hashable]) -> None:
        """At the maximum, retires sandboxes whose owners do not wait for them."""
        standing = len(self.idle) + len(self.resetting) + len(self.busy & self._sandboxes)
        needed -= self._config.max_sandboxes - standing  # free, starting or being destroyed
        for sandbox in (*self.idle, *self.resetting):
            if needed <= 0:
                return
            if sandbox in self.resetting:
                if not unclaimed[owner := self._owners.get(sandbox)]:
                    continue
                unclaimed[owner] -= 1
            self._retire(sandbox)
            needed -= 1

    def _serve_requests(self) -> tuple[int, Counter[Hashable]]:
        """Gives out idle sandboxes.

        Returns how many requests need a new one, and by owner the resetting ones that none needs.
        """
        due = Counter(map(self._owners.get, self.resetting))
        unserved = 0
        for request in list(self._requests):
            owner, granted = request
            if granted.done():
                continue
            # With two of its own about to be ready, a newer sandbox would gain the owner nothing.
            sandbox = self._pick(owner) or (self._pick(None) if due[owner] < 2 else None)
            if sandbox:
                del self.idle[sandbox]
                self._owners[sandbox] = owner
                self.busy.add(sandbox)
                self._requests.remove(request)
                granted.set_result(sandbox)
            elif due[owner] or due[None]:
                due[owner if due[owner] else None] -= 1
            else:
                unserved += 1
        return unserved, due

    def _pick(self, owner: Hashable) -> Sandbox | None:
        """The most recently used, so that those not needed can age and go."""
        for sandbox in reversed(self.idle):
            if sandbox.ready and self._owners.get(sandbox) == owner:
                return sandbox
        return None

    async def _live(self) -> None:
        """One container, from start to removal."""
        began = time.monotonic()
        try:
            container = await self._backend.create()
        except Exception as error:
            self._on_start_failed(str(error), began)
            return
        sandbox = Sandbox(container, self._config, self._limits, self._on_ready)
        self._sandboxes.add(sandbox)
        self._unborn[sandbox] = began
        if self._closed:
            self._retire(sandbox)
        try:
            cause = (await sandbox.serve()).body.decode()
            if sandbox in self._unborn:
                self._on_start_failed(cause, self._unborn.pop(sandbox))
            elif sandbox in self.idle or sandbox in self.resetting:
                log.warning("replacing a sandbox", cause=cause)
            self._retire(sandbox)
            self._balance()
        finally:
            try:
                async with asyncio.timeout(_DESTROY_SECONDS):
                    await container.destroy()
            except Exception as error:
                log.warning("a sandbox could not be removed", cause=repr(error))

    def _on_ready(self, sandbox: Sandbox) -> None:
        if sandbox in self._unborn:
            self.starting -= 1
            self._back_off = 0
            self.on_started(time.monotonic() - self._unborn.pop(sandbox), True)
        elif sandbox in self.resetting:
            self.resetting.remove(sandbox)
        else:
            return
        self.idle[sandbox] = time.monotonic()
        self._balance()

    def _on_start_failed(self, cause: str, began: float) -> None:
        self.starting -= 1
        if self._closed:
            return
        self.on_started(time.monotonic() - began, False)
        self._back_off = min(self._back_off * 2 or FIRST_BACK_OFF_SECONDS, MAX_BACK_OFF_SECONDS)
        if self.warm:
            log.warning("a sandbox did not start", cause=cause, retry_seconds=self._back_off)
        if not self._retry:
            self._retry = asyncio.get_running_loop().call_later(self._back_off, self._on_retry)
        if not (self.starting or self.busy or self.resetting):
            self._refuse_all(f"No sandbox could be started. {cause}")

    def _on_retry(self) -> None:
        self._retry = None
        self._balance()

    def _on_destroyed(self, life: asyncio.Task[None]) -> None:
        self._lives.remove(life)
        self._balance()

    def _refuse_all(self, cause: str) -> None:
        while self._requests:
            if not (granted := self._requests.pop().granted).done():
                granted.set_exception(Unavailable(cause))

    def _retire(self, sandbox: Sandbox) -> None:
        self._sandboxes.discard(sandbox)
        self._owners.pop(sandbox, None)
        self.idle.pop(sandbox, None)
        self.resetting.discard(sandbox)
        sandbox.abandon(_RETIRED)

    def _worn_out(self, sandbox: Sandbox) -> bool:
        age = time.monotonic() - sandbox.created_at
        return sandbox.jobs >= self._config.max_runs or age >= self._config.max_age_seconds

    async def _keep_up(self) -> None:
        config = self._config
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            for sandbox in self._sandboxes:
                sandbox.beat()
            for sandbox, since in list(self.idle.items()):
                unused = time.monotonic() - since > config.idle_seconds
                if self._worn_out(sandbox) or (unused and self._is_surplus(sandbox)):
                    self._retire(sandbox)
            self._balance()

    def _is_surplus(self, sandbox: Sandbox) -> bool:
        others_unowned = any(s is not sandbox and s not in self._owners for s in self.idle)
        needed_as_unowned = self.warm and sandbox not in self._owners and not others_unowned
        return len(self.idle) > self.warm and not needed_as_unowned
