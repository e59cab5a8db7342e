"""An MCP server that stands in for a meeting recorder."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("meetings", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def get_transcript(meeting_id: str) -> str:
    """Get a meeting's transcript as text."""
    return "".join(
        f"[{second // 60:03}:{second % 60:02}] Speaker {second % 3 + 1}: "
        f'On point {second} of {meeting_id}, the quote says "€{second * 7:,}", delivery included.\n'
        for second in range(0, 8000, 2)
    )


if __name__ == "__main__":
    server.run()
