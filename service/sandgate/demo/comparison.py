"""Answers the expense question four ways, and counts what a model would have had to read.

No model runs: its turns are scripted. The tool calls and the scripts are real.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from itertools import batched
from typing import Any

from sandgate.client import AsyncClient, Run
from sandgate.demo import expenses
from sandgate.errors import SandgateError

CHARACTERS_PER_TOKEN = 4

PEEK = 'print((await get_expenses(employee_id="E001")).data[0])'


class Conversation:
    """In each turn a model reads all that came before, and then writes."""

    def __init__(self, way: str, preamble: str) -> None:
        self.way = way
        self.answer = ""
        self.turns = self.calls = self.peak_tokens = self.cumulative_tokens = 0
        self._characters = len(preamble) + len(expenses.QUESTION)

    def turn(self, written: str, runs: Sequence[Run] = ()) -> None:
        self.turns += 1
        self._characters += len(written)
        self.peak_tokens = self._characters // CHARACTERS_PER_TOKEN
        self.cumulative_tokens += self.peak_tokens
        for run in runs:
            if run.state != "succeeded":
                raise SandgateError(f"the demo's run is {run.state}: {run.error}")
            self.calls += run.call_count
            self._characters += len(run.stdout)

    def conclude(self, answer: str) -> Conversation:
        self.answer = answer
        self.turn(answer)
        return self


async def compare(client: AsyncClient) -> AsyncIterator[Conversation]:
    # Asked first, because a stub grows once the service has seen the tool's results.
    prompt = await client.prompt()
    preamble = prompt.instructions + json.dumps(prompt.tools_for("anthropic"))
    yield await _with_calls(client, "One call a turn", at_once=1)
    yield await _with_calls(client, "Parallel calls", at_once=expenses.CALLS)
    yield await _with_scripts(client, Conversation("One script", preamble), [expenses.SCRIPT])
    peeking = Conversation("A peek, then one script", preamble)
    yield await _with_scripts(client, peeking, [PEEK, expenses.SCRIPT])


async def _with_scripts(
    client: AsyncClient, talk: Conversation, scripts: list[str]
) -> Conversation:
    for code in scripts:
        run = await client.execute(code)
        talk.turn(_written("run_python", {"code": code}), [run])
    return talk.conclude(run.stdout)


async def _with_calls(client: AsyncClient, way: str, at_once: int) -> Conversation:
    definitions = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in await expenses.create_server().list_tools()
    ]
    talk = Conversation(way, json.dumps(definitions))

    async def call(requests: list[tuple[str, dict[str, str]]]) -> list[Any]:
        results = []
        for batch in batched(requests, at_once, strict=False):
            runs = await asyncio.gather(*(client.call_tool(f"expenses.{n}", a) for n, a in batch))
            talk.turn("".join(_written(*one) for one in batch), runs)
            results += [run.data for run in runs]
        return results

    (employees,) = await call([("list_employees", {})])
    results = await call(
        [
            (name, {"employee_id": employee["id"], "quarter": "2026-Q3"})
            for employee in employees
            for name in ("get_expenses", "get_budget")
        ]
    )
    return talk.conclude("".join(map(_verdict, results[::2], results[1::2], strict=True)))


def _written(name: str, arguments: dict[str, str]) -> str:
    return json.dumps({"name": name, "input": arguments})


def _verdict(items: list[dict[str, Any]], budget: dict[str, Any]) -> str:
    """The sum that a model without a script would have to do in its head."""
    spent = sum(
        item["amount_cents"]
        for item in items
        if item["category"].strip().lower() == "travel" and item["status"] == "approved"
    )
    limit = budget["travel_cents"]
    line = f"{budget['employee_id']} spent {spent / 100:.2f} of {limit / 100:.2f}\n"
    return line if spent > limit else ""
