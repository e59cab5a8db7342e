"""The journal's records as the API's messages, with secrets masked."""

from google.protobuf.timestamp_pb2 import Timestamp

from sandgate.api.masking import Masker
from sandgate.journal.audit import Record
from sandgate.journal.queries import Report
from sandgate.journal.records import Ask, AskKind, CallRecord, Plan, RunRecord
from sandgate.journal.states import AskState, CallState, RunState
from sandgate.runs.render import render
from sandgate.runs.toolbox import Kit
from sandgate.tools.tool import Tool
from sandgate.v1 import sandgate_pb2 as pb

RUN_STATES = {state: getattr(pb, f"RUN_STATE_{state.name}") for state in RunState}
CALL_STATES = {state: getattr(pb, f"CALL_STATE_{state.name}") for state in CallState}
_ASK_STATES = {state: getattr(pb, f"APPROVAL_STATE_{state.name}") for state in AskState}


def _moment(seconds: float | None) -> Timestamp | None:
    if seconds is None:
        return None
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e6) * 1000)


def tool(kit: Kit, tool: Tool) -> pb.Tool:
    verdict = kit.standing(tool)
    return pb.Tool(
        tool=tool.wire_name,
        stub=kit.catalog.signature(tool),
        read_only=tool.read_only,
        action=verdict.action,
        rule=verdict.rule,
        description=tool.description,
    )


class Views:
    def __init__(self, masker: Masker) -> None:
        self.mask = masker.json
        self._mask_secrets = masker.text

    def summary(self, run: RunRecord) -> pb.Run:
        return pb.Run(
            id=run.id,
            state=RUN_STATES[run.state],
            output_cut=run.output_cut,
            plan_partial=run.plan is Plan.PARTIAL,
            session_lost=run.session_lost,
            caller=run.caller,
            user=run.user,
            request_id=run.request_id or "",
            session_id=run.session_id,
            retry_of=run.retry_of,
            call_count=run.call_count,
            result_bytes=run.result_bytes,
            created_at=_moment(run.created_at),
            ended_at=_moment(run.ended_at),
        )

    def run(self, report: Report) -> pb.Run:
        record, run = report.run, self.summary(report.run)
        run.state = RUN_STATES[report.state]
        run.stdout = self.mask(record.stdout.decode(errors="replace"))
        run.stderr = self.mask(record.stderr.decode(errors="replace"))
        run.error = self.mask(record.error)
        run.text = render(report, self.mask)
        run.needs_credentials.extend(report.needs_credentials)
        run.skipped.extend(
            self.call(call, with_result=False) for call in report.writes if call.skipped
        )
        for file in report.files:
            if not file.name.startswith("/"):
                run.files.add(name=file.name, media_type=file.media_type, size=file.size)
        for ask in report.pending:
            if ask.kind is AskKind.APPROVAL:
                run.approvals.append(self.approval(ask))
            elif ask.kind is AskKind.QUESTION:
                message = self.mask(ask.message)
                run.questions.add(
                    id=ask.id, tool=ask.tool, message=message, schema_json=ask.subject
                )
            else:  # not masked: the caller is about to act on these
                name = ask.tool.partition(".")[2]
                run.tool_requests.add(id=ask.id, name=name, arguments_json=ask.subject)
        return run

    def run_with_script(self, report: Report) -> pb.Run:
        run = self.run(report)
        if not report.run.spec.direct:
            # Not named fields: a comment could open one, and hide the rest from an approver.
            run.code = self._mask_secrets(report.run.code.decode())
        return run

    def record(self, record: Record) -> pb.Record:
        return pb.Record(
            run=self.run_with_script(record.report),
            calls=map(self.call, record.calls or ()),
            calls_left_out=record.calls is None,
        )

    def call(self, call: CallRecord, with_result: bool = True, limit: int = 0) -> pb.Call:
        size = len(call.body) - call.extra
        result = self.mask(call.body[:size].decode(errors="replace")) if with_result else ""
        return pb.Call(
            number=call.number,
            tool=call.tool,
            arguments_json=self.mask(call.arguments),
            state=CALL_STATES[call.state],
            result=result[: limit or None],
            write=call.write,
            decision=call.decision,
            decided_by=call.decided_by,
            skipped=call.skipped,
            started_at=_moment(call.started_at),
            ended_at=_moment(call.ended_at),
            result_size=size,
            result_cut=0 < limit < len(result),
        )

    def approval(self, ask: Ask) -> pb.Approval:
        return pb.Approval(
            id=ask.id,
            run_id=ask.run_id,
            tool=ask.tool,
            arguments_json=self.mask(ask.subject),
            state=_ASK_STATES[ask.state],
            rule=ask.message,
            caller=ask.caller,
            user=ask.user,
            created_at=_moment(ask.created_at),
            expires_at=_moment(ask.expires_at),
            oldest_read_at=_moment(ask.oldest_read_at),
            decided_by=ask.decided_by,
            reason=ask.answer.decode(),
            description=ask.description,
            planned=ask.planned,
        )
