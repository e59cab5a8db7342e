"""Puts approvals and questions to the person at the terminal."""

import asyncio
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from sandgate.cli.approvals import show_calls
from sandgate.cli.screen import Screen
from sandgate.client import Answer, Approval, AsyncClient, Run
from sandgate.client.replies import Question

_REST_OF_THE_RUN = 10_000  # the default limit on a run's calls


@contextmanager
def find_person(code: str) -> Iterator[Person | None]:
    """Uses the controlling terminal, since standard input may have carried the script."""
    attended = sys.stdin.isatty() or sys.stderr.isatty()
    try:
        descriptor = os.open("/dev/tty", os.O_RDWR) if attended else None
    except OSError:
        descriptor = None
    if descriptor is None:
        yield None
        return
    with os.fdopen(descriptor, "w", errors="backslashreplace") as terminal:
        yield Person(terminal, code)


class Person:
    def __init__(self, terminal: TextIO, code: str) -> None:
        self._descriptor = terminal.fileno()
        self._screen = Screen(terminal)
        self._unseen_code = code

    async def decide(self, client: AsyncClient, run: Run) -> None:
        self._screen.line()
        self._screen.block("Script", self._unseen_code, numbered=True)
        self._unseen_code = ""
        if len(run.approvals) > 1:
            show_calls(self._screen, run.approvals)
            question = f"Send all {len(run.approvals)} calls? [y]es, [n]o, [e]ach in turn:"
            choice = await self._choose(question, "each")
            if choice != "each":
                return await self._record(client, run.approvals, choice)
        for approval in run.approvals:
            show_calls(self._screen, [approval])
            question = f"Send {approval.tool}? [y]es, [n]o, [a]lways in this run:"
            await self._record(client, [approval], await self._choose(question, "always"))
        return None

    async def answer(self, question: Question) -> Answer:
        self._screen.block(f"{question.tool} asks", question.message)
        if await self._choose("Answer it? [y]es, [n]o:") != "yes":
            return Answer(question.id, is_error=True)
        values: dict[str, object] = {}
        for name, schema in question.schema.get("properties", {}).items():
            kind = schema.get("enum") or schema.get("type")
            hint = "true or false" if kind == "boolean" else kind
            if typed := await self._read(f"{name} ({hint}):"):
                values[name] = typed
                if schema.get("type") != "string":
                    with suppress(ValueError):
                        values[name] = json.loads(typed)
        return Answer(question.id, values)

    async def _record(self, client: AsyncClient, approvals: list[Approval], choice: str) -> None:
        ids = [approval.id for approval in approvals]
        if choice == "no":
            decided = await client.deny(*ids, reason="declined at the terminal")
        else:
            further = _REST_OF_THE_RUN if choice == "always" else 0
            decided = await client.approve(*ids, allow_next=further)
        for one in decided:
            if one.state != ("denied" if choice == "no" else "approved"):
                self._screen.line(f"Too late: {one.tool} was already {one.state}.", "yellow")

    async def _choose(self, question: str, *others: str) -> str:
        while True:
            typed = (await self._read(question)).lower() or "no"
            for choice in ("yes", "no", *others):
                if typed in (choice, choice[0]):
                    return choice

    async def _read(self, question: str) -> str:
        import termios

        # What was typed before the question appeared is no answer to it.
        termios.tcflush(self._descriptor, termios.TCIFLUSH)
        self._screen.line(question, "bold", end=" ")
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._descriptor, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(self._descriptor)
            os.set_blocking(self._descriptor, True)  # uvloop leaves it non-blocking
        return os.read(self._descriptor, 4096).decode(errors="replace").strip()
