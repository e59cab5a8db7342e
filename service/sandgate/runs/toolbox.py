"""The tools that a caller has: its tenant's servers and saved scripts, and its own."""

import asyncio
import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import structlog

from sandgate.config.root import Config
from sandgate.gate.policy import Policy, Verdict
from sandgate.journal import scripts
from sandgate.journal.database import Database
from sandgate.journal.records import OwnTool, SavedScript
from sandgate.runs import callees
from sandgate.tools.catalog import Catalog
from sandgate.tools.discovery import Discovery
from sandgate.tools.servers import Servers
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome

log = structlog.get_logger()

# A server that `npx` or `uvx` must first download can take this long.
_SLOW_START_SECONDS = 60


class _Shelf(NamedTuple):
    tools: tuple[Tool, ...]
    code: dict[str, bytes]


class Kit(NamedTuple):
    """One caller's view of the tools, fixed for the length of a request or an attempt at a run."""

    catalog: Catalog
    policy: Policy
    tenant: str
    user: str
    saved_code: dict[str, bytes]

    def visible(self, tool: Tool) -> bool:
        return not self.policy.hides(tool.wire_name, tool.read_only, self.tenant, self.user)

    def describe(self, wire_name: str) -> str:
        """Enough of a tool's description for an approver."""
        text = self.catalog.resolve(wire_name, self.visible).description
        return text if len(text) <= 1000 else text[:1000] + "... (cut)"

    def standing(self, tool: Tool) -> Verdict:
        return self.policy.standing(tool.wire_name, tool.read_only, self.tenant, self.user)

    def saved_script(self, tool: Tool, arguments: dict[str, Any]) -> Result:
        """The script runs inside the one that calls it, so its own calls meet the same gate."""
        code = self.saved_code[tool.name]
        names, modules = self.catalog.bindings(code.decode())
        declared = tool.input_schema.get("properties", {})
        defaults = {
            name: schema.get("default") if isinstance(schema, dict) else None
            for name, schema in declared.items()
        }
        setting = {"names": names, "modules": modules, "arguments": defaults | arguments}
        extra = json.dumps(setting).encode()
        return Result(Outcome.SCRIPT, code + extra, len(extra))


class Toolbox:
    def __init__(self, config: Config, servers: Servers, database: Database) -> None:
        self.servers = servers
        self.policy = Policy(config.policy)
        self._discovery = Discovery(config.search, config.data_dir)
        self._database = database
        self._most_scripts = config.tenant_limits.saved_scripts
        self._patience = config.limits.call_timeout_seconds
        self._shelves: dict[str, _Shelf] = {}
        self._version: object = None

    async def kit(self, tenant: str, user: str, own: Sequence[OwnTool] = ()) -> Kit:
        await self.servers.ready(tenant)
        return await self._kit(tenant, user, own)

    async def kit_for(self, source: str, tenant: str, user: str, own: Sequence[OwnTool]) -> Kit:
        """Waits for servers that are still starting only as long as the script may need them."""
        if all(server.state != "connecting" for server in self.servers.status(tenant)):
            return await self.kit(tenant, user, own)
        if not callees.may_use_tools(source):
            return await self._kit(tenant, user, own)
        kit = await self.kit(tenant, user, own)
        if callees.strangers(source) - kit.catalog.bindings(source)[0].keys() or "tools." in source:
            await self.servers.ready(tenant, _SLOW_START_SECONDS)
            return await self._kit(tenant, user, own)
        return kit

    async def _kit(self, tenant: str, user: str, own: Sequence[OwnTool]) -> Kit:
        shelf = self._shelves.get(tenant) or await self._load(tenant)
        catalog = await self._discovery.catalog(tenant, self.servers.tools(tenant), shelf.tools)
        if own:
            tool = partial(Tool, "caller")
            catalog = catalog.extended(
                [tool(t.name, t.description, t.input_schema, read_only=t.read_only) for t in own]
            )
        return Kit(catalog, self.policy, tenant, user, shelf.code)

    async def await_servers(self, tenant: str, tools: Sequence[str]) -> None:
        """Gives these tools' servers time to come back, as a replay needs their definitions."""
        await self.servers.ready(tenant)
        needed = {tool.partition(".")[0] for tool in tools}
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline and any(  # noqa: ASYNC110
            server.name in needed and server.state != "ready"
            for server in self.servers.status(tenant)
        ):
            await asyncio.sleep(0.1)

    async def save_script(
        self, tenant: str, name: str, description: str, schema: dict[str, Any], code: bytes
    ) -> None:
        script = SavedScript(tenant, name, time.time(), description, json.dumps(schema), code)
        await self._database.write(scripts.save, script, self._most_scripts)
        self._shelves = {}

    async def delete_script(self, tenant: str, name: str) -> None:
        await self._database.write(scripts.remove, tenant, name)
        self._shelves = {}

    async def refresh(self) -> None:
        """Notices scripts that other replicas have saved or removed."""
        version = await self._database.read(scripts.version)
        if version != self._version:
            self._version, self._shelves = version, {}

    async def report_idle_rules(self, tenants: Sequence[str]) -> None:
        """A rule that matches nothing is probably misspelt, and then it protects nothing."""
        names: set[str] = set()
        for tenant in tenants:
            await self.servers.ready(tenant, _SLOW_START_SECONDS)
            names.update(tool.wire_name for tool in self.servers.tools(tenant))
        for rule in self.policy.unmatched(names):
            log.warning("a policy rule matches no tool", rule=rule)

    async def _load(self, tenant: str) -> _Shelf:
        shelves = self._shelves  # replaced if a script changes meanwhile, so nothing old is kept
        saved = await self._database.read(scripts.of_tenant, tenant)
        tools = tuple(
            Tool("saved", s.name, s.description, json.loads(s.input_schema), read_only=True)
            for s in saved
        )
        return shelves.setdefault(tenant, _Shelf(tools, {s.name: s.code for s in saved}))
