"""Runs, approvals and audit, through both clients."""

import json
import uuid
from datetime import datetime, timedelta

import pytest

from sandgate import Call, Output, Run, Started, errors
from sandgate.demo import expenses

FLAG = 'print(await flag_employee(employee_id="E001", reason=str({})))'


def test_the_expense_question(client):
    run = client.execute(expenses.SCRIPT)
    assert (run.state, run.stdout) == ("succeeded", expenses.direct_answer())
    calls = client.calls(run.id)
    assert len(calls) == expenses.CALLS
    assert (calls[0].tool, calls[0].arguments) == ("expenses.list_employees", {})
    assert json.loads(calls[0].result) == expenses.employees()


def test_a_failed_script_is_an_ordinary_reply(client):
    run = client.execute("print('so far'); 1 / 0")
    assert (run.state, run.stdout) == ("failed", "so far\n")
    with pytest.raises(errors.Conflict, match="ZeroDivisionError"):
        _ = run.data


def test_a_limit_is_a_keyword(client):
    assert client.execute("await asyncio.sleep(60)", timeout_seconds=0.1).state == "timed_out"
    with pytest.raises(errors.InvalidRequest, match="memory_mb"):
        client.execute("1", memory_mb=10**6)


def test_a_request_id_runs_once(client):
    first, again = (client.execute("1", request_id=key) for key in [uuid.uuid4().hex] * 2)
    assert first.id == again.id != client.execute("1").id


def test_a_stream_is_live(client):
    events = client.stream("await list_employees(); print('early'); await asyncio.sleep(60)")
    started, seen = next(events), []
    while not (seen and isinstance(seen[-1], Output)):
        seen.append(next(events))
    assert isinstance(started, Started)
    assert any(isinstance(event, Call) for event in seen)
    assert client.get(started.run_id).state == "running"
    client.cancel(started.run_id)
    *_, last = events
    assert isinstance(last, Run)
    assert (last.state, last.stdout) == ("cancelled", "early\n")


def test_a_direct_write_waits_and_is_audited(client):
    user, arguments = uuid.uuid4().hex, {"employee_id": "E002", "reason": "late"}
    run = client.call_tool("expenses.flag_employee", arguments, user=user)
    (approval,) = run.approvals
    assert (approval.arguments, approval.user) == (arguments, user)
    assert approval.id in [pending.id for pending in client.approvals()]
    assert any(pending.id == approval.id for pending in client.watch_approvals())
    assert client.approve(approval.id)[0].state == "approved"
    assert client.wait(run.id).data["reason"] == "late"

    (record,) = client.audit(user=user)
    (call,) = json.loads(json.dumps(record))["calls"]
    assert (record["caller"], call["decided_by"], call["state"]) == (
        "tester",
        "tester",
        "succeeded",
    )


def test_a_denial_reaches_the_script(client):
    run = client.execute(FLAG.format(1))
    client.deny(run.approvals[0].id, reason="not today")
    assert "not today" in client.wait(run.id).error


def test_allow_next(client):
    run = client.execute("for n in range(4): " + FLAG.format("n"))
    client.approve(run.approvals[0].id, allow_next=2)
    assert client.wait(run.id).approvals[0].arguments["reason"] == "3"
    client.deny_all(run.id)
    assert [call.state for call in client.calls(client.wait(run.id).id)][2:] == [
        "succeeded",
        "denied",
    ]


def test_a_plan_and_its_retry(client):
    code = "for n in range(3): await flag_employee(employee_id='E003', reason=str(n))"
    run = client.execute(code, preview=True)
    assert [approval.arguments["reason"] for approval in run.approvals] == ["0", "1", "2"]
    client.approve_all(run.id)
    assert client.wait(run.id).state == "succeeded"
    retry = client.execute(code, retry_of=run.id)
    assert (retry.state, len(retry.skipped)) == ("succeeded", 3)


def test_runs_are_filtered_and_paged(client):
    user, hour_ago = uuid.uuid4().hex, datetime.now() - timedelta(hours=1)
    ids = [client.execute(code, user=user).id for code in ("1", "1 / 0", "1")]
    first = client.runs(user=user, page_size=2, since=hour_ago)
    rest = client.runs(user=user, page_size=2, since=hour_ago, page_token=first.next_page_token)
    assert ([run.id for run in first + rest], rest.next_page_token) == (ids[::-1], "")
    assert [run.id for run in client.runs(user=user, state="failed")] == [ids[1]]
    assert not client.runs(user=user, until=hour_ago)


def test_the_catalog(client):
    actions = {tool.tool: tool.action for tool in client.list_tools()}
    assert (actions["expenses.get_budget"], actions["expenses.flag_employee"]) == ("allow", "ask")
    assert client.search_tools("travel budget", limit=1)[0].tool == "expenses.get_budget"
    assert "employee_id" in client.describe_tools("get_budget")
    assert [(server.name, server.state) for server in client.servers()] == [("expenses", "ready")]


def test_a_wrong_token_and_a_wrong_id(connect, service, client):
    with pytest.raises(errors.Unauthenticated):
        connect(service.grpc, token="wrong").execute("1")
    with pytest.raises(errors.NotFound):
        client.wait("nothing")
