"""The stdio MCP server that every contender calls: the demo's tools, and a few more."""

import sys
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from sandgate.demo import expenses

ROOT = Path(__file__).parents[1]
SERVER = {"command": sys.executable, "args": ["-m", "benchmarks.server"], "cwd": str(ROOT)}


@cache
def document(size: int) -> str:
    """Numbered lines of ASCII, `size` bytes in all."""
    lines = (f"{number:08} pallet moved to the loading dock\n" for number in range(size // 40 + 1))
    return "".join(lines)[:size]


def main() -> None:
    from mcp.types import ToolAnnotations
    from pydantic import BaseModel

    class Item(BaseModel):
        id: str
        date: str
        category: str
        description: str
        amount_cents: int
        currency: str
        status: str
        payment: str
        receipt: str | None
        note: str

    class Report(BaseModel):
        items: list[Item]

    server = expenses.create_server()
    read_only = ToolAnnotations(read_only_hint=True)

    @server.tool(annotations=read_only, structured_output=False)
    async def double(number: int) -> str:
        """Double a number."""
        return str(2 * number)

    @server.tool(annotations=read_only, structured_output=False)
    async def get_document(size: int) -> str:
        """Get a document of this many bytes."""
        return document(size)

    @server.tool(annotations=read_only)
    async def get_report(employee_id: str) -> Report:
        """Get an employee's expense items: about 14 KB, with an output schema."""
        return Report.model_validate({"items": expenses.expenses(employee_id, "2026-Q3")})

    @server.tool(structured_output=False)
    async def record(number: int) -> str:
        """Take a number. It is not marked read-only, so it counts as a write."""
        return str(number)

    async def get_rows(count: int) -> Report:
        """Get this many expense items, of about 300 bytes each, with an output schema."""
        items = cycle(expenses.expenses(expenses.EMPLOYEE_IDS[0], "2026-Q3"))
        return Report.model_validate({"items": list(islice(items, count))})

    async def count_rows(rows: list[dict[str, Any]]) -> str:
        """Count rows."""
        return str(len(rows))

    if "--with-rows" in sys.argv:  # only the survey of features calls these
        server.tool(annotations=read_only)(get_rows)
        server.tool(annotations=read_only, structured_output=False)(count_rows)

    server.run()


if __name__ == "__main__":
    main()
