"""The client's methods that start a run and follow it."""

from collections import OrderedDict
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Unpack

from sandgate.client.attendant import Attendant
from sandgate.client.connection import Connection, Retries
from sandgate.client.feed import Feed
from sandgate.client.own_tools import Answer, OwnTool, ToolDefinition, definitions
from sandgate.client.replies import Call, Event, Run, Session
from sandgate.client.requests import (
    Credentials,
    RunOptions,
    arguments_json,
    credential_messages,
    execute_request,
    new_request_id,
)
from sandgate.errors import NotFound, SandgateError, Unavailable
from sandgate.v1 import sandgate_pb2 as pb

# Runs that nobody waits for again must not pile up. The oldest can still be given `tools=`.
_MOST_ATTENDED = 10_000


class Running:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._attendants: OrderedDict[str, Attendant] = OrderedDict()

    async def execute(self, code: str, **options: Unpack[RunOptions]) -> Run:
        """Runs a script, and returns when it has ended or needs someone.

        A script that fails is an ordinary reply: see `state` and `error`.
        """
        tools = definitions(options.get("tools") or ())
        reply = await self._connection.call("Execute", execute_request(code, options, tools))
        return await self._attend(reply.run, tools, options.get("credentials"))

    async def stream(self, code: str, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """Like `execute`, with events as they happen. `Started` is first and the `Run` is last."""
        tools = definitions(options.get("tools") or ())
        request = pb.ExecuteStreamRequest(request=execute_request(code, options, tools))
        retries = Retries(self._connection, "ExecuteStream")
        feed = Feed()
        while True:
            try:
                async with aclosing(self._connection.stream("ExecuteStream", request)) as replies:
                    async for reply in replies:
                        if event := feed.news(reply):
                            yield event
                if not reply.HasField("run"):
                    raise Unavailable("the stream ended before the run did")
            except SandgateError as error:
                await retries.pause_or_raise(error)
                continue
            run = await self._attend(reply.run, tools, options.get("credentials"))
            if run == Run(reply.run):  # otherwise it went on, and has more output to fetch
                yield run
                return

    async def call_tool(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        user: str = "",
        request_id: str | None = None,
        credentials: Credentials | None = None,
    ) -> Run:
        """Calls one tool through the gate. `stdout` is the whole result, and `data` parses it."""
        request = pb.CallToolRequest(
            tool=tool,
            arguments_json=arguments_json(arguments),
            request_id=request_id or new_request_id(),
            user=user,
            credentials=credential_messages(credentials),
        )
        reply = await self._connection.call("CallTool", request)
        if reply.run.output_cut:
            reply.run.stdout, reply.run.output_cut = await self.output(reply.run.id), False
        return await self._attend(reply.run, [], credentials)

    async def wait(
        self,
        run_id: str,
        *,
        past_approvals: bool = False,
        tools: Sequence[OwnTool] | None = None,
        credentials: Credentials | None = None,
    ) -> Run:
        """Returns when the run has ended or needs someone.

        `past_approvals` keeps waiting while someone else decides. The client that started the run
        remembers its `tools` and `credentials`; any other client must be given them.
        """
        request = pb.WaitRunRequest(run_id=run_id, past_approvals=past_approvals)
        reply = await self._connection.call("WaitRun", request)
        return await self._attend(reply.run, definitions(tools or ()), credentials, past_approvals)

    async def answer(self, run_id: str, *answers: Answer) -> Run:
        """Answers some of a run's `tool_requests` and `questions`, then waits as `wait` does."""
        request = pb.AnswerRunRequest(run_id=run_id, answers=[one.message() for one in answers])
        return await self._attend((await self._connection.call("AnswerRun", request)).run, [], None)

    async def get(self, run_id: str) -> Run:
        """Returns a run as it is now, with its script."""
        return Run((await self._connection.call("GetRun", pb.GetRunRequest(run_id=run_id))).run)

    async def cancel(self, run_id: str) -> Run:
        """Stops a run and its calls in flight."""
        reply = await self._connection.call("CancelRun", pb.CancelRunRequest(run_id=run_id))
        return await self._attend(reply.run, [], None)

    async def calls(self, run_id: str, *, result_limit: int = 0) -> list[Call]:
        """Lists a run's calls in order. `result_limit` cuts each result to that many characters."""
        request = pb.ListCallsRequest(run_id=run_id, result_limit=result_limit)
        pages = self._connection.pages("ListCalls", request)
        return [Call(call) async for page in pages for call in page.calls]

    async def read_file(self, run_id: str, name: str) -> bytes:
        """Returns one of a run's `files`."""
        request = pb.ReadFileRequest(run_id=run_id, name=name)
        data: bytes = (await self._connection.call("ReadFile", request)).data
        return data

    async def output(self, run_id: str, *, stderr: bool = False) -> str:
        """Returns all that a run printed, also when `output_cut` is set."""
        data = await self.read_file(run_id, "/stderr" if stderr else "/stdout")
        return data.decode(errors="replace")

    async def open_session(self, *, user: str = "") -> Session:
        """Reserves a sandbox in which variables and files last between runs."""
        reply = await self._connection.call("OpenSession", pb.OpenSessionRequest(user=user))
        return Session(reply.session_id, user)

    async def close_session(self, session: Session | str) -> None:
        """Ends a session and cancels its run. One that has already expired is no error."""
        session_id = session if isinstance(session, str) else session.id
        with suppress(NotFound):
            await self._connection.call(
                "CloseSession", pb.CloseSessionRequest(session_id=session_id)
            )

    @asynccontextmanager
    async def session(self, *, user: str = "") -> AsyncGenerator[Session, None]:
        """Opens a session, and closes it at the end of the block."""
        session = await self.open_session(user=user)
        try:
            yield session
        finally:
            await self.close_session(session)

    async def _attend(
        self,
        message: pb.Run,
        tools: list[ToolDefinition],
        credentials: Credentials | None,
        past_approvals: bool = False,
    ) -> Run:
        run = Run(message)
        if not run.ended:
            attendant = Attendant(self._connection)
            if tools or credentials or run.id in self._attendants:
                attendant = self._attendants.setdefault(run.id, attendant)
                attendant.bring(tools, credentials)
                if len(self._attendants) > _MOST_ATTENDED:
                    self._attendants.popitem(last=False)
            run = await attendant.attend(run, past_approvals)
        if run.ended:
            self._attendants.pop(run.id, None)
        return run
