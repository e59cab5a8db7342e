"""From a new process to its first answer."""

import json
import sys
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from tempfile import mkdtemp

from mcp import Client, StdioServerParameters

from benchmarks.features import catalogs
from benchmarks.features.cases import Clock, expect
from benchmarks.features.cli import SANDGATE, output_of
from benchmarks.features.endpoint import ThroughMcp
from tests.harness import running


async def serve(folder: Path, size: int, clock: Clock) -> None:
    config = catalogs.catalog(folder, size)
    with ExitStack() as stack, clock:
        service = stack.enter_context(running(Path(mkdtemp(dir=folder)), config))
        expect(service.client().execute("print(1)").stdout, "1\n")


async def run(folder: Path, size: int, clock: Clock) -> None:
    config = _config_file(folder, size)
    with clock:
        expect(output_of(SANDGATE, "run", "-", "--config", config, stdin="print(1)"), b"1\n")


async def mcp(folder: Path, size: int, clock: Clock) -> None:
    program = StdioServerParameters(
        command=SANDGATE, args=["mcp", "-c", _config_file(folder, size)]
    )
    async with AsyncExitStack() as stack:
        with clock:
            client = await stack.enter_async_context(Client(program))
            expect((await ThroughMcp(client).run("print(1)")).strip(), "1")


async def show_help(folder: Path, size: int, clock: Clock) -> None:
    with clock:
        expect(b"serve" in output_of(SANDGATE, "--help"), True)


async def import_client(folder: Path, size: int, clock: Clock) -> None:
    with clock:
        output_of(sys.executable, "-c", "from sandgate import Client")


def _config_file(folder: Path, size: int) -> str:
    config = {
        **(catalogs.catalog(folder, size) if size else {}),
        "sandbox": {"backend": "local"},
        "data_dir": str(folder / "private"),
        "log_level": "warning",
    }
    path = folder / "private.json"
    path.write_text(json.dumps(config))
    return str(path)


# To the first `print(1)`, for each size of catalog.
STARTS = {"`sandgate serve`": serve, "`sandgate run`": run, "`sandgate mcp`": mcp}
# Each with the milliseconds that it should stay under.
TARGETS = {
    "`sandgate --help`": (show_help, 250),
    "`from sandgate import Client`": (import_client, 250),
    "`sandgate run` of `print(1)`, with no service running": (run, 1500),
}
