"""The features through the MCP endpoint over HTTP, with the official SDK's client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from tests.harness import Service


class ThroughMcp:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def run(self, code: str) -> str:
        return await self.call("run_python", {"code": code})

    async def search(self, query: str) -> str:
        return await self.call("search_tools", {"query": query})

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        result = await self._client.call_tool(tool.rpartition(".")[2], arguments)
        return "".join(block.text for block in result.content if isinstance(block, TextContent))


@asynccontextmanager
async def connect(service: Service) -> AsyncIterator[ThroughMcp]:
    headers = {"Authorization": f"Bearer {service.token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http:
        url = f"{service.http}/mcp"
        transport = streamable_http_client(url, http_client=http, max_sse_event_size=2**26)
        async with Client(transport) as client:
            await client.list_tools()
            yield ThroughMcp(client)
