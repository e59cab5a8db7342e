"""Carries out a model's tool calls."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from sandgate.client.models import ModelCall, Prompt
from sandgate.client.own_tools import Answer
from sandgate.client.replies import Approval, Run
from sandgate.client.requests import RunOptions
from sandgate.client.transport import Transport
from sandgate.errors import InvalidRequest, NotFound

if TYPE_CHECKING:
    from sandgate.client.asynchronous import AsyncClient

Approver = Callable[[Approval], bool | Awaitable[bool]]


class ModelTurn:
    def __init__(
        self,
        client: "AsyncClient",
        transport: Transport,
        prompt: Prompt,
        approve: Approver | None,
        options: RunOptions,
    ) -> None:
        if options.get("request_id"):
            raise TypeError("each call is a run of its own, so request_id cannot be given")
        self._client, self._transport = client, transport
        self._prompt, self._approve = prompt, approve
        self._user = (
            options.get("user") or prompt.user or getattr(options.get("session"), "user", "")
        )
        self._options: RunOptions = {"tools": prompt.own_tools, **options, "user": self._user}

    async def result(self, call: ModelCall) -> dict[str, object]:
        try:
            outcome = await self._start(call)
        # A ValueError is a value that protobuf cannot carry, such as a negative limit.
        except (InvalidRequest, NotFound, ValueError) as error:
            if isinstance(error, NotFound) and call.name == "run_python":
                raise  # the session is gone, which no model can mend
            return call.result(str(error), is_error=True)
        if isinstance(outcome, str):
            return call.result(outcome, is_error=False)
        run = await self._see_through(outcome)
        return call.result(run.text, is_error=run.state != "succeeded")

    async def _start(self, call: ModelCall) -> Run | str:
        client, user = self._client, self._user
        schemas = {tool.name: tool.input_schema for tool in self._prompt.tools}
        if call.name not in schemas:
            raise InvalidRequest(
                f"there is no tool {call.name!r}. Use {', '.join(schemas)}; "
                "the Python functions can be called only in a run_python script"
            )
        arguments = call.arguments()
        if tool := self._prompt.direct.get(call.name):
            credentials = self._options.get("credentials")
            return await client.call_tool(tool, arguments, user=user, credentials=credentials)
        given = {name: value for name, value in arguments.items() if value is not None}
        defaults: dict[str, Any] = {"limit": 5, "regex": False, "detail": "full"}
        match call.name, defaults | given:
            case "run_python", {"code": str(code)}:
                return await client.execute(code, **self._options)
            case "search_tools", {"query": str(query), "limit": int(limit), "regex": bool(regex)}:
                found = await client.search_tools(query, int(limit), regex=regex, user=user)
                return "\n".join(tool.stub for tool in found) or "No tool matches."
            case "describe_tools", {"names": [*names], "detail": detail}:
                return await client.describe_tools([*map(str, names)], detail, user=user)
        raise InvalidRequest(f"the arguments must match {json.dumps(schemas[call.name])}")

    async def _see_through(self, run: Run) -> Run:
        """A model cannot collect a result later, so the run has to end within this turn."""
        client = self._client
        while not run.ended:
            if unanswerable := [r.id for r in run.tool_requests] + [q.id for q in run.questions]:
                refusals = (Answer(one, "nobody is here to answer", True) for one in unanswerable)
                run = await client.answer(run.id, *refusals)
            elif run.approvals and self._approve:
                await self._decide(run.approvals, self._approve)
                run = await client.wait(run.id)
            else:
                run = await client.wait(run.id, past_approvals=True)
                if run.needs_credentials:
                    run = await client.cancel(run.id)
        return run

    async def _decide(self, approvals: list[Approval], approve: Approver) -> None:
        granted, refused = list[str](), list[str]()
        for approval in approvals:
            verdict: object = approve(approval)
            if inspect.isawaitable(verdict):
                pending = self._transport.spawn(_awaited(verdict))
                await self._transport.wait_for_one([pending], None)
                verdict = pending.result()
            (granted if verdict is True else refused).append(approval.id)
        await self._client.deny(*refused, reason="the user declined")
        await self._client.approve(*granted)


async def _awaited(verdict: Awaitable[object]) -> object:
    return await verdict
