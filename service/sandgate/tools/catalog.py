"""The tools of one tenant: what they are called, how they are found and how they are shown."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from sandgate.config.search import SearchConfig
from sandgate.errors import InvalidRequest
from sandgate.tools import stubs
from sandgate.tools.builtin import DESCRIBE_TOOLS, MAX_SEARCH_RESULTS, Detail
from sandgate.tools.entry import Entry
from sandgate.tools.lookup import Lookup, Visible
from sandgate.tools.lookup import UnknownTool as UnknownTool
from sandgate.tools.names import identifier
from sandgate.tools.prompt import Prompt, write_prompt
from sandgate.tools.search import keyword_scores, ranked, regex_matches
from sandgate.tools.shelf import Shelf
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome

if TYPE_CHECKING:
    from sandgate.tools.semantic import Embedder

MAX_QUERY_CHARACTERS = 2000
MAX_DESCRIBED_NAMES = 10_000
MAX_CALLER_TOOLS = 10_000
_MAX_UNKNOWN_HINTS = 5


class Catalog:
    """Immutable, but for the result shapes that it learns."""

    def __init__(
        self, config: SearchConfig, shelves: Sequence[Shelf], embedder: Embedder | None = None
    ) -> None:
        self._config = config
        self._shelves = shelves
        self._embedder = embedder
        self._lookup = Lookup(shelves)

    @cached_property
    def tools(self) -> Sequence[Tool]:
        """Every tool that has a stub: not the built-in ones, nor those that read resources."""
        return tuple(chain.from_iterable(shelf.tools for shelf in self._shelves))

    def extended(self, caller_tools: Sequence[Tool]) -> Catalog:
        """This catalog with one request's own tools."""
        if not caller_tools:
            return self
        if len(caller_tools) > MAX_CALLER_TOOLS:
            raise InvalidRequest(f"A request may bring {MAX_CALLER_TOOLS:,} tools at most.")
        names = set()
        for tool in caller_tools:
            if tool.name in names:
                raise InvalidRequest(f"Two of the caller's tools are named {tool.name[:100]!r}.")
            names.add(tool.name)
            if self._lookup.by_wire_name(tool.name) or self._lookup.by_function(
                identifier(tool.name)
            ):
                raise InvalidRequest(
                    f"The caller's tool {tool.name[:100]!r} would shadow a configured tool of "
                    "that name. Rename it."
                )
        return Catalog(self._config, [*self._shelves, Shelf(caller_tools)], self._embedder)

    def entry(self, tool: Tool) -> Entry:
        entry = self._lookup.by_wire_name(tool.wire_name)
        if entry and entry.tool is tool:
            return entry
        return Entry(tool, identifier(tool.server), identifier(tool.name))

    def resolve(self, name: str, visible: Visible) -> Tool:
        """The tool of a wire name, a Python path or an unambiguous bare name.

        A hidden tool resolves too, so that the gate denies the call and the journal records it.
        """
        return self._lookup.resolve(name, visible).tool

    def bindings(self, source: str) -> tuple[dict[str, list[str]], dict[str, dict[str, str]]]:
        """The `names` and `modules` of the `Job` that runs `source`."""
        return self._lookup.bindings(source)

    def suggest(self, missing_name: str, visible: Visible) -> str:
        """A hint for a name that a script used and nothing defined, or an empty string."""
        return self._lookup.suggest(missing_name, visible)

    def signature(self, tool: Tool, observed: bool = True) -> str:
        entry = self.entry(tool)
        return stubs.signature(entry, self._lookup.is_bare(entry), observed)

    async def search(self, query: str, limit: int, regex: bool, visible: Visible) -> list[Tool]:
        """The best matches first. A `limit` of zero means five."""
        if len(query) > MAX_QUERY_CHARACTERS:
            raise InvalidRequest(f"A query may have {MAX_QUERY_CHARACTERS:,} characters at most.")
        if not 0 <= limit <= MAX_SEARCH_RESULTS:
            raise InvalidRequest(f"A search returns {MAX_SEARCH_RESULTS} tools at most.")

        def best(found: Iterable[Tool]) -> list[Tool]:
            return list(islice(filter(visible, found), limit or 5))

        if regex:
            return await asyncio.to_thread(best, regex_matches(self.tools, query))
        if not query.strip():
            return best(self.tools)
        scores = keyword_scores([await shelf.index() for shelf in self._shelves], query)
        fused = self._embedder and await self._embedder.ranked(query, scores, self._shelves)
        found = map(self.tools.__getitem__, fused or ranked(scores))
        # A tool's exact name finds it first, unless that is just a word, such as "search".
        named = [] if query.isalpha() and query.islower() else self._lookup.named(query.strip())
        exact = [e.tool for e in named if self._lookup.has_stub(e) and e.module != "sandgate"]
        return best(chain(exact, (tool for tool in found if tool not in exact)))

    def describe(self, names: Sequence[str], detail: Detail, visible: Visible) -> str:
        """Stubs for tools and servers by name. With no names, an outline of the whole catalog."""
        if len(names) > MAX_DESCRIBED_NAMES:
            raise InvalidRequest(f"Describe {MAX_DESCRIBED_NAMES:,} names at most in one request.")
        chosen = dict.fromkeys(() if names else map(self.entry, filter(visible, self.tools)))
        notes: list[str] = []
        for name in dict.fromkeys(names):
            entries = [*self._lookup.named(name), *self._lookup.server(name)]
            entries = [
                entry for entry in entries if self._lookup.has_stub(entry) and visible(entry.tool)
            ]
            chosen |= dict.fromkeys(entries)
            if not entries and len(notes) < _MAX_UNKNOWN_HINTS:
                notes.append(f"# {self._lookup.unknown(name, visible)}")
            elif not entries:
                notes.append(f"# No tool is named {name[:100]!r}.")
        return stubs.describe(list(chosen), detail, self._lookup.is_bare, notes)

    def prompt(self, visible: Visible) -> Prompt:
        configured = [shelf for shelf in self._shelves if "caller" not in shelf.modules]
        own = [
            entry.tool for entry in self._lookup.module("caller").values() if visible(entry.tool)
        ]
        lines: list[str] = []
        unlisted: Iterable[str] = ()
        room = self._config.inline_characters
        for tool in filter(visible, chain.from_iterable(shelf.tools for shelf in configured)):
            lines.append(self.signature(tool, observed=False))
            if (room := room - len(lines[-1])) < 0:
                lines, unlisted = [], _largest_modules(configured, visible)
                break
        return write_prompt(
            lines + [self.signature(tool, observed=False) for tool in own],
            unlisted,
            (tool.server for s in configured for tool in s.resource_readers if visible(tool)),
            [tool for shelf in self._shelves for tool in shelf.direct if visible(tool)],
        )

    def observe(self, tool: Tool, result: Result) -> None:
        """Learn from a result, if the tool does not declare the shape of its own."""
        if (
            self._config.learn_shapes
            and result.outcome is Outcome.RESULT
            and tool.server not in ("caller", "sandgate")
            and (entry := self._lookup.by_wire_name(tool.wire_name))
            and not entry.declares_its_data
        ):
            entry.observer.observe(tool, result)

    async def call_builtin(self, tool: Tool, arguments: dict[str, Any], visible: Visible) -> Result:
        """Answer a script's `search_tools` or `describe_tools`, given checked arguments."""
        try:
            if tool is DESCRIBE_TOOLS:
                text = self.describe(arguments["names"], arguments.get("detail", "full"), visible)
                return Result(Outcome.RESULT, text.encode())
            limit, regex = int(arguments.get("limit", 0)), arguments.get("regex", False)
            found = await self.search(arguments["query"], limit, regex, visible)
        except InvalidRequest as error:
            return Result(Outcome.ERROR, str(error).encode(), sent=False)
        data = [{"tool": tool.wire_name, "stub": self.signature(tool)} for tool in found]
        text = "\n".join(row["stub"] for row in data) or "# No tool matches. Try other words."
        extra = json.dumps({"data": data}).encode()
        return Result(Outcome.RESULT, text.encode() + extra, len(extra))


def _largest_modules(shelves: Sequence[Shelf], visible: Visible) -> Iterator[str]:
    modules = [pair for shelf in shelves for pair in shelf.modules.items()]
    for name, module in sorted(modules, key=lambda pair: -len(pair[1])):
        if any(visible(entry.tool) for entry in module.values()):
            yield name
