"""A direct call, which takes a script's place so that it needs no path of its own."""

import asyncio
from collections.abc import Mapping

from sandgate_bridge.messages import Answer, Call, Ended, Ending, Job, Outcome, Output, Waiting


class OneCall:
    """Acts as a sandbox whose script calls one tool and prints the result."""

    python_version = ""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._said: asyncio.Queue[Call | Waiting | Output | Ended] = asyncio.Queue()

    def start(self, job: Job, files: Mapping[str, bytes]) -> None:
        self._said.put_nowait(Call(1, self._tool, False, [], job.body))
        self._said.put_nowait(Waiting(answers=0, restless=False))

    async def receive(self) -> Call | Waiting | Output | Ended:
        return await self._said.get()

    def answer(self, answer: Answer) -> None:
        text = answer.body[: len(answer.body) - answer.extra]
        if answer.outcome is Outcome.RESULT:
            self._said.put_nowait(Output(1, text))
            self._said.put_nowait(Ended(Ending.FINISHED))
        else:
            self._said.put_nowait(Ended(Ending.RAISED, body=text))

    def stop(self, reusable: bool) -> None:
        self._said.put_nowait(Ended(Ending.STOPPED))
