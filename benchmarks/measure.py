"""Takes the measurements: in rounds, so that drift in the machine's speed hits all alike."""

import statistics
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks import machine
from benchmarks.lineup import CONTENDERS, Failure, Worker
from benchmarks.rows import ROWS, Row


class Pace(NamedTuple):
    rounds: int
    # For each contender in each row: the warm-up, and then each round. At least one run is made.
    warm_seconds: float
    seconds: float
    settle_seconds: float


@dataclass
class Cell:
    """All that one contender showed in one row."""

    # Milliseconds a run, or MB.
    samples: list[float] = field(default_factory=list)
    # Runs a second, in each round.
    rates: list[float] = field(default_factory=list)
    cpu_seconds: float = 0
    # The runs that the CPU time was spent on, the untimed ones too.
    runs: int = 0
    error: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p99(self) -> float:
        return sorted(self.samples)[len(self.samples) * 99 // 100]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


Cells = dict[tuple[str, str], Cell]


def measure(rows: list[str], workers: dict[str, Worker], pace: Pace) -> Cells:
    cells = {(row, who): Cell() for row in rows for who in ROWS[row].contenders if who in workers}
    # Round 0 is the warm-up, and measures memory.
    for number in range(pace.rounds + 1):
        print(f"Round {number} of {pace.rounds}" if number else "Warming up", file=sys.stderr)
        for name in rows:
            row = ROWS[name]
            for who in row.contenders[:: -1 if number % 2 else 1]:
                cell = cells.get((name, who))
                if not cell or cell.error or (number and row.memory):
                    continue
                try:
                    if number and row.clients > 1:
                        # A pool shrinks between rounds, and growing it again is no sustained rate.
                        _take_turn(row, who, workers[who], pace, None)
                    _take_turn(row, who, workers[who], pace, cell if number or row.memory else None)
                except Failure as failure:
                    cell.error = str(failure)
    return cells


def _take_turn(row: Row, who: str, worker: Worker, pace: Pace, cell: Cell | None) -> None:
    contender = CONTENDERS[who]
    before = machine.busy_seconds()
    reply = worker.ask(
        code=row.script.subset if contender.peer else row.script.code,
        answer=row.script.answer,
        seconds=pace.seconds * row.weight if cell else pace.warm_seconds,
        clients=row.clients,
        setting=row.setting,
        memory=row.memory,
        lead_in=contender.lead_in,
    )
    machine.settle(pace.settle_seconds)
    if cell:
        cell.cpu_seconds += machine.busy_seconds() - before
        cell.runs += len(reply["samples"]) + contender.lead_in
        cell.samples += reply["samples"]
        if not row.memory:
            cell.rates.append(len(reply["samples"]) / reply["seconds"])
