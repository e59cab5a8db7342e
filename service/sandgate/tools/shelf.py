"""A fixed set of tools under their Python names."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from sandgate.tools.entry import Entry
from sandgate.tools.names import distinct, identifier
from sandgate.tools.search import Index
from sandgate.tools.tool import Tool

# Up to this many tools are named or indexed in about a millisecond; more go to a thread.
FEW_TOOLS = 16
_RESOURCE_FUNCTIONS = {"resources/list": "list_resources", "resources/read": "read_resource"}
_DEFINITION = attrgetter("description", "input_schema", "output_schema")
_OWN_SERVERS = ("caller", "sandgate", "saved")


class Shelf:
    """A catalog has one each for servers, saved scripts and the caller, as they change apart."""

    def __init__(self, tools: Sequence[Tool], previous: Shelf | None = None) -> None:
        self.source = tools
        self.by_wire_name: dict[str, Entry] = {}
        self.modules: dict[str, dict[str, Entry]] = {}
        # Every tool that a function's name may mean.
        self.by_function: dict[str, list[Entry]] = {}
        # By the names that are not their functions', such as `list-bins`.
        self.by_other_name: dict[str, list[Entry]] = {}
        self.resource_readers: list[Tool] = []
        self._index: Index | None = None
        self._indexing = asyncio.Lock()

        servers: defaultdict[str, dict[str, Tool]] = defaultdict(dict)
        for tool in sorted(tools, key=lambda tool: (tool.server, tool.name)):
            servers[tool.server][tool.name] = tool
        self.module_names = distinct([*servers, *_OWN_SERVERS])
        for server, listed in servers.items():
            self._add_server(self.module_names[server], listed)
        self.tools = [entry.tool for module in self.modules.values() for entry in module.values()]
        self.direct = [tool for tool in self.tools if tool.direct]
        if previous:
            self._keep_shapes(previous)

    async def index(self) -> Index:
        """Built on the first search, so that a service that never searches never pays."""
        if self._index or len(self.tools) <= FEW_TOOLS:
            return self._build_index()
        async with self._indexing:
            return await asyncio.to_thread(self._build_index)

    def _build_index(self) -> Index:
        self._index = self._index or Index(self.tools)
        return self._index

    def _add_server(self, module: str, tools: dict[str, Tool]) -> None:
        for name, function in _RESOURCE_FUNCTIONS.items():
            if tool := tools.pop(name, None):
                self.by_wire_name[tool.wire_name] = Entry(tool, module, function)
                if function == "read_resource":
                    self.resource_readers.append(tool)
        for name, function in distinct(tools).items():
            entry = Entry(tools[name], module, function)
            self.by_wire_name[entry.tool.wire_name] = entry
            self.modules.setdefault(module, {})[function] = entry
            self.by_function.setdefault(function, []).append(entry)
            if function == name:
                continue
            self.by_other_name.setdefault(name, []).append(entry)
            # Where `a-b` and `a.b` both gained a digest, `a_b` is ambiguous rather than unknown.
            if (plain := identifier(name)) != function and plain not in tools:
                self.by_function.setdefault(plain, []).append(entry)

    def _keep_shapes(self, previous: Shelf) -> None:
        for wire_name, entry in self.by_wire_name.items():
            old = previous.by_wire_name.get(wire_name)
            if old and old.observer.shape and _DEFINITION(old.tool) == _DEFINITION(entry.tool):
                entry.observer = old.observer
