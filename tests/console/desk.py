"""An MCP server whose tools take and return anything, or lose their answer."""

import os
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("desk", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
async def echo(text: str) -> str:
    """Return the text."""
    return text


@server.tool(structured_output=False, description="Save <img src=x id=injected> a\u202e note.")
async def save(note: Any, amount: Any = None) -> str:
    return "saved"


@server.tool()
async def vanish() -> str:
    """Stop without an answer."""
    os._exit(1)


if __name__ == "__main__":
    server.run()
