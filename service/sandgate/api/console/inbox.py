"""Pending approvals, and decisions on them.

A card is the calls of one run that were pending when it was drawn. It never gains a call: later
ones come as a card of their own, and a decision names the ids on the card, never the run.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from starlette.responses import JSONResponse, Response

from sandgate.api.console.arguments import Table, tabulate
from sandgate.api.console.rendering import count, redirect, render_text
from sandgate.api.console.visit import Visit, attachment
from sandgate.errors import InvalidRequest, NotFound
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

MOST_RUNS = 20


class Card(NamedTuple):
    run: pb.Run
    approvals: list[pb.Approval]

    @property
    def tables(self) -> list[Table]:
        return tabulate(self.approvals)


def cards(runs: Iterable[pb.Run], shown: Collection[str] = ()) -> list[Card]:
    drawn = (Card(run, [call for call in run.approvals if call.id not in shown]) for run in runs)
    return [card for card in drawn if card.approvals]


async def page(visit: Visit) -> Response:
    if visit.caller.roles == {"run"}:
        return redirect(visit.request, "try")
    waiting, more = await _waiting(visit, [])
    return await visit.render("inbox.html", cards=cards(waiting), more=more)


async def changes(visit: Visit) -> Response:
    """Tells a page which of its calls are no longer pending, and draws those that it lacks."""
    shown = set(visit.text("shown").split())
    if visit.text("run_id"):
        waiting, more = [await visit.run()], False
    else:
        waiting, more = await _waiting(visit, visit.text("runs").split())
    gone = shown.difference(call.id for run in waiting for call in run.approvals)
    html = await render_text(visit.request, "cards.html", cards=cards(waiting, shown))
    return JSONResponse({"gone": list(gone), "cards": html, "more": more})


async def decide(visit: Visit) -> Response:
    ids = [str(value) for value in visit.form.getlist("id")]
    if not ids:
        raise InvalidRequest("Tick at least one call.")
    reason = visit.text("reason").strip()
    reply: pb.ApproveResponse | pb.DenyResponse
    match visit.text("decision"):
        case "approve":
            allow_next = visit.number("allow_next")
            approval = pb.ApproveRequest(approval_ids=ids, reason=reason, allow_next=allow_next)
            reply = await visit.operations.approve(visit.caller, approval)
            wanted = pb.APPROVAL_STATE_APPROVED
        case "deny":
            denial = pb.DenyRequest(approval_ids=ids, reason=reason)
            reply = await visit.operations.deny(visit.caller, denial)
            wanted = pb.APPROVAL_STATE_DENIED
        case _:
            raise InvalidRequest("The decision must be approve or deny.")
    # Someone else, or the clock, may have been first: report what holds, not what was asked.
    outcomes = Counter(_outcome(call, visit.caller.name) for call in reply.approvals)
    message = " ".join(f"{count(number, 'call')} {what}." for what, number in outcomes.items())
    as_asked = all(call.state == wanted for call in reply.approvals)
    tone = "warn" if not as_asked else "good" if wanted == pb.APPROVAL_STATE_APPROVED else "plain"
    return JSONResponse({"message": visible(message), "tone": tone})


async def download(visit: Visit) -> Response:
    """The whole of a run's pending calls, for values too long to show."""
    run = await visit.run()
    text = "".join(f"{call.tool}\n{call.arguments_json}\n\n" for call in run.approvals)
    return attachment(f"{run.id}-pending.txt", visible(text, keep_newlines=True).encode())


async def _waiting(visit: Visit, on_page: list[str]) -> tuple[list[pb.Run], bool]:
    """The runs on the page and then those that have waited longest, and whether there are more."""
    ids = dict.fromkeys(on_page)
    request = pb.ListApprovalsRequest()
    # One large plan fills many pages, and must not hide the runs behind it.
    while len(ids) <= MOST_RUNS:
        listed = await visit.operations.list_approvals(visit.caller, request)
        ids |= dict.fromkeys(call.run_id for call in listed.approvals)
        if not listed.next_page_token:
            break
        request.page_token = listed.next_page_token
    runs = []
    for run_id in list(ids)[:MOST_RUNS]:
        with suppress(NotFound):  # Retention took it while the page slept.
            runs.append(await visit.run(run_id))
    return runs, len(ids) > MOST_RUNS


def _outcome(call: pb.Approval, person: str) -> str:
    if call.state == pb.APPROVAL_STATE_EXPIRED:
        return "had already expired"
    if call.state == pb.APPROVAL_STATE_VOID:
        return "had already been withdrawn"
    verb = "approved" if call.state == pb.APPROVAL_STATE_APPROVED else "denied"
    return verb if call.decided_by == person else f"had already been {verb} by {call.decided_by}"
