"""Adapts asyncio: every usual way to get a loop works, and tasks keep their order."""

import asyncio
import asyncio.runners
import itertools
import threading
from collections.abc import Awaitable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import wraps
from inspect import isawaitable
from typing import Any

from sandgate_bridge.script import leftovers

_as_completed = asyncio.as_completed
_get_event_loop = asyncio.get_event_loop


class Task(asyncio.Task[Any]):
    """Hashed by number, not by address, so that a replay finds `asyncio.wait`'s sets in order."""

    __slots__ = ("_number",)
    numbers = itertools.count()

    def __init__(self, coro: Any, **options: Any) -> None:
        self._number = next(Task.numbers)
        super().__init__(coro, **options)

    def __hash__(self) -> int:
        return self._number


@wraps(asyncio.as_completed)
def _as_completed_in_order(fs: Any, **options: Any) -> Any:
    # The original starts coroutines in the order of their addresses.
    if asyncio._get_running_loop() and isinstance(fs, Iterable) and not asyncio.isfuture(fs):
        fs = [asyncio.ensure_future(each) for each in dict.fromkeys(fs)]
    return _as_completed(fs, **options)


def run_to_end(
    loop: asyncio.AbstractEventLoop, main: Coroutine[Any, Any, Any], context: Context | None = None
) -> Any:
    """Runs `main`, then names and cancels whatever it left pending."""
    task = loop.create_task(main, context=context)
    try:
        return loop.run_until_complete(task)
    finally:
        if pending := asyncio.all_tasks(loop):
            leftovers.report_pending(loop, pending - {task})
            asyncio.runners._cancel_all_tasks(loop)  # type: ignore[attr-defined]


@contextmanager
def own_loop(**options: Any) -> Iterator[asyncio.AbstractEventLoop]:
    """A new current loop. One that is running in this thread stands still meanwhile."""
    outer = asyncio._get_running_loop()
    # The current task is per thread, and a task of the new loop cannot start while one is set.
    outer_task = asyncio.current_task(outer) if outer else None
    if outer and outer_task:
        asyncio._leave_task(outer, outer_task)
    asyncio._set_running_loop(None)
    try:
        with asyncio.Runner(**options) as runner:
            yield runner.get_loop()
    finally:
        if outer:
            asyncio.set_event_loop(outer)
            asyncio._set_running_loop(outer)
            if outer_task:
                asyncio._enter_task(outer, outer_task)


@wraps(asyncio.run)
def _run(main: Awaitable[Any], **options: Any) -> Any:
    if not isawaitable(main):
        raise TypeError("An asyncio.Future, a coroutine or an awaitable is required")
    with own_loop(**options) as loop:
        return run_to_end(loop, main if asyncio.iscoroutine(main) else _await_result(main))


async def _await_result(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


@wraps(asyncio.get_event_loop)
def _get_or_create_event_loop() -> asyncio.AbstractEventLoop:
    # Models write `get_event_loop().run_until_complete(...)`, which CPython 3.14 rejects.
    try:
        return _get_event_loop()
    except RuntimeError:
        if threading.current_thread() is not threading.main_thread():
            raise
    asyncio.set_event_loop(asyncio.new_event_loop())
    return _get_event_loop()


def install() -> None:
    vars(asyncio).update(run=_run, as_completed=_as_completed_in_order)
    vars(asyncio.tasks)["Task"] = Task
    eager_task_factory = asyncio.create_eager_task_factory(Task)
    for module in (asyncio, asyncio.tasks):
        vars(module)["eager_task_factory"] = eager_task_factory
    for module in (asyncio, asyncio.events):
        vars(module)["get_event_loop"] = _get_or_create_event_loop
