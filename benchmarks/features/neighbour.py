"""A client in a process of its own, which runs `print(1)` while a feature is in use."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.features.cases import Clock, expect
from benchmarks.server import ROOT
from sandgate import Client
from tests.harness import Service

_PAUSE_SECONDS = 0.002


class NeighboursClock(Clock):
    """Its time is that of the neighbour's longest run during the block."""

    def __init__(self, neighbour: subprocess.Popen[str]) -> None:
        self._neighbour = neighbour

    def __enter__(self) -> None:
        self._longest()

    def __exit__(self, *_: object) -> None:
        self.milliseconds = self._longest()

    def _longest(self) -> float:
        assert self._neighbour.stdin and self._neighbour.stdout
        print(file=self._neighbour.stdin, flush=True)
        return float(self._neighbour.stdout.readline())


@contextmanager
def beside(service: Service) -> Iterator[Clock]:
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=ROOT,
        env=os.environ | {"SANDGATE_SERVER": service.grpc, "SANDGATE_TOKEN": service.token},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as neighbour:
        yield NeighboursClock(neighbour)


def main() -> None:
    """Answers each line with the longest run since the line before, in milliseconds."""
    longest = 0.0
    with Client() as client:
        while True:
            start = time.perf_counter()
            expect(client.execute("print(1)").stdout, "1\n")
            longest = max(longest, time.perf_counter() - start)
            if select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
                if not sys.stdin.readline():
                    return
                print(1000 * longest, flush=True)
                longest = 0.0


if __name__ == "__main__":
    main()
