"""The list of runs, one run, and one call."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp
from starlette.responses import Response

from sandgate.api.console.inbox import cards
from sandgate.api.console.visit import Visit, attachment
from sandgate.errors import InvalidRequest, NotFound
from sandgate.v1 import sandgate_pb2 as pb

RUNS_A_PAGE = 50
CALLS_A_PAGE = 100
TIMELINE_ROOM = 600  # characters of each value in the timeline
CALL_ROOM = 200_000  # and on a call's own page


async def listing(visit: Visit) -> Response:
    request = pb.ListRunsRequest(
        state=pb.RunState.ValueType(_state(visit, pb.RunState.values())),
        user=visit.text("user").strip(),
        caller=visit.text("caller").strip(),
        tool=visit.text("tool").strip(),
        since=_midnight(visit, "since", days_later=0),
        until=_midnight(visit, "until", days_later=1),
        page_size=RUNS_A_PAGE,
        page_token=visit.text("page"),
    )
    listed = await visit.operations.list_runs(visit.caller, request)
    return await visit.render("runs.html", runs=listed.runs, next_page=listed.next_page_token)


async def page(visit: Visit) -> Response:
    run = await visit.run()
    state = pb.CallState.ValueType(_state(visit, pb.CallState.values()))
    timeline = await _calls(visit, visit.number("after"), state)
    unknown = await _calls(visit, 0, pb.CALL_STATE_UNKNOWN)
    return await visit.render(
        "run.html",
        run=run,
        # A page that is refreshing itself keeps its own cards.
        cards=[] if "x-refresh" in visit.request.headers else cards([run]),
        timeline=timeline,
        unknown=unknown,
        room=TIMELINE_ROOM,
        reply_bytes=len(run.text.encode()),
    )


async def call_page(visit: Visit) -> Response:
    call = await _call(visit, CALL_ROOM)
    return await visit.render("call.html", run_id=visit.text("run_id"), call=call, room=CALL_ROOM)


async def download_call(visit: Visit) -> Response:
    call = await _call(visit, room=0)
    name = visit.text("part")
    parts = {"arguments.json": call.arguments_json, "result.txt": call.result}
    if name not in parts:
        raise NotFound(f"A call has only {' and '.join(parts)}.")
    return attachment(f"call-{call.number}-{name}", parts[name].encode())


async def download_file(visit: Visit) -> Response:
    request = pb.ReadFileRequest(run_id=visit.text("run_id"), name=visit.text("name"))
    return attachment(request.name, (await visit.operations.read_file(visit.caller, request)).data)


async def _calls(
    visit: Visit,
    after: int,
    state: pb.CallState.ValueType = pb.CALL_STATE_UNSPECIFIED,
    most: int = CALLS_A_PAGE,
    room: int = TIMELINE_ROOM,
) -> pb.ListCallsResponse:
    request = pb.ListCallsRequest(
        run_id=visit.text("run_id"), after=after, state=state, page_size=most, result_limit=room
    )
    return await visit.operations.list_calls(visit.caller, request)


async def _call(visit: Visit, room: int) -> pb.Call:
    number = visit.number("number")
    calls = (await _calls(visit, max(number - 1, 0), most=1, room=room)).calls
    if not calls or calls[0].number != number:
        raise NotFound(f"This run has no call {number}.")
    return calls[0]


def _state(visit: Visit, states: Sequence[int]) -> int:
    number = visit.number("state")
    if number not in states:
        raise InvalidRequest(f"There is no state {number}.")
    return number


def _midnight(visit: Visit, name: str, days_later: int) -> Timestamp | None:
    """The start of a day in the reader's time, whose offset from UTC the page's script supplies."""
    if not (day := visit.text(name)):
        return None
    moment = Timestamp()
    try:
        start = datetime.strptime(day + (visit.text(f"{name}_zone") or "Z"), "%Y-%m-%d%z")
        moment.FromDatetime(start.astimezone(UTC) + timedelta(days_later))
    except ValueError, OverflowError:
        raise InvalidRequest(f"{day} is not a date such as 2027-01-31.") from None
    return moment
