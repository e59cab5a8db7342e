"""The tool functions and the other names that a script finds in scope."""

import asyncio
import builtins
import dataclasses
import json
import sys
from collections.abc import Coroutine, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sandgate_bridge.messages import Outcome
from sandgate_bridge.script import leftovers, saved, source, withheld
from sandgate_bridge.script.arguments import to_json
from sandgate_bridge.script.calls import ToolCall
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.results import ERRORS, result_of

Pending = Coroutine[Any, Any, Any]

# The built-in tools also take their arguments by position.
_POSITIONAL = {
    "sandgate.search_tools": ("query", "limit"),
    "sandgate.describe_tools": ("names", "detail"),
}


class ToolFunction:
    """Called like an `async def` function. The arguments are fixed when it is called."""

    def __init__(self, name: str, choices: list[str]) -> None:
        self.__name__ = self.__qualname__ = name
        self._choices = choices

    def __repr__(self) -> str:
        return f"<tool {' or '.join(self._choices)}>"

    def __call__(self, /, *positional: Any, **keywords: Any) -> Pending:
        if len(self._choices) != 1:
            ways = "".join(f"\n  await call_tool({tool!r}, {{...}})" for tool in self._choices)
            raise NameError(f"{self.__name__} is the name of several tools. Choose one:{ways}")
        return _begin(self._choices[0], positional, keywords)


def call_tool(*positional: Any, **keywords: Any) -> Pending:
    """call_tool(name, arguments): calls a tool by its wire name, "server.tool"."""
    name, *rest = positional or [keywords.pop("name", None)]
    withheld.refuse(name)
    if not isinstance(name, str):
        raise TypeError('call_tool() takes a name first: call_tool("server.tool", {...})')
    if not rest and keywords.keys() == {"arguments"}:
        rest = [keywords.pop("arguments")]
    return _begin(name.encode(errors="replace").decode(), tuple(rest), keywords)


def list_resources(server: str) -> Pending:
    """Lists an MCP server's resources."""
    return _begin(f"{server}.resources/list", (), {})


def read_resource(server: str, uri: str) -> Pending:
    """Reads one of an MCP server's resources."""
    return _begin(f"{server}.resources/read", (), {"uri": uri})


def _begin(tool: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Pending:
    arguments = _by_position(tool, positional) | keywords if positional else keywords
    if tool == "sandgate.describe_tools" and isinstance(arguments.get("names"), str):
        arguments["names"] = [arguments["names"]]
    caller = sys._getframe(2)
    line = caller.f_lineno if source.is_own(caller.f_code.co_filename) else 0
    body = to_json(arguments, f"{tool}: argument")
    if len(body) > LINK.max_body_bytes:
        raise ValueError(f"{tool}: at {len(body) >> 20} MiB the arguments are over the limit.")
    call = ToolCall(tool, bool(keywords), body, line)
    coroutine: Any = _perform(call)
    coroutine.__qualname__ = tool
    leftovers.unstarted[call] = coroutine
    return coroutine  # type: ignore[no-any-return]


def _by_position(tool: str, positional: tuple[Any, ...]) -> dict[str, Any]:
    first = positional[0]
    withheld.refuse(first)
    if len(positional) == 1:
        if first is None or isinstance(first, Mapping):
            return dict(first or {})
        if dataclasses.is_dataclass(type(first)):
            return dataclasses.asdict(first)
    names = _POSITIONAL.get(tool, ())
    if len(positional) > len(names):
        raise TypeError(
            f"{tool} takes keyword arguments or one dict, not values by position. "
            f"print(await describe_tools([{tool!r}])) shows its parameters."
        )
    return dict(zip(names, positional, strict=False))


async def _perform(call: ToolCall) -> Any:
    leftovers.unstarted.pop(call, None)
    answer = await call.exchange()
    if answer.outcome == Outcome.RESULT:
        return result_of(answer)
    if answer.outcome == Outcome.WITHHELD:
        return withheld.WithheldResult(call.tool)
    if answer.outcome == Outcome.SCRIPT:
        script = result_of(answer)
        details = script._extra
        namespace = {"__name__": "__main__", **IN_SCOPE}
        bind(namespace, details["names"], details["modules"])
        return await saved.run(call.tool, script.encode(), namespace | details["arguments"])
    error = ERRORS[answer.outcome](result_of(answer))
    error.tool = call.tool
    # Under `gather`, no frame of the traceback shows which call it was.
    error.add_note(f"From the call to {call.tool}" + f" at line {call.line}" * bool(call.line))
    raise error


def _create_module(name: str, doc: str | None = None) -> ModuleType:
    module = ModuleType(name, doc)
    # Python 3.15 reads the parent's spec while it formats a failed import of a submodule.
    module.__spec__ = ModuleSpec(name, loader=None)
    return module


PACKAGE = _create_module("tools", "A module for each server, with a function for each tool.")
PACKAGE.__path__ = []

_HELPERS = {helper.__name__: helper for helper in (call_tool, list_resources, read_resource)}
IN_SCOPE: dict[str, Any] = {"asyncio": asyncio, "json": json, "tools": PACKAGE, **_HELPERS}


def install() -> None:
    errors = {error.__name__: error for error in ERRORS.values()}
    vars(builtins).update(errors)
    vars(PACKAGE).update(errors, call_tool=call_tool)
    sys.modules["tools"] = PACKAGE


def bind(
    namespace: dict[str, Any], names: dict[str, list[str]], modules: dict[str, dict[str, str]]
) -> None:
    """Adds the tools that a script mentions, leaving a session's own variables as they are."""
    for name, choices in names.items():
        if name not in namespace or _is_given(name, namespace[name]):
            namespace[name] = ToolFunction(name, choices)
    for server, functions in modules.items():
        path = f"tools.{server}"
        module = sys.modules.setdefault(path, _create_module(path))
        setattr(PACKAGE, server, module)
        for name, tool in functions.items():
            setattr(module, name, ToolFunction(f"{path}.{name}", [tool]))


def _is_given(name: str, value: object) -> bool:
    """Whether the value is what was put in scope under that name, not the script's own choice."""
    if type(value) is ToolFunction:
        return value.__name__ == name
    return name in _HELPERS and value is _HELPERS[name]
