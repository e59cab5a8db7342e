"""The states of a run, a call and an ask, and the steps between them. No I/O happens here."""

from enum import StrEnum, auto


class RunState(StrEnum):
    RUNNING = auto()
    AWAITING_APPROVAL = auto()
    AWAITING_TOOL_RESULTS = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    OUT_OF_MEMORY = auto()
    CANCELLED = auto()
    INTERRUPTED = auto()
    DIVERGED = auto()


class CallState(StrEnum):
    PENDING = auto()
    SENDING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    DENIED = auto()
    NOT_SENT = auto()
    UNKNOWN = auto()


class AskState(StrEnum):
    """Only a pending ask changes, and only once. The database enforces that."""

    PENDING = auto()
    APPROVED = auto()  # or, for a tool request or a question, answered
    DENIED = auto()
    EXPIRED = auto()
    VOID = auto()


# A state that is not a key is final.
_STEPS: dict[type[StrEnum], dict[StrEnum, set[StrEnum]]] = {
    RunState: {
        RunState.RUNNING: set(RunState),
        RunState.AWAITING_APPROVAL: set(RunState),
        RunState.AWAITING_TOOL_RESULTS: set(RunState),
    },
    CallState: {
        # A call succeeds without being sent when the run that is being retried had finished it.
        CallState.PENDING: {
            CallState.SENDING,
            CallState.DENIED,
            CallState.NOT_SENT,
            CallState.SUCCEEDED,
        },
        # Nothing leads back to PENDING, so nothing is sent twice.
        CallState.SENDING: {
            CallState.SUCCEEDED,
            CallState.FAILED,
            CallState.UNKNOWN,
            CallState.NOT_SENT,
        },
    },
}


def is_final(state: RunState | CallState) -> bool:
    return state not in _STEPS[type(state)]


def step[State: (RunState, CallState)](state: State, to: State) -> State:
    """Returns `to` if it may follow `state`."""
    if to not in _STEPS[type(state)].get(state, ()):
        raise RuntimeError(f"{state} cannot become {to}")
    return to
