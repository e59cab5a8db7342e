"""A server's tools, kept up to date."""

import asyncio
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from sandgate.config.servers import ServerConfig
from sandgate.tools.mcp.background import wait_at_most
from sandgate.tools.mcp.faults import Fate, Fault
from sandgate.tools.mcp.resources import LISTS, resource_tools
from sandgate.tools.tool import Tool

if TYPE_CHECKING:
    from sandgate.tools.mcp.link import Link

MAX_TOOLS = 100_000
MAX_PAGES = 10_000
METHOD_NOT_FOUND = -32601
DEFAULT_LIFETIME_SECONDS = 60.0
RETRY_SECONDS = 5.0
RESOURCES_SECONDS = 2.0  # A slow list of resources must not keep the tools waiting.
SETTLE_SECONDS = 0.05  # Notices come in bursts.

Request = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]


class Listing:
    def __init__(self, server: str, config: ServerConfig, on_change: Callable[[], None]) -> None:
        self.tools: tuple[Tool, ...] = ()
        self._server = server
        self._config = config
        self._on_change = on_change
        self._listed: object = None
        self._has_resources = False
        self._lifetime = DEFAULT_LIFETIME_SECONDS

    async def refresh(self, link: Link) -> None:
        link.changed.clear()
        entries, lifetime = await every_page(link.request, "tools/list", "tools")
        has_resources = self._has_resources = bool(link.capabilities.resources) and (
            self._has_resources or await _lists_a_resource(link)
        )
        self._lifetime = max(lifetime, 1) if lifetime else DEFAULT_LIFETIME_SECONDS
        if (entries, has_resources) == self._listed:
            return
        self._listed = entries, has_resources
        tools = {tool.name: tool for tool in resource_tools(self._server) if has_resources}
        for entry in entries:
            if isinstance(name := entry.get("name"), str) and name:
                tools[name] = self._tool(name, entry)
        self.tools = tuple(tools.values())
        self._on_change()

    async def follow(self, link: Link, on_error: Callable[[str], None]) -> None:
        """Refreshes on a notice or at expiry. A failure keeps the last good list."""
        while True:
            await wait_at_most(self._lifetime, link.changed)
            await asyncio.sleep(SETTLE_SECONDS)
            try:
                async with asyncio.timeout(self._config.connect_timeout_seconds):
                    await self.refresh(link)
                on_error("")
            except (Fault, TimeoutError) as error:
                on_error(f"cannot refresh the list of tools: {str(error) or 'no answer'}")
                self._lifetime = min(self._lifetime, RETRY_SECONDS)

    def _tool(self, name: str, entry: dict[str, Any]) -> Tool:
        """One tool's sloppy definition costs neither it nor its neighbours their place."""
        config = self._config
        annotations = _object(entry.get("annotations")) or {}
        description = entry.get("description") or entry.get("title")
        marked = config.trust_annotations and annotations.get("readOnlyHint") is True
        return Tool(
            self._server,
            name,
            description if isinstance(description, str) else "",
            _object(entry.get("inputSchema")) or {"type": "object"},
            _object(entry.get("outputSchema")),
            read_only=marked or any(fnmatchcase(name, glob) for glob in config.read_only),
            direct=any(fnmatchcase(name, glob) for glob in config.direct),
        )


async def every_page(request: Request, method: str, key: str) -> tuple[list[dict[str, Any]], float]:
    """The entries of a paged list, and for how many seconds they hold."""
    entries: list[dict[str, Any]] = []
    lifetimes = []
    cursors: set[str] = set()
    params: dict[str, Any] = {}
    while len(entries) <= MAX_TOOLS and len(cursors) < MAX_PAGES:
        try:
            page = await request(method, params)
        except Fault as fault:
            if fault.code == METHOD_NOT_FOUND and not cursors:
                return [], 0
            raise
        if not isinstance(listed := page.get(key), list | None):
            raise Fault(f"the answer to {method} holds no list", Fate.REFUSED)
        entries += filter(_object, listed or [])
        lifetimes.append(lifetime_of(page))
        if not (cursor := page.get("nextCursor")):
            return entries, min(lifetimes)
        if str(cursor) in cursors:
            break
        cursors.add(str(cursor))
        params = {"cursor": cursor}
    raise Fault(f"the pages of {method} do not end", Fate.REFUSED)


def lifetime_of(reply: dict[str, Any]) -> float:
    milliseconds = reply.get("ttlMs")
    return min(max(milliseconds, 0), 86_400_000) / 1000 if type(milliseconds) is int else 0


async def _lists_a_resource(link: Link) -> bool:
    """The Python SDK claims resources for every server, whether it has any or not."""
    for method, key in LISTS.items():
        try:
            async with asyncio.timeout(RESOURCES_SECONDS):
                if (await link.request(method, {})).get(key):
                    return True
        except TimeoutError:
            return True
        except Fault as fault:
            if fault.code != METHOD_NOT_FOUND:
                return True  # Whoever lists them will learn what is wrong.
    return False


def _object(value: Any) -> dict[str, Any] | None:
    return value if isinstance(value, dict) else None
