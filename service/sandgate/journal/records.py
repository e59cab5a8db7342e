"""What the journal holds. Each record is one row, and times are seconds since the epoch."""

import os
import time
from enum import StrEnum, auto
from typing import Any

from msgspec import Struct

from sandgate.journal.states import AskState, CallState, RunState
from sandgate_bridge.messages import Outcome


def id_at(moment: float) -> str:
    """Sorts before every id made from that moment on, and after every earlier one."""
    return f"{int(moment * 1e6):013x}"


def new_id() -> str:
    return id_at(time.time()) + os.urandom(6).hex()


class RunLimits(Struct, frozen=True):
    timeout_seconds: float
    cpu_seconds: float
    memory_mb: int
    calls: int
    output_kb: int


class OwnTool(Struct, frozen=True):
    """A tool that the caller brought, and answers."""

    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool


class Spec(Struct, frozen=True, omit_defaults=True):
    """What is needed, beside the script and its files, to run it again the same way."""

    limits: RunLimits
    seed: str
    tools: list[OwnTool] = []
    # The tool of a direct call, whose arguments take the place of the script.
    direct: str = ""
    # The servers for which the request brought credentials. Those are never stored.
    credentials: list[str] = []
    # Clock readings inherited from the run that this one retries.
    clock: list[int] = []
    # A digest of the rest of the request, by which a reused `request_id` is told from a repeat.
    extras: str = ""
    # Only a process of the same realm has the servers that this run means, and may resume it.
    realm: str = ""
    # The minor version of the interpreter that ran the script first. Release 0.1.0 stored none.
    python_version: str = ""


class Plan(StrEnum):
    """How far a preview has come."""

    NONE = auto()
    COLLECTING = auto()
    WHOLE = auto()
    PARTIAL = auto()


class RunRecord(Struct, kw_only=True):
    id: str
    tenant: str
    caller: str
    user: str
    request_id: str | None
    session_id: str
    retry_of: str
    created_at: float
    state: RunState = RunState.RUNNING
    # The replica that holds it: None once it is parked or ended, ANYONE when it needs a look.
    owner: str | None = None
    # The run can go on as soon as fewer asks than this are pending.
    waiting_on: int = 0
    cancel_requested: bool = False
    plan: Plan = Plan.NONE
    session_lost: bool = False
    output_cut: bool = False
    call_count: int = 0
    result_bytes: int = 0
    # Roughly what the run takes up in the journal, with its calls and asks but not its files.
    size: int = 0
    ended_at: float | None = None
    spec: Spec
    error: str = ""
    stdout: bytes = b""
    stderr: bytes = b""
    code: bytes = b""


ANYONE = "*"
GIVEN_UP = -1


class CallRecord(Struct, kw_only=True):
    run_id: str
    number: int
    tool: str
    # A digest of tool and arguments. With `occurrence`, it finds the call again on replay.
    key: str
    occurrence: int
    write: bool
    started_at: float
    state: CallState = CallState.PENDING
    decision: str = ""
    decided_by: str = ""
    # Its place in the order in which the script was answered. Zero if it never was, or GIVEN_UP.
    turn: int = 0
    # A write that a preview withheld.
    planned: bool = False
    # A replay makes this call afresh, as a new record.
    stale: bool = False
    # It used up one of the calls that an approver allowed in advance.
    granted: bool = False
    skipped: bool = False
    ended_at: float | None = None
    outcome: Outcome | None = None
    extra: int = 0
    # The script's clock readings since the previous record.
    clock: list[int] = []
    arguments: str
    body: bytes = b""


class AskKind(StrEnum):
    APPROVAL = auto()
    TOOL_RESULT = auto()
    QUESTION = auto()


class Ask(Struct, kw_only=True):
    """Something that a run needs from outside. Any replica can take the answer, once."""

    id: str
    run_id: str
    call: int
    tenant: str
    caller: str
    user: str
    kind: AskKind
    tool: str
    created_at: float
    expires_at: float
    state: AskState = AskState.PENDING
    planned: bool = False
    oldest_read_at: float | None = None
    decided_by: str = ""
    decided_at: float | None = None
    allow_next: int = 0
    # What the tool was said to do when the script called it.
    description: str = ""
    # The rule that asks for approval, or a server's question.
    message: str = ""
    # The call's arguments, or the schema of the answer to a question.
    subject: str = ""
    # The approver's reason, or the caller's answer.
    answer: bytes = b""


class FileRecord(Struct):
    run_id: str
    output: bool
    name: str
    media_type: str
    size: int
    data: bytes


class SavedScript(Struct):
    tenant: str
    name: str
    saved_at: float
    description: str
    input_schema: str
    code: bytes
