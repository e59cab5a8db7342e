"""An MCP server whose reads finish in a different order each time."""

import asyncio
import random

from mcp.server.mcpserver import Image, MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")
read = server.tool(annotations=ToolAnnotations(read_only_hint=True))


@read
async def look(n: int) -> list[int]:
    await asyncio.sleep(random.random() / 50)
    return [n, n]


@read
def photo() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool()
def add_note(text: str) -> str:
    return text


server.run()
