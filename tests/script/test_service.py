"""Scripts through the whole service, against a real MCP server."""

import sys
from pathlib import Path

import pytest

from tests.harness import running

SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("notes_server.py"))]}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("scripts"), {"mcpServers": {"notes": SERVER}}) as started:
        yield started


def test_results_have_their_data_and_their_images(service):
    code = "r = await look(n=1)\njson.loads(r), r.data, (await photo()).content[0].data"
    assert service.client().execute(code).stdout == "([1, 1], [1, 1], b'\\x89PNG')\n"


def test_discovery_works_from_a_script(service):
    code = "print(await search_tools('note', 1))\nprint(await describe_tools('look'))"
    run = service.client().execute(code)
    assert "add_note(" in run.stdout
    assert "look(" in run.stdout


def test_a_forgotten_write_is_named_and_asks_nobody(service):
    client = service.client()
    run = client.execute('add_note(text="milk")')
    assert "notes.add_note at line 1 was never awaited, so it was not sent" in run.stderr
    assert (run.state, list(client.calls(run.id))) == ("succeeded", [])


def test_a_preview_collects_writes_until_a_result_is_used(service):
    code = "for n in 'ab':\n    r = await add_note(text=n)\nawait add_note(text=r.upper())"
    run = service.client().execute(code, preview=True)
    assert [approval.arguments for approval in run.approvals] == [{"text": "a"}, {"text": "b"}]


@pytest.mark.thorough
def test_a_write_made_of_chance_time_and_order_is_the_same_after_a_restart(service):
    code = """
import datetime, random, uuid
async def step(n):
    await look(n=n)
    return n, uuid.uuid4().hex, random.random(), datetime.datetime.now().isoformat()
seen = [await each for each in asyncio.as_completed(map(step, range(10)))]
done, _ = await asyncio.wait([asyncio.create_task(step(n)) for n in range(10)])
print(await add_note(text=repr([seen, [task.result() for task in done], {"a", "b", "c"}])))
"""
    run = service.client().execute(code)
    [approval] = run.approvals
    service.kill()
    service.start()
    client = service.client()
    client.approve(approval.id)
    run = client.wait(run.id)
    assert (run.state, run.stdout) == ("succeeded", approval.arguments["text"] + "\n")
