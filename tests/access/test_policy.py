import subprocess
import sys
from collections import Counter

import pytest

from sandgate.config.access import Rule
from sandgate.gate.policy import Policy


def policy_of(*rules):
    return Policy([Rule(**rule) for rule in rules])


def decide(policy, tool="shop.refund", arguments=(), *, read_only=False, tenant="acme", user=""):
    return policy.decide(tool, read_only, tenant, user, dict(arguments), Counter())


def test_by_default_reads_are_allowed_and_the_rest_asks():
    assert decide(policy_of(), read_only=True).action == "allow"
    assert decide(policy_of(), read_only=False).action == "ask"


def test_the_first_match_wins_and_patterns_match_whole_names():
    policy = policy_of(
        {"tool": "tasks.delete_draft", "action": "allow"},
        {"tool": ["tasks.delete_*", "*.purge"], "action": "deny"},
    )
    expected = {
        "tasks.delete_draft": "allow",
        "tasks.delete_draft\n": "deny",
        "tasks.delete_drafts": "deny",
        "files.purge": "deny",
        "tasksXdelete_draft": "ask",
        "my_tasks.delete_draft": "ask",
    }
    assert {tool: decide(policy, tool).action for tool in expected} == expected
    assert decide(policy, "files.purge").rule == "policy[1]: deny tasks.delete_*, *.purge"


def test_tenant_and_user():
    policy = policy_of({"tool": "*", "action": "allow", "tenant": "acme", "user": "*@acme.example"})
    assert decide(policy, user="a@acme.example").action == "allow"
    assert decide(policy, user="a@acme.example", tenant="other").action == "ask"
    assert decide(policy, user="a@acme.example.org").action == "ask"
    assert decide(policy, user="").action == "ask"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("when", "value", "action"),
    [
        ("args.x < 50", 49, "allow"),
        ("args.x < 50", 49.99, "allow"),
        ("args.x < 50.5", 50, "allow"),
        ("args.x < 50", 50.0, "ask"),
        ("args.x < 50", 2**64 + 1, "ask"),
        ("args.x == 10", 10.0, "allow"),
        ("args.x in [10, 20]", 20.0, "allow"),
        ("args.x != 10", 11, "allow"),
        ("args.x != 10", None, "allow"),
        ("args.x < 50", "10", "deny"),
        ("args.x < 50", True, "deny"),
        ("args.x < 50", None, "deny"),
        ("args.x == 10", "10", "deny"),
        ("args.x != 10", "10", "deny"),
        ("args.x != 1", True, "deny"),
        ("10 != args['x']", "10", "deny"),
        ("10 != args['x']", 11, "allow"),
        ("!(args.x in [-1, 10])", "10", "deny"),
        ("args.x.all(n, n.id != 10)", [{"id": 1}, {"id": "10"}], "deny"),
        ("args.x.all(n, n.id != 10)", [{"id": 1}, {"id": 2.5}], "allow"),
        ("args.x == '10'", "10", "allow"),
        ("args.x == 'a == 1'", "a == 1", "allow"),
        ("args.x.size() == 2 && size(args) == 1", "ab", "allow"),
        ("args.x[0] + 1 == 2 || 5 == size(args.x)", [1], "allow"),
        ("args.x.lowerAscii().endsWith('@acme.example')", "A@ACME.example", "allow"),
        ("args.x.matches('^W-[0-9]+$')", "W-17\nW-18", "ask"),
        ("double(args.x) * 1.2 < 50", 10, "allow"),
        ("args.x == tenant && tool == 'shop.refund' && user == ''", "acme", "allow"),
        ("args.absent < 50", 1, "deny"),
        ("has(args.absent) && args.absent < 50", 1, "ask"),
        ("has(args.x) && 'x' in args", 1, "allow"),
        ("args.x", 1, "deny"),
        ("args.x", "true", "deny"),
        ("args.x", True, "allow"),
        ("args.x != ''", "\ud800", "deny"),
        pytest.param("size(args.x) == 1", nested(50), "allow", id="nested"),
        pytest.param("size(args.x) == 1", nested(50_000), "deny", id="nested-too-deeply"),
    ],
    ids=ascii,
)
def test_conditions(when, value, action):
    policy = policy_of({"tool": "shop.refund", "action": "allow", "when": when})
    assert decide(policy, arguments={"x": value}).action == action


def test_a_failure_says_why_without_the_arguments():
    policy = policy_of({"tool": "*", "action": "allow", "when": "int(args.x) < 5"})
    rule = decide(policy, arguments={"x": "hunter2"}).rule
    assert "could not be evaluated" in rule
    assert "hunter2" not in rule


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("args.x < 5 and args.y", "is not valid CEL at character 12"),
        ("amount < 50", "an argument is written `args.amount`"),
        ("arg.amount < 50", "did you mean `args`?"),
        ("args.x.startswith('a')", "did you mean `startsWith`?"),
    ],
)
def test_a_condition_is_checked_at_start(refusal, when, expected):
    assert expected in refusal(f'policy: [{{tool: x, action: allow, when: "{when}"}}]')


def test_a_cap_is_shared_by_a_rules_tools_and_counts_each_run_apart():
    policy = policy_of({"tool": "mail.*", "action": "allow", "max_calls": 2})

    def run(*tools):
        counts = Counter()
        return [policy.decide(tool, False, "acme", "", {}, counts).action for tool in tools]

    assert run("mail.a", "shop.b", "mail.b", "mail.a") == ["allow", "ask", "allow", "deny"]
    assert run("mail.a") == ["allow"]


def test_a_tool_is_hidden_only_if_no_arguments_could_pass():
    policy = policy_of(
        {"tool": "shop.refund", "action": "allow", "when": "args.amount < 50"},
        {"tool": "shop.*", "action": "deny", "when": "args.amount > 900"},
        {"tool": "shop.*", "action": "deny", "tenant": "acme"},
    )
    assert not policy.hides("shop.refund", False, "acme", "")
    assert policy.hides("shop.close", False, "acme", "")
    assert not policy.hides("shop.close", False, "other", "")
    standing = policy.standing("shop.refund", False, "acme", "")
    assert standing.action == "deny"
    assert standing.rule.startswith("policy[0]: allow shop.refund when args.amount < 50; otherwise")


def test_patterns_that_match_nothing_are_listed():
    policy = policy_of({"tool": ["shop.*", "shp.close", "caller.x"], "action": "deny"})
    assert policy.unmatched(iter(["shop.close"])) == ["policy[0]: shp.close"]


def test_cel_is_loaded_only_for_a_condition():
    program = """
import sys
from sandgate.gate.policy import Policy, Rule
Policy([Rule(tool="*", action="deny")])
assert "cel" not in sys.modules
Policy([Rule(tool="*", action="deny", when="true")])
assert "cel" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
