"""`sandgate tools`."""

from typing import Literal

from sandgate.cli.screen import err, out
from sandgate.client import AsyncClient


async def list_tools(client: AsyncClient, user: str, as_json: bool) -> None:
    tools = await client.list_tools(user=user)
    if as_json:
        out.json([tool.as_dict() for tool in tools])
    elif tools:
        out.table(
            ("TOOL", "KIND", "ACTION", "RULE"),
            ((t.tool, "read" if t.read_only else "write", t.action, t.rule) for t in tools),
        )
    servers = await client.servers()
    for server in servers:
        if server.state != "ready":
            err.line(f"Server {server.name} is {server.state}. {server.last_error}", "yellow")
    if not (tools or servers):
        err.line("There are no tools. Add servers under `mcpServers` in sandgate.yaml.")


async def search(
    client: AsyncClient, query: str, limit: int, regex: bool, user: str, as_json: bool
) -> None:
    tools = await client.search_tools(query, limit, regex=regex, user=user)
    if as_json:
        out.json([tool.as_dict() for tool in tools])
        return
    for tool in tools:
        out.line(f"{tool.tool} ({tool.action})", "bold")
        out.line(f"  {tool.stub}")
    if not tools:
        err.line("No tool matches.")


async def describe(
    client: AsyncClient, names: list[str], detail: Literal["names", "signatures", "full"], user: str
) -> None:
    out.text(await client.describe_tools(names, detail, user=user))
