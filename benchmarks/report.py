"""Turns measurements into two Markdown tables: the figures, and the targets."""

from benchmarks.lineup import CONTENDERS
from benchmarks.markdown import figure, table
from benchmarks.measure import Cell, Cells
from benchmarks.rows import BACKENDS, ROWS, Row, Target

NOTES = """\
Times are in ms. With fewer than 100 runs, p99 is the longest. CPU is the whole machine's for each
run, with the MCP server, containers, the engine and what was put off until after the reply. A
sandbox's memory is the PSS of its processes, with the engine's shim. `reuse: never` is timed once
its warm sandboxes are used up. Every answer was checked."""


def figures(cells: Cells) -> str:
    lines, previous = [], ""
    for (name, who), cell in cells.items():
        row = ROWS[name]
        if cell.error:
            values = ["**failed**"]
        elif row.memory:
            values = [f"{figure(cell.median)} MB"]
        else:
            floor = cells.get((name, _floor(row, who)))
            cpu = 1000 * cell.cpu_seconds / cell.runs
            values = [
                *map(figure, (cell.median, cell.p99, max(cell.samples), cell.rate)),
                "" if "neighbour" in row.setting else figure(cpu),
                figure(_cost(row, cell) / _cost(row, floor)) if floor and not floor.error else "",
                f"{len(cell.samples):,}",
            ]
        title = row.title if name != previous else ""
        lines.append([title, CONTENDERS[who].title, *values, *[""] * (7 - len(values))])
        previous = name
    return table(["", "", "Median", "p99", "Longest", "Runs/s", "CPU", "To floor", "Runs"], lines)


def targets(cells: Cells) -> str:
    lines = []
    for name, row in ROWS.items():
        for target in row.targets:
            verdicts = [_verdict(cells, name, who, target) for who in BACKENDS]
            if any(verdicts):
                lines.append([row.title, _wording(row, target), *verdicts])
    return table(["", "Target", *BACKENDS], lines) if lines else ""


def _floor(row: Row, who: str) -> str:
    same_python = CONTENDERS[who].in_docker and "image-floor" in row.contenders
    return "image-floor" if same_python else "floor"


def _cost(row: Row, cell: Cell) -> float:
    return 1 / cell.rate if row.clients > 1 else cell.median


def _verdict(cells: Cells, name: str, who: str, target: Target) -> str:
    row, ours = ROWS[name], cells.get((name, who))
    if not ours or ours.error:
        return ""
    value = ours.p99 if target.kind == "p99 times as long" else _cost(row, ours)
    if target.against:
        rival = _floor(row, who) if target.against == "floor" else target.against
        other = cells.get((rival, who) if rival in ROWS else (name, rival))
        if not other or other.error:
            return ""
        value /= _cost(row, other)
    if target.kind == "times faster":
        return f"{figure(1 / value)}, {'met' if 1 / value >= target.bound else '**missed**'}"
    return f"{figure(value)}, {'met' if value <= target.bound else '**missed**'}"


def _wording(row: Row, target: Target) -> str:
    if target.kind == "at most":
        return f"at most {target.bound:.3g} {'MB' if row.memory else 'ms'}"
    names = {"floor": "the floor", "print": "the median of a quiet, fresh `print(1)`"}
    other = names.get(target.against) or CONTENDERS[target.against].title
    if target.kind == "times faster":
        return f"{target.bound:g} times as fast as {other}"
    which = "p99 " if target.kind == "p99 times as long" else ""
    return f"{which}at most {target.bound:g} times {other}"
