"""A run as text for a model: its output, what went wrong, and what it has already changed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from sandgate.journal.queries import Report
from sandgate.journal.records import AskKind, CallRecord, Plan
from sandgate.journal.states import CallState, RunState, is_final

_MOST_LISTED = 30
_MOST_ARGUMENT_CHARACTERS = 200
# In order of how much the model needs to hear of them.
_FATES = {
    CallState.UNKNOWN: "sent, outcome unknown: check before repeating",
    CallState.SENDING: "sent, not yet answered",
    CallState.FAILED: "failed",
    CallState.SUCCEEDED: "done",
    CallState.DENIED: "denied",
    CallState.NOT_SENT: "not sent",
    CallState.PENDING: "not sent yet",
}


def render(report: Report, mask: Callable[[str], str]) -> str:
    return "\n".join(part.rstrip("\n") for part in _parts(report, mask) if part) or "(no output)"


def _parts(report: Report, mask: Callable[[str], str]) -> Iterator[str]:
    run, state = report.run, report.state
    yield mask(run.stdout.decode(errors="replace"))
    if run.stderr:
        yield "[stderr]\n" + mask(run.stderr.decode(errors="replace"))
    if state is RunState.AWAITING_APPROVAL:
        yield _wait(report)
    elif state is not RunState.SUCCEEDED:
        yield f"[{state}]\n{mask(run.error)}"
    if run.session_lost:
        yield "[The session's variables and files are gone. The next script starts afresh.]"
    if files := [file.name for file in report.files if not file.name.startswith("/")]:
        yield "[files] " + ", ".join(files)
    if writes := [call for call in report.writes if not call.stale]:
        # After a failure the model must know just which writes not to repeat.
        exact = is_final(state) and state is not RunState.SUCCEEDED
        yield "[writes]\n" + "\n".join(_writes(writes, _MOST_LISTED if exact else 3, mask))


def _wait(report: Report) -> str:
    run = report.run
    if report.needs_credentials:
        servers = ", ".join(report.needs_credentials)
        return f"[Run {run.id} goes on once the user's credentials for {servers} are sent again.]"
    approvals = [ask for ask in report.pending if ask.kind is AskKind.APPROVAL]
    what = f"{len(approvals)} call{'' if len(approvals) == 1 else 's'}"
    if any(ask.planned for ask in approvals):
        what = f"a {'partial ' if run.plan is Plan.PARTIAL else ''}plan of {what}"
    return f"[Run {run.id} waits for a person to approve {what}. Do not run the script again.]"


def _writes(writes: Sequence[CallRecord], most: int, mask: Callable[[str], str]) -> Iterator[str]:
    def fate(call: CallRecord) -> str:
        return "skipped, done in the earlier run" if call.skipped else _FATES[call.state]

    order = list(_FATES)
    urgent = sorted(writes, key=lambda call: order.index(call.state))[:most]
    listed = {call.number for call in urgent}
    for call in writes:
        if call.number in listed:
            arguments = mask(call.arguments)
            if len(arguments) > _MOST_ARGUMENT_CHARACTERS:
                arguments = arguments[:_MOST_ARGUMENT_CHARACTERS] + "... (cut)"
            yield f"{call.tool}({arguments}): {fate(call)}"
    rest = Counter((call.tool, fate(call)) for call in writes if call.number not in listed)
    for (tool, what), count in rest.items():
        yield f"and {count} more to {tool}: {what}"
