"""Small catalogs to test with, and the public one of 2,800 tools."""

import ast
import json
from functools import cache
from pathlib import Path

import pytest

from sandgate.config.search import SearchConfig
from sandgate.tools.discovery import Discovery
from sandgate.tools.tool import Tool

DATA = Path(__file__).parents[3] / "shared" / "data"
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}

needs_public_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is missing")


def anyone(tool):
    return True


def record(required=(), /, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tool(wire_name, description="", schema=None, **more):
    server, name = wire_name.split(".", 1)
    return Tool(server, name, description, record() if schema is None else schema, **more)


async def catalog_of(*tools, saved=(), **config):
    return await Discovery(SearchConfig(**config), Path("unused")).catalog("acme", tools, saved)


def wire_names(tools):
    return [each.wire_name for each in tools]


@cache
def public_lines(name):
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def public_tools():
    return tuple(
        Tool(t["server"], t["name"], t["description"], t["inputSchema"], t.get("outputSchema"))
        for t in public_lines("catalog.jsonl")
    )


def inert_function(stub):
    """The one function that `stub` defines, having checked that it holds only declarations."""
    compile(stub, "stub", "exec")
    assert all(line.isprintable() for line in stub.split("\n"))
    tree = ast.parse(stub)
    *declarations, function = tree.body
    assert all(isinstance(node, ast.ClassDef | ast.Assign) for node in declarations)
    assert all(n.func.id == "TypedDict" for n in ast.walk(tree) if isinstance(n, ast.Call))
    assert isinstance(function, ast.AsyncFunctionDef)
    [body] = function.body
    assert isinstance(body.value, ast.Constant)
    return function
