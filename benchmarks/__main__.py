"""Sandgate beside no sandbox, `docker run` and its peers: `python -m benchmarks`.

It exits with 1 if an answer was wrong or missing. A missed target is only reported.
"""

import argparse
import sys
from contextlib import ExitStack

from benchmarks import machine, report
from benchmarks.lineup import CONTENDERS, Failure, started
from benchmarks.measure import Pace, measure
from benchmarks.rows import ROWS

FULL = Pace(rounds=5, warm_seconds=0.2, seconds=0.25, settle_seconds=1.5)
QUICK = Pace(rounds=1, warm_seconds=0, seconds=0.02, settle_seconds=0)
QUICK_CONTENDERS = ["local", "floor", "fastmcp", "monty"]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="these rows")
    parser.add_argument(
        "--with", nargs="+", choices=CONTENDERS, dest="who", help="these contenders"
    )
    parser.add_argument(
        "--quick", action="store_true", help="a few runs, by default without Docker"
    )
    parser.add_argument("--rounds", type=int, choices=range(1, 101), metavar="N", help="default: 5")
    return parser.parse_args()


def main() -> int:
    chosen = options()
    pace = QUICK if chosen.quick else FULL
    pace = pace._replace(rounds=chosen.rounds or pace.rounds)
    needed = {*chosen.only, *(t.against for row in chosen.only for t in ROWS[row].targets)}
    rows = [row for row in ROWS if row in needed]
    wanted = chosen.who or (QUICK_CONTENDERS if chosen.quick else CONTENDERS)
    names = [who for who in CONTENDERS if who in wanted]
    names = [who for who in names if any(who in ROWS[row].contenders for row in rows)]
    if not names:
        sys.exit("None of those contenders takes part in those rows.")
    for who in names:
        if lacks := CONTENDERS[who].lacks:
            sys.exit(f"{who} needs {lacks}, or choose others with --with.")

    with ExitStack() as stack:
        workers = {who: stack.enter_context(started(who)) for who in names}
        versions = set()
        for who, worker in workers.items():
            try:
                versions.add(worker.reply()["version"])
            except Failure:
                sys.exit(f"{who} did not start.")
        machine.settle(4 * pace.settle_seconds)
        noise = machine.busy_cores(0.5)
        cells = measure(rows, workers, pace)

    print(report.figures(cells), report.targets(cells), report.NOTES, sep="\n\n")
    print(f"\n{machine.describe()} {', '.join(sorted(versions))}.")
    print(f"Rounds: {pace.rounds}. At rest, {noise:.2f} cores were busy.")
    failed = {key: cell.error for key, cell in cells.items() if cell.error}
    for (row, who), error in failed.items():
        print(f"{who} failed in {row}: {error}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
