"""A server made with the official SDK, over every transport and in both generations."""

import asyncio
import contextlib
import json
import sys

import pytest
import pytest_asyncio

from sandgate.config.limits import MIB
from sandgate.tools.mcp.connection import Connection
from sandgate_bridge.messages import Outcome
from tests.harness import free_port
from tests.servers.support import HERE, connected, extra, listening, until

pytestmark = pytest.mark.asyncio(loop_scope="module")
COMMAND = [sys.executable, str(HERE / "sdk_server.py")]
THOROUGH = pytest.mark.thorough


@contextlib.contextmanager
def web_server(transport, port):
    process = listening([*COMMAND, transport, str(port)], port)
    try:
        yield {"url": f"http://127.0.0.1:{port}/mcp"}
    finally:
        process.kill()
        process.wait()


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=[
        pytest.param(("stdio", True), id="stdio"),
        pytest.param(("streamable-http", True), id="http"),
        pytest.param(("stdio", False), id="stdio with handshake", marks=THOROUGH),
        pytest.param(("streamable-http", False), id="http with handshake", marks=THOROUGH),
        pytest.param(("sse", False), id="sse", marks=THOROUGH),
    ],
)
async def server(request):
    transport, modern = request.param
    with contextlib.ExitStack() as stack:
        entry = {"command": COMMAND[0], "args": COMMAND[1:]}
        if transport != "stdio":
            entry = stack.enter_context(web_server(transport, free_port()))
        if not modern and transport != "sse":
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            patch.setattr(Connection, "_ways", lambda self: [(self._config.transport, False)])
        async with connected(entry) as server:
            server.modern = modern
            yield server


@pytest.mark.parametrize("count", [0, 1, 3])
async def test_lists_of_any_length_load_as_json(server, count):
    rows = await server.call("rows", {"count": count})
    words = await server.call("words", {"count": count})
    assert json.loads(rows.body) == [{"id": id_, "name": f"böx {id_}"} for id_ in range(count)]
    assert json.loads(words.body) == ["a b"] * count


async def test_other_values(server):
    assert (await server.call("say", {"text": "x" * 2 * MIB})).body == b"x" * 2 * MIB
    assert (await server.call("nothing")).body == b"null"
    assert json.loads((await server.call("echo", {"value": {"result": 1}})).body) == {"result": 1}
    assert extra(await server.call("picture"))["content"][0]["data"] == "iVBORw=="
    locked = await server.call("locked")
    assert locked.outcome == Outcome.ERROR and "shelf locked" in locked.text


async def test_progress_arrives_and_cancellation_reaches_the_tool(server):
    reports = []
    call = asyncio.create_task(server.call("slow", on_progress=lambda *each: reports.append(each)))
    await until(lambda: reports)
    assert reports == [(1, 2, "halfway")]
    call.cancel()
    async with asyncio.timeout(30):
        while "cancelled" not in (await server.call("history")).text:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_a_question_is_answered_declined_or_fails_clearly(server):
    async def answer(message, schema):
        assert list(schema["properties"]) == ["approve"]
        return {"approve": True} if message == "Remove a?" else None

    accepted = await server.call("remove", {"target": "a"}, on_question=answer)
    declined = await server.call("remove", {"target": "b"}, on_question=answer)
    unheard = await server.call("remove", {"target": "c"})
    assert accepted.text == "removed a: True"
    assert declined.outcome == unheard.outcome == Outcome.ERROR
    assert "nobody can answer" in unheard.text
    assert (await server.call("history")).text.count("removed") == 1


async def test_resources_and_change_notices(server):
    (template,) = json.loads((await server.call("resources/list")).text)
    uri = template["uriTemplate"].format(name="tea")
    assert (await server.call("resources/read", {"uri": uri})).text == "note about tea"
    if server.modern:  # The SDK sends no notice to older clients.
        await server.call("grow")
        await until(lambda: "grown" in server.tools)


@THOROUGH
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
async def test_a_restart_between_two_calls(transport):
    port = free_port()
    async with contextlib.AsyncExitStack() as stack:
        with web_server(transport, port) as entry:
            server = await stack.enter_async_context(connected(entry, trust_annotations=False))
            assert (await server.call("say", {"text": "one"})).text == "one"
        with web_server(transport, port):
            await asyncio.sleep(0.05)  # Starting it kept this loop from seeing the old one go.
            assert (await server.call("say", {"text": "two"})).text == "two"
