"""`sandgate run`: follows one script to its end."""

import asyncio
import json
import sys
from collections.abc import Coroutine
from contextlib import aclosing
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from sandgate.cli.approvals import show_calls
from sandgate.cli.asking import Person, find_person
from sandgate.cli.echo import Echo
from sandgate.cli.screen import count, err, out, shortened
from sandgate.client import Answer, AsyncClient, Output, Run, Started
from sandgate.client.requests import RunOptions, new_request_id
from sandgate.errors import Forbidden, InvalidRequest


def read_script(name: str) -> str:
    source = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    try:
        return decode_source(source)
    except SyntaxError, UnicodeDecodeError:
        raise InvalidRequest(f"{name} is not UTF-8 text; save it as UTF-8") from None


@dataclass
class Follower:
    client: AsyncClient
    code: str
    options: RunOptions
    as_json: bool
    output_dir: Path | None
    # Someone else decides, in the console or with `sandgate approvals`.
    leave_decisions: bool
    # The service ends with this command.
    private: bool

    _run_id: str = ""
    _explained: set[str] = field(default_factory=set)
    _echoes: dict[str, Echo] = field(
        default_factory=lambda: {"stdout": Echo(out), "stderr": Echo(err)}
    )

    async def follow(self) -> int:
        """Returns the exit code."""
        self.options["request_id"] = new_request_id()
        try:
            with find_person(self.code) as person:
                run = await self._drive(person)
        except asyncio.CancelledError:  # Ctrl-C or SIGTERM
            if self._run_id:
                await self._report(await self.client.cancel(self._run_id))
            raise
        except BrokenPipeError:
            await self.client.cancel(self._run_id)
            raise
        await self._report(run)
        if not run.ended and self.private:
            await self.client.cancel(run.id)
        return 0 if run.state == "succeeded" or not run.ended else 1

    async def _drive(self, person: Person | None) -> Run:
        while not (run := await self._attach()).ended:
            if run.plan_partial:
                err.line("The plan is partial: more writes may follow these.", "yellow")
            if run.questions:
                answers = [
                    await person.answer(question) if person else Answer(question.id, is_error=True)
                    for question in run.questions
                ]
                await self.client.answer(run.id, *answers)
            elif self.leave_decisions:
                show_calls(err, run.approvals)
                err.line(f"Waiting for: sandgate approvals approve --run {run.id}", "bold")
                await self.client.wait(run.id, past_approvals=True)
            elif person:
                await self._ask(person, run)
            elif self.options.get("preview"):
                break
            else:
                await self._deny(run)
        return run

    async def _attach(self) -> Run:
        for echo in self._echoes.values():
            echo.rewind()
        async with aclosing(self.client.stream(self.code, **self.options)) as events:
            async for event in events:
                match event:
                    case Started():
                        self._run_id = event.run_id
                    case Output() if not self.as_json:
                        self._echoes[event.stream].write(event.text)
        assert isinstance(event, Run)
        return event

    async def _ask(self, person: Person, run: Run) -> None:
        try:
            await _first_of(
                person.decide(self.client, run), self.client.wait(run.id, past_approvals=True)
            )
        except Forbidden:
            err.line("This token lacks the approve role, so someone else must decide.", "yellow")
            self.leave_decisions = True

    async def _deny(self, run: Run) -> None:
        for tool in sorted({approval.tool for approval in run.approvals} - self._explained):
            self._explained.add(tool)
            err.line(f"Denied {tool}: it needs approval, and there is no terminal.", "yellow")
            err.line("To allow it, run this at a terminal, or add to the configuration:")
            err.line(f"  policy: [{{tool: {json.dumps(tool)}, action: allow}}]")
            if not self.private:
                err.line("Or give --wait, and let someone else approve.")
        try:
            ids = (approval.id for approval in run.approvals)
            await self.client.deny(*ids, reason="there is no terminal to ask at")
        except Forbidden:
            await self.client.cancel(run.id)

    async def _report(self, run: Run) -> None:
        calls = await self.client.calls(run.id, result_limit=200) if run.call_count else []
        output = {"stdout": run.stdout, "stderr": run.stderr}
        if run.output_cut:
            output = {s: await self.client.output(run.id, stderr=s == "stderr") for s in output}
        if self.as_json:
            record = {**run.as_dict(), **output, "output_cut": False, "code": self.code}
            out.json({**record, "calls": [call.as_dict() for call in calls]})
        else:
            for stream, echo in self._echoes.items():  # whatever was missed while not attached
                echo.rewind()
                echo.write(output[stream])
            if not run.ended:
                show_calls(out, run.approvals)
            err.text(run.error, "red")
            for call in calls:
                doubtful = call.state in ("unknown", "not_sent") or run.state != "succeeded"
                if call.write and run.ended and (doubtful or call.skipped):
                    state = "skipped, as it was done before" if call.skipped else call.state
                    err.line(f"{call.tool} {shortened(call.arguments_json, 200)}: {state}")
        await self._save_files(run)
        if not run.ended:
            how = (
                "at a terminal"
                if self.private
                else f"with `sandgate approvals approve --run {run.id}`"
            )
            err.line(f"This was a preview, and no write was sent. Approve the plan {how}.")
        elif not self.as_json and (run.state != "succeeded" or sys.stderr.isatty()):
            err.line(f"Run {run.id}: {run.state}, {count(run.call_count, 'tool call')}", "dim")

    async def _save_files(self, run: Run) -> None:
        for file in run.files:
            if self.output_dir is None:
                err.line(f"The script wrote {file.name}. Give --output-dir to save it.")
                continue
            path = self.output_dir / file.name
            if not path.resolve().is_relative_to(self.output_dir.resolve()):
                raise InvalidRequest(f"{path} leads outside {self.output_dir}, so it is not saved")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(await self.client.read_file(run.id, file.name))
            err.line(f"Saved {path} ({count(file.size, 'byte')})", "dim")


async def _first_of(*work: Coroutine[Any, Any, object]) -> None:
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
