"""The features through the two Python clients. Its methods are the ones that `cases` calls."""

import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import sandgate
from tests.harness import Service


@sandgate.tool(read_only=True)
async def triple(number: int) -> int:
    return 3 * number


@sandgate.tool(name="triple", read_only=True)
def blocking_triple(number: int) -> int:
    return 3 * number


async def _value(reply: Any) -> Any:
    return await reply if inspect.isawaitable(reply) else reply


class ThroughClient:
    def __init__(self, client: Any, own_tool: object) -> None:
        self._client, self._own_tool = client, own_tool

    async def run(self, code: str, **options: object) -> str:
        run = await _value(self._client.execute(code, **options))
        return str(run.error or run.stdout)

    async def session(self, scripts: list[str]) -> list[str]:
        session = await _value(self._client.open_session())
        outputs = [await self.run(code, session=session) for code in scripts]
        await _value(self._client.close_session(session))
        return outputs

    async def run_with_triple(self, code: str) -> str:
        return await self.run(code, tools=[self._own_tool])

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        return str((await _value(self._client.call_tool(tool, arguments))).stdout)

    async def search(self, query: str) -> str:
        return " ".join(tool.stub for tool in await _value(self._client.search_tools(query)))

    async def preview(self, code: str) -> str:
        return str((await _value(self._client.execute(code, preview=True))).id)

    async def approve(self, run_id: str, approval_ids: list[str]) -> None:
        await _value(self._client.approve(*approval_ids))

    async def convert(self, code: str, data: bytes) -> bytes:
        run = await _value(self._client.execute(code, files={"in": data}))
        return await self.download(run.id)

    async def download(self, run_id: str) -> bytes:
        return bytes(await _value(self._client.read_file(run_id, "out")))

    async def newest_runs(self, user: str, most: int) -> int:
        return len(await _value(self._client.runs(user=user, page_size=most)))

    async def calls(self, run_id: str) -> int:
        return len((await _value(self._client.record(run_id)))["calls"])

    async def export(self, user: str) -> int:
        records = self._client.audit(user=user)
        return len([r async for r in records] if inspect.isasyncgen(records) else list(records))


@asynccontextmanager
async def blocking(service: Service) -> AsyncIterator[ThroughClient]:
    with service.client() as client:
        yield ThroughClient(client, blocking_triple)


@asynccontextmanager
async def asynchronous(service: Service) -> AsyncIterator[ThroughClient]:
    async with sandgate.AsyncClient(service.grpc, token=service.token) as client:
        yield ThroughClient(client, triple)
