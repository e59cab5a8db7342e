"""Every operation of the API, as all of its interfaces call it: one method for each RPC."""

import asyncio
import codecs
import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from sandgate.api import parsing, views
from sandgate.config.limits import Limits
from sandgate.errors import Forbidden, InvalidRequest
from sandgate.identity import Caller, Role
from sandgate.journal import asks, audit, queries
from sandgate.journal.database import Database
from sandgate.journal.records import CallRecord
from sandgate.journal.states import AskState
from sandgate.runs.approvals import Approvals
from sandgate.runs.membership import Membership
from sandgate.runs.passage import Progress
from sandgate.runs.request import (
    RunRequest,
    check_definition,
    check_label,
    check_script,
    parse_object,
)
from sandgate.runs.service import PAST_APPROVALS, UNTIL_NEEDED, Runs
from sandgate.runs.sessions import Sessions
from sandgate.runs.toolbox import Toolbox
from sandgate.runs.upkeep import NEWS_SECONDS
from sandgate.tools.builtin import Detail
from sandgate.v1 import sandgate_pb2 as pb
from sandgate_bridge.messages import Output

_DETAILS: dict[int, Detail] = {pb.DETAIL_NAMES: "names", pb.DETAIL_SIGNATURES: "signatures"}


def _need(caller: Caller, *roles: Role) -> None:
    """With no role named, any will do."""
    if not (caller.roles.intersection(roles) if roles else caller.roles):
        wanted = " or ".join(roles or ("run", "approve", "audit"))
        raise Forbidden(f"{caller.name} lacks the role that this needs: {wanted}")


@dataclass(frozen=True)
class Operations:
    # Shared by all replicas and kept across restarts, for sealing cookies and the like.
    secret: bytes
    _limits: Limits
    _database: Database
    _runs: Runs
    _approvals: Approvals
    _sessions: Sessions
    _toolbox: Toolbox
    _membership: Membership
    _views: views.Views

    async def execute(self, caller: Caller, request: pb.ExecuteRequest) -> pb.ExecuteResponse:
        _need(caller, "run")
        report = await self._runs.execute(caller, parsing.run_request(request))
        return pb.ExecuteResponse(run=self._views.run(report))

    async def execute_stream(
        self, caller: Caller, request: pb.ExecuteStreamRequest
    ) -> AsyncGenerator[pb.ExecuteStreamResponse]:
        _need(caller, "run")
        wanted, event = parsing.run_request(request.request), pb.ExecuteStreamResponse
        run_id = await self._runs.start(caller, wanted)
        yield event(started=run_id)
        decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in (1, 2)}
        async for news in self._runs.follow(caller.tenant, run_id):
            if isinstance(news, Output):
                text = self._views.mask(decoders[news.descriptor].decode(news.body))
                yield event(stdout=text) if news.descriptor == 1 else event(stderr=text)
            elif isinstance(news, CallRecord):
                yield event(call=self._views.call(news, with_result=False))
            elif isinstance(news, Progress):
                number, progress, total, message = news
                message = self._views.mask(message or "")
                yield event(
                    progress=pb.Progress(
                        call_number=number, progress=progress, total=total or 0, message=message
                    )
                )
            else:
                yield event(run=self._views.run(news))

    async def call_tool(self, caller: Caller, request: pb.CallToolRequest) -> pb.CallToolResponse:
        _need(caller, "run")
        kit = await self._toolbox.kit(caller.tenant, request.user)
        tool = kit.catalog.resolve(request.tool, kit.visible)
        arguments = request.arguments_json or "{}"
        wanted = RunRequest(
            code=arguments.encode(),
            direct=tool.wire_name,
            request_id=request.request_id,
            user=request.user,
            credentials=parsing.credentials(request.credentials),
        )
        if tool.server == "saved":  # this one tool is a script, so it does need a sandbox
            call = f"call_tool({tool.wire_name!r}, {parse_object('the arguments', arguments)!r})"
            wanted = wanted._replace(code=f"print(await {call}, end='')".encode(), direct="")
        return pb.CallToolResponse(run=self._views.run(await self._runs.execute(caller, wanted)))

    async def get_run(self, caller: Caller, request: pb.GetRunRequest) -> pb.GetRunResponse:
        _need(caller)
        report = await self._runs.get(caller.tenant, parsing.run_id(request.run_id))
        return pb.GetRunResponse(run=self._views.run_with_script(report))

    async def wait_run(self, caller: Caller, request: pb.WaitRunRequest) -> pb.WaitRunResponse:
        _need(caller)
        sit_out = PAST_APPROVALS if request.past_approvals else UNTIL_NEEDED
        credentials = parsing.credentials(request.credentials)
        report = await self._runs.wait(caller, parsing.run_id(request.run_id), sit_out, credentials)
        return pb.WaitRunResponse(run=self._views.run(report))

    async def cancel_run(
        self, caller: Caller, request: pb.CancelRunRequest
    ) -> pb.CancelRunResponse:
        _need(caller, "run")
        report = await self._runs.cancel(caller.tenant, parsing.run_id(request.run_id))
        return pb.CancelRunResponse(run=self._views.run(report))

    async def answer_run(
        self, caller: Caller, request: pb.AnswerRunRequest
    ) -> pb.AnswerRunResponse:
        _need(caller, "run")
        replies = [
            asks.Reply(check_label("an answer's id", each.id), each.text.encode(), each.is_error)
            for each in request.answers
        ]
        report = await self._runs.answer(caller, parsing.run_id(request.run_id), replies)
        return pb.AnswerRunResponse(run=self._views.run(report))

    async def list_calls(
        self, caller: Caller, request: pb.ListCallsRequest
    ) -> pb.ListCallsResponse:
        _need(caller)
        after = request.page_token or str(request.after)
        if not (after.isascii() and after.isdigit() and len(after) < 10):
            raise InvalidRequest("`page_token` or `after` is not one that ListCalls returned")
        await self._runs.store(caller.tenant, run_id := parsing.run_id(request.run_id))
        page = (
            parsing.state(views.CALL_STATES, request.state),
            int(after),
            parsing.page_size(request.page_size),
        )
        calls, more = await self._database.read(queries.page_of_calls, caller.tenant, run_id, *page)
        return pb.ListCallsResponse(
            calls=[self._views.call(call, limit=request.result_limit) for call in calls],
            next_page_token=str(calls[-1].number) if more else "",
        )

    async def read_file(self, caller: Caller, request: pb.ReadFileRequest) -> pb.ReadFileResponse:
        _need(caller)
        name = check_label("the file's name", request.name, 1024)
        file = await self._runs.read_file(caller.tenant, parsing.run_id(request.run_id), name)
        data = file.data
        if name.startswith("/"):
            data = self._views.mask(data.decode(errors="surrogateescape")).encode(
                errors="surrogateescape"
            )
        return pb.ReadFileResponse(data=data, media_type=file.media_type)

    async def list_runs(self, caller: Caller, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        _need(caller, "audit")
        page = parsing.page_of_runs(request)
        runs, more = await self._database.read(audit.list_runs, caller.tenant, *page)
        return pb.ListRunsResponse(
            runs=[self._views.summary(run) for run in runs],
            next_page_token=runs[-1].id if more else "",
        )

    async def list_records(
        self, caller: Caller, request: pb.ListRecordsRequest
    ) -> pb.ListRecordsResponse:
        _need(caller, "audit")
        page = parsing.page_of_runs(request.runs)
        records, more = await self._database.read(audit.list_records, caller.tenant, *page)
        return pb.ListRecordsResponse(
            records=[self._views.record(record) for record in records],
            next_page_token=records[-1].report.run.id if more else "",
        )

    async def approve(self, caller: Caller, request: pb.ApproveRequest) -> pb.ApproveResponse:
        decided = await self._decide(caller, request, AskState.APPROVED, request.allow_next)
        return pb.ApproveResponse(approvals=decided)

    async def deny(self, caller: Caller, request: pb.DenyRequest) -> pb.DenyResponse:
        return pb.DenyResponse(approvals=await self._decide(caller, request, AskState.DENIED, 0))

    async def list_approvals(
        self, caller: Caller, request: pb.ListApprovalsRequest
    ) -> pb.ListApprovalsResponse:
        _need(caller, "approve", "audit")
        after, size = (
            check_label("`page_token`", request.page_token),
            parsing.page_size(request.page_size),
        )
        page, more = await self._database.read(asks.pending_approvals, caller.tenant, after, size)
        return pb.ListApprovalsResponse(
            approvals=[self._views.approval(ask) for ask in page],
            next_page_token=page[-1].id if more else "",
        )

    async def watch_approvals(
        self, caller: Caller, request: pb.WatchApprovalsRequest
    ) -> AsyncGenerator[pb.WatchApprovalsResponse]:
        _need(caller, "approve", "audit")
        async for ask in self._approvals.watch(caller.tenant):
            yield pb.WatchApprovalsResponse(approval=self._views.approval(ask))

    async def list_tools(
        self, caller: Caller, request: pb.ListToolsRequest
    ) -> pb.ListToolsResponse:
        _need(caller)
        kit = await self._toolbox.kit(caller.tenant, request.user)
        tools = [tool for tool in kit.catalog.tools if request.server in ("", tool.server)]
        reply = pb.ListToolsResponse(total=len(tools))
        for count, tool in enumerate(tools[request.offset :][: request.limit or None], 1):
            reply.tools.append(views.tool(kit, tool))
            if count % 100 == 0:  # a large catalog must not hold up the runs
                await asyncio.sleep(0)
        for server in self._toolbox.servers.status(caller.tenant):
            reply.servers.add(
                name=server.name,
                state=server.state,
                last_error=self._views.mask(server.last_error),
                tool_count=server.tool_count,
            )
        return reply

    async def search_tools(
        self, caller: Caller, request: pb.SearchToolsRequest
    ) -> pb.SearchToolsResponse:
        _need(caller)
        kit = await self._toolbox.kit(caller.tenant, request.user)
        found = await kit.catalog.search(request.query, request.limit, request.regex, kit.visible)
        return pb.SearchToolsResponse(tools=[views.tool(kit, tool) for tool in found])

    async def describe_tools(
        self, caller: Caller, request: pb.DescribeToolsRequest
    ) -> pb.DescribeToolsResponse:
        _need(caller)
        kit = await self._toolbox.kit(caller.tenant, request.user)
        detail = _DETAILS.get(request.detail, "full")
        return pb.DescribeToolsResponse(
            text=kit.catalog.describe(request.names, detail, kit.visible)
        )

    async def get_prompt(
        self, caller: Caller, request: pb.GetPromptRequest
    ) -> pb.GetPromptResponse:
        _need(caller, "run")
        kit = await self._toolbox.kit(caller.tenant, request.user, parsing.own_tools(request.tools))
        prompt = kit.catalog.prompt(kit.visible)
        reply = pb.GetPromptResponse(instructions=prompt.instructions, direct=prompt.direct)
        for tool in prompt.tools:
            reply.tools.add(
                name=tool.name,
                description=tool.description,
                input_schema_json=json.dumps(tool.input_schema),
                read_only=tool.read_only,
            )
        return reply

    async def open_session(
        self, caller: Caller, request: pb.OpenSessionRequest
    ) -> pb.OpenSessionResponse:
        _need(caller, "run")
        session = self._sessions.open(caller.tenant, check_label("`user`", request.user))
        return pb.OpenSessionResponse(session_id=session.id)

    async def close_session(
        self, caller: Caller, request: pb.CloseSessionRequest
    ) -> pb.CloseSessionResponse:
        _need(caller, "run")
        await self._runs.close_session(
            caller.tenant, check_label("`session_id`", request.session_id)
        )
        return pb.CloseSessionResponse()

    async def save_script(
        self, caller: Caller, request: pb.SaveScriptRequest
    ) -> pb.SaveScriptResponse:
        _need(caller, "run")
        name, description = request.name, request.description
        schema = check_definition(name, description, request.input_schema_json)
        check_script(code := request.code.encode(), self._limits)
        await self._toolbox.save_script(caller.tenant, name, description, schema, code)
        await self._let_replicas_notice()
        return pb.SaveScriptResponse(tool=f"saved.{name}")

    async def delete_script(
        self, caller: Caller, request: pb.DeleteScriptRequest
    ) -> pb.DeleteScriptResponse:
        _need(caller, "run")
        await self._toolbox.delete_script(caller.tenant, request.name.removeprefix("saved."))
        await self._let_replicas_notice()
        return pb.DeleteScriptResponse()

    async def _decide(
        self,
        caller: Caller,
        request: pb.ApproveRequest | pb.DenyRequest,
        state: AskState,
        more: int,
    ) -> list[pb.Approval]:
        _need(caller, "approve")
        ids, run_id = list(request.approval_ids), parsing.run_id(request.run_id)
        decided = await self._approvals.decide(caller, ids, run_id, state, request.reason, more)
        return [self._views.approval(ask) for ask in decided]

    async def _let_replicas_notice(self) -> None:
        """The caller's next request may go to any of them."""
        if not self._membership.alone:
            await asyncio.sleep(3 * NEWS_SECONDS)
