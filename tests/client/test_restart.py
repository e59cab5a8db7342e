"""One client across the death of its service."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgate import tool
from tests.harness import eventually, free_port, running


@pytest.mark.thorough
def test_a_wait_and_its_own_tools_outlast_a_kill(tmp_path):
    calls = []

    @tool(read_only=True)
    def read() -> str:
        calls.append("read")
        return "value"

    @tool
    def write(text: str) -> None:
        calls.append(f"write {text}")

    with running(tmp_path, {}) as service, ThreadPoolExecutor() as threads:
        client = service.client()
        run = client.execute("await write(text=await read()); print('done')", tools=[read, write])
        waiting = threads.submit(client.wait, run.id, past_approvals=True)
        service.kill()
        during = threads.submit(client.execute, "print('new')")
        service.start()
        client.approve(run.approvals[0].id)
        assert (waiting.result().stdout, during.result().stdout) == ("done\n", "new\n")
    assert calls == ["read", "write value"]


HEADER_SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("crm", log_level="ERROR")
@server.tool(structured_output=False)
def sign(context: Context) -> str:
    return str(context.headers.get("x-key") == "key-of-u1")
server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.thorough
def test_wait_brings_the_credentials_that_a_restart_lost(tmp_path):
    port = free_port()
    config = {"mcpServers": {"crm": {"url": f"http://127.0.0.1:{port}/mcp"}}}
    with subprocess.Popen([sys.executable, "-c", HEADER_SERVER, str(port)]) as crm:
        try:
            eventually(lambda: listens(port))
            with running(tmp_path, config) as service:
                client, other = service.client(), service.client()
                credentials = {"crm": {"x-key": "key-of-u1"}}
                run = client.execute("print(await sign())", credentials=credentials)
                service.process.terminate()
                service.process.wait()
                service.start()
                other.approve_all(run.id)
                assert other.wait(run.id, past_approvals=True).needs_credentials == ["crm"]
                assert client.wait(run.id).stdout == "True\n"
        finally:
            crm.kill()
