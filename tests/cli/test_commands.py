import json
import os
import re
import subprocess
import sys
import uuid

import pytest

from sandgate.demo import expenses
from tests.cli import reference

FLAG = 'await flag_employee(employee_id="E001", reason="a\\u202eb")'


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run python -m tests.cli.reference"


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sandgate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"asyncio", "grpc", "pydantic", "rich"}


def test_tools_shows_each_action_and_its_rule(remote):
    listing = remote("tools").stdout
    assert re.search(r"expenses.flag_employee +write +ask", listing)
    assert re.search(r"expenses.get_budget +read +deny +\S", listing)
    assert remote("tools", "search", "flag", "report").stdout.startswith("expenses.flag_employee")
    assert "quarter" in remote("tools", "describe", "get_expenses").stdout


def test_from_approval_to_export(remote, client):
    user = uuid.uuid4().hex
    run = client.execute(f"await list_employees()\n{FLAG}", user=user)
    (approval,) = run.approvals
    assert approval.id in remote("approvals").stdout
    shown = remote("approvals", "show", approval.id).stdout
    assert all(part in shown for part in (FLAG, user, r'"reason": "a\u202eb"', "oldest read"))
    assert "approved by tester" in remote("approvals", "approve", "--run", run.id).stdout
    assert "first decision stands" in remote("approvals", "deny", approval.id, code=2).stderr
    client.wait(run.id)

    (record,) = map(json.loads, remote("runs", "export", "--user", user).stdout.splitlines())
    assert (record["caller"], record["user"], FLAG in record["code"]) == ("tester", user, True)
    assert [call["decided_by"] for call in record["calls"]] == ["", "tester"]
    assert json.loads(record["calls"][0]["result"]) == expenses.employees()
    shown = remote("runs", "show", run.id).stdout
    assert "cut from" in shown
    assert "\u202e" not in shown


@pytest.mark.thorough
def test_runs_are_paged_and_cancelled(remote, client):
    user = uuid.uuid4().hex
    older, newer = (client.execute(code, user=user).id for code in (FLAG, "1"))
    listing = ["runs", "list", "--user", user, "--since", "1h", "--limit", "1"]
    first = remote(*listing)
    second = remote(*listing, "--page", first.stderr.split()[-1])
    assert [page.stdout.splitlines()[1].split()[0] for page in (first, second)] == [newer, older]
    assert "cancelled" in remote("runs", "cancel", older).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.py", "missing.py: No such file"),
        ("run - --config missing.yaml", "missing.yaml: cannot be read"),
        ("runs --since yesterday", "not a time"),
        ("run - --wait", "no service at 127.0.0.1"),
    ],
)
def test_an_error_is_one_clear_line(alone, arguments, message):
    (line,) = alone(*arguments.split(), code=2).stderr.splitlines()
    assert message in line


def test_a_filter_in_the_wrong_place_is_not_ignored(alone):
    assert "put --user after" in alone("runs", "--user", "u1", "export", code=2).stderr


@pytest.mark.thorough
def test_doctor_names_the_server_that_is_down(alone):
    assert re.search(r"ok +server expenses", alone("doctor").stdout)
    config = json.loads((alone.folder / "sandgate.yaml").read_text())
    config["mcpServers"]["broken"] = {"command": str(alone.folder / "absent")}
    (alone.folder / "sandgate.yaml").write_text(json.dumps(config))
    assert re.search(r"FAIL +server broken.*absent", alone("doctor", code=1).stdout)


@pytest.mark.thorough
def test_the_demo_is_right_four_ways_and_leaves_nothing(alone):
    printed = alone("demo", "--backend", "local").stdout
    rows = re.findall(r"(\d+) +(\d+) +([\d,]+) +[\d,]+ +correct", printed)
    turns, calls, peaks = zip(
        *([int(n.replace(",", "")) for n in row] for row in rows), strict=True
    )
    assert (turns, calls) == ((42, 3, 2, 3), (41, 41, 41, 42))
    assert min(peaks[:2]) > 60_000
    assert peaks[2] < 1000
    assert all(line in printed for line in expenses.direct_answer().splitlines())
    assert [path.name for path in alone.folder.iterdir()] == ["sandgate.yaml"]


@pytest.mark.thorough
async def test_mcp_serves_on_stdio(alone):
    from mcp import Client, StdioServerParameters

    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "sandgate", "mcp"],
        cwd=alone.folder,
        env=alone.environment,
    )
    async with Client(command) as client:
        result = await client.call_tool("run_python", {"code": expenses.SCRIPT})
    assert result.content[0].text.strip() == expenses.direct_answer().strip()


@pytest.mark.thorough
def test_mcp_stops_on_a_signal_while_its_input_is_open(alone):
    with alone.start("mcp") as process:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["id"] == 1
        process.terminate()
        assert process.wait(30) == 0


@pytest.mark.docker
@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_an_image_is_built_under_the_configured_name_and_runs(alone):
    import docker

    tag = f"sandgate-test/cli:{uuid.uuid4().hex[:8]}"
    config = {"sandbox": {"backend": "docker", "image": tag}}
    (alone.folder / "sandgate.yaml").write_text(json.dumps(config))
    assert "sandgate image build" in alone("run", "-", script="1", code=2).stderr
    alone("image", "build", "--base-image", os.environ["BASE_IMAGE"], "--network", "host")
    try:
        assert alone("run", "-", script="print(6 * 7)").stdout == "42\n"
    finally:
        docker.from_env().images.remove(tag, noprune=True)
