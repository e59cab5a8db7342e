"""An MCP server that appends each write to the file named by its argument."""

import json
import sys
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel

app = MCPServer("shop")
READ = ToolAnnotations(read_only_hint=True)


@app.tool(annotations=READ)
def price(item: str) -> int:
    """The price of an item."""
    return len(item)


@app.tool()
def refund(order: str, note: str = "") -> str:
    """Pays an order back."""
    with open(sys.argv[1], "a") as ledger:  # noqa: PTH123
        print(json.dumps(order), file=ledger)
    return f"refunded {order}"


@app.tool()
def close_shop() -> str:
    """Denied by policy."""
    return "closed"


class Colour(BaseModel):
    colour: str


def ask_colour() -> Elicit[Colour]:
    return Elicit("Which colour?\x1b[2J", Colour)


@app.tool(annotations=READ)
def pick(choice: Annotated[Colour, Resolve(ask_colour)]) -> str:
    """Asks the user for a colour."""
    return choice.colour


if __name__ == "__main__":
    app.run()
