"""2,800 real tool definitions and their labelled queries, credited in the data's SOURCES.md."""

from tests.discovery.catalogs import (
    anyone,
    catalog_of,
    inert_function,
    needs_public_data,
    public_lines,
    public_tools,
)

pytestmark = needs_public_data


async def test_every_tool_has_stubs_that_compile_and_a_name_that_reaches_it():
    catalog = await catalog_of(*public_tools())
    assert len(catalog.tools) == 2800
    for tool in catalog.tools:
        line = catalog.signature(tool)
        name = inert_function(line).name
        full = inert_function(catalog.describe([tool.wire_name], "full", anyone))
        assert len(full.args.kwonlyargs) >= len(tool.input_schema.get("properties", ()))
        *_, advice, place = line.split(" ")
        if advice == "in":
            assert catalog.bindings(f"{name}()")[0][name] == [tool.wire_name]
        module = place.split(".")[1]
        assert catalog.bindings(f"tools.{module}.{name}()")[1][module][name] == tool.wire_name


async def test_recall_at_five():
    catalog = await catalog_of(*public_tools())
    queries = public_lines("queries-dev.jsonl")
    hits = 0
    for query in queries:
        found = await catalog.search(query["query"], 5, False, anyone)
        hits += any(f"{tool.server}/{tool.name}" in query["relevant"] for tool in found)
    assert hits / len(queries) >= 0.8
