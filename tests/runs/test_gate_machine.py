"""The gate, under any order of calls, grants and lost answers, against a plain model of it."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from sandgate.config.access import Rule
from sandgate.gate.gate import Doubt, Gate
from sandgate.gate.policy import Policy
from sandgate.runs.ledger import call_key

POLICY = Policy(
    [
        Rule(tool="shop.delete", action="deny"),
        Rule(tool="shop.refund", when="args.amount < 50", action="allow", max_calls=3),
        Rule(tool="shop.note", action="allow"),
    ]
)
TOOLS = st.sampled_from(["shop.read", "shop.delete", "shop.refund", "shop.note", "shop.pay"])


class GateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.gate = Gate(POLICY, "acme", "")
        self.granted, self.used, self.small_refunds = Counter(), Counter(), 0
        self.unknown = set()

    @rule(tool=TOOLS, amount=st.sampled_from([10, 50, "10"]), answer_lost=st.booleans())
    def call(self, tool, amount, answer_lost):
        arguments = {"amount": amount}
        key = call_key(tool, arguments)
        verdict = self.gate.weigh(tool, tool == "shop.read", arguments)
        ruling = self.gate.rule_on(tool, key, verdict)
        assert ruling.action == self.expected(tool, amount)
        if ruling.granted_by:
            self.used[tool] += 1
        if answer_lost and ruling.action != "deny" and tool != "shop.read":
            self.unknown.add((tool, amount))
            self.gate.doubt(key, Doubt.UNKNOWN)

    def expected(self, tool, amount):
        small_refund = tool == "shop.refund" and amount == 10
        self.small_refunds += small_refund
        unreadable = tool == "shop.refund" and amount == "10"
        if tool == "shop.delete" or unreadable or (small_refund and self.small_refunds > 3):
            return "deny"
        if (tool, amount) in self.unknown:
            return "ask"
        free = tool in ("shop.read", "shop.note") or small_refund
        return "allow" if free or self.used[tool] < self.granted[tool] else "ask"

    @rule(tool=TOOLS, calls=st.integers(0, 3))
    def grant(self, tool, calls):
        self.granted[tool] += calls
        self.gate.grant(tool, calls, "supervisor")

    @invariant()
    def no_more_is_used_than_was_granted(self):
        assert self.used <= self.granted


TestGate = GateMachine.TestCase
TestGate.settings = settings(max_examples=40, stateful_step_count=30)
