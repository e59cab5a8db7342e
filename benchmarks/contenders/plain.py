"""The least that runs Sandgate's scripts. As a program, it is the relay inside a container.

The relay speaks lines of JSON, and imports asyncio only for a script that awaits.
"""

import io
import json
import sys

TYPE_CHECKING = False  # importing `typing` would lengthen every container's start
if TYPE_CHECKING:
    from typing import Any

_TOP_LEVEL_AWAIT = 0x2000  # ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Text(str):
    @property
    def data(self) -> object:
        return json.loads(self)


class Structured:
    def __init__(self, data: object) -> None:
        self.data = data


def begin(code: str, tools: list[str], call_tool: Any) -> tuple[Any, io.StringIO]:
    """Gives what is left to await, if anything, and the script's output."""

    def bind(name: str) -> object:
        async def tool(arguments: object = None, /, **keywords: object) -> object:
            result = await call_tool(name, arguments or keywords)
            return Text(result) if isinstance(result, str) else Structured(result)

        return tool

    output = io.StringIO()
    names = {name: bind(name) for name in tools}
    names["print"] = lambda *values: print(*values, file=output)
    if "asyncio" in code:
        names["asyncio"] = __import__("asyncio")
    return eval(compile(code, "<script>", "exec", _TOP_LEVEL_AWAIT), names), output


def relay(job: dict[str, Any]) -> None:
    waiting: list[Any] = []

    async def call_tool(name: str, arguments: object) -> object:
        waiting.append(asyncio.get_running_loop().create_future())
        print(
            json.dumps({"id": len(waiting) - 1, "name": name, "arguments": arguments}), flush=True
        )
        return await waiting[-1]

    async def finish() -> None:
        answers = asyncio.StreamReader(limit=2**27)
        protocol = asyncio.StreamReaderProtocol(answers)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        async with asyncio.TaskGroup() as group:
            reading = group.create_task(read(answers))
            await rest
            reading.cancel()

    async def read(answers: Any) -> None:
        while answer := json.loads(await answers.readline()):
            waiting[answer["id"]].set_result(answer["result"])

    rest, output = begin(job["code"], job["tools"], call_tool)
    if rest:
        import asyncio

        asyncio.run(finish())
    print(json.dumps({"output": output.getvalue()}), flush=True)


if __name__ == "__main__":
    # A script that awaits closes stdin, and so is the last.
    while not sys.stdin.closed and (line := sys.stdin.readline()):
        relay(json.loads(line))
