"""The configured MCP servers: each tenant's tools, and calls to them."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sandgate.config.limits import MIB, Limits
from sandgate.config.servers import ServerConfig, clean_headers
from sandgate.tools.mcp.background import Background, wait_at_most
from sandgate.tools.mcp.call import Call, CallContext
from sandgate.tools.mcp.checking import Checker
from sandgate.tools.mcp.connection import Connection, State
from sandgate.tools.mcp.listing import Listing
from sandgate.tools.mcp.throttle import Throttle
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome

__all__ = ["CallContext", "ServerStatus", "Servers", "open_servers"]

READY_SECONDS = 10.0
PERSONAL_IDLE_SECONDS = 300.0
PERSONAL_CONNECTIONS = 256
# With these, a request could pick another's session or another site, or break the framing.
PROTOCOL_HEADERS = re.compile(r"mcp-.*|content-.*|host|connection|transfer-encoding|accept", re.I)


class ServerStatus(NamedTuple):
    name: str
    state: State
    last_error: str
    tool_count: int


class _Tenant:
    def __init__(self) -> None:
        self.since = time.monotonic()
        self.connections: dict[str, Connection] = {}
        self.listings: dict[str, Listing] = {}
        self.tools: tuple[Tool, ...] = ()

    def gather_tools(self) -> None:
        self.tools = tuple(tool for listing in self.listings.values() for tool in listing.tools)


@dataclass
class _Personal:
    """A connection that carries one user's credentials, and so serves nobody else."""

    connection: Connection
    calls: int = 0
    used_at: float = 0


class Servers:
    def __init__(
        self,
        configs: Mapping[str, ServerConfig],
        limits: Limits,
        background: Background,
        checker: Checker,
    ) -> None:
        self._configs = {name: config for name, config in configs.items() if not config.disabled}
        self._throttles = {name: Throttle(config) for name, config in self._configs.items()}
        self._limits = limits
        # On the wire a result comes twice, as escaped, indented text and as structure.
        self._max_message_bytes = max(4 * limits.result_mb, 64) * MIB
        self._checker = checker
        self._background = background
        self._tenants: dict[str, _Tenant] = {}
        self._personal: dict[object, _Personal] = {}  # Least recently used first.
        background.start(self._close_idle())

    async def ready(self, tenant: str, seconds: float = READY_SECONDS) -> None:
        """Waits for the first attempts to connect, until `seconds` after they began."""
        state = self._tenant(tenant)
        for connection in state.connections.values():
            connection.nudge()
            if not connection.tried.is_set():
                await wait_at_most(state.since + seconds - time.monotonic(), connection.tried)

    def tools(self, tenant: str) -> tuple[Tool, ...]:
        """The same object until something changes. A server that is down keeps its tools."""
        return self._tenant(tenant).tools

    def status(self, tenant: str) -> list[ServerStatus]:
        state = self._tenant(tenant)
        return [
            ServerStatus(name, each.state, each.last_error, len(state.listings[name].tools))
            for name, each in state.connections.items()
        ]

    def tenants(self) -> list[str]:
        return list(self._tenants)

    def accepts_credentials(self, name: str) -> bool:
        return name in self._configs and self._configs[name].transport != "stdio"

    async def call(self, tool: Tool, arguments: dict[str, Any], context: CallContext) -> Result:
        """Raises only cancellation, and whatever `context.before_send` raises."""
        connection = self._tenant(context.tenant).connections.get(tool.server)
        if connection is None:
            return _not_sent(tool, "there is no such server")
        terms = self._throttles[tool.server], self._checker, self._limits
        if not context.headers:
            return await Call(tool, context, connection, *terms).run(arguments)
        try:
            own = self._personal_connection(tool.server, context)
        except ValueError as error:
            return _not_sent(tool, f"the user's credentials are unusable: {error}")
        own.calls += 1
        try:
            return await Call(tool, context, own.connection, *terms).run(arguments)
        finally:
            own.calls -= 1
            own.used_at = time.monotonic()

    def _tenant(self, tenant: str) -> _Tenant:
        if tenant not in self._tenants:
            state = self._tenants[tenant] = _Tenant()
            for name, config in self._configs.items():
                if config.serves(tenant):
                    listing = state.listings[name] = Listing(name, config, state.gather_tools)
                    state.connections[name] = self._connect(name, listing=listing)
        return self._tenants[tenant]

    def _connect(self, name: str, **options: Any) -> Connection:
        config = self._configs[name]
        return Connection(name, config, self._max_message_bytes, self._background, **options)

    def _personal_connection(self, server: str, context: CallContext) -> _Personal:
        if not self.accepts_credentials(server):
            raise ValueError("only an HTTP server takes them")
        headers = clean_headers(dict(context.headers or {}))
        if reserved := next(filter(PROTOCOL_HEADERS.fullmatch, headers), None):
            raise ValueError(f"the header {reserved} belongs to the protocol")
        key = (context.tenant, server, context.user, frozenset(headers.items()))
        own = self._personal.pop(key, None)
        if own is None:
            self._close_personal(keep=PERSONAL_CONNECTIONS - 1)
            own = _Personal(self._connect(server, headers=headers))
        self._personal[key] = own
        return own

    def _close_personal(self, keep: int) -> None:
        stale = time.monotonic() - PERSONAL_IDLE_SECONDS
        for key, own in list(self._personal.items()):
            if not own.calls and (own.used_at < stale or len(self._personal) > keep):
                self._personal.pop(key).connection.close()

    async def _close_idle(self) -> None:
        while True:
            await asyncio.sleep(PERSONAL_IDLE_SECONDS / 10)
            self._close_personal(keep=PERSONAL_CONNECTIONS)


@contextlib.asynccontextmanager
async def open_servers(
    configs: Mapping[str, ServerConfig], limits: Limits, tenants: Iterable[str] = ()
) -> AsyncIterator[Servers]:
    """Returns at once. The given tenants connect ahead, and others on first use."""
    background, checker = Background(), Checker()
    try:
        servers = Servers(configs, limits, background, checker)
        for tenant in tenants:
            servers.tools(tenant)
        yield servers
    finally:
        await background.close()
        checker.close()


def _not_sent(tool: Tool, reason: str) -> Result:
    text = f"{tool.wire_name}: {reason}\nThe call was not sent."
    return Result(Outcome.ERROR, text.encode(), sent=False)
