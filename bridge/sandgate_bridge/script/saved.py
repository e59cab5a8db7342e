"""Runs a saved script in place of a call to it."""

import io
import sys
from contextvars import ContextVar
from typing import Any, TextIO

from sandgate_bridge.script import loops, source, tracebacks
from sandgate_bridge.script.arguments import to_json
from sandgate_bridge.script.results import ToolError, ToolResult
from sandgate_bridge.script.withheld import WithheldResult

MAX_NESTING = 8

# What each of the saved scripts around the running code has printed, the innermost last.
_printed: ContextVar[tuple[io.StringIO, ...]] = ContextVar("printed", default=())


class _Stdout:
    """Keeps apart what saved scripts print, even when several run at once."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        printed = _printed.get()
        return getattr(printed[-1] if printed and name.startswith("write") else self._stream, name)


async def run(tool: str, body: bytes, namespace: dict[str, Any]) -> ToolResult | WithheldResult:
    outer, printed = _printed.get(), io.StringIO()
    if len(outer) >= MAX_NESTING:
        raise ToolError(f"{tool} was not run: saved scripts nest at most {MAX_NESTING} deep.")
    if type(sys.stdout) is not _Stdout:
        sys.stdout = _Stdout(sys.stdout)
    token = _printed.set((*outer, printed))
    try:
        await _evaluate(body, f"<{tool}>", namespace)
        return _result(source.take_last_value(namespace), printed)
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return _result(None, printed)
        raise _failure(tool, error) from None
    finally:
        _printed.reset(token)


async def _evaluate(body: bytes, filename: str, namespace: dict[str, Any]) -> None:
    code = source.compile_script(body, filename)
    namespace["__file__"] = filename
    if source.awaits(code):
        await eval(code, namespace)
    else:
        # It was written to run with no loop running, and may start one in any way.
        with loops.own_loop():
            exec(code, namespace)


def _result(value: Any, printed: io.StringIO) -> ToolResult | WithheldResult:
    if type(value) in (ToolResult, WithheldResult):
        return value  # type: ignore[no-any-return]
    if value is None:
        return ToolResult(printed.getvalue())
    return ToolResult(value if isinstance(value, str) else to_json(value, "the result").decode())


def _failure(tool: str, error: BaseException) -> ToolError:
    if isinstance(error, ToolError):
        # Its kind matters to the caller: a denial, or a write that may have happened.
        error.add_note(f"Inside {tool}")
        return error
    failure = ToolError(f"{tool} failed:\n{tracebacks.render(error)}")
    failure.tool = tool
    return failure
