"""The adapters on plain dicts. test_docs.py runs them with the vendors' SDKs."""

import json

import pytest

from sandgate import tool

FLAG = {"code": "print(await flag_employee(employee_id='E001', reason='r'))"}


def use(name, arguments):
    return {"type": "tool_use", "id": "t1", "name": name, "input": arguments}


def test_each_format_gets_its_own_result(client):
    arguments = json.dumps({"code": "print(6 * 7)"})
    items = [
        {"type": "text", "text": "Let me see."},
        use("run_python", json.loads(arguments)),
        {"type": "function_call", "call_id": "t2", "name": "run_python", "arguments": arguments},
        {"type": "function", "id": "t3", "function": {"name": "run_python", "arguments": "{"}},
    ]
    anthropic, responses, chat = client.tool_results(client.prompt(), items)
    text = anthropic.pop("content")
    assert text.strip() == "42"
    assert anthropic == {"type": "tool_result", "tool_use_id": "t1", "is_error": False}
    assert responses == {"type": "function_call_output", "call_id": "t2", "output": text}
    assert chat.pop("content").startswith("Error: the arguments are not valid JSON")
    assert chat == {"role": "tool", "tool_call_id": "t3"}


@pytest.mark.parametrize(
    ("name", "arguments", "hint"),
    [
        ("get_expenses", {}, "only in a run_python script"),
        ("run_python", {"script": "1"}, '"required": ["code"]'),
        ("run_python", {"code": 1}, '"required": ["code"]'),
        ("run_python", {"code": "\ud800"}, "cannot be sent"),
        ("run_python", {"code": "1 / 0"}, "ZeroDivisionError"),
        ("run_python", ["1"], "JSON object"),
        ("search_tools", {"query": "x", "limit": -1}, "range"),
        ("search_tools", {"query": "(", "regex": True}, "RE2"),
        ("describe_tools", {"names": ["get_budget"], "detail": []}, "signatures"),
        ("get_budget", {"employee": "E001"}, "employee_id"),
    ],
)
def test_a_malformed_call_is_an_error_result(service, name, arguments, hint):
    with service.client() as client:
        (result,) = client.tool_results(client.prompt(), [use(name, arguments)])
    assert result["is_error"]
    assert hint in result["content"]


def test_a_direct_tool_and_an_own_tool(client):
    @tool(read_only=True)
    def greeting() -> str:
        return "hello"

    prompt = client.prompt(tools=[greeting])
    assert "greeting" in prompt.instructions
    calls = [
        use("get_budget", {"employee_id": "E001"}),
        use("run_python", {"code": "print(await greeting())"}),
    ]
    direct, own = client.tool_results(prompt, calls)
    assert json.loads(direct["content"])["employee_id"] == "E001"
    assert own["content"].strip() == "hello"


@pytest.mark.parametrize("verdict", [True, False])
def test_approve_decides_in_place(client, verdict):
    async def approve(approval):
        assert (approval.tool, approval.user) == ("expenses.flag_employee", "u1")
        return verdict

    prompt = client.prompt(user="u1")
    (result,) = client.tool_results(prompt, [use("run_python", FLAG)], approve=approve)
    assert result["is_error"] is not verdict
    assert ("ToolDenied" in result["content"]) is not verdict
