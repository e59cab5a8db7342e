"""What can be done with runs, wherever they are: live here, on another replica, or parked."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from sandgate.config.root import Config
from sandgate.errors import Busy, Conflict, Forbidden, InvalidRequest, NotFound, Unavailable
from sandgate.identity import Caller
from sandgate.journal import asks, ownership, queries
from sandgate.journal.database import Database
from sandgate.journal.queries import Report
from sandgate.journal.records import AskKind, FileRecord
from sandgate.journal.states import RunState
from sandgate.journal.writer import Disowned
from sandgate.runs import endings
from sandgate.runs.attempt import Credentials
from sandgate.runs.follower import Follower, News
from sandgate.runs.live import LiveRuns
from sandgate.runs.output import PLAIN_TEXT, STREAMS
from sandgate.runs.repeats import Repeats
from sandgate.runs.request import RunRequest, check_credentials, new_record, parse_object
from sandgate.runs.run import Run
from sandgate.runs.sessions import Sessions
from sandgate.runs.toolbox import Toolbox

# The states that a wait sits out.
UNTIL_NEEDED = frozenset({RunState.RUNNING})
PAST_APPROVALS = UNTIL_NEEDED | {RunState.AWAITING_APPROVAL}
UNTIL_ENDED = PAST_APPROVALS | {RunState.AWAITING_TOOL_RESULTS}


class Runs:
    def __init__(
        self,
        config: Config,
        database: Database,
        toolbox: Toolbox,
        live: LiveRuns,
        sessions: Sessions,
    ) -> None:
        self._limits = config.limits
        self._database = database
        self._toolbox = toolbox
        self._live = live
        self._sessions = sessions
        self._repeats = Repeats(database)

    async def execute(self, caller: Caller, request: RunRequest) -> Report:
        run_id = await self._start(caller, request)
        try:
            return await self._wait(caller.tenant, run_id, UNTIL_NEEDED)
        except NotFound:  # it was never stored, since its request had been made before
            run_id = await self._repeats.run_id(caller.tenant, request) or run_id
            return await self.wait(caller, run_id)

    async def start(self, caller: Caller, request: RunRequest) -> str:
        """Returns the id of the stored run."""
        if run_id := await self._repeats.run_id(caller.tenant, request):
            await self._live.attend(run_id)
            return run_id
        run_id = await self._start(caller, request)
        try:
            return (await self.get(caller.tenant, run_id)).run.id
        except NotFound:
            return await self._repeats.run_id(caller.tenant, request) or run_id

    async def store(self, tenant: str, run_id: str) -> None:
        """Brings the journal up to date with a run that is live here."""
        if run := self._held(tenant, run_id):
            with suppress(Disowned):
                await run.store()

    async def get(self, tenant: str, run_id: str) -> Report:
        return await self._wait(tenant, run_id, frozenset())

    async def wait(
        self,
        caller: Caller,
        run_id: str,
        sit_out: frozenset[RunState] = UNTIL_NEEDED,
        credentials: Credentials | None = None,
    ) -> Report:
        if credentials:
            record = (await self.get(caller.tenant, run_id)).run
            if "run" not in caller.roles or record.caller != caller.name:
                raise Forbidden("only the caller that started a run may bring its credentials")
            check_credentials(credentials, self._toolbox.servers)
            if missing := set(record.spec.credentials) - set(credentials):
                raise InvalidRequest(f"the run also needs credentials for {min(missing)}")
        if self._held(caller.tenant, run_id):
            await self._live.attend(run_id)  # another replica may just have taken a decision
        return await self._wait(caller.tenant, run_id, sit_out, credentials or None)

    async def cancel(self, tenant: str, run_id: str) -> Report:
        if run := self._held(tenant, run_id):
            run.stop(endings.CANCELLED)
        await self._database.write(ownership.request_cancel, tenant, run_id)
        await self.get(tenant, run_id)
        if resuming := self._live.resuming.get(run_id):
            resuming.cancel()
        return await self._wait(tenant, run_id, UNTIL_ENDED)

    async def answer(self, caller: Caller, run_id: str, replies: Sequence[asks.Reply]) -> Report:
        report = await self.get(caller.tenant, run_id)
        questions = {ask.id for ask in report.pending if ask.kind is AskKind.QUESTION}
        for reply in replies:
            if len(reply.text) > (most := self._limits.result_mb) << 20:
                raise InvalidRequest(f"a tool result is larger than the limit of {most} MiB")
            if reply.ask_id in questions and not reply.is_error:
                parse_object("the answer to a question", reply.text or b"null")
        await self._database.write(asks.reply, caller.tenant, run_id, caller.name, replies)
        return await self.wait(caller, run_id)

    async def read_file(self, tenant: str, run_id: str, name: str) -> FileRecord:
        run = (await self.get(tenant, run_id)).run
        descriptor = next((at for at in STREAMS if STREAMS[at] == name), None)
        if descriptor and not run.output_cut:
            data = run.stdout if descriptor == 1 else run.stderr
            return FileRecord(run_id, True, name, PLAIN_TEXT, len(data), data)
        if descriptor and (live := self._held(tenant, run_id)) and not live.over:
            return live.capture.whole_stream(descriptor)
        if file := await self._database.read(queries.output_file, run_id, name):
            return file
        if descriptor:
            raise Conflict("only the cut output is stored, until a run pauses or its script ends")
        raise NotFound(f"run {run_id!r} has no file {name[:200]!r}")

    async def close_session(self, tenant: str, session_id: str) -> None:
        self._sessions.close(await self._sessions.find(session_id, tenant, None))
        for run in list(self._live.runs.values()):
            if run.record.session_id == session_id:
                run.stop(endings.SESSION_ENDED)

    async def follow(
        self,
        tenant: str,
        run_id: str,
        sit_out: frozenset[RunState] = UNTIL_NEEDED,
        credentials: Credentials | None = None,
        events: bool = True,
    ) -> AsyncIterator[News]:
        """Yields what happens, and last the report. All of it is stored by then."""
        follower, pause = Follower(events), 0.01
        while True:
            if run := self._held(tenant, run_id):
                with suppress(Disowned):
                    async for news in follower.follow(run, sit_out):
                        yield news
                        if isinstance(news, Report):
                            return
            report = await self._database.read(queries.report, tenant, run_id)
            stuck = report.needs_credentials and not credentials
            if sit_out and report.due and not stuck:
                if report.run.owner is None and report.run.spec.realm not in ("", self._live.realm):
                    raise Conflict("the run goes on only in the `sandgate` command that began it")
                await self._live.attend(run_id, credentials)
            elif stuck or report.state not in sit_out:
                break
            if self._live.draining and not self._held(tenant, run_id):
                raise Unavailable("this replica is shutting down")
            if resuming := self._live.resuming.get(run_id):
                await asyncio.wait([resuming], timeout=1)
            if not self._held(tenant, run_id):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, 0.25)
        if events:
            output = {1: report.run.stdout, 2: report.run.stderr}
            with suppress(Conflict):
                for at, name in STREAMS.items():
                    output[at] = (await self.read_file(tenant, run_id, name)).data
            for news in follower.take(output):
                yield news
        yield report

    async def _wait(
        self,
        tenant: str,
        run_id: str,
        sit_out: frozenset[RunState],
        credentials: Credentials | None = None,
    ) -> Report:
        news = [each async for each in self.follow(tenant, run_id, sit_out, credentials, False)]
        assert isinstance(news[-1], Report)
        return news[-1]

    def _held(self, tenant: str, run_id: str) -> Run | None:
        run = self._live.runs.get(run_id)
        return run if run and run.record.tenant == tenant else None

    async def _start(self, caller: Caller, request: RunRequest) -> str:
        record = new_record(caller, request, self._limits, self._live.realm)
        check_credentials(request.credentials, self._toolbox.servers)
        try:
            session = None
            if request.session_id:
                session = await self._sessions.find(request.session_id, caller.tenant, request.user)
                if session.taken and (run_id := await self._repeats.run_id(caller.tenant, request)):
                    return run_id
            await self._live.start(record, request, session)
        except Busy, Conflict, NotFound:
            if run_id := await self._repeats.run_id(caller.tenant, request):
                return run_id
            raise
        return record.id
