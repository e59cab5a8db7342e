"""Each feature through each interface, at three sizes: `python -m benchmarks.features`.

It exits with 1 if an answer was wrong or missing. Growth and missed targets are only reported.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks import machine
from benchmarks.features import cli, clients, endpoint, neighbour, pages, startup, stub
from benchmarks.features.cases import CATALOG_SIZES, FEATURES, Clock, Feature
from benchmarks.markdown import figure, table
from sandgate import Client
from tests.harness import Service, eventually, running

INTERFACES: dict[str, tuple[Any, type]] = {
    "grpc": (stub.connect, stub.ThroughStub),
    "client": (clients.blocking, clients.ThroughClient),
    "async": (clients.asynchronous, clients.ThroughClient),
    "cli": (cli.connect, cli.ThroughCli),
    "mcp": (endpoint.connect, endpoint.ThroughMcp),
    "console": (pages.connect, pages.ThroughConsole),
}
SECONDS_A_CELL = 0.25
MOST_USES = 20
# Ten times the input may take this many times as long before it is marked.
LINEAR = 13
NOTES = f"""\
Median ms on the local backend, after a warm-up; a use of over {SECONDS_A_CELL} s is timed once.
Growth is the last time over the one before, for ten times the input. Every answer was checked.
`neighbour` is the longest `print(1)` of another client while `client` uses the feature."""


class Survey:
    def __init__(self, folder: Path, quick: bool) -> None:
        self._folder, self._quick = folder, quick
        self._sizes = 1 if quick else 3
        # By feature, its sizes and interface. None stands for a failure.
        self._times: dict[tuple[str, tuple[int, ...], str], list[float | None]] = defaultdict(list)
        self.failed = False

    async def features(self, names: list[str], interfaces: list[str]) -> None:
        config = None
        with ExitStack() as stack:
            for feature in (FEATURES[name] for name in names):
                print(feature.title, file=sys.stderr)
                for size in feature.sizes[: self._sizes]:
                    if config != (config := feature.config(self._folder, size)):
                        stack.close()
                        folder = Path(mkdtemp(dir=self._folder))
                        service = stack.enter_context(running(folder, config))
                        client = service.client()
                        eventually(client.list_tools, 90)
                    for name in interfaces:
                        connect, kind = INTERFACES[name]
                        if hasattr(kind, feature.method):
                            async with connect(service) as through:
                                use = partial(feature.use, through, client, size)
                                median = await self._median(use, f"{feature.title} {size}, {name}")
                            self._times[feature.title, feature.sizes, name].append(median)
                    if "client" in interfaces and feature.has_neighbour:
                        await self._beside_a_neighbour(feature, size, service, client)

    async def _beside_a_neighbour(
        self, feature: Feature, size: int, service: Service, client: Client
    ) -> None:
        async with clients.blocking(service) as through:
            with neighbour.beside(service) as clock:
                use = partial(feature.use, through, client, size)
                what = f"{feature.title} {size}, beside a neighbour"
                median = await self._median(use, what, least=4, clock=clock)
        self._times[feature.title, feature.sizes, "neighbour"].append(median)

    async def starts(self) -> str:
        """Adds the rows on start-up, and gives the table of its targets."""
        lines = []
        for title, (start, bound) in startup.TARGETS.items():
            median = await self._median(partial(start, self._folder, 0), title, least=5)
            verdict = "met" if median and median < bound else "**missed**"
            lines.append([title, _shown(median), f"under {bound:,}, {verdict}"])
        for title, start in startup.STARTS.items():
            for size in CATALOG_SIZES[: self._sizes]:
                median = await self._median(partial(start, self._folder, size), f"{title} {size}")
                self._times["Start to first run: tools", CATALOG_SIZES, title].append(median)
        return table(["", "ms", "Target"], lines)

    def table(self) -> str:
        lines, previous = [], ""
        for (title, sizes, interface), times in self._times.items():
            what = f"{title} ({' / '.join(f'{size:,}' for size in sizes)})"
            shown = [*map(_shown, times), *[""] * (3 - len(times))]
            lines.append([what if title != previous else "", interface, *shown, _growth(times)])
            previous = title
        return table(["", "Through", "Small", "Large", "Ten times", "Growth"], lines)

    async def _median(
        self,
        use: Callable[[Clock], Awaitable[None]],
        what: str,
        least: int = 2,
        clock: Clock | None = None,
    ) -> float | None:
        times: list[float] = []
        clock, began = clock or Clock(), time.monotonic()
        for _ in range(1 if self._quick else MOST_USES):
            try:
                await use(clock)
            except Exception as error:
                print(f"Failed: {what}: {error!r:.2000}", file=sys.stderr)
                self.failed = True
                return None
            times.append(clock.milliseconds)
            if len(times) >= least and time.monotonic() - began > SECONDS_A_CELL:
                break
        # The first is the warm-up, except in the quick form.
        return statistics.median(times[1:] or times)


def _shown(milliseconds: float | None) -> str:
    return "**failed**" if milliseconds is None else figure(milliseconds)


def _growth(times: list[float | None]) -> str:
    match times:
        case [_, float(large), float(larger)]:
            growth = figure(larger / large)
            return f"**{growth}, super-linear**" if larger > LINEAR * large else growth
    return ""


async def main() -> int:
    everything = [*FEATURES, "startup"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--with", nargs="+", choices=INTERFACES, default=INTERFACES, dest="through")
    parser.add_argument("--quick", action="store_true", help="the small size only, once")
    chosen = parser.parse_args()

    # Not in /tmp, which may be in memory: the journal's commits should reach a disk.
    with TemporaryDirectory(dir="/var/tmp") as folder:
        survey = Survey(Path(folder), chosen.quick)
        await survey.features([name for name in FEATURES if name in chosen.only], chosen.through)
        targets = [await survey.starts()] if "startup" in chosen.only else []
    print(survey.table(), *targets, NOTES, machine.describe(), sep="\n\n")
    return 1 if survey.failed else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
