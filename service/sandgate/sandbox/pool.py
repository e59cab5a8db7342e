"""The pool: where a run gets a sandbox."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

import structlog

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import Busy, SetupError, Unavailable
from sandgate.sandbox import probes
from sandgate.sandbox.admission import Admission
from sandgate.sandbox.backend import Backend
from sandgate.sandbox.choice import open_backend
from sandgate.sandbox.fleet import Fleet
from sandgate.sandbox.sandbox import Sandbox

log = structlog.get_logger()


class Stats(NamedTuple):
    idle: int
    busy: int
    starting: int
    queued: int


class Pool:
    def __init__(self, backend: Backend, config: SandboxConfig, limits: Limits) -> None:
        self._config = config
        self._admission = Admission(config.max_sandboxes, config.max_queued)
        self._fleet = Fleet(backend, config, limits)
        self._fleet.on_started = lambda seconds, ok: self.on_started(seconds, ok)
        self._tenants: dict[Sandbox, str] = {}

        self.backend_name = backend.name
        # What the start-up check found left of one run in the next, which turns reuse off.
        self.carried_over: list[str] = []
        # Set it where there can be no other tenant to keep sandboxes in reserve for.
        self.single_tenant = False
        self.on_shortage: Callable[[], object] = lambda: None
        self.on_started: Callable[[float, bool], None] = lambda seconds, ok: None

    def stats(self) -> Stats:
        fleet = self._fleet
        return Stats(
            idle=len(fleet.idle) + len(fleet.resetting),
            busy=len(fleet.busy),
            starting=fleet.starting,
            queued=self._admission.queued + fleet.waiting,
        )

    async def acquire(self, tenant: str, user: str) -> Sandbox:
        """Raises `Busy` if all are taken for too long, and `Unavailable` if none will start."""
        seconds = self._config.queue_seconds
        if self.single_tenant:
            self._admission.reserved = 0
        if not self._admission.try_enter(tenant):
            self.on_shortage()
            try:
                async with asyncio.timeout(seconds):
                    await self._admission.wait(tenant)
            except TimeoutError:
                raise Busy(
                    f"Every sandbox stayed in use for {seconds:g} s. Try again shortly, or raise "
                    "sandbox.max_sandboxes."
                ) from None
        try:
            owner = (tenant, user) if self._config.reuse == "user" else tenant
            async with asyncio.timeout(seconds):
                sandbox = await self._fleet.take(owner)
        except BaseException as error:
            self._admission.leave(tenant)
            if isinstance(error, TimeoutError):
                raise Unavailable(f"No sandbox started within {seconds:g} s.") from None
            raise
        self._tenants[sandbox] = tenant
        return sandbox

    def release(self, sandbox: Sandbox) -> None:
        if sandbox in self._tenants:
            reusable = self._config.reuse != "never" and not self.carried_over
            self._fleet.give_back(sandbox, reusable=reusable)
            self._admission.leave(self._tenants.pop(sandbox))

    async def start(self) -> None:
        """Proves on a first sandbox that scripts run, are confined, and leave nothing behind."""
        try:
            sandbox = await self._fleet.take(self)
            self.carried_over = await probes.check_at_start(sandbox)
        except Unavailable as error:
            raise SetupError(f"The {self.backend_name} backend does not work. {error}") from None
        if self.carried_over:
            log.warning("sandboxes will not be reused", carried_over=self.carried_over)
        self._fleet.disown(sandbox)
        self._fleet.give_back(sandbox, reusable=not self.carried_over)
        self._fleet.keep_warm(self._config.warm)

    async def close(self) -> None:
        await self._fleet.close()


@contextlib.asynccontextmanager
async def open_pool(
    config: SandboxConfig, limits: Limits, backend: Backend | None = None
) -> AsyncIterator[Pool]:
    """A pool on the configured backend, or on the one given, which it closes afterwards."""
    async with contextlib.AsyncExitStack() as stack:
        backend = backend or await open_backend(config, limits)
        stack.push_async_callback(backend.close)
        try:
            await backend.sweep()
        except Unavailable as error:
            raise SetupError(str(error)) from None
        pool = Pool(backend, config, limits)
        stack.push_async_callback(pool.close)
        await pool.start()
        yield pool
