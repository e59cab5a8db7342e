"""Each server's health, and the tools as a model would find them."""

from starlette.responses import Response

from sandgate.api.console.visit import Visit
from sandgate.v1 import sandgate_pb2 as pb

TOOLS_A_PAGE = 50
MATCHES = 10


async def page(visit: Visit) -> Response:
    operations, caller = visit.operations, visit.caller
    query, user, server = (visit.text(name).strip() for name in ("q", "user", "server"))
    start = 0 if query else visit.number("after")
    wanted = pb.ListToolsRequest(user=user, server=server, offset=start, limit=TOOLS_A_PAGE)
    listed = await operations.list_tools(caller, wanted)
    tools = list(listed.tools)
    stubs = {}
    if query:
        search = pb.SearchToolsRequest(query=query, limit=MATCHES, user=user)
        tools = list((await operations.search_tools(caller, search)).tools)
        for tool in tools:
            describe = pb.DescribeToolsRequest(names=[tool.tool], user=user)
            stubs[tool.tool] = (await operations.describe_tools(caller, describe)).text
    return await visit.render(
        "tools.html",
        servers=listed.servers,
        tools=tools,
        stubs=stubs,
        start=start,
        total=len(tools) if query else listed.total,
    )
