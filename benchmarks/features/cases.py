"""One use of each feature. It prepares, times its `with clock` block, and checks the answer."""

import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.features import catalogs
from benchmarks.server import SERVER, document
from sandgate import Client

_FAN_OUT = "print(sum(map(int, await asyncio.gather(*({}(number=n) for n in range({}))))))"
_WRITES = "for n in range({}): await record(number=n)\nprint('done')"
_REVERSE = "with open('output/out', 'wb') as out: out.write(open('in', 'rb').read()[::-1])"
_RUNS_A_PAGE = 50


class Clock:
    milliseconds = 0.0

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.milliseconds = 1000 * (time.perf_counter() - self._start)


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise ValueError(f"expected {wanted!r:.200}, got {found!r:.500}")


# In each case `through` is the interface that is timed, and `client` prepares and checks.
async def script(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        output = await through.run(_FAN_OUT.format("double", size))
    expect(output.strip(), str(size * (size - 1)))


async def typed_result(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        output = await through.run(f"print(len((await get_rows(count={size})).data['items']))")
    expect(output.strip(), str(size))


async def arguments(through: Any, client: Client, size: int, clock: Clock) -> None:
    rows = f"[dict(id=n, name=f'pallet {{n}}', weight=n / 4) for n in range({size})]"
    with clock:
        output = await through.run(f"print(await count_rows(rows={rows}))")
    expect(output.strip(), str(size))


async def session(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        outputs = await through.session(["n = 0", *["n += 1; print(n)"] * size])
    expect(outputs[-1], f"{size}\n")


async def own_tools(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        output = await through.run_with_triple(_FAN_OUT.format("triple", size))
    expect(output, f"{3 * sum(range(size))}\n")


async def direct(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        result = await through.call("bench.get_document", {"size": 1000 * size})
    whole = document(1000 * size)
    # A model is given only the head and the tail of a long result.
    expect((result[:500], whole[-500:] in result), (whole[:500], True))


async def search(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        found = await through.search(catalogs.QUERY)
    expect(catalogs.WANTED in found or found, True)


async def replay(through: Any, client: Client, size: int, clock: Clock) -> None:
    run = client.execute(f"{_FAN_OUT.format('double', size)}\n{_WRITES.format(1)}")
    # The service has one sandbox, so this runs only once the other has been parked.
    expect(client.execute("print(1)").stdout, "1\n")
    with clock:
        await through.approve(run.id, [approval.id for approval in run.approvals])
        run = client.wait(run.id, past_approvals=True)
    expect((run.stdout, run.call_count), (f"{size * (size - 1)}\ndone\n", size + 1))


async def preview(through: Any, client: Client, size: int, clock: Clock) -> None:
    with clock:
        run_id = await through.preview(_WRITES.format(size))
    expect(len(client.get(run_id).approvals), size)
    client.cancel(run_id)


async def carry_out(through: Any, client: Client, size: int, clock: Clock) -> None:
    run = client.execute(_WRITES.format(size), preview=True)
    approval_ids = [approval.id for approval in run.approvals]
    with clock:
        await through.approve(run.id, approval_ids)
        run = client.wait(run.id, past_approvals=True)
    expect([call.result for call in client.calls(run.id)], [str(n) for n in range(size)])


async def convert(through: Any, client: Client, size: int, clock: Clock) -> None:
    data = _noise(size)
    with clock:
        result = await through.convert(_REVERSE, data)
    expect(result, data[::-1])


async def download(through: Any, client: Client, size: int, clock: Clock) -> None:
    run_id = _run_with_file(client, size)
    with clock:
        result = await through.download(run_id)
    expect(result, _noise(size)[::-1])


async def newest_runs(through: Any, client: Client, size: int, clock: Clock) -> None:
    user = _user_with_runs(client, size)
    with clock:
        found = await through.newest_runs(user, _RUNS_A_PAGE)
    expect(found, min(size, _RUNS_A_PAGE))


async def calls(through: Any, client: Client, size: int, clock: Clock) -> None:
    run_id = _run_with_calls(client, size)
    with clock:
        found = await through.calls(run_id)
    expect(found, size)


async def export(through: Any, client: Client, size: int, clock: Clock) -> None:
    user = _user_with_runs(client, size)
    with clock:
        found = await through.export(user)
    expect(found, size)


@cache
def _noise(kilobytes: int) -> bytes:
    return random.Random(kilobytes).randbytes(1000 * kilobytes)


@cache
def _run_with_file(client: Client, kilobytes: int) -> str:
    return client.execute(_REVERSE, files={"in": _noise(kilobytes)}).id


@cache
def _run_with_calls(client: Client, count: int) -> str:
    return client.execute(_FAN_OUT.format("double", count)).id


@cache
def _user_with_runs(client: Client, count: int) -> str:
    for number in range(count):
        client.call_tool("bench.double", {"number": number}, user=f"user-{count}")
    return f"user-{count}"


def _usual(folder: Path, size: int) -> dict[str, Any]:
    server = {**SERVER, "args": [*SERVER["args"], "--with-rows"], "direct": ["get_document"]}
    return {"mcpServers": {"bench": server}}


def _one_sandbox(folder: Path, size: int) -> dict[str, Any]:
    return {**_usual(folder, size), "sandbox": {"max_sandboxes": 1}}


@dataclass(frozen=True)
class Feature:
    title: str
    use: Callable[[Any, Client, int, Clock], Awaitable[None]]
    # The method of the interfaces that have this feature.
    method: str
    # Small, large, and ten times large.
    sizes: tuple[int, int, int]
    config: Callable[[Path, int], dict[str, Any]] = _usual

    @property
    def has_neighbour(self) -> bool:
        return self.config is _usual


CATALOG_SIZES = (10, 1000, 10_000)
_COUNTS, _KILOBYTES, _ROWS = (1, 100, 1000), (1, 2000, 20_000), (1, 3000, 30_000)

FEATURES = {
    "script": Feature("A script: calls", script, "run", (1, 1000, 10_000)),
    "typed": Feature("A result with a schema: rows", typed_result, "run", _ROWS),
    "arguments": Feature("A call's arguments: rows", arguments, "run", _ROWS),
    "session": Feature("A session: runs", session, "session", _COUNTS),
    "own-tools": Feature("The caller's tools: calls", own_tools, "run_with_triple", _COUNTS),
    "direct": Feature("A direct call: KB of result", direct, "call", (1, 1000, 10_000)),
    "preview": Feature("A preview: writes", preview, "preview", _COUNTS),
    "plan": Feature("Carrying out a plan: writes", carry_out, "approve", (1, 50, 500)),
    "files": Feature("A file in and out: KB", convert, "convert", _KILOBYTES),
    "download": Feature("Fetching a file: KB", download, "download", _KILOBYTES),
    "runs": Feature("A user's newest 50: runs", newest_runs, "newest_runs", _COUNTS),
    "record": Feature("One run's record: calls", calls, "calls", _COUNTS),
    "export": Feature("An audit export: runs", export, "export", _COUNTS),
    "replay": Feature("A replay: calls", replay, "approve", _COUNTS, _one_sandbox),
    "search": Feature("A search: tools", search, "search", CATALOG_SIZES, catalogs.catalog),
}
