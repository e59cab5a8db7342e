"""No sandbox: the same script, in the process that holds the SDK's client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from benchmarks.contenders import plain
from benchmarks.contenders.sdk import connected
from benchmarks.contenders.worker import Runner, serve


@asynccontextmanager
async def start(server: dict[str, Any]) -> AsyncIterator[Runner]:
    async with connected(server) as (tools, call_tool):

        async def run(code: str) -> str:
            rest, output = plain.begin(code, tools, call_tool)
            if rest:
                await rest
            return output.getvalue()

        yield Runner(f"mcp {version('mcp')}", run)


if __name__ == "__main__":
    serve(start)
