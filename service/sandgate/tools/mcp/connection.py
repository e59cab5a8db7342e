"""Keeps a link to one server open, for one tenant or for one user's credentials."""

import asyncio
import contextlib
import random
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import structlog

from sandgate.config.servers import ServerConfig
from sandgate.tools.mcp.background import Background, wait_at_most
from sandgate.tools.mcp.faults import Fate, Fault, Scrubber
from sandgate.tools.mcp.listing import Listing
from sandgate.tools.mcp.process import Process, open_process
from sandgate.tools.mcp.resources import ResourceCache

if TYPE_CHECKING:
    from sandgate.tools.mcp.link import Link

State = Literal["connecting", "ready", "down"]
Kind = Literal["stdio", "http", "sse"]

HEARTBEAT_SECONDS = 15.0
PING_SECONDS = 10.0
FIRST_BACK_OFF_SECONDS = 0.25
LAST_BACK_OFF_SECONDS = 30.0
STEADY_SECONDS = 10.0  # A link that lasted this long starts the back-off afresh.
ERROR_CHARACTERS = 2000
WRONG_ENDPOINT = (400, 404, 405, 406, 415, 501)

log = structlog.get_logger()


class Connection:
    """A tenant's connection has a `listing` and reconnects by itself. A user's waits for a call."""

    def __init__(
        self,
        name: str,
        config: ServerConfig,
        max_bytes: int,
        background: Background,
        *,
        listing: Listing | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.listing = listing
        self.background = background
        self.state: State = "connecting"
        self.last_error = ""
        self.tried = asyncio.Event()  # The first attempt is over.
        self.resources = ResourceCache()
        self._config = config
        self._max_bytes = max_bytes
        self._headers = headers or {}
        personal = [
            part for value in self._headers.values() for part in (value, *value.split()[1:])
        ]
        self.scrubber = Scrubber([*config.secrets(), *personal])
        self._link: Link | None = None
        self._fault = Fault("not connected", Fate.UNSENT, passing=True)
        self._failed_at = 0.0
        self._wanted = asyncio.Event()  # Somebody waits, so the back-off is cut short.
        self._verdict = asyncio.Event()  # Wakes those who wait; replaced each time.
        self._task = background.start(self._keep_connected())

    async def link(self) -> Link:
        """The open link, or else the outcome of one attempt to connect."""
        if not (self._link and self._link.usable):
            self._wanted.set()
            patience = self._config.connect_timeout_seconds + PING_SECONDS
            if not await wait_at_most(patience, self._verdict):
                raise Fault("the server does not answer", Fate.UNSENT)
            if self._link is None:
                raise replace(self._fault, fate=Fate.UNSENT)
        return self._link

    def nudge(self) -> None:
        """Shortens a long back-off, because the server's tools are in demand."""
        if self.state == "down" and time.monotonic() - self._failed_at > 2:
            self._wanted.set()

    def close(self) -> None:
        self._task.cancel()

    async def _keep_connected(self) -> None:
        delay = FIRST_BACK_OFF_SECONDS
        while True:
            if await self._connect_and_serve() > STEADY_SECONDS:
                delay = FIRST_BACK_OFF_SECONDS
            pause = delay * random.uniform(0.75, 1) if self.listing else None
            await wait_at_most(pause, self._wanted)
            delay = min(delay * 2, LAST_BACK_OFF_SECONDS)

    async def _connect_and_serve(self) -> float:
        """Returns for how long a link was of use."""
        faults = []
        for kind, probe in self._ways():
            ended: asyncio.Future[float | Fault] = asyncio.get_running_loop().create_future()
            holder = self.background.start(self._hold(kind, probe, ended))
            try:
                outcome = await asyncio.shield(ended)
                if kind == "stdio":  # Two of its processes might fight over a file or a port.
                    await asyncio.wait([holder])
            except asyncio.CancelledError:
                if not holder.cancelling():
                    holder.cancel()
                raise
            if not isinstance(outcome, Fault):
                return outcome
            faults.append(outcome)
            if not (outcome.passing if kind == "stdio" else outcome.code in WRONG_ENDPOINT):
                break
        fault = faults[-1] if faults[-1].code in (401, 403) else faults[0]
        if fault.code in WRONG_ENDPOINT:
            fault = replace(fault, message=f"this URL does not speak MCP ({fault})")
        self._fail(fault)
        self._announce()
        return 0

    def _ways(self) -> list[tuple[Kind, bool]]:
        """The transports to try in turn, each with whether to offer the stateless protocol."""
        first = self._config.transport
        if first == "stdio":  # Some older servers exit unless `initialize` comes first.
            return [("stdio", True), ("stdio", False)]
        kinds: list[Kind] = [first, "sse" if first == "http" else "http"]
        return [(kind, kind == "http") for kind in kinds[: 1 if self._config.type else 2]]

    async def _hold(self, kind: Kind, probe: bool, ended: asyncio.Future[float | Fault]) -> None:
        """Owns one link from start to end, as the SDK demands of a single task."""
        seconds = self._config.connect_timeout_seconds
        async with contextlib.AsyncExitStack() as stack:
            process = None
            try:
                if kind == "stdio":
                    process = await stack.enter_async_context(open_process(self._config))
                async with (
                    asyncio.timeout(seconds) as deadline,
                    self._open_link(kind, probe, process) as link,
                ):
                    if self.listing:
                        await self.listing.refresh(link)
                    deadline.reschedule(None)
                    opened = time.monotonic()
                    await self._serve(link)
                    reason = await process.explain(link.reason) if process else link.reason
                    self._fail(Fault(reason, Fate.UNSENT, passing=True))
                    ended.set_result(time.monotonic() - opened)
                    while link.busy:  # noqa: ASYNC110 (calls in flight may yet be answered)
                        await asyncio.sleep(0.05)
                    return
            except TimeoutError:
                fault = Fault(f"no answer within {seconds:g} s of connecting", Fate.UNSENT)
            except Fault as error:
                fault = error
            if process:
                fault = replace(fault, message=await process.explain(fault.message))
            if not ended.done():
                ended.set_result(fault)

    @contextlib.asynccontextmanager
    async def _open_link(
        self, kind: Kind, probe: bool, process: Process | None
    ) -> AsyncIterator[Link]:
        # Imported only now, so that the servers' processes start while the SDK loads.
        from sandgate.tools.mcp.http import open_http
        from sandgate.tools.mcp.link import Link, as_fault
        from sandgate.tools.mcp.stdio import open_stdio

        try:
            async with (
                open_stdio(process, self._max_bytes)
                if process
                else open_http(self._config, kind, self._headers, self._max_bytes)
            ) as streams:
                link = Link(streams, kind)
                async with link.open(probe=probe):
                    yield link
        except Exception as error:
            raise as_fault(error) from None

    async def _serve(self, link: Link) -> None:
        duties = [self._watch(link)]
        if self.listing:
            duties += [link.listen(), self.listing.follow(link, self._note_error)]
        tasks = [self.background.start(duty) for duty in duties]
        self._link, self.state, self.last_error = link, "ready", ""
        self._announce()
        try:
            await link.retired.wait()
        finally:
            self._link = None
            link.retire("the connection closed")
            for task in tasks:
                task.cancel()

    async def _watch(self, link: Link) -> None:
        """Notices a frozen server. One that is at work is left alone: it may have one thread."""
        while True:
            doubted = await wait_at_most(HEARTBEAT_SECONDS if self.listing else None, link.doubted)
            if not doubted and (link.busy or link.abandoned_by()):
                continue
            try:
                async with asyncio.timeout(PING_SECONDS):
                    await link.ping()
            except TimeoutError:
                if doubted or not link.busy:
                    link.retire(f"frozen: no answer to a ping within {PING_SECONDS:g} s")
            if link.retired.is_set():
                return
            if doubted:
                link.doubted.clear()
                self._announce()

    def _announce(self) -> None:
        self.tried.set()
        self._wanted.clear()
        self._verdict.set()
        self._verdict = asyncio.Event()

    def _fail(self, fault: Fault) -> None:
        self._note_error(fault.message)
        self._fault = replace(fault, message=f"the server is down: {self.last_error}")
        self._failed_at = time.monotonic()
        if self.state != "down" and self.listing:
            cause = self.last_error.partition("; its last output")[0]  # That may hold payloads.
            log.warning("server is down", server=self.name, cause=cause)
        self.state = "down"

    def _note_error(self, message: str) -> None:
        self.last_error = self.scrubber.text(message)[:ERROR_CHARACTERS]
