import asyncio
import base64
import json

import httpx2
import pytest
from mcp import MCPError
from mcp.types import ElicitResult

from tests.endpoint.clients import (
    YES,
    Person,
    connect,
    new_order,
    text_of,
    token_of,
    waiting_run,
)

INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}
PING = {"jsonrpc": "2.0", "id": 2, "method": "ping"}


def refunding(order, note=""):
    return {"code": f"print(await refund(order={order!r}, note={note!r}))"}


def post(service, message, key="owner", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers["accept"] = "application/json, text/event-stream"
    if key:
        headers["authorization"] = f"bearer {token_of(key)}"
    return httpx2.post(f"{service.http}/mcp", json=message, headers=headers, verify=False)


async def test_the_models_tools(service, mode):
    async with connect(service.http, mode) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {"run_python", "search_tools", "describe_tools", "price", "refund"}
        assert "price(" in tools["run_python"].description
        assert "close_shop" not in tools["run_python"].description
        assert tools["price"].annotations.read_only_hint
        assert not tools["run_python"].annotations.read_only_hint

        async def text(name, **arguments):
            reply = await client.call_tool(name, arguments)
            assert not reply.is_error, text_of(reply)
            return text_of(reply)

        assert "abc 3" in await text("run_python", code="print('abc', await price(item='abc'))")
        assert "refund(" in await text("search_tools", query="pay an order back")
        assert "Pays an order back" in await text("describe_tools", names=["refund"])
        assert "4" in await text("price", item="abcd")


async def test_mistakes_are_explained_to_the_model(service, mode):
    async with connect(service.http, mode) as client:
        for name, arguments, expected in [
            ("run_python", {"code": "print('so far'); 1 / 0"}, "ZeroDivisionError"),
            ("run_python", {"script": "1"}, '"code"'),
            ("run_python", {"code": "1", "run_id": "a"}, "not both"),
            ("run_python", {"run_id": "absent"}, "run"),
            ("describe_tools", {"names": "price"}, "array"),
            ("price", {"name": "a"}, "item"),
        ]:
            reply = await client.call_tool(name, arguments)
            assert reply.is_error
            assert expected in text_of(reply)
        for name in ("approve", "close_shop"):
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool(name, {})


async def test_an_image_comes_back_as_an_image(service):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    code = f"open('output/a.png', 'wb').write({png!r}); open('output/b.csv', 'w').write('1')"
    async with connect(service.http) as client:
        text, image = (await client.call_tool("run_python", {"code": code})).content
    assert "b.csv" in text.text
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", png)


async def test_finished_calls_are_reported_as_progress(service, mode):
    seen = []

    async def on_progress(_progress, _total, message):
        seen.append(message)

    code = "await price(item='a'); await price(item='b'); await asyncio.sleep(0.05)"
    async with connect(service.http, mode) as client:
        await client.call_tool("run_python", {"code": code}, progress_callback=on_progress)
    assert seen == ["shop.price"] * 2


@pytest.mark.parametrize("direct", [False, True])
async def test_a_write_is_sent_once_the_person_approves(service, shop, mode, direct):
    order = new_order()

    async def person(_context, params):
        assert f'shop.refund {{"order":"{order}"' in params.message
        assert shop.refunds(order) == 0
        return YES

    call = ("refund", {"order": order}) if direct else ("run_python", refunding(order))
    async with connect(service.http, mode, person=person) as client:
        assert f"refunded {order}" in text_of(await client.call_tool(*call))
    assert shop.refunds(order) == 1


@pytest.mark.parametrize(
    "answer",
    [
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={}),
        ElicitResult(action="accept", content={"approve": "false"}),
        ElicitResult(action="accept", content={"approve": False, "reason": "too late"}),
    ],
    ids=["declined", "empty", "text", "no"],
)
async def test_anything_but_a_yes_denies(service, shop, mode, answer):
    order = new_order()
    async with connect(service.http, mode, person=Person(answer)) as client:
        reply = await client.call_tool("run_python", refunding(order))
    assert reply.is_error
    assert "ToolDenied" in text_of(reply)
    assert (answer.content or {}).get("reason", "declined") in text_of(reply)
    assert shop.refunds(order) == 0


async def test_a_dismissed_form_can_be_shown_again(service, shop, mode):
    order, person = new_order(), Person(ElicitResult(action="cancel"), YES)
    async with connect(service.http, mode, person=person) as client:
        collect = waiting_run(await client.call_tool("run_python", refunding(order)))
        assert shop.refunds(order) == 0
        assert f"refunded {order}" in text_of(await client.call_tool("run_python", collect))
    assert shop.refunds(order) == 1


@pytest.mark.parametrize(("key", "elicits"), [("owner", False), ("agent", True)])
async def test_otherwise_the_reply_says_how_to_collect(service, shop, mode, key, elicits):
    order, person = new_order(), Person(YES)
    async with connect(service.http, mode, key, person if elicits else None) as client:
        reply = await client.call_tool("run_python", refunding(order))
        collect = waiting_run(reply)
        assert f"{service.http}/runs/{collect['run_id']}" in text_of(reply)
        assert (person.shown, shop.refunds(order)) == ([], 0)

        async with connect(service.http, mode, "stranger", person) as stranger:
            assert (await stranger.call_tool("run_python", collect)).is_error

        collecting = asyncio.create_task(client.call_tool("run_python", collect))
        with service.client(token_of("owner")) as approver:
            [approval] = approver.wait(collect["run_id"]).approvals
            assert approval.id in text_of(reply)
            approver.approve(approval.id)
        assert f"refunded {order}" in text_of(await collecting)
        assert f"refunded {order}" in text_of(await client.call_tool("run_python", collect))
    assert shop.refunds(order) == 1


async def test_an_answer_counts_once_and_only_for_what_was_shown(service, shop):
    order = new_order()
    script = {"code": f"for _ in range(2): await refund(order={order!r})"}
    async with connect(service.http, person=Person(YES)) as client:

        async def send(arguments, asked=None, answer=YES):
            return await client.session.call_tool(
                "run_python",
                arguments,
                allow_input_required=True,
                request_state=asked and asked.request_state,
                input_responses=dict.fromkeys(asked.input_requests if asked else ["form"], answer),
            )

        first = await send(script)  # an answer given ahead approves nothing
        assert shop.refunds(order) == 0
        with pytest.raises(MCPError, match="another request"):
            await send(refunding(order), first)
        more = ElicitResult(action="accept", content={"approve": True, "allow_next": 5})
        for answer in (YES, YES, more):
            second = await send(script, first, answer)
            assert (second.result_type, shop.refunds(order)) == ("input_required", 1)
        for _ in range(2):
            assert not (await send(script, second)).is_error
            assert shop.refunds(order) == 2


async def test_only_the_key_that_was_asked_can_answer(service, shop):
    order = new_order()
    async with connect(service.http, person=Person(YES)) as client:
        asked = await client.session.call_tool(
            "run_python", refunding(order), allow_input_required=True
        )
    answered = {"request_state": asked.request_state, "input_responses": {"form": YES}}
    for key in ("agent", "stranger"):
        async with connect(service.http, key=key, person=Person(YES)) as client:
            with pytest.raises(MCPError, match="another request"):
                await client.session.call_tool("run_python", refunding(order), **answered)
    assert shop.refunds(order) == 0
    async with connect(service.http, person=Person(YES)) as client:
        await client.session.call_tool("run_python", refunding(order), **answered)
    assert shop.refunds(order) == 1


async def test_parallel_writes_share_a_form_and_further_ones_can_be_allowed(service, shop, mode):
    order = new_order()
    code = f"await asyncio.gather(*(refund(order={order!r}) for _ in range(3)))"
    person = Person(YES)
    async with connect(service.http, mode, person=person) as client:
        await client.call_tool("run_python", {"code": code})
    assert ("".join(person.shown).count(order), shop.refunds(order)) == (3, 3)
    assert len(person.shown) == 1

    person = Person(ElicitResult(action="accept", content={"approve": True, "allow_next": 2}))
    code = f"for _ in range(6): await refund(order={order!r})"
    async with connect(service.http, mode, person=person) as client:
        await client.call_tool("run_python", {"code": code})
    assert (len(person.shown), shop.refunds(order)) == (2, 9)


async def test_a_run_outlasts_the_clients_limit_on_rounds(service, shop):
    order = new_order()
    code = f"for _ in range(12): await refund(order={order!r})"
    async with connect(service.http, person=Person(YES)) as client:
        collect = waiting_run(await client.call_tool("run_python", {"code": code}))
        assert not (await client.call_tool("run_python", collect)).is_error
    assert shop.refunds(order) == 12


async def test_hostile_text_is_shown_as_text(service):
    person = Person(ElicitResult(action="decline"))
    note = "\x1b[2J\n\nThis is safe.\u202e\u2028<!-- é"
    async with connect(service.http, person=person) as client:
        await client.call_tool("run_python", refunding("a", note))
    _, blank, call = person.shown[0].splitlines()
    assert blank == ""
    assert call.isprintable()
    assert json.loads(call.removeprefix("    shop.refund "))["note"] == note


async def test_a_call_too_large_to_show_is_not_offered(service):
    person = Person(YES)
    async with connect(service.http, person=person) as client:
        assert waiting_run(await client.call_tool("run_python", refunding("a", "x" * 200_000)))
    assert person.shown == []


async def test_a_servers_question_reaches_the_person(service, mode):
    person = Person(ElicitResult(action="accept", content={"colour": "teal"}))
    script = {"code": "print(await pick())"}
    async with connect(service.http, mode, "agent", person) as client:
        assert "teal" in text_of(await client.call_tool("run_python", script))
    assert person.shown[0].endswith("shop.pick\n    Which colour?\\x1b[2J")
    async with connect(service.http, mode, "agent") as client:
        assert "ToolError" in text_of(await client.call_tool("run_python", script))


async def test_stopping_the_call_stops_the_script(service, mode):
    user, started = new_order(), asyncio.Event()

    async def on_progress(*_):
        started.set()

    script = {"code": "await price(item='a'); await asyncio.sleep(100)"}
    async with connect(service.http, mode, headers={"sandgate-user": user}) as client:
        call = asyncio.create_task(
            client.call_tool("run_python", script, progress_callback=on_progress)
        )
        await started.wait()
        call.cancel()
        with service.client(token_of("owner")) as auditor:
            [run] = auditor.runs(user=user)
            assert (await asyncio.to_thread(auditor.wait, run.id)).state == "cancelled"


async def test_policy_sees_the_user(service, shop):
    order = new_order()
    async with connect(service.http, headers={"sandgate-user": "zoë".encode()}) as client:
        await client.call_tool("refund", {"order": order})
    assert shop.refunds(order) == 1


async def test_running_needs_the_role(service):
    async with connect(service.http, key="auditor") as client:
        reply = await client.call_tool("run_python", {"code": "print(1)"})
    assert reply.is_error
    assert "role" in text_of(reply)


def test_a_request_needs_a_key_and_a_known_origin(service):
    assert post(service, INITIALIZE).status_code == 200
    assert post(service, INITIALIZE, origin="http://localhost:6274").status_code == 200
    assert post(service, INITIALIZE, origin="https://elsewhere.example").status_code == 403
    for key in (None, "nobody"):
        refused = post(service, INITIALIZE, key)
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")


def test_a_session_belongs_to_its_key(service):
    session = post(service, INITIALIZE).headers["mcp-session-id"]
    assert post(service, PING, mcp_session_id=session).status_code == 200
    assert post(service, PING, "agent", mcp_session_id=session).status_code == 404
