"""The gate of one run: policy, and what has happened in the run so far. No I/O happens here."""

from collections import Counter
from enum import StrEnum
from typing import Any, NamedTuple

from sandgate.config.access import Action
from sandgate.gate.policy import Policy, Verdict


class Doubt(StrEnum):
    """A reason to ask about a call that policy or a grant would let through."""

    UNKNOWN = "an identical write was sent before, and its outcome is unknown"
    DENIED = "an identical call was denied before"
    DRIFTED = "it may repeat a write of the retried run, with another time or random value"


class Ruling(NamedTuple):
    action: Action
    rule: str
    # The approver who allowed it in advance, if that is why it need not ask.
    granted_by: str = ""


class Gate:
    def __init__(self, policy: Policy, tenant: str, user: str) -> None:
        self._policy = policy
        self._tenant = tenant
        self._user = user
        self._counts: Counter[int] = Counter()
        self._doubts: dict[str, Doubt] = {}
        self._grants: Counter[str] = Counter()
        self._grantors: dict[str, str] = {}

    def weigh(self, tool: str, read_only: bool, arguments: dict[str, Any]) -> Verdict:
        """What policy says. Called once for every call, replayed or not, since rules count them."""
        return self._policy.decide(
            tool, read_only, self._tenant, self._user, arguments, self._counts
        )

    def rule_on(self, tool: str, key: str, verdict: Verdict) -> Ruling:
        """The last word on a call that has not been decided before. May use up a grant."""
        if verdict.action is Action.DENY:
            return Ruling(*verdict)
        if key in self._doubts:
            return Ruling(Action.ASK, self._doubts[key].value)
        if verdict.action is Action.ASK and self._grants[tool] > 0:
            self._grants[tool] -= 1
            return Ruling(Action.ALLOW, "allowed in advance", self._grantors[tool])
        return Ruling(*verdict)

    def grant(self, tool: str, calls: int, approver: str) -> None:
        """A negative number takes back what an earlier attempt at the run has used."""
        if calls:
            self._grants[tool] += calls
            self._grantors[tool] = approver

    def doubt(self, key: str, why: Doubt) -> None:
        self._doubts.setdefault(key, why)
