import json
import re

from tests.discovery.catalogs import INTEGER, TEXT, anyone, catalog_of, record, tool

MODEL_TOOLS = ["run_python", "search_tools", "describe_tools"]


def many(count):
    return [tool(f"server-{n % 300}.get_thing_{n}", "Gets a thing.") for n in range(count)]


def as_sent(prompt):
    tools = [
        {"name": t.name, "description": t.description, "input_schema": t.input_schema}
        for t in prompt.tools
    ]
    return prompt.instructions + json.dumps(tools)


async def test_a_small_catalog_is_inlined_without_hidden_tools():
    catalog = await catalog_of(tool("hr.get_team"), tool("hr.fire"))
    assert "async def fire" in catalog.prompt(anyone).instructions
    prompt = catalog.prompt(lambda each: each.name != "fire")
    assert "async def get_team" in prompt.instructions and "fire" not in prompt.instructions
    assert [each.name for each in prompt.tools] == MODEL_TOOLS


async def test_ten_thousand_tools_stay_behind_search_and_the_callers_are_shown():
    catalog = await catalog_of(*many(10_000))
    text = as_sent(catalog.prompt(lambda each: each.server != "server-0"))
    assert "get_thing" not in text and "server_1," in text and "server_0," not in text
    assert len(text.encode()) < 3000  # the benchmark counts its tokens
    own = catalog.extended([tool("caller.lookup")]).prompt(anyone).instructions
    assert "async def lookup" in own and "Find other tools with search_tools" in own


async def test_the_bytes_do_not_depend_on_the_order_of_tools():
    for count in 20, 400:
        tools = [*many(count), tool("a.x", direct=True), tool("b.x", direct=True)]
        forwards, backwards = await catalog_of(*tools), await catalog_of(*tools[::-1])
        assert as_sent(forwards.prompt(anyone)) == as_sent(backwards.prompt(anyone))


async def test_resources_are_mentioned_only_where_there_are_some():
    catalog = await catalog_of(tool("my-docs.resources/read"), tool("hr.get_team"))
    assert "read the resources of 'my-docs'." in catalog.prompt(anyone).instructions
    assert "resource" not in catalog.prompt(lambda each: each.server == "hr").instructions


async def test_direct_tools_get_names_that_both_vendors_accept():
    wire_names = [
        "tasks.get_task",
        "a.find",
        "b.find",
        "c.a_find",
        "a.run_python",
        "a.x.y",
        "a.x_y",
        "a.天気",
        "a.予報",
        f"a.{'long' * 40}1",
        f"a.{'long' * 40}2",
    ]
    catalog = await catalog_of(*(tool(name, direct=True) for name in wire_names), tool("a.other"))
    prompt = catalog.prompt(anyone)
    names = [each.name for each in prompt.tools]
    assert names == MODEL_TOOLS + list(prompt.direct) and len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names)
    assert sorted(prompt.direct.values()) == sorted(wire_names)
    assert prompt.direct["get_task"] == "tasks.get_task" and prompt.direct["b_find"] == "b.find"
    assert catalog.prompt(lambda each: each.server == "b").direct == {"find": "b.find"}


async def test_a_direct_tools_schema_is_plainly_an_object():
    either = {"anyOf": [record(["id"], id=INTEGER), record(["name"], name=TEXT)]}
    catalog = await catalog_of(tool("a.get", schema=either, direct=True))
    assert catalog.prompt(anyone).tools[-1].input_schema == record(id=INTEGER, name=TEXT)
