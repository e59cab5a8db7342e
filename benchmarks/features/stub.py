"""The features through the generated gRPC stub alone."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from sandgate.client.endpoint import Endpoint
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.v1.sandgate_pb2_grpc import SandgateServiceStub
from tests.harness import Service


class ThroughStub:
    def __init__(self, channel: grpc.Channel, endpoint: Endpoint) -> None:
        self._stub, self._metadata = SandgateServiceStub(channel), endpoint.metadata

    def _call(self, method: str, **fields: object) -> Any:
        request = getattr(pb, f"{method}Request")(**fields)
        return getattr(self._stub, method)(request, metadata=self._metadata)

    def _all(self, method: str, items: str, **fields: object) -> list[Any]:
        page = self._call(method, **fields)
        found = list(getattr(page, items))
        while page.next_page_token:
            page = self._call(method, **fields, page_token=page.next_page_token)
            found += getattr(page, items)
        return found

    async def run(self, code: str, session_id: str = "") -> str:
        run = self._call("Execute", code=code, session_id=session_id).run
        return str(run.error or run.stdout)

    async def session(self, scripts: list[str]) -> list[str]:
        session_id = self._call("OpenSession").session_id
        outputs = [await self.run(code, session_id) for code in scripts]
        self._call("CloseSession", session_id=session_id)
        return outputs

    async def run_with_triple(self, code: str) -> str:
        run = self._call("Execute", code=code, tools=[{"name": "triple", "read_only": True}]).run
        while run.tool_requests:
            answers = [
                pb.Answer(id=each.id, text=str(3 * json.loads(each.arguments_json)["number"]))
                for each in run.tool_requests
            ]
            run = self._call("AnswerRun", run_id=run.id, answers=answers).run
        return str(run.error or run.stdout)

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        run = self._call("CallTool", tool=tool, arguments_json=json.dumps(arguments)).run
        return (await self.download(run.id, "/stdout")).decode() if run.output_cut else run.stdout

    async def search(self, query: str) -> str:
        return " ".join(tool.stub for tool in self._call("SearchTools", query=query).tools)

    async def preview(self, code: str) -> str:
        return str(self._call("Execute", code=code, preview=True).run.id)

    async def approve(self, run_id: str, approval_ids: list[str]) -> None:
        self._call("Approve", approval_ids=approval_ids)

    async def convert(self, code: str, data: bytes) -> bytes:
        return await self.download(self._call("Execute", code=code, files={"in": data}).run.id)

    async def download(self, run_id: str, name: str = "out") -> bytes:
        return bytes(self._call("ReadFile", run_id=run_id, name=name).data)

    async def newest_runs(self, user: str, most: int) -> int:
        return len(self._call("ListRuns", user=user, page_size=most).runs)

    async def calls(self, run_id: str) -> int:
        self._call("GetRun", run_id=run_id)
        return len(self._all("ListCalls", "calls", run_id=run_id))

    async def export(self, user: str) -> int:
        found, token = 0, ""
        while True:
            page = self._call("ListRecords", runs={"user": user, "page_token": token})
            found += sum(len(record.calls) for record in page.records)
            if not (token := page.next_page_token):
                return found


@asynccontextmanager
async def connect(service: Service) -> AsyncIterator[ThroughStub]:
    endpoint = Endpoint(service.grpc, service.token, tls=False)
    with grpc.insecure_channel(endpoint.address, endpoint.options) as channel:
        yield ThroughStub(channel, endpoint)
