"""FastMCP's CodeMode: as a server with in-memory clients, or as a library around a client.

The server is set up to be fast. It keeps one connection and lists the tools once, where a plain
proxy would list them for each call. The cap of 50 calls is lifted, since one row makes 200.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastmcp import Client, FastMCP
from fastmcp.client.transports import StdioTransport
from fastmcp.experimental.client.code_mode import CodeModeClient
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server.providers.proxy import ProxyProvider

from benchmarks.contenders.worker import MOST_CLIENTS, Runner, serve


async def run(client: Any, code: str) -> str:
    result = await client.call_tool("execute", {"code": code})
    return f"{result.content[0].text}\n"


@asynccontextmanager
async def start(server: dict[str, Any], library: bool = False) -> AsyncIterator[Runner]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        backend = await enter(Client(StdioTransport(**server, keep_alive=False)))
        if library:
            clients = [await enter(CodeModeClient(backend, max_tool_calls=None))]
        else:
            tools = await ProxyProvider(lambda: backend).list_tools()
            front = FastMCP("bench", tools=tools, transforms=[CodeMode(max_tool_calls=None)])
            clients = [await enter(Client(front)) for _ in range(MOST_CLIENTS)]
        yield Runner(f"FastMCP {version('fastmcp')}", *(partial(run, each) for each in clients))


if __name__ == "__main__":
    serve(start)
