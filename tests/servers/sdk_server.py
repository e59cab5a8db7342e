"""A server built with the official SDK. Usage: sdk_server.py [streamable-http|sse PORT]"""

import asyncio
import sys
from typing import Annotated, Any

from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

app = MCPServer("shelf", log_level="CRITICAL")
read = app.tool(annotations=ToolAnnotations(read_only_hint=True))
events = []


class Row(BaseModel):
    id: int
    name: str


class Verdict(BaseModel):
    approve: bool


@read
def rows(count: int) -> list[Row]:
    return [Row(id=number, name=f"böx {number}") for number in range(count)]


@read
def words(count: int) -> list[str]:
    return ["a b"] * count


@read
def say(text: str) -> str:
    return text


@read
def echo(value: dict[str, Any]) -> dict[str, Any]:
    return value


@read
def nothing() -> None:
    return None


@read
def picture() -> Image:
    return Image(data=b"\x89PNG", format="png")


@read
def locked() -> str:
    raise ToolError("shelf locked")


@read
async def slow(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "halfway")
    try:
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        events.append("cancelled")
        raise
    return "done"


@read
def history() -> list[str]:
    return events


async def confirm(target: str) -> Elicit[Verdict]:
    return Elicit(f"Remove {target}?", Verdict)


@app.tool()
async def remove(target: str, verdict: Annotated[Verdict, Resolve(confirm)]) -> str:
    events.append(f"removed {target}")
    return f"removed {target}: {verdict.approve}"


@app.tool()
async def grow(ctx: Context) -> str:
    app.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    return "grown"


@app.resource("note://{name}")
def note(name: str) -> str:
    return f"note about {name}"


if len(sys.argv) > 1:
    path = {"sse_path": "/mcp"} if sys.argv[1] == "sse" else {}  # The client must find out.
    app.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]), **path)
else:
    app.run()
