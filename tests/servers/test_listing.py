"""The live list of tools, and the settings that shape it."""

import pytest

from tests.servers.support import connected, until

MARKED = {"annotations": {"readOnlyHint": True}}
NOTICE = {"notify": "notifications/tools/list_changed"}


async def test_every_page_is_read_and_sloppy_tools_stay_callable(puppet):
    names = ["list-bins", "list.bins", "list_bins", "import", "3d_view"]
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    tools += [{"name": "odd", "inputSchema": [], "description": 7, "annotations": "x"}, {}, None]
    child = puppet(tools=tools)
    async with connected(child.entry) as server:
        assert list(server.tools) == [*names, "odd"]
        for name in server.tools:
            assert (await server.call(name)).text == "ok"
    assert [call["params"]["name"] for call in child.received()] == [*names, "odd"]


@pytest.mark.parametrize(
    ("settings", "reads"),
    [
        ({}, {"marked"}),
        ({"read_only": ["get_*"]}, {"marked", "get_row"}),
        ({"read_only": ["get_*"], "trust_annotations": False}, {"get_row"}),
        ({"autoApprove": ["put_row"]}, {"marked"}),
    ],
)
async def test_which_tools_count_as_reads(puppet, settings, reads):
    tools = [{"name": "marked", **MARKED}, {"name": "get_row"}, {"name": "put_row"}]
    tools += [{"name": "worded", "annotations": {"readOnlyHint": "false"}}]
    async with connected(puppet(tools=tools).entry, direct=["*_row"], **settings) as server:
        assert {name for name, tool in server.tools.items() if tool.read_only} == reads
        assert [name for name, tool in server.tools.items() if tool.direct] == [
            "get_row",
            "put_row",
        ]


async def test_a_notice_refreshes_and_a_failed_refresh_keeps_the_list(puppet):
    child = puppet()
    async with connected(child.entry) as server:
        first = server.servers.tools("acme")
        child.set(failing=["tools/list"])
        await server.call("read", NOTICE)
        await until(lambda: "out of order" in server.status.last_error)
        child.set(failing=[])
        await server.call("read", NOTICE)
        await until(lambda: not server.status.last_error)
        assert server.servers.tools("acme") is first
        child.set(tools=[{"name": "new"}])
        await server.call("read", NOTICE)
        await until(lambda: list(server.tools) == ["new"])


async def test_the_list_is_fetched_again_when_it_expires(puppet):
    web = puppet("http", modern=True, ttl=1000)
    async with connected(web.entry) as server:
        web.set(tools=[{"name": "new"}])
        await until(lambda: list(server.tools) == ["new"])
