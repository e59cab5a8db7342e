"""What the service says, as Python values. sandgate.proto explains each field."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

from sandgate.errors import Conflict

T = TypeVar("T")

RunState = Literal[
    "running",
    "awaiting_approval",
    "awaiting_tool_results",
    "succeeded",
    "failed",
    "timed_out",
    "out_of_memory",
    "cancelled",
    "interrupted",
    "diverged",
]
CallState = Literal["pending", "sending", "succeeded", "failed", "denied", "not_sent", "unknown"]
ApprovalState = Literal["pending", "approved", "denied", "expired", "void"]


class Reply:
    """A view of a protobuf message. A field is converted when it is first read.

    An enum becomes its lower-case name, a timestamp an aware `datetime`, and `NAME_json` is also
    offered parsed as `NAME`.
    """

    _views: ClassVar[dict[str, type["Reply"]]] = {}

    def __init_subclass__(cls) -> None:
        Reply._views[cls.__name__] = cls

    def __init__(self, message: Any) -> None:
        self._message = message

    def as_dict(self) -> dict[str, Any]:
        """Every field, in values that `json.dumps` accepts."""
        readers = _readers(self._message.DESCRIPTOR)
        return {name: _plain(read(self._message)) for name, read in readers.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reply) and bool(self._message == other._message)

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in _readers(self._message.DESCRIPTOR))
        return f"{type(self).__name__}({', '.join(f'{n}={v!r}' for n, v in values if v)})"

    def _read(self, name: str) -> object:
        readers = _readers(self._message.DESCRIPTOR)
        if name in readers:
            return readers[name](self._message)
        if name in self._message.DESCRIPTOR.fields_by_name:
            return getattr(self._message, name)
        raise AttributeError(f"{type(self).__name__} has no field {name!r}")

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt field

        def __getattr__(self, name: str) -> object:
            if name.startswith("_"):
                raise AttributeError(name)
            value = self.__dict__[name] = self._read(name)
            return value


@cache
def _readers(descriptor: Any) -> dict[str, Callable[[Any], object]]:
    return {field.name.removesuffix("_json"): _reader(field) for field in descriptor.fields}


def _reader(field: Any) -> Callable[[Any], object]:
    name, raw = field.name, attrgetter(field.name)
    if name.endswith("_json"):
        return lambda message: json.loads(raw(message) or "{}")
    if field.enum_type:
        words = {v.number: v.name.partition("_STATE_")[2].lower() for v in field.enum_type.values}
        return lambda message: words[raw(message)]
    if field.is_repeated:
        view = Reply._views[field.message_type.name] if field.message_type else str
        return lambda message: list(map(view, raw(message)))
    if field.message_type:
        return lambda message: raw(message).ToDatetime(UTC) if message.HasField(name) else None
    return raw


def _plain(value: object) -> object:
    if type(value) is list:
        return [item.as_dict() if isinstance(item, Reply) else item for item in value]
    return value.isoformat() if type(value) is datetime else value


class Call(Reply):
    """One tool call, as the journal holds it."""

    number: int
    tool: str
    arguments: dict[str, Any]
    arguments_json: str
    state: CallState
    result: str
    write: bool
    decision: str
    decided_by: str
    skipped: bool
    started_at: datetime | None
    ended_at: datetime | None
    result_size: int
    result_cut: bool


class Approval(Reply):
    """A call that needs a person's decision."""

    id: str
    run_id: str
    tool: str
    arguments: dict[str, Any]
    arguments_json: str
    state: ApprovalState
    rule: str
    caller: str
    user: str
    created_at: datetime
    expires_at: datetime
    oldest_read_at: datetime | None
    decided_by: str
    reason: str
    description: str
    planned: bool


class ToolRequest(Reply):
    """A call to one of the caller's own tools."""

    id: str
    name: str
    arguments: dict[str, Any]
    arguments_json: str


class Question(Reply):
    """An MCP server's question to the user."""

    id: str
    tool: str
    message: str
    schema: dict[str, Any]
    schema_json: str


class FileInfo(Reply):
    """A file that a run wrote. `read_file` returns its bytes."""

    name: str
    media_type: str
    size: int


class Run(Reply):
    """One script, or one direct call, as it was when the service replied."""

    id: str
    state: RunState
    stdout: str
    stderr: str
    error: str
    text: str
    approvals: list[Approval]
    tool_requests: list[ToolRequest]
    questions: list[Question]
    files: list[FileInfo]
    output_cut: bool
    plan_partial: bool
    skipped: list[Call]
    needs_credentials: list[str]
    session_lost: bool
    caller: str
    user: str
    request_id: str
    session_id: str
    retry_of: str
    code: str
    call_count: int
    result_bytes: int
    created_at: datetime
    ended_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.state not in ("running", "awaiting_approval", "awaiting_tool_results")

    @property
    def data(self) -> Any:
        """`stdout` parsed as JSON: a direct call's result, or what a script dumped."""
        if self.state != "succeeded":
            raise Conflict(f"the run has no data, as its state is {self.state}. {self.error}")
        if self.output_cut:
            raise Conflict("the output was cut: parse client.output(run.id), which is all of it")
        return json.loads(self.stdout)


class Tool(Reply):
    """A tool in the catalog."""

    tool: str
    stub: str
    read_only: bool
    action: Literal["allow", "ask", "deny"]
    rule: str
    description: str


class Server(Reply):
    """The state of the connection to an MCP server."""

    name: str
    state: Literal["connecting", "ready", "down"]
    last_error: str
    tool_count: int


class Progress(Reply):
    """A server's report on a call in flight."""

    call_number: int
    progress: float
    total: float
    message: str


class Started(NamedTuple):
    """The first event of a stream."""

    run_id: str


class Output(NamedTuple):
    """Text that the script has just printed."""

    stream: Literal["stdout", "stderr"]
    text: str


Event = Started | Output | Call | Progress | Run


class Session(NamedTuple):
    """A sandbox in which variables and files last between runs."""

    id: str
    user: str = ""


class Page(list[T]):
    """Part of a listing. Pass `next_page_token` back for more; it is empty on the last page."""

    next_page_token: str = ""
