"""Made-up catalogs of any size, each with one tool that `QUERY` should find."""

from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

from tests.discovery.listing_server import configured

QUERY = "book a forklift inspection"
WANTED = "schedule_forklift_inspection"
_VERBS = ["get", "list", "create", "update", "book", "cancel", "export"]
_NOUNS = ["invoice", "ticket", "shipment", "inspection", "contact", "meeting", "report", "order"]


def catalog(folder: Path, size: int) -> dict[str, Any]:
    """A configuration whose one server lists that many tools."""
    pairs = islice(cycle(product(_VERBS, _NOUNS)), size - 1)
    tools = [
        _tool(f"{verb}_{noun}_{n}", f"{verb.title()} a {noun} in region {n}, by its id.", noun)
        for n, (verb, noun) in enumerate(pairs)
    ]
    tools.append(_tool(WANTED, "Book a safety inspection of a forklift.", "forklift"))
    return {"mcpServers": {"office": configured(folder / f"catalog-{size}.json", tools)}}


def _tool(name: str, description: str, noun: str) -> dict[str, Any]:
    properties = {
        f"{noun}_id": {"type": "string", "description": f"The id of the {noun}."},
        "limit": {"type": "integer", "description": "The most entries to return."},
    }
    schema = {"type": "object", "properties": properties, "required": [f"{noun}_id"]}
    return {"name": name, "description": description, "inputSchema": schema}
