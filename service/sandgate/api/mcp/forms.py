"""What a person is shown when a run needs them, and what their answer means."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp import types

from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

# Nobody approves what they were not shown whole, so a larger call is left to the console.
LONGEST_FORM = 100_000
MOST_CALLS = 50
LONGEST_REASON = 1000
MOST_ALLOWED_NEXT = 10_000


class Form(NamedTuple):
    """Holds either approvals or one server's question."""

    params: types.ElicitRequestFormParams
    approval_ids: tuple[str, ...] = ()
    question_id: str = ""


def next_form(run: pb.Run, may_approve: bool) -> Form | None:
    if run.questions:
        return _question_form(run.questions[0])
    return _approval_form(run.approvals) if may_approve else None


def decision(
    approval_ids: Sequence[str], answer: types.ElicitResult
) -> pb.ApproveRequest | pb.DenyRequest:
    """Only an explicit yes approves: some clients accept a form without showing it."""
    content = answer.content or {}
    reason = content.get("reason")
    reason = visible(reason)[:LONGEST_REASON] if isinstance(reason, str) else ""
    if answer.action != "accept" or content.get("approve") is not True:
        return pb.DenyRequest(approval_ids=approval_ids, reason=reason or "the user declined")
    more = content.get("allow_next")
    more = int(more) if isinstance(more, int | float) and 0 < more <= MOST_ALLOWED_NEXT else 0
    return pb.ApproveRequest(approval_ids=approval_ids, reason=reason, allow_next=more)


def reply_to_question(question_id: str, answer: types.ElicitResult) -> pb.Answer:
    if answer.action != "accept":
        return pb.Answer(id=question_id, text="the user declined", is_error=True)
    return pb.Answer(id=question_id, text=json.dumps(answer.content or {}))


def _question_form(question: pb.Question) -> Form:
    message = f"A question from the tool's server:\n\n{_quoted(question.tool, question.message)}"
    schema = json.loads(question.schema_json, object_hook=_with_visible_labels)
    params = types.ElicitRequestFormParams(message=message, requested_schema=schema)
    return Form(params, question_id=question.id)


def _with_visible_labels(schema: dict[str, Any]) -> dict[str, Any]:
    labels = ("title", "description")
    return schema | {key: visible(schema[key]) for key in labels if type(schema.get(key)) is str}


def _approval_form(approvals: Sequence[pb.Approval]) -> Form | None:
    shown: list[pb.Approval] = []
    blocks: list[str] = []
    room = LONGEST_FORM
    for approval in approvals[:MOST_CALLS]:
        if len(approval.arguments_json) > room:
            continue
        block = _quoted(visible(f"{approval.tool} {approval.arguments_json}"))
        if len(block) <= room:
            room -= len(block)
            shown.append(approval)
            blocks.append(block)
    if not shown:
        return None

    calls = "this call" if len(shown) == 1 else f"these {len(shown)} calls"
    fields: dict[str, Any] = {
        "approve": {"type": "boolean", "title": f"Send {calls}", "default": False},
        "reason": {"type": "string", "title": "Reason, which the script sees if you refuse"},
    }
    if len({approval.tool for approval in shown}) == 1:
        fields["allow_next"] = {
            "type": "integer",
            "title": "Further calls of this tool to allow in this run, whatever their arguments",
            "minimum": 0,
            "maximum": MOST_ALLOWED_NEXT,
        }
    params = types.ElicitRequestFormParams(
        message="\n\n".join([f"Sandgate needs your approval for {calls}:", *blocks]),
        requested_schema={"type": "object", "properties": fields, "required": ["approve"]},
    )
    return Form(params, approval_ids=tuple(approval.id for approval in shown))


def _quoted(*texts: str) -> str:
    """Indented, which sets it apart as plain text and keeps Markdown from being rendered."""
    return "\n".join(f"    {visible(line)}" for text in texts for line in text.split("\n"))
