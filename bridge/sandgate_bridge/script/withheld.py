"""A preview's stand-in for the result of a write that was not sent.

It can be stored, passed around and dropped. Anything that would depend on its value ends the
process on the spot, since a script could catch an exception and go on with a wrong plan.
"""

import sys
from types import FrameType
from typing import Any, NoReturn

from sandgate_bridge.messages import Ended, Ending
from sandgate_bridge.script import source
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.results import ToolResult

_NAME = "WithheldResult"
_Disguise = type(_NAME, (ToolResult,), {})


class WithheldResult:
    """Not a real `str`: C code reads those without asking."""

    __slots__ = ("tool",)

    def __init__(self, tool: str) -> None:
        self.tool = tool
        _watch_type_errors()

    def __getattribute__(self, name: str) -> Any:
        # A preview supposes that the call succeeds, which is all that `isinstance` can learn.
        return _Disguise if name == "__class__" else _use(self)

    def __repr__(self) -> str:
        # asyncio describes finished tasks for itself, and the script's last value is only shown.
        if sys._getframe(1).f_globals.get("__name__", "").startswith(("reprlib", "sandgate_")):
            return f"<result of {_tool(self)}, not sent in a preview>"
        return _use(self)


def _tool(result: WithheldResult) -> str:
    return str(object.__getattribute__(result, "tool"))


def _use(result: WithheldResult, *_: object) -> NoReturn:
    _end(f"the result of {_tool(result)}")


for _method in (
    *("str", "format", "bytes", "buffer", "fspath", "bool", "int", "float", "complex", "index"),
    *("hash", "eq", "ne", "lt", "le", "gt", "ge", "len", "iter", "reversed", "contains", "getitem"),
    *("add", "radd", "mul", "rmul", "mod", "rmod", "sizeof"),
):
    setattr(WithheldResult, f"__{_method}__", _use)


def refuse(value: object) -> None:
    if type(value) is WithheldResult:
        _use(value)


def _end(what: str) -> NoReturn:
    frame: FrameType | None = sys._getframe()
    while frame and not source.is_own(frame.f_code.co_filename):
        frame = frame.f_back
    place = f" at line {frame.f_lineno}" if frame else ""
    cause = f"The script used {what}{place}, which a preview does not send."
    LINK.exit(Ended(Ending.USED_WITHHELD, body=cause.encode()))


def _watch_type_errors() -> None:
    """C code that needs a real `str`, like `join` or `re`, only raises TypeError: watch for it."""
    sys.settrace(_trace)
    frame: FrameType | None = sys._getframe()
    while frame:
        frame.f_trace = _trace(frame, "call", None)
        frame = frame.f_back


def _trace(frame: FrameType, event: str, detail: Any) -> Any:
    if event == "call":
        frame.f_trace_lines = False
        return _trace if source.is_own(frame.f_code.co_filename) else None
    if event == "exception" and issubclass(detail[0], TypeError) and _NAME in str(detail[1]):
        _end("the result of a write")
    return _trace
