"""How an attempt's end becomes the run's state and message. No I/O happens here."""

from typing import NamedTuple

from sandgate.journal.records import RunLimits
from sandgate.journal.states import RunState
from sandgate.runs.output import head_and_tail
from sandgate_bridge.messages import Ended, Ending

_MOST_ERROR_BYTES = 16 * 1024


class Finish(NamedTuple):
    state: RunState
    error: str = ""


# Not an end at all: the run gives up its sandbox, and is replayed after a decision.
PARKED = Finish(RunState.AWAITING_APPROVAL)
CANCELLED = Finish(RunState.CANCELLED, "The run was cancelled.")
SESSION_ENDED = Finish(RunState.CANCELLED, "The session ended while the run was under way.")
SHUT_DOWN = Finish(RunState.INTERRUPTED, "The service stopped while the script was running.")

_STATES = {
    Ending.FINISHED: RunState.SUCCEEDED,
    Ending.RAISED: RunState.FAILED,
    Ending.USED_WITHHELD: RunState.FAILED,
    Ending.OUT_OF_CPU: RunState.TIMED_OUT,
    Ending.OUT_OF_MEMORY: RunState.OUT_OF_MEMORY,
    Ending.STOPPED: RunState.FAILED,
    Ending.CRASHED: RunState.FAILED,
    Ending.LOST: RunState.INTERRUPTED,
}


def timed_out(limits: RunLimits) -> Finish:
    seconds = limits.timeout_seconds
    return Finish(RunState.TIMED_OUT, f"The script ran past its time limit of {seconds:g} s.")


def explain_divergence(
    original_version: str, replay_version: str, script_error: str = ""
) -> Finish:
    """The versions are those of Python in the first attempt and in the replay."""
    if original_version == replay_version:
        cause = "Its course must depend only on its tool results."
    else:
        before, after = (
            version or "3.13 or older" for version in (original_version, replay_version)
        )
        cause = (
            f"The interpreter changed from Python {before} to Python {after} while the run was "
            "parked, which can change what a script computes. Check which writes it had sent "
            "before you run it again."
        )
    summary = (
        "The script was replayed after a decision and did not repeat its earlier writes, so "
        "nothing more was sent."
    )
    return Finish(RunState.DIVERGED, f"{summary} {cause}\n{script_error}".rstrip())


def finish_of(ended: Ended) -> Finish:
    error = head_and_tail(ended.body, _MOST_ERROR_BYTES).decode(errors="replace")
    return Finish(_STATES[ended.ending], "" if ended.ending is Ending.FINISHED else error)
