"""An MCP server that writes down each write it receives, before it acts on it.

It is reached over HTTP, so it outlives any service that a test kills.
"""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.harness import eventually, free_port


class Bank(NamedTuple):
    url: str
    receipts: Path

    def received(self, prefix=""):
        """The references of the writes that arrived, in order."""
        references = map(json.loads, self.receipts.read_text().splitlines())
        return [reference for reference in references if reference.startswith(prefix)]

    def config(self, **more):
        """`bank.pay` and `bank.close` ask, and `bank.note` is a write that policy allows."""
        policy = [*more.pop("policy", ()), {"tool": "bank.note", "action": "allow"}]
        return {"mcpServers": {"bank": {"url": self.url}}, "policy": policy, **more}


@contextmanager
def open_bank(folder, host="127.0.0.1"):
    port, receipts = free_port(host), folder / "receipts"
    receipts.touch()
    command = sys.executable, "-m", "tests.bank", host, str(port), receipts
    with subprocess.Popen(command, cwd=Path(__file__).parent.parent) as process:
        try:
            eventually(lambda: _listens(host, port), 60)
            yield Bank(f"http://{host}:{port}/mcp", receipts)
        finally:
            process.kill()


def _listens(host, port):
    with suppress(OSError), socket.create_connection((host, port)):
        return True


def _serve(host, port, receipts):
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    app = MCPServer("bank", log_level="ERROR")
    read = app.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    write = app.tool(structured_output=False)
    ticks = iter(range(1, 10**9))

    async def receive(reference, seconds):
        with receipts.open("a") as file:
            file.write(json.dumps(reference) + "\n")
        await asyncio.sleep(seconds)
        if "bounce" in reference:
            raise ToolError("the account is closed")
        return json.dumps({"done": reference})

    @read
    async def echo(text: str, seconds: float = 0, times: int = 1) -> str:
        """Returns the text."""
        await asyncio.sleep(seconds)
        return text * times

    @read
    async def tick() -> str:
        """Returns a number that is never the same twice."""
        return str(next(ticks))

    @read
    async def header(name: str, ctx: Context) -> str:
        """Returns the length of one of the request's HTTP headers."""
        return str(len(ctx.headers.get(name, "")))

    @read
    async def trace(ctx: Context) -> str:
        """Returns the trace that the request is part of."""
        return (ctx.request_context.meta or {}).get("traceparent", "")

    @write
    async def pay(reference: str, amount: int = 1, seconds: float = 0, pin: str = "") -> str:
        """Pays."""
        return await receive(reference, seconds)

    @write
    async def close(reference: str) -> str:
        """Closes an account."""
        return await receive(reference, 0)

    @write
    async def note(reference: str, seconds: float = 0) -> str:
        """Makes a note."""
        return await receive(reference, seconds)

    app.run("streamable-http", host=host, port=port, json_response=True)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
