"""What the host and a sandbox say to each other during a run.

Each message travels as one frame: its last field, `body`, as raw bytes, and the others as JSON.
"""

from enum import StrEnum
from typing import NamedTuple


class Job(NamedTuple):
    """Host to sandbox: run the script whose UTF-8 source is `body`."""

    # Bare names that the source mentions, each with the wire names that it may stand for.
    names: dict[str, list[str]]
    # For `tools.MODULE`: the wire name behind each function. Only what the source mentions.
    modules: dict[str, dict[str, str]]
    # Seeds `random`, numpy and `uuid4`, so that a replay repeats them.
    seed: str
    # Keep the process, its variables and its files for the next job.
    session: bool
    cpu_seconds: float
    memory_mb: int
    # Clock readings to repeat, as the `clock` of earlier `Call`s joined in order.
    clock: list[int]
    body: bytes


class File(NamedTuple):
    """Either way: an input file before its `Job`, or an output file before `Ended`."""

    name: str
    body: bytes


class Output(NamedTuple):
    """Sandbox to host: bytes written to descriptor 1 or 2."""

    descriptor: int
    body: bytes


class Call(NamedTuple):
    """Sandbox to host: call a tool with the JSON object in `body`."""

    id: int
    tool: str
    # The arguments were keywords, so `from_` may stand for "from".
    keywords: bool
    # Clock readings taken since the previous call, other than those that `Job.clock` supplied.
    clock: list[int]
    body: bytes


class Abandon(NamedTuple):
    """Sandbox to host: the script no longer waits for this call."""

    id: int
    body: bytes = b""


class Waiting(NamedTuple):
    """Sandbox to host: the script has calls outstanding and nothing else to do right now."""

    # How many answers it has taken in this job, which tells the host whether this is still true.
    answers: int
    # A timer or a thread may wake it without an answer.
    restless: bool
    body: bytes = b""


class Outcome(StrEnum):
    """What the script makes of an `Answer`."""

    RESULT = "result"
    ERROR = "error"  # raises ToolError
    DENIED = "denied"  # raises ToolDenied
    TIMEOUT = "timeout"  # raises ToolTimeout
    UNKNOWN = "unknown"  # raises ToolOutcomeUnknown
    WITHHELD = "withheld"  # a preview's stand-in: any use of it ends the script
    SCRIPT = "script"  # a saved script's source, to be run in place of the call


class Answer(NamedTuple):
    """Host to sandbox: how a call ended.

    `body` is the result's or the error's UTF-8 text, followed by `extra` bytes of a JSON object.
    That object holds "data" if the structured content is not simply the text parsed, and "content"
    if the MCP blocks are not simply that text. For a saved script it holds "names" and "modules"
    as in `Job`, and the "arguments".
    """

    id: int
    outcome: Outcome
    extra: int
    body: bytes


class Ending(StrEnum):
    """Why a script stopped."""

    FINISHED = "finished"
    RAISED = "raised"  # an exception, or a non-zero exit
    USED_WITHHELD = "used_withheld"
    OUT_OF_CPU = "out_of_cpu"
    OUT_OF_MEMORY = "out_of_memory"
    STOPPED = "stopped"  # because the host said so
    CRASHED = "crashed"  # a signal, a broken protocol or another limit: the script's own doing
    LOST = "lost"  # the sandbox went away, through no fault of the script's


class Ended(NamedTuple):
    """Sandbox to host: the last message of a job. `body` is the traceback or the cause."""

    ending: Ending
    # The undefined name behind a NameError, for which the host may know a tool.
    missing_name: str = ""
    # The process is still there, with its variables, for the session's next job.
    session_kept: bool = False
    body: bytes = b""


# The rest pass between the host and the relay. The script process never sees or sends them.


class Begin(NamedTuple):
    """Host to relay: the files and the job that follow are to run under these limits."""

    cpu_seconds: float
    memory_mb: int
    session: bool
    # The source mentions a preloaded library, so a process that has them saves it the import.
    wants_libraries: bool
    body: bytes = b""


class Stop(NamedTuple):
    """Host to relay: kill the script process, whether it runs a job or keeps a session."""

    body: bytes = b""


class Ready(NamedTuple):
    """Relay to host: nothing is left of any earlier run, and a new process waits.

    `body` is the interpreter's minor version, such as "3.14".
    """

    body: bytes = b""


class Heartbeat(NamedTuple):
    """Host to relay, which sends it back. Each side gives up on a peer that stays silent."""

    body: bytes = b""
