"""The features through the console's requests. `benchmarks.console` adds a browser's drawing."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from tests.harness import Service


class ThroughConsole:
    def __init__(self, http: httpx2.Client) -> None:
        self._http = http
        self._csrf = re.findall(r'name="csrf" value="(\w+)"', self._get("/try").text)[0]

    def _get(self, path: str, **query: object) -> httpx2.Response:
        return self._http.get(path, params={k: str(v) for k, v in query.items()}).raise_for_status()

    def _post(self, path: str, **form: object) -> str:
        return self._http.post(path, data={"csrf": self._csrf, **form}).raise_for_status().text

    def _try(self, **form: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._post("/try", **form).splitlines()]

    async def run(self, code: str) -> str:
        return "".join(e.get("output", "") + e.get("error", "") for e in self._try(code=code))

    async def search(self, query: str) -> str:
        return self._get("/tools", q=query).text

    async def preview(self, code: str) -> str:
        run_id: str = self._try(code=code, preview="on")[0]["run"]
        self._get(f"/runs/{run_id}")
        return run_id

    async def approve(self, run_id: str, approval_ids: list[str]) -> None:
        self._post("/decide", decision="approve", id=approval_ids)

    async def download(self, run_id: str) -> bytes:
        return self._get(f"/runs/{run_id}/file", name="out").content

    async def newest_runs(self, user: str, most: int) -> int:
        return self._get("/runs", user=user).text.count('class="exact"')

    async def calls(self, run_id: str) -> int:
        """Turns every page of the run's timeline."""
        seen, more = 0, True
        while more:
            page = self._get(f"/runs/{run_id}", after=seen).text
            seen, more = int(re.findall(r"/calls/(\d+)", page)[-1]), 'rel="next"' in page
        return seen


@asynccontextmanager
async def connect(service: Service) -> AsyncIterator[ThroughConsole]:
    with httpx2.Client(base_url=service.http, timeout=120, trust_env=False) as http:
        http.post("/sign-in", data={"token": service.token})
        yield ThroughConsole(http)
