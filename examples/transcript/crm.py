"""An MCP server that stands in for a CRM."""

from collections import defaultdict

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("crm", log_level="WARNING")
notes: defaultdict[str, list[str]] = defaultdict(list)


@server.tool(structured_output=False)
def attach_note(account: str, text: str) -> str:
    """Attach a note to an account."""
    notes[account].append(text)
    return f"Attached {len(text):,} characters to {account}."


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_notes(account: str) -> dict[str, list[str]]:
    """Get an account's notes."""
    return {"notes": notes[account]}


if __name__ == "__main__":
    server.run()
