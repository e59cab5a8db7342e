"""What scripts and the journal make of a server's odd results and outages."""

import json

import psutil
import pytest

from tests.harness import eventually, running
from tests.servers.support import Puppet, alive

pytestmark = pytest.mark.thorough
PNG = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
CATCH = """
try:
    await {}
except ToolError as error:
    print(type(error).__name__, error.data, sep="|")
"""


@pytest.fixture(scope="module")
def child(tmp_path_factory):
    return Puppet(tmp_path_factory.mktemp("child"), "stdio")


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    web = Puppet(tmp_path_factory.mktemp("web"), "http")
    yield web
    web.stop()


@pytest.fixture(scope="module")
def service(tmp_path_factory, child, web):
    config = {
        "mcpServers": {"child": child.entry, "web": web.entry, "gone": {"command": "no-such"}},
        "policy": [{"tool": "*.write", "action": "allow"}],
    }
    with running(tmp_path_factory.mktemp("service"), config) as service:
        yield service


def attempt(service, tool, arguments, **options):
    client = service.client()
    run = client.execute(CATCH.format(f"call_tool({tool!r}, {arguments!r})"), **options)
    (call,) = client.calls(run.id)
    return run.stdout.strip(), call.state


def test_structure_and_an_image_both_arrive(service):
    reply = {"content": [PNG], "structuredContent": {"width": 1}}
    run = service.client().execute(f"""
result = await call_tool("child.read", {{"reply": {reply!r}}})
print(json.loads(result), result.data, result.content[0].data)
""")
    assert run.stdout == "{'width': 1} {'width': 1} b'\\x89PNG'\n"


@pytest.mark.parametrize("content", [[{"type": "text", "text": "shelf locked"}], []])
def test_an_error_raises_with_its_data_and_is_journalled_as_failed(service, content):
    reply = {"isError": True, "content": content, "structuredContent": {"moved": 0}}
    assert attempt(service, "child.write", {"reply": reply}) == ("ToolError|{'moved': 0}", "failed")


def test_a_result_at_the_limit_arrives_whole(service):
    code = 'print(len(await call_tool("child.read", {"size": 32 << 20})))'
    assert service.client().execute(code).stdout == f"{32 << 20}\n"


def test_a_write_cut_by_a_crash_is_unknown_and_the_server_comes_back(service, child):
    before = len(child.received())
    output, state = attempt(service, "child.write", {"die": 1})
    assert (output.partition("|")[0], state) == ("ToolOutcomeUnknown", "unknown")
    assert attempt(service, "child.write", {}) == ("", "succeeded")
    assert len(child.received()) == before + 2


def test_a_write_during_an_outage_is_not_sent(service, web):
    assert attempt(service, "web.write", {}) == ("", "succeeded")
    web.stop()
    assert attempt(service, "web.write", {})[1] == "not_sent"
    web.start()
    assert attempt(service, "web.write", {}) == ("", "succeeded")


def test_a_users_credential_reaches_the_server_and_nothing_else(service, web):
    credentials = {"web": {"Authorization": "Bearer token-of-al"}}
    order = {"quote": "authorization"}
    output, _ = attempt(service, "web.read", order, user="al", credentials=credentials)
    assert output == "ToolError|no access for ***"
    assert "token-of-al" in json.dumps(web.received()[-1])
    for path in service.config_path.parent.rglob("*"):
        assert not path.is_file() or b"token-of-al" not in path.read_bytes()


def test_a_frozen_child_ends_with_a_killed_service(tmp_path, puppet):
    child = puppet()
    with running(tmp_path, {"mcpServers": {"child": child.entry}}) as service:
        assert attempt(service, "child.read", {}) == ("", "succeeded")
        process = psutil.Process(child.pid)
        process.suspend()
        service.kill()
        eventually(lambda: not alive([process]))
