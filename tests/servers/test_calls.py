"""Queueing, questions and tasks."""

import asyncio
import json
from itertools import pairwise

import pytest

from sandgate_bridge.messages import Outcome
from tests.servers.support import connected, until

DONE = {"status": "completed", "result": {"content": [{"type": "text", "text": "built"}]}}
QUESTION = {"message": "Which?", "requestedSchema": {"type": "object", "properties": {}}}
ASKING = {"which": {"method": "elicitation/create", "params": QUESTION}}


async def choose(message, schema):
    return {"to": message}


async def test_before_send_comes_once_and_can_stop_the_call(puppet, quick_retries):
    web, seen = puppet("http"), []

    async def note():
        seen.append(len(web.received()))

    async def refuse():
        raise TimeoutError("the journal is stuck")

    async with connected(web.entry) as server:
        with pytest.raises(TimeoutError, match="journal"):
            await server.call("write", before_send=refuse)
        await server.call("read", {"status": 503, "times": 1}, before_send=note)
    assert (seen, len(web.received())) == ([0], 2)


async def test_calls_queue_for_a_slot_without_using_up_their_time(puppet):
    child, begun = puppet(), []

    async def note():
        begun.append(True)

    async with connected(child.entry, concurrent_calls=2) as server:
        calls = [
            asyncio.create_task(server.call("write", {"sleep": 60}, before_send=note))
            for _ in range(4)
        ]
        await until(lambda: len(child.received()) == 2)
        assert len(begun) == 2
        calls[2].cancel()
        calls[0].cancel()
        await until(lambda: len(child.received()) == 3)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        assert (await server.call("read")).text == "ok"
    assert len(begun) == len(child.received("notifications/cancelled")) == 3


async def test_calls_keep_to_the_rate(puppet):
    times = []

    async def note():
        times.append(asyncio.get_running_loop().time())

    async with connected(puppet().entry, calls_per_second=20) as server:
        await asyncio.gather(*(server.call("read", before_send=note) for _ in range(4)))
    assert times[-1] - times[0] > 0.1
    assert all(earlier < later for earlier, later in pairwise(times))


async def test_streamed_replies_share_connections(puppet):
    web = puppet("http", modern=True)
    async with connected(web.entry) as server:
        for _ in range(12):
            assert (await server.call("read", {"stream": True})).text == "ok"
    assert len({call["port"] for call in web.received()}) < 6


async def test_marked_arguments_are_copied_into_headers(puppet):
    schema = {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}}
    web = puppet("http", modern=True, tools=[{"name": "put", "inputSchema": schema}])
    async with connected(web.entry) as server:
        await server.call("put", {"zone": "north", "note": None})
    (call,) = web.received()
    assert call["params"]["arguments"] == {"zone": "north", "note": None}
    assert (call["headers"]["mcp-name"], call["headers"]["mcp-param-zone"]) == ("put", "north")


async def test_a_question_in_mid_call_stops_the_clock(puppet):
    async def ponder(message, schema):
        await asyncio.sleep(0.7)
        return {"to": message}

    async with connected(puppet().entry, {"call_timeout_seconds": 0.5}) as server:
        result = await server.call("write", {"ask": "Which?"}, on_question=ponder)
    assert json.loads(result.text)["result"] == {"action": "accept", "content": {"to": "Which?"}}


async def test_a_question_never_goes_to_somebody_it_may_not_be_for(puppet):
    child = puppet()

    async def outcome(user):
        result = await server.call("write", {"ask": "Which?"}, user=user, on_question=choose)
        reply = json.loads(result.text)
        return reply["result"]["action"] if "result" in reply else reply["error"]["message"]

    async with connected(child.entry) as server:
        assert await outcome("bo") == "accept"
        other = asyncio.create_task(server.call("read", {"sleep": 60}, user="al"))
        await until(lambda: len(child.received()) == 2)
        assert "cannot tell which call" in await outcome("bo")
        other.cancel()
        await asyncio.wait([other])
        assert "cannot tell which call" in await outcome("bo")  # The server may not have stopped.
        assert await outcome("al") == "accept"


async def test_a_pending_question_ends_with_its_call(puppet):
    events = []

    async def never(message, schema):
        events.append("asked")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("withdrawn")

    async with connected(puppet().entry) as server:
        call = asyncio.create_task(server.call("write", {"ask": "Which?"}, on_question=never))
        await until(lambda: events)
        call.cancel()
        await until(lambda: events == ["asked", "withdrawn"])


async def test_a_task_is_followed_to_its_result(puppet, transport):
    worker, progress = puppet(transport, modern=True), []
    asking = {"status": "input_required", "inputRequests": ASKING}
    states = [{"status": "working", "statusMessage": "compiling"}, asking, asking, DONE]
    async with connected(worker.entry) as server:
        result = await server.call(
            "write",
            {"task": states},
            on_question=choose,
            on_progress=lambda *report: progress.append(report),
        )
    assert (result.text, progress) == ("built", [(1, None, "compiling")])
    (call,), (update,) = worker.received(), worker.received("tasks/update")
    declared = call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    assert "io.modelcontextprotocol/tasks" in declared["extensions"]
    assert update["params"]["inputResponses"]["which"]["content"] == {"to": "Which?"}


@pytest.mark.parametrize(
    ("state", "outcome", "words"),
    [
        ({"status": "failed", "error": {"message": "no disk"}}, Outcome.ERROR, "no disk"),
        ({**DONE, "result": DONE["result"] | {"isError": True}}, Outcome.ERROR, "built"),
        ({"status": "cancelled"}, Outcome.UNKNOWN, "cancelled by the server"),
        ({"status": "input_required", "inputRequests": ASKING}, Outcome.UNKNOWN, "nobody can"),
    ],
)
async def test_a_task_that_ends_badly(puppet, state, outcome, words):
    async with connected(puppet(modern=True).entry) as server:
        result = await server.call("write", {"task": [state]})
    assert result.outcome == outcome and words in result.text


async def test_cancelling_a_call_cancels_its_task(puppet):
    worker = puppet(modern=True)
    async with connected(worker.entry) as server:
        call = asyncio.create_task(server.call("write", {"task": [{"status": "working"}]}))
        await until(lambda: worker.received("tasks/get"))
        call.cancel()
        await until(lambda: worker.received("tasks/cancel"))
