"""The timing loop that all contenders share. It needs only the standard library.

A worker reads its options and then requests, as lines of JSON, and answers each with one.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

MOST_CLIENTS = 4
_MOST_RUNS = 20_000
_PATIENCE_SECONDS = 90

# Takes a script and gives what it printed.
Run = Callable[[str], Awaitable[str]]


class Runner:
    def __init__(self, version: str, *clients: Run) -> None:
        self.version = version
        self.clients = clients

    def prepared(self, clients: int, **setting: str) -> AbstractAsyncContextManager[list[Run]]:
        return nullcontext([self.clients[n % len(self.clients)] for n in range(clients)])

    async def megabytes(self, which: str, work: Callable[[], Awaitable[None]]) -> list[float]:
        raise NotImplementedError


def serve(start: Callable[..., AbstractAsyncContextManager[Runner]]) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    async def main() -> None:
        async with start(**json.loads(sys.stdin.readline())) as runner:
            print(json.dumps({"version": runner.version}), file=replies)
            while line := await asyncio.to_thread(sys.stdin.readline):
                try:
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        reply = await _answer(runner, **json.loads(line))
                except Exception as error:
                    reply = {"error": repr(error)[:2000]}
                print(json.dumps(reply), file=replies)

    asyncio.run(main())


async def _answer(
    runner: Runner,
    code: str,
    answer: str,
    seconds: float,
    clients: int,
    setting: dict[str, str],
    memory: str,
    lead_in: int,
) -> dict[str, Any]:
    samples: list[float] = []

    async def once(run: Run) -> None:
        if "pause" in setting:
            await asyncio.sleep(float(setting["pause"]))
        begun = time.perf_counter()
        output = await run(code)
        samples.append(1000 * (time.perf_counter() - begun))
        if output != answer:
            raise ValueError(f"expected {answer!r}, got {output[:500]!r}")

    async def back_to_back(run: Run) -> None:
        await once(run)
        while time.perf_counter() - start < seconds and len(samples) < _MOST_RUNS:
            await once(run)

    async with runner.prepared(clients, **setting) as runs:
        if memory:
            return {"samples": await runner.megabytes(memory, lambda: once(runs[0]))}
        for _ in range(lead_in):
            await once(runs[0])
        samples.clear()
        start = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for run in runs:
                group.create_task(back_to_back(run))
        return {"samples": samples, "seconds": time.perf_counter() - start}
