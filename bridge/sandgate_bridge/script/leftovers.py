"""Tells the script's author about work that it began and did not wait for."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from inspect import CORO_CREATED, getcoroutinestate
from types import CoroutineType
from typing import Any

from sandgate_bridge.script import calls
from sandgate_bridge.script.calls import ToolCall

_MAX_WARNINGS = 10

# Each call's coroutine, until it starts. Holding it also keeps Python's vaguer warning away.
unstarted: dict[ToolCall, Any] = {}
_reported: set[Any] = set()


def warn(texts: Iterable[str]) -> None:
    counts = Counter(texts)
    lines = [f"Warning: {text}" + f" ({n} times)" * (n > 1) for text, n in counts.items()]
    if len(lines) > _MAX_WARNINGS:
        lines[_MAX_WARNINGS:] = [f"Warning: and {len(lines) - _MAX_WARNINGS} more like these."]
    for line in lines:
        with suppress(OSError):  # the script closed it
            os.write(2, f"{line}\n".encode(errors="backslashreplace"))


def report_unawaited(values: Iterable[Any]) -> None:
    """Names the calls that never started, and any other such coroutine among `values`."""
    texts = {
        coroutine: f"{_name(call)} was never awaited, so it was not sent."
        for call, coroutine in unstarted.copy().items()
    }
    for value in values:
        if type(value) is CoroutineType:
            texts.setdefault(value, f"{value.__qualname__}() was never awaited, so it did not run.")
    unstarted.clear()
    if new := [c for c in texts if getcoroutinestate(c) == CORO_CREATED and c not in _reported]:
        # They stay open, since a session's next script may still await them.
        _reported.update(new)
        warn(texts[coroutine] for coroutine in new)


def report_pending(loop: asyncio.AbstractEventLoop, tasks: Iterable[Any]) -> None:
    """Names the calls and the other tasks that are about to be cancelled with their loop."""
    pending = [call for call in calls.awaited() if call.future.get_loop() is loop]
    texts = [_still_pending(call) for call in pending]
    futures = {call.future for call in pending}
    texts += sorted(
        f"the task {getattr(task.get_coro(), '__qualname__', task.get_name())}() was still "
        "pending at the end, and was cancelled. Await it to let it finish."
        for task in tasks
        if not task.cancelling() and getattr(task, "_fut_waiter", None) not in futures
    )
    warn(texts)


def cancel_other_calls() -> None:
    """Names and cancels the calls on loops that the script runs itself, which get no answer now."""
    pending = calls.awaited()
    warn(map(_still_pending, pending))
    for call in pending:
        with suppress(RuntimeError):  # the loop is closed
            call.future.cancel()


def _still_pending(call: ToolCall) -> str:
    fate = "It had been sent, and may have taken effect." if call.id else "It was not sent."
    return f"{_name(call)} was still pending at the end. {fate}"


def _name(call: ToolCall) -> str:
    return f"the call to {call.tool}" + f" at line {call.line}" * bool(call.line)
