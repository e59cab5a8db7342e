"""`docker run` for each script, with Sandgate's image and limits and a minimal relay.

The clock stops at the script's answer, before its container is removed. With `keep`, one container
serves every script, which gives the floor for the image's own build of Python.
"""

import asyncio
import json
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from benchmarks.contenders import plain
from benchmarks.contenders.sdk import CallTool, connected
from benchmarks.contenders.worker import Runner, serve
from sandgate.sandbox.docker.engine import Engine

RELAY = Path(plain.__file__).read_text()


async def converse(container: Process, job: dict[str, Any], call_tool: CallTool) -> str:
    assert container.stdin and container.stdout
    write = container.stdin.write

    async def answer(call: dict[str, Any]) -> None:
        result = await call_tool(call["name"], call["arguments"])
        write(json.dumps({"id": call["id"], "result": result}).encode() + b"\n")

    write(json.dumps(job).encode() + b"\n")
    async with asyncio.TaskGroup() as group:
        while "output" not in (message := json.loads(await container.stdout.readline())):
            group.create_task(answer(message))
    return str(message["output"])


@asynccontextmanager
async def start(
    server: dict[str, Any], image: str, limits: list[str], keep: bool
) -> AsyncIterator[Runner]:
    command = ["docker", "run", "--rm", "--interactive", *limits, image, "python", "-c", RELAY]
    containers: list[Process] = []
    with Engine().api as api:
        version = f"Docker {api.version()['Version']}"

    def dismiss(container: Process) -> None:
        assert container.stdin
        container.stdin.close()

    async with connected(server) as (tools, call_tool):

        async def run(code: str) -> str:
            if not (keep and containers):
                created = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
                containers.append(created)
            container = containers[-1]
            try:
                return await converse(container, {"code": code, "tools": tools}, call_tool)
            finally:
                if not keep:
                    dismiss(container)

        try:
            yield Runner(version, run)
        finally:
            for container in containers:
                dismiss(container)
                await container.wait()


if __name__ == "__main__":
    serve(start)
