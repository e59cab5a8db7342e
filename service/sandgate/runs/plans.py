"""A preview's plan: the writes that it withheld, put to an approver together."""

from collections.abc import Sequence

from sandgate.journal.records import Ask, AskKind, Plan, RunRecord
from sandgate.journal.states import AskState, CallState, RunState
from sandgate.runs.calls import Calls
from sandgate.runs.endings import Finish
from sandgate_bridge.messages import Ending

_EXTENT = {Ending.FINISHED: Plan.WHOLE, Ending.USED_WITHHELD: Plan.PARTIAL}


def propose(run: RunRecord, calls: Calls, ending: Ending, seconds: float) -> bool:
    """Asks for approval of each withheld write. Returns False if there is no plan to make."""
    writes = calls.ledger.writes.values()
    plan = [call for call in writes if call.planned and call.state is CallState.PENDING]
    if run.plan is not Plan.COLLECTING or ending not in _EXTENT or not plan:
        return False
    calls.asking.withdraw_all()
    for call in plan:
        calls.asking.ask(AskKind.APPROVAL, call, "part of a plan", call.arguments, seconds)
    run.plan = _EXTENT[ending]
    run.waiting_on = 1  # until none is left
    return True


def rejection(asked: Sequence[Ask]) -> Finish | None:
    """How a run ends if nothing of its plan was approved. A replay could only stray from that."""
    plan = [ask for ask in asked if ask.planned]
    if not plan or any(ask.state is AskState.APPROVED for ask in plan):
        return None
    reason = plan[0].answer.decode()
    return Finish(RunState.CANCELLED, f"The plan was {plan[0].state}. {reason}".strip())
