"""The fields of the API's requests, as the values that the service works with."""

import re
from collections.abc import Iterable, Mapping

from google.protobuf.timestamp_pb2 import Timestamp

from sandgate.api.views import RUN_STATES
from sandgate.errors import InvalidRequest
from sandgate.journal.audit import RunFilter
from sandgate.journal.records import OwnTool, RunLimits
from sandgate.runs.attempt import Credentials
from sandgate.runs.request import (
    RunRequest,
    check_definition,
    check_label,
)
from sandgate.v1 import sandgate_pb2 as pb

_MOST_IN_A_PAGE = 1000


def run_id(value: str) -> str:
    return check_label("the run's id", value)


def page_size(asked: int, default: int = _MOST_IN_A_PAGE) -> int:
    return min(asked or default, _MOST_IN_A_PAGE)


def state[State](states: Mapping[State, int], number: int) -> State | None:
    found = next((state for state in states if states[state] == number), None)
    if number and found is None:
        raise InvalidRequest(f"there is no state number {number}")
    return found


def seconds(name: str, moment: Timestamp) -> float:
    try:
        return moment.ToMicroseconds() / 1e6
    except ValueError as error:
        raise InvalidRequest(f"`{name}`: {error}") from None


def credentials(given: Iterable[pb.Credential]) -> Credentials:
    return {credential.server: dict(credential.headers) for credential in given}


def own_tools(given: Iterable[pb.ToolDefinition]) -> list[OwnTool]:
    return [
        OwnTool(
            tool.name,
            tool.description,
            check_definition(tool.name, tool.description, tool.input_schema_json),
            tool.read_only,
        )
        for tool in given
    ]


def run_request(request: pb.ExecuteRequest) -> RunRequest:
    limits = request.limits
    return RunRequest(
        code=request.code.encode(),
        request_id=request.request_id,
        user=request.user,
        limits=RunLimits(*(getattr(limits, name) for name in RunLimits.__struct_fields__)),
        session_id=request.session_id,
        tools=own_tools(request.tools),
        files=dict(request.files),
        preview=request.preview,
        retry_of=request.retry_of,
        credentials=credentials(request.credentials),
    )


def page_of_runs(request: pb.ListRunsRequest) -> tuple[RunFilter, str, int]:
    """Which runs, below which id, and how many."""
    since, until = (
        seconds(name, getattr(request, name)) if request.HasField(name) else None
        for name in ("since", "until")
    )
    wanted = state(RUN_STATES, request.state), request.user, request.caller, request.tool
    if not re.fullmatch(r"[0-9a-f]*", check_label("`page_token`", request.page_token)):
        raise InvalidRequest("`page_token` is not one that ListRuns or ListRecords returned")
    return RunFilter(*wanted, since, until), request.page_token, page_size(request.page_size, 100)
