"""Gives a script a REST server's tools: `python low_stock.py URL`."""

import sys
from functools import partial

import httpx2

from sandgate import Client

SCRIPT = "print([p for p in (await list_parts()).data if (await get_stock(part=p)).data < 10])"
rest = httpx2.Client(base_url=sys.argv[1])


def invoke(name: str, arguments: dict[str, object]) -> str:
    return rest.post(f"/tools/{name}", json=arguments).raise_for_status().text


tools = [{**tool, "handler": partial(invoke, tool["name"])} for tool in rest.get("/tools").json()]
with Client() as client:
    print(client.execute(SCRIPT, tools=tools).text.strip())
