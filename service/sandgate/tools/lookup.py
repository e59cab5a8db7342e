"""Which tool a name means, over all the shelves of a catalog."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from sandgate.errors import NotFound
from sandgate.tools.builtin import DESCRIBE_TOOLS, SEARCH_TOOLS
from sandgate.tools.entry import Entry
from sandgate.tools.names import IN_SCOPE, Speller
from sandgate.tools.shelf import Shelf
from sandgate.tools.tool import Tool

Visible = Callable[[Tool], bool]

_BUILT_IN = Shelf((SEARCH_TOOLS, DESCRIBE_TOOLS))
_SMALL_MODULE = 32
_TAKES_WHOLE_MODULE = re.compile(r"import\s*\*|\b(?:dir|getattr|hasattr|vars)\s*\(")


class UnknownTool(NotFound):
    """The message offers the names that may have been meant."""


class Lookup:
    def __init__(self, shelves: Sequence[Shelf]) -> None:
        self._shelves = shelves
        self._with_built_ins = (*shelves, _BUILT_IN)

    def by_wire_name(self, name: str) -> Entry | None:
        for shelf in self._with_built_ins:
            if entry := shelf.by_wire_name.get(name):
                return entry
        return None

    def by_function(self, name: str) -> list[Entry]:
        return [entry for shelf in self._shelves for entry in shelf.by_function.get(name, ())]

    def module(self, name: str) -> dict[str, Entry]:
        return next((s.modules[name] for s in self._with_built_ins if name in s.modules), {})

    def server(self, name: str) -> Iterable[Entry]:
        """The tools of a server, by its own name or its module's."""
        module = next((s.module_names[name] for s in self._shelves if name in s.module_names), name)
        return self.module(module.removeprefix("tools.")).values()

    def named(self, name: str) -> list[Entry]:
        """Every tool that a wire name, a Python path or a bare name may mean."""
        module, _, function = name.removeprefix("tools.").partition(".")
        if entry := (
            self.by_wire_name(name)
            or self.module(module).get(function)
            or _BUILT_IN.modules["sandgate"].get(name)
        ):
            return [entry]
        return self.by_function(name) or [
            entry for shelf in self._shelves for entry in shelf.by_other_name.get(name, ())
        ]

    def has_stub(self, entry: Entry) -> bool:
        return self.module(entry.module).get(entry.function) is entry

    def is_bare(self, entry: Entry) -> bool:
        """Whether the function's name alone reaches the tool in a script."""
        if entry.module == "sandgate" or not self.has_stub(entry):
            return True
        return entry.function not in IN_SCOPE and len(self.by_function(entry.function)) == 1

    def resolve(self, name: str, visible: Visible) -> Entry:
        entries = self.named(name)
        if len(entries) == 1:
            return entries[0]
        if choices := [repr(entry.tool.wire_name) for entry in entries if visible(entry.tool)]:
            raise UnknownTool(f"The name {name[:100]!r} is ambiguous. Use {_either(choices)}.")
        raise UnknownTool(self.unknown(name, visible))

    def unknown(self, name: str, visible: Visible) -> str:
        """Says that no tool has this name, and what may have been meant."""
        near = _either(repr(entry.tool.wire_name) for entry in self._near(name, visible))
        hint = f"Did you mean {near}?" if near else "Use search_tools to find one."
        return f"No tool is named {name[:100]!r}. {hint}"

    def suggest(self, name: str, visible: Visible) -> str:
        if any(visible(entry.tool) for entry in self.module(name).values()):
            return f"Did you mean tools.{name}?"
        near = _either(e.function if self.is_bare(e) else e.path for e in self._near(name, visible))
        return f"Did you mean {near}?" if near else ""

    def bindings(self, source: str) -> tuple[dict[str, list[str]], dict[str, dict[str, str]]]:
        source = unicodedata.normalize("NFKC", source)
        mentioned = dict.fromkeys(re.findall(r"\w+", source))
        functions = {name: entries for name in mentioned if (entries := self.by_function(name))}
        names = {
            name: [entry.tool.wire_name for entry in entries]
            for name, entries in functions.items()
            if name not in IN_SCOPE
        }
        names |= {tool.name: [tool.wire_name] for tool in _BUILT_IN.tools}

        modules: dict[str, dict[str, str]] = {}
        if "tools" in mentioned:
            whole = _TAKES_WHOLE_MODULE.search(source)
            for name in mentioned:
                if module := self.module(name):
                    listed = module if whole or len(module) <= _SMALL_MODULE else {}
                    modules[name] = {f: entry.tool.wire_name for f, entry in listed.items()}
        # In a session, `shop.refund` may use a module that an earlier script imported.
        attributes = set(re.findall(r"\.(\w+)", source))
        for name, entries in functions.items():
            for entry in entries:
                if entry.function == name and (entry.module in modules or name in attributes):
                    modules.setdefault(entry.module, {})[name] = entry.tool.wire_name
        return names, modules

    def _near(self, name: str, visible: Visible) -> list[Entry]:
        server, _, function = name.removeprefix("tools.").rpartition(".")
        near = [
            entry
            for candidate in self._speller.closest(function)
            for entry in self.by_function(candidate)
            if visible(entry.tool)
        ]
        return [entry for entry in near if server in (entry.module, entry.tool.server)] or near

    @cached_property
    def _speller(self) -> Speller:
        return Speller(name for shelf in self._shelves for name in shelf.by_function)


def _either(names: Iterable[str]) -> str:
    return " or ".join(islice(dict.fromkeys(names), 20))
