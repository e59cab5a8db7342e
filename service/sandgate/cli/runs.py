"""`sandgate runs`."""

import re
import sys
from datetime import UTC, datetime, timedelta

from sandgate.cli.screen import count, err, local_time, out, shortened
from sandgate.client import AsyncClient
from sandgate.client.overseeing import RunFilter
from sandgate.errors import InvalidRequest

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def moment(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+) ?([smhd])", text.strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return datetime.fromisoformat(text.strip())
    except ValueError, OverflowError:
        raise InvalidRequest(
            f"{text!r} is not a time such as 2026-10-01 or 2026-10-01T14:30Z, "
            "nor an age such as 30m, 12h or 7d"
        ) from None


async def list_runs(
    client: AsyncClient, which: RunFilter, limit: int, page: str, as_json: bool
) -> None:
    runs = await client.runs(page_size=limit, page_token=page, **which)
    if as_json:
        out.json([run.as_dict() for run in runs])
    elif not runs:
        err.line("No run matches." if any(which.values()) else "Nothing has run yet.")
    else:
        out.table(
            ("ID", "STARTED", "STATE", "CALLS", "CALLER", "USER"),
            (
                (r.id, local_time(r.created_at), r.state, r.call_count, r.caller, r.user or "-")
                for r in runs
            ),
        )
    if runs.next_page_token:
        err.line(f"There are more: add --page {runs.next_page_token}", "dim")


async def show(client: AsyncClient, run_id: str, as_json: bool) -> None:
    if as_json:
        out.json(await client.record(run_id))
        return
    run = await client.get(run_id)
    took = f"{(run.ended_at - run.created_at).total_seconds():.3f} s" if run.ended_at else ""
    out.line(f"Run {run.id}: {run.state}", "bold")
    out.fields(
        caller=run.caller,
        user=run.user,
        started=local_time(run.created_at),
        took=took,
        session=run.session_id,
        retry_of=run.retry_of,
        files=", ".join(f"{file.name} ({count(file.size, 'byte')})" for file in run.files),
    )
    out.block("Script", run.code, numbered=True)
    out.block("Output", run.stdout)
    out.block("Standard error", run.stderr)
    out.block("Error", run.error)
    if run.output_cut:
        out.line(f"The output was cut. For all of it: sandgate runs file {run.id} /stdout", "dim")
    for call in await client.calls(run_id, result_limit=200):
        out.line(f"Call {call.number}: {call.tool} {call.state}", "bold")
        cut = f" [cut from {call.result_size:,} bytes; --json has all]" if call.result_cut else ""
        out.fields(
            arguments=shortened(call.arguments_json, 1000),
            decision=call.decision if call.write or call.state == "denied" else "",
            decided_by=call.decided_by,
            result=call.result + cut,
        )


async def cancel(client: AsyncClient, run_id: str) -> None:
    run = await client.cancel(run_id)
    out.line(f"Run {run.id}: {run.state}")


async def export(client: AsyncClient, which: RunFilter) -> None:
    async for record in client.audit(**which):
        out.json(record)


async def print_file(client: AsyncClient, run_id: str, name: str) -> None:
    data = await client.read_file(run_id, name)
    if sys.stdout.isatty():
        out.passthrough(data.decode(errors="backslashreplace"))
    else:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
