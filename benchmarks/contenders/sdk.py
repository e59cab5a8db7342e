"""Tool calls through the official SDK's client, with its defaults."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

# Gives a result's structured content, or else its text.
CallTool = Callable[[str, dict[str, Any]], Awaitable[Any]]


@asynccontextmanager
async def connected(server: dict[str, Any]) -> AsyncIterator[tuple[list[str], CallTool]]:
    async with Client(StdioServerParameters(**server)) as client:

        async def call_tool(name: str, arguments: dict[str, Any]) -> Any:
            result = await client.call_tool(name, arguments)
            if result.is_error:
                raise RuntimeError(result.content)
            return result.structured_content or "".join(
                block.text for block in result.content if isinstance(block, TextContent)
            )

        yield [tool.name for tool in (await client.list_tools()).tools], call_tool
