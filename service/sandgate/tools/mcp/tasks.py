"""The Tasks extension: a call that the server answered with a handle to poll."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Any

import msgspec

from sandgate.tools.mcp.connection import Connection
from sandgate.tools.mcp.faults import Fate, Fault

if TYPE_CHECKING:
    from sandgate.tools.mcp.call import Call

SHORTEST_POLL_SECONDS = 0.02
CANCEL_SECONDS = 10


class _Task(msgspec.Struct, rename="camel"):
    task_id: str = ""
    status: str = "working"
    status_message: str | None = None
    poll_interval_ms: float | None = None
    input_requests: dict[str, dict[str, Any]] | None = None
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


async def follow_task(call: Call, handle: dict[str, Any]) -> dict[str, Any]:
    """The task's result. Whatever goes wrong from here, the call is not made again."""
    task = msgspec.convert(handle, _Task)
    reference = {"taskId": task.task_id}
    try:
        task = await _poll(call, reference, task)
    except BaseException as error:
        call.connection.background.start(_cancel(call.connection, reference))
        if isinstance(error, Fault):
            raise Fault(f"its task could not be followed: {error}", Fate.LOST) from None
        raise
    if task.status == "completed" and task.result is not None:
        return task.result
    reason = (task.error or {}).get("message") or task.status_message or "no reason given"
    if task.status == "failed":
        raise Fault(f"its task failed: {reason}", Fate.REFUSED)
    raise Fault(f"its task was {task.status} by the server: {reason}", Fate.LOST)


async def _poll(call: Call, reference: dict[str, Any], task: _Task) -> _Task:
    answered: set[str] = set()
    interval, message, messages = 0.5, None, 0
    while True:
        if task.status_message and task.status_message != message:
            message, messages = task.status_message, messages + 1
            await call.report(messages, None, message)
        if task.poll_interval_ms is not None:
            interval = max(task.poll_interval_ms / 1000, SHORTEST_POLL_SECONDS)
        if task.status in ("working", "input_required"):
            await asyncio.sleep(interval)
        task = msgspec.convert(await _insist(call, "tasks/get", reference), _Task)
        if task.status not in ("working", "input_required"):
            return task
        asked = {
            key: ask for key, ask in (task.input_requests or {}).items() if key not in answered
        }
        if asked:
            answered.update(asked)
            answers = await call.answer(asked)
            await _insist(call, "tasks/update", {**reference, "inputResponses": answers})


async def _insist(call: Call, method: str, params: dict[str, Any]) -> dict[str, Any]:
    """A task outlives its connection, so this tries until the call's time is up."""
    while True:
        try:
            return await (await call.connection.link()).request(method, params, call)
        except Fault as fault:
            if not fault.passing:
                raise
            await asyncio.sleep(max(fault.retry_after, 0.5))


async def _cancel(connection: Connection, reference: dict[str, Any]) -> None:
    with contextlib.suppress(Fault, TimeoutError):
        async with asyncio.timeout(CANCEL_SECONDS):
            await (await connection.link()).request("tasks/cancel", reference)
