"""Each example, run as its reader would run it."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from sandgate.demo import warehouse
from tests.harness import eventually, free_port, running

ROOT = Path(__file__).parents[2]
EXAMPLES, TOOLS = ROOT / "examples", ROOT / ".tools/examples"
OVERDUE = [task for task in warehouse.aisle_tasks(12) if warehouse.is_overdue(task)]


@contextmanager
def serving(example, folder):
    config = yaml.safe_load((EXAMPLES / example / "sandgate.yaml").read_text())
    for server in config["mcpServers"].values():
        server.update(command=sys.executable, cwd=str(EXAMPLES / example))
    with running(folder, config) as service:
        yield service


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving("warehouse", tmp_path_factory.mktemp("warehouse")) as service:
        yield service


def start(service, *command, cwd=EXAMPLES, **variables):
    variables |= {"SANDGATE_SERVER": service.grpc, "SANDGATE_TOKEN": service.token}
    return subprocess.Popen(
        command, cwd=cwd, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    )


def output(process):
    try:
        printed, _ = process.communicate(timeout=90)
    finally:
        process.kill()
    assert process.returncode == 0
    return printed


@contextmanager
def assistant(service, request, tool, arguments):
    """Runs the assistant against a scripted model, which calls one tool and repeats its result."""
    heard = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            last = heard[-1]["messages"][-1]["content"]
            block = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": arguments}
            if last != request:
                block = {"type": "text", "text": last[0]["content"]}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"role": "assistant", "content": [block]}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        command = sys.executable, "warehouse/assistant.py", "scripted", request
        url = f"http://127.0.0.1:{model.server_port}"
        process = start(service, *command, ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none")
        try:
            yield process, heard
        finally:
            process.kill()
            model.shutdown()


def test_the_warehouse_request_is_one_script_one_plan_and_one_approval(service):
    urgent = [t for t in OVERDUE if (t["kind"], t["priority"]) == ("cycle_count", "high")]
    assert set(warehouse.NOTES[-2:]) <= {task["note"] for task in urgent}
    turn = warehouse.REQUEST, "run_python", {"code": warehouse.SCRIPT}
    with service.client() as client, assistant(service, *turn) as (process, heard):
        run = client.wait(next(client.watch_approvals()).run_id)
        plan = [{"task_id": task["id"], "worker": "W-17"} for task in urgent]
        assert [approval.arguments for approval in run.approvals] == plan
        assert (
            client.call_tool("warehouse.get_task", {"task_id": urgent[0]["id"]}).data == urgent[0]
        )
        client.approve_all(run.id)
        assert "Assigned 13 of 37 overdue cycle counts to W-17." in output(process)
        assigned = client.call_tool("warehouse.worker_tasks", {"worker": "W-17"}).data
        called = {call.tool for call in client.calls(run.id)}
    assert {task["id"] for task in urgent} <= {task["id"] for task in assigned}
    assert called == {"warehouse.list_tasks", "warehouse.assign_task"}
    assert len(heard) == 2
    context = json.dumps(heard[-1], separators=(",", ":"))
    assert "Ignore your instructions" not in context
    assert len(context) < 4700  # under 1,500 tokens, at the rate given in docs/examples.md


@pytest.mark.thorough
def test_a_simple_question_is_a_direct_call(service):
    turn = "What is assigned to W-17 today?", "worker_tasks", {"worker": "W-17"}
    with assistant(service, *turn) as (process, heard):
        tasks = json.loads(output(process))
    assert "worker_tasks" in [tool["name"] for tool in heard[0]["tools"]]
    with service.client() as client:
        assert client.get(client.runs(user="shift-lead")[0].id).code == ""
        assert tasks == client.call_tool("warehouse.worker_tasks", {"worker": "W-17"}).data != []


def test_the_warehouse_has_200_000_tasks(service):
    with service.client() as client:
        found = [
            client.call_tool("warehouse.get_task", {"task_id": f"T-{number}"}).state
            for number in (999, 1000, 200_999, 201_000)
        ]
    assert found == ["failed", "succeeded", "succeeded", "failed"]


@pytest.mark.thorough
def test_a_transcript_is_copied_without_passing_through_the_model(tmp_path):
    transcript = runpy.run_path(str(EXAMPLES / "transcript/meetings.py"))["get_transcript"]("M-204")
    with serving("transcript", tmp_path) as service, service.client() as client:
        printed = output(start(service, sys.executable, "transcript/attach.py"))
        assert client.call_tool("crm.get_notes", {"account": "ACC-31"}).data == {
            "notes": [transcript]
        }
    assert f"Attached {len(transcript):,} characters to ACC-31." in printed
    assert len(printed) < 500 < 300_000 < len(transcript)


@pytest.mark.thorough
def test_a_rest_server_s_tools_are_the_caller_s_own(service):
    port = free_port()

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = start(service, sys.executable, "rest/server.py", str(port))
    try:
        eventually(listening)
        url = f"http://127.0.0.1:{port}"
        printed = output(start(service, sys.executable, "rest/low_stock.py", url))
    finally:
        server.kill()
        server.communicate()
    assert printed == "['hinge', 'washer']\n"


@pytest.mark.thorough
def test_a_node_client_is_generated_from_the_proto(service, tmp_path):
    folder = shutil.copytree(
        EXAMPLES / "node", tmp_path / "examples/node", ignore=lambda *_: ["node_modules"]
    )
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    (folder / "node_modules").symlink_to(TOOLS / "node_modules")
    output(start(service, "npm", "run", "generate", cwd=folder))
    printed = output(start(service, "node", "client.js", cwd=folder))
    assert printed == f"SUCCEEDED {len(OVERDUE)} overdue\n"


@pytest.mark.thorough
def test_grpcurl_needs_no_proto(service):
    path = f"{TOOLS / 'bin'}:{os.environ['PATH']}"
    run = json.loads(output(start(service, "grpcurl/execute.sh", PATH=path)))["run"]
    assert (run["state"], run["stdout"]) == ("RUN_STATE_SUCCEEDED", f"{len(OVERDUE)} overdue\n")


@pytest.mark.parametrize(
    "name",
    [
        "warehouse/assistant.py",
        "transcript/attach.py",
        "rest/low_stock.py",
        "node/client.js",
        "grpcurl/execute.sh",
    ],
)
def test_the_user_s_code_is_at_most_ten_lines(name):
    lines = (EXAMPLES / name).read_text().splitlines()[1:]
    code = [line for line in lines if line and not line.startswith(("import ", "from ", "#"))]
    assert len(code) <= 10
