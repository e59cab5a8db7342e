"""What is measured, on whom, and what Sandgate should reach."""

from dataclasses import dataclass, field
from typing import Literal

from benchmarks.server import document
from sandgate.demo import expenses

BACKENDS = ("local", "docker")
IN_PROCESS = ("floor", "fastmcp", "fastmcp-library", "monty")
EVERYONE = (*BACKENDS, "gvisor", "local-never", "docker-never", "docker-run", *IN_PROCESS)
LARGE = 16 * 2**20


@dataclass(frozen=True)
class Script:
    code: str
    answer: str
    # For Monty's subset: tools are reached by `call_tool`, and the last expression is the output.
    subset: str = ""


@dataclass(frozen=True)
class Target:
    """A bound on a figure of ours, divided by the median of `against` if there is one."""

    kind: Literal["times faster", "times as long", "p99 times as long", "at most"]
    bound: float
    # A contender in the same row, or a row of the same contender.
    against: str = ""


@dataclass(frozen=True)
class Row:
    title: str
    script: Script
    contenders: tuple[str, ...]
    targets: tuple[Target, ...] = ()
    clients: int = 1
    # Its share of the time.
    weight: float = 1
    # What surrounds the runs, as arguments of the contender's `prepared`.
    setting: dict[str, str] = field(default_factory=dict)
    # Set if the row measures memory, in MB, and not time.
    memory: Literal["", "sandbox", "host"] = ""


PRINT = Script("print(1)", "1\n", "1")

TASK = Script(
    expenses.SCRIPT,
    expenses.direct_answer(),
    """\
import asyncio, json
async def check(who):
    q3 = {"employee_id": who, "quarter": "2026-Q3"}
    items, budget = await asyncio.gather(call_tool("get_expenses", q3), call_tool("get_budget", q3))
    trips = [x for x in json.loads(items) if "travel" in x["category"].lower()]
    spent = sum(x["amount_cents"] for x in trips if x["status"] == "approved")
    return who, spent, json.loads(budget)["travel_cents"]

ids = [employee["id"] for employee in json.loads(await call_tool("list_employees", {}))]
lines = []
for who, spent, budget in await asyncio.gather(*[check(who) for who in ids]):
    if spent > budget:
        lines.append(f"{who} spent {spent / 100:.2f} of {budget / 100:.2f}")
"\\n".join(lines)
""",
)

_CHAIN = "total = 0\nfor n in range(200):\n    total += int(await {})\n"
CHAIN = Script(
    _CHAIN.format("double(number=n)") + "print(total)",
    f"{200 * 199}\n",
    _CHAIN.format("call_tool('double', {'number': n})") + "total",
)

_WHO = (expenses.EMPLOYEE_IDS * 3)[:41]
_SUM = "sum(item['amount_cents'] for report in reports for item in {}['items'])"
REPORTS = Script(
    f"reports = await asyncio.gather(*[get_report(employee_id=who) for who in {_WHO}])\n"
    f"print({_SUM.format('report.data')})",
    f"{sum(x['amount_cents'] for who in _WHO for x in expenses.expenses(who, '2026-Q3'))}\n",
    "import asyncio\n"
    f"calls = [call_tool('get_report', {{'employee_id': who}}) for who in {_WHO}]\n"
    f"reports = await asyncio.gather(*calls)\n{_SUM.format('report')}",
)

_COLLATZ = """\
def longest_chain(limit):
    best = (0, 0)
    for start in range(1, limit):
        n, steps = start, 0
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps += 1
        best = max(best, (steps, start))
    return best[1]
"""
COMPUTE = Script(
    _COLLATZ + "print(longest_chain(30_000))", "26623\n", _COLLATZ + "longest_chain(30_000)"
)
LONG_COMPUTE = Script(_COLLATZ + "print(longest_chain(300_000))", "230631\n")

_FETCH = f"await get_document(size={LARGE})"
_DIGEST = "f'{len(text)} {text[-50:-42]}'"
DOCUMENT = Script(
    f"text = {_FETCH}\nprint({_DIGEST})",
    f"{LARGE} {document(LARGE)[-50:-42]}\n",
    f"text = await call_tool('get_document', {{'size': {LARGE}}})\n{_DIGEST}",
)

FRAME = Script(
    "import pandas as pd\nprint(pd.DataFrame({'a': [1, 2, 3], 'b': [4, 5, 6]})['b'].sum())", "15\n"
)


def _beside(what: str, neighbour: str) -> Row:
    return Row(
        f"`print(1)` beside another tenant's {what}",
        PRINT,
        BACKENDS,
        (Target("p99 times as long", 5, "print"),),
        weight=4,  # enough runs for a p99, and too short for the neighbour to reach a limit
        setting={"neighbour": neighbour},
    )


# Memory comes first, while the service has seen neither pandas nor a large result.
ROWS = {
    "idle": Row(
        "An idle warm sandbox", PRINT, (*BACKENDS, "gvisor"), (Target("at most", 25),),
        memory="sandbox",
    ),
    "growth": Row(
        "The host's growth from a 16 MiB result", DOCUMENT, BACKENDS,
        (Target("at most", 4 * LARGE / 1e6),), memory="host",
    ),
    "print": Row(
        "`print(1)`, fresh state", PRINT, (*EVERYONE, "skeleton"),
        (Target("times faster", 2, "fastmcp"), Target("times faster", 100, "docker-run")),
        weight=4,
    ),
    # An agent's scripts come between model turns, so the next process is ready in time.
    "paced": Row(
        "`print(1)` after a pause of 20 ms", PRINT, (*BACKENDS, "gvisor", *IN_PROCESS), weight=2,
        setting={"pause": "0.02"},
    ),
    "session": Row(
        "A further run in a warm session", Script("print(kept)", "1\n"), BACKENDS,
        (Target("times as long", 1, "print"),), setting={"session": "kept = 1"},
    ),
    "throughput": Row(
        "`print(1)` from 4 clients", PRINT, (*EVERYONE, "skeleton"),
        (Target("times faster", 2, "fastmcp"), Target("times faster", 90, "docker-run")), clients=4,
        weight=6,
    ),
    "task": Row(
        "The 41-call task", TASK, EVERYONE,
        (Target("times as long", 1.25, "floor"), Target("times faster", 2, "fastmcp")), weight=2,
    ),
    "chain": Row(
        "200 calls, one after another", CHAIN, (*BACKENDS, *IN_PROCESS),
        (Target("times as long", 1.25, "floor"),), weight=4,
    ),
    "schema": Row(
        "41 results of 14 KB with an `outputSchema`", REPORTS, (*BACKENDS, *IN_PROCESS),
        (Target("times faster", 2, "floor"),),
    ),
    "compute": Row(
        "A compute-heavy script", COMPUTE, (*BACKENDS, "image-floor", *IN_PROCESS),
        (Target("times as long", 1.05, "floor"),), weight=4,
    ),
    "long": Row(
        "Ten times that computation", LONG_COMPUTE, (*BACKENDS, "image-floor", "floor"),
        (Target("times as long", 1.05, "floor"),),
    ),
    "large": Row(
        "A 16 MiB result", DOCUMENT, (*BACKENDS, *IN_PROCESS),
        (Target("times as long", 1.5, "floor"),), weight=4,
    ),
    "dataframe": Row("A small DataFrame", FRAME, (*BACKENDS, "floor"), (Target("at most", 15),)),
    "busy": _beside("busy loop", "print('begun')\nwhile True: pass"),
    "stream": _beside("16 MiB results", f"{_FETCH}\nprint('begun')\nwhile True: {_FETCH}"),
}  # fmt: skip
