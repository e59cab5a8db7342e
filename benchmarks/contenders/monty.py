"""pydantic-monty as a library: one pool of workers, and a new session for each script."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from pydantic_monty import AsyncMonty

from benchmarks.contenders.sdk import connected
from benchmarks.contenders.worker import Runner, serve


@asynccontextmanager
async def start(server: dict[str, Any]) -> AsyncIterator[Runner]:
    async with connected(server) as (_, call_tool), AsyncMonty() as pool:

        async def run(code: str) -> str:
            async with pool.checkout() as session:
                return f"{await session.feed_run(code, external_lookup={'call_tool': call_tool})}\n"

        yield Runner(f"pydantic-monty {version('pydantic-monty')}", run)


if __name__ == "__main__":
    serve(start)
