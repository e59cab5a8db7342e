"""An MCP server with seeded expense reports: `python -m sandgate.demo.expenses`.

Importing it gives the question, the script that answers it and the right answer.
"""

import json
import random
import sys
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from sandgate.garbage_collection import defer_collection

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

# Its entry under `mcpServers`.
SERVER = {"command": sys.executable, "args": ["-m", "sandgate.demo.expenses"]}

QUESTION = "Who exceeded their Q3 2026 travel budget?"
CALLS = 41
SCRIPT = """\
async def check(who):
    q3 = {"employee_id": who, "quarter": "2026-Q3"}
    items, budget = await asyncio.gather(get_expenses(q3), get_budget(q3))
    trips = [x for x in items.data if "travel" in x["category"].lower()]
    spent = sum(x["amount_cents"] for x in trips if x["status"] == "approved")
    return who, spent, budget.data["travel_cents"]

ids = [employee["id"] for employee in (await list_employees()).data]
for who, spent, budget in await asyncio.gather(*map(check, ids)):
    if spent > budget:
        print(f"{who} spent {spent / 100:.2f} of {budget / 100:.2f}")
"""

Quarter = Literal["2026-Q1", "2026-Q2", "2026-Q3", "2026-Q4"]
EMPLOYEE_IDS = [f"E{number:03}" for number in range(1, 21)]

_TRAVEL_BUDGETS = {"associate": 600_000, "senior": 750_000, "lead": 900_000}
_DEPARTMENTS = ["engineering", "field service", "sales", "support"]
# What is bought in each category, and its range of prices in cents.
_PURCHASES = {
    "travel": [("flight", 18_000, 95_000), ("hotel", 11_000, 52_000), ("taxi", 1_200, 9_000)],
    "meals": [("lunch", 900, 4_500), ("dinner", 6_000, 32_000)],
    "software": [("licence", 1_500, 24_000)],
    "supplies": [("cables", 600, 5_000), ("printing", 400, 7_000)],
}
_NOTES = ["", "", "site visit", "rebooked, see email", "receipt is a photo", "split with team"]


@cache
def employees() -> list[dict[str, Any]]:
    draw = random.Random("employees")
    levels = list(_TRAVEL_BUDGETS)
    return [
        {"id": who, "department": draw.choice(_DEPARTMENTS), "level": draw.choice(levels)}
        for who in EMPLOYEE_IDS
    ]


@cache
def expenses(employee_id: str, quarter: Quarter) -> list[dict[str, Any]]:
    draw = random.Random(f"{employee_id} {quarter}")
    first_day = date(2026, int(quarter[-1]) * 3 - 2, 1)
    items = []
    for number in range(1, draw.randint(54, 66) + 1):
        (category,) = draw.choices(list(_PURCHASES), weights=[9, 6, 2, 3])
        what, least, most = draw.choice(_PURCHASES[category])
        spellings = [category, category, category.title(), category.upper(), f"{category} "]
        items.append(
            {
                "id": f"{employee_id}-{quarter[-2:]}-{number:03}",
                "date": str(first_day + timedelta(draw.randrange(90))),
                "category": draw.choice(spellings),
                "description": what,
                "amount_cents": draw.randint(least, most) * (-1 if draw.random() < 0.03 else 1),
                "currency": "USD",
                "status": draw.choices(["approved", "pending", "rejected"], [17, 2, 1])[0],
                "payment": draw.choice(["company card", "personal card", "cash"]),
                "receipt": f"R{draw.getrandbits(32):08x}" if draw.random() < 0.9 else None,
                "note": draw.choice(_NOTES),
            }
        )
    return items


def budget(employee_id: str, quarter: Quarter) -> dict[str, Any]:
    level = employees()[EMPLOYEE_IDS.index(employee_id)]["level"]
    return {"employee_id": employee_id, "quarter": quarter, "travel_cents": _TRAVEL_BUDGETS[level]}


def direct_answer() -> str:
    """What `SCRIPT` must print, computed from the data with no tool call."""
    lines = []
    for who in EMPLOYEE_IDS:
        left = limit = budget(who, "2026-Q3")["travel_cents"]
        for item in expenses(who, "2026-Q3"):
            # By what was bought, so that the check does not share the script's cleaning.
            if item["description"] in ("flight", "hotel", "taxi") and item["status"] == "approved":
                left -= item["amount_cents"]
        if left < 0:
            lines.append(f"{who} spent {(limit - left) / 100:.2f} of {limit / 100:.2f}\n")
    return "".join(lines)


def create_server() -> MCPServer:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    server = MCPServer("expenses", log_level="WARNING")
    read = server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    flags: list[dict[str, str]] = []

    def known(employee_id: str) -> str:
        if employee_id not in EMPLOYEE_IDS:
            raise ToolError(f"there is no employee {employee_id!r}; ids run from E001 to E020")
        return employee_id

    @read
    async def list_employees() -> str:
        """List every employee, as a JSON array of {id, department, level}."""
        return json.dumps(employees())

    @read
    async def get_expenses(employee_id: str, quarter: Quarter = "2026-Q3") -> str:
        """Get an employee's expense items, as a JSON array of {category, amount_cents, status}.

        Categories (travel, meals, ...) are typed freely. Only "approved" items count as spent.
        """
        return json.dumps(expenses(known(employee_id), quarter))

    @read
    async def get_budget(employee_id: str, quarter: Quarter = "2026-Q3") -> str:
        """Get an employee's travel budget, as a JSON object with travel_cents."""
        return json.dumps(budget(known(employee_id), quarter))

    @server.tool(structured_output=False)
    async def flag_employee(employee_id: str, reason: str) -> str:
        """Flag an employee's report for review by the finance team."""
        flags.append({"employee_id": known(employee_id), "reason": reason})
        return json.dumps({"flag": len(flags), **flags[-1]})

    return server


if __name__ == "__main__":
    defer_collection()
    create_server().run()
