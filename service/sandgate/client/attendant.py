"""Gives a paused run what its caller brought along: own tools' results, and credentials."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from sandgate.client.connection import Connection
from sandgate.client.own_tools import Answer, ToolDefinition
from sandgate.client.replies import Run, ToolRequest
from sandgate.client.requests import Credentials, credential_messages
from sandgate.v1 import sandgate_pb2 as pb

# As many as a run may have calls in flight by default. Threads start only when they are needed.
_THREADS = ThreadPoolExecutor(64, "sandgate-tool")
# While a tool is slow, the script may make further calls, give this one up, or end.
_LOOK_AGAIN_SECONDS = 0.25


class Attendant:
    """Attends one run. It outlives a request, so that no call runs twice, whoever waits next."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._handlers: dict[str, Callable[[dict[str, Any]], object]] = {}
        self._credentials: Credentials = {}
        self._working: dict[str, Future[pb.Answer]] = {}
        self._begun: set[str] = set()
        self._lock = threading.Lock()

    def bring(self, tools: list[ToolDefinition], credentials: Credentials | None) -> None:
        self._handlers |= {tool.name: tool.handler for tool in tools if tool.handler}
        self._credentials = {**self._credentials, **(credentials or {})}

    async def attend(self, run: Run, past_approvals: bool) -> Run:
        """Returns when the run has ended, or needs what this client cannot give."""
        offered = False
        while not run.ended:
            if any(request.name in self._handlers for request in run.tool_requests):
                run = await self._answer_some(run)
            elif not offered and self._has_credentials_for(run):
                offered = True
                run = await self._wait(run, past_approvals)
            elif run.state == "running" or (past_approvals and _waits_for_approver(run)):
                run = await self._wait(run, past_approvals)
            else:
                break
            offered = offered and bool(run.needs_credentials)
        return run

    def _has_credentials_for(self, run: Run) -> bool:
        return any(server in self._credentials for server in run.needs_credentials)

    async def _wait(self, run: Run, past_approvals: bool) -> Run:
        wanted = {s: h for s, h in self._credentials.items() if s in run.needs_credentials}
        request = pb.WaitRunRequest(
            run_id=run.id, credentials=credential_messages(wanted), past_approvals=past_approvals
        )
        return Run((await self._connection.call("WaitRun", request)).run)

    async def _answer_some(self, run: Run) -> Run:
        transport = self._connection.transport
        with self._lock:
            for request in run.tool_requests:
                if request.name in self._handlers and request.id not in self._begun:
                    self._begun.add(request.id)
                    call = _call(self._handlers[request.name], request)
                    self._working[request.id] = transport.spawn(call)
            work = [self._working[r.id] for r in run.tool_requests if r.id in self._working]
        if work:
            await transport.wait_for_one(work, _LOOK_AGAIN_SECONDS)
        else:  # another thread or task has just answered them
            await transport.sleep(_LOOK_AGAIN_SECONDS)
        answers = [future.result() for future in work if future.done()]
        if not answers:
            return await self._wait(run, past_approvals=False)
        reply = await self._connection.call(
            "AnswerRun", pb.AnswerRunRequest(run_id=run.id, answers=answers)
        )
        with self._lock:
            for answer in answers:
                self._working.pop(answer.id, None)
        return Run(reply.run)


def _waits_for_approver(run: Run) -> bool:
    return bool(run.approvals) and not (run.tool_requests or run.questions or run.needs_credentials)


async def _call(handler: Callable[[dict[str, Any]], object], request: ToolRequest) -> pb.Answer:
    try:
        if inspect.iscoroutinefunction(handler):
            result = await handler(request.arguments)
        else:
            result = await asyncio.get_running_loop().run_in_executor(
                _THREADS, contextvars.copy_context().run, handler, request.arguments
            )
        if inspect.isawaitable(result):
            result = await result
        return Answer(request.id, result).message()
    except (Exception, SystemExit) as error:  # SystemExit would stop the loop under other tools
        return Answer(request.id, f"{type(error).__name__}: {error}", is_error=True).message()
