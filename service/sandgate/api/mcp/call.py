"""One `tools/call`, from the model's request to the run's end or to the next thing it needs."""

import asyncio
import contextlib
import hmac
import json
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from sandgate.api.mcp.forms import Form, decision, next_form, reply_to_question
from sandgate.api.mcp.replies import final_reply, how_to_collect, text_reply, waiting_reply
from sandgate.api.operations import Operations
from sandgate.errors import Conflict, InvalidRequest, NotFound, SandgateError, Unavailable
from sandgate.identity import Caller
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

Context = ServerRequestContext[Any, Request]

# Clients commonly give up on a call after 60 seconds, or after 10 rounds of input. The model
# would then never learn the run's id, and might send the script again.
COLLECT_SECONDS = 20
MOST_ROUNDS = 8
FORM_SECONDS = 600
CANCEL_SECONDS = 5
FORM_KEY = "form"


class Asker(NamedTuple):
    caller: Caller
    user: str
    console_url: str | None


class _Round(BaseModel):
    """What the person was shown. It travels as `requestState`, so any replica can go on."""

    number: int
    run_id: str
    approval_ids: tuple[str, ...]
    question_id: str


class ToolCall:
    def __init__(
        self,
        operations: Operations,
        asker: Asker,
        context: Context,
        params: types.CallToolRequestParams,
    ) -> None:
        self._operations = operations
        self._caller, self._user, self._console_url = asker
        self._context = context
        self._params = params
        self._modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._rounds = 0
        self._dismissed = False

    async def answer(self) -> types.CallToolResult | types.InputRequiredResult:
        state = self._params.request_state
        run = await (self._begin() if state is None else self._resume(state))
        if isinstance(run, str):
            return text_reply(run)
        while run.state < pb.RUN_STATE_SUCCEEDED:
            form = self._form_for(run)
            if form and self._modern and self._rounds < MOST_ROUNDS:
                return self._input_required(run, form)
            if form and not self._modern:
                run = await self._elicit(run, form)
            elif run.questions and not form:
                nobody = types.ElicitResult(action="decline")
                run = await self._apply(run.id, (), run.questions[0].id, nobody)
            else:
                return waiting_reply(run, self._console_url)
        return await final_reply(self._operations, self._caller, run)

    async def _begin(self) -> pb.Run | str:
        operations, caller, user = self._operations, self._caller, self._user
        name, arguments = self._params.name, self._params.arguments or {}
        match name, arguments:
            case "run_python", {"run_id": str(run_id)} if run_id:
                if arguments.get("code"):
                    raise InvalidRequest("give `code` to start a run or `run_id`, not both")
                return await self._collect(run_id)
            case "run_python", {"code": str(code)}:
                return await self._execute(code)
            case "search_tools", {"query": str(query)}:
                search = pb.SearchToolsRequest(query=query, user=user)
                found = (await operations.search_tools(caller, search)).tools
                return "\n".join(tool.stub for tool in found) or "No tool matches."
            case "describe_tools", {"names": [*names]} if all(isinstance(n, str) for n in names):
                describe = pb.DescribeToolsRequest(names=names, user=user)
                return (await operations.describe_tools(caller, describe)).text

        prompt = await operations.get_prompt(caller, pb.GetPromptRequest(user=user))
        if name in prompt.direct:
            text = json.dumps(arguments)
            call = pb.CallToolRequest(tool=prompt.direct[name], arguments_json=text, user=user)
            return (await operations.call_tool(caller, call)).run
        for tool in prompt.tools:
            if tool.name == name:
                raise InvalidRequest(f"the arguments must match {tool.input_schema_json}")
        raise MCPError(
            types.INVALID_PARAMS,
            f"Unknown tool {name!r}. Python functions are called in a run_python script.",
        )

    async def _execute(self, code: str) -> pb.Run:
        request = pb.ExecuteStreamRequest(request=pb.ExecuteRequest(code=code, user=self._user))
        events = self._operations.execute_stream(self._caller, request)
        reports = 0
        async with contextlib.aclosing(events), self._attending((await anext(events)).started):
            async for event in events:
                if event.call.state >= pb.CALL_STATE_SUCCEEDED or event.HasField("progress"):
                    reports += 1
                    message = visible(event.call.tool or event.progress.message)
                    await self._context.session.report_progress(reports, message=message)
        return event.run

    async def _collect(self, run_id: str) -> pb.Run:
        """Waits a little, so that a model which asks again and again does so slowly."""
        run = await self._get(run_id)
        if run.state >= pb.RUN_STATE_SUCCEEDED or self._form_for(run):
            return run
        with anyio.move_on_after(COLLECT_SECONDS):
            return await self._wait(run_id, past_approvals=not self._asks_for_approval)
        return await self._get(run_id)

    @property
    def _can_ask(self) -> bool:
        session = self._context.session
        offered = session.client_capabilities.elicitation if session.client_capabilities else None
        # A client that names no mode supports forms.
        has_forms = offered is not None and (offered.form is not None or offered.url is None)
        return has_forms and (self._modern or session.can_send_request) and not self._dismissed

    @property
    def _asks_for_approval(self) -> bool:
        return self._can_ask and "approve" in self._caller.roles

    def _form_for(self, run: pb.Run) -> Form | None:
        return next_form(run, self._asks_for_approval) if self._can_ask else None

    def _input_required(self, run: pb.Run, form: Form) -> types.InputRequiredResult:
        state = _Round(
            number=self._rounds + 1,
            run_id=run.id,
            approval_ids=form.approval_ids,
            question_id=form.question_id,
        ).model_dump_json()
        return types.InputRequiredResult(
            input_requests={FORM_KEY: types.ElicitRequest(params=form.params)},
            request_state=f"{self._seal(state)}.{state}",
        )

    async def _resume(self, sealed: str) -> pb.Run:
        """A repeat is harmless, because the journal takes one decision for each approval."""
        seal, _, state = sealed.partition(".")
        if not (seal.isascii() and hmac.compare_digest(seal, self._seal(state))):
            raise MCPError(types.INVALID_PARAMS, "requestState is altered or from another request")
        shown = _Round.model_validate_json(state)
        self._rounds = shown.number
        answer = (self._params.input_responses or {}).get(FORM_KEY)
        if not isinstance(answer, types.ElicitResult):
            return await self._wait(shown.run_id)
        return await self._apply(shown.run_id, shown.approval_ids, shown.question_id, answer)

    def _seal(self, state: str) -> str:
        caller, params = self._caller, self._params
        bound = ["mcp", caller.tenant, caller.name, params.name, params.arguments or {}, state]
        message = json.dumps(bound, sort_keys=True).encode()
        return hmac.digest(self._operations.secret, message, "sha256").hex()

    async def _elicit(self, run: pb.Run, form: Form) -> pb.Run:
        """Before 2026-07-28 the server asks in the middle of the call."""
        answer = types.ElicitResult(action="cancel")
        # The client may fail to show the form, or its answer may go to another replica.
        with anyio.move_on_after(FORM_SECONDS), contextlib.suppress(MCPError, ValidationError):
            answer = await self._context.session.elicit_form(
                form.params.message, form.params.requested_schema, self._context.request_id
            )
        return await self._apply(run.id, form.approval_ids, form.question_id, answer)

    async def _apply(
        self,
        run_id: str,
        approval_ids: tuple[str, ...],
        question_id: str,
        answer: types.ElicitResult,
    ) -> pb.Run:
        operations, caller = self._operations, self._caller
        async with self._attending(run_id):
            if question_id:
                answers = [reply_to_question(question_id, answer)]
                request = pb.AnswerRunRequest(run_id=run_id, answers=answers)
                with contextlib.suppress(Conflict, NotFound):  # it has stopped waiting
                    return (await operations.answer_run(caller, request)).run
            elif answer.action == "cancel":  # dismissed, so someone else may still decide
                self._dismissed = True
            elif isinstance(decided := decision(approval_ids, answer), pb.ApproveRequest):
                await operations.approve(caller, decided)
            else:
                await operations.deny(caller, decided)
            return await self._wait(run_id)

    async def _get(self, run_id: str) -> pb.Run:
        return (await self._operations.get_run(self._caller, pb.GetRunRequest(run_id=run_id))).run

    async def _wait(self, run_id: str, past_approvals: bool = False) -> pb.Run:
        request = pb.WaitRunRequest(run_id=run_id, past_approvals=past_approvals)
        return (await self._operations.wait_run(self._caller, request)).run

    @contextlib.asynccontextmanager
    async def _attending(self, run_id: str) -> AsyncIterator[None]:
        """Ties a run to this call, so that the run is neither forgotten nor left going unseen."""
        try:
            yield
        except Unavailable as error:  # as at shutdown: the run may well go on elsewhere
            raise Unavailable(f"{error}\n{how_to_collect(run_id)}") from None
        except asyncio.CancelledError:
            with (
                anyio.move_on_after(CANCEL_SECONDS, shield=True),
                contextlib.suppress(SandgateError),
            ):
                await self._operations.cancel_run(self._caller, pb.CancelRunRequest(run_id=run_id))
            raise
