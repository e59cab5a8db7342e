import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.config.search import SearchConfig
from sandgate.errors import InvalidRequest
from sandgate.runs import callees
from sandgate.tools.catalog import UnknownTool
from sandgate.tools.discovery import Discovery
from sandgate.tools.names import IN_SCOPE, distinct
from sandgate_bridge.script import tools as script_tools
from sandgate_bridge.script.results import ERRORS
from tests.discovery.catalogs import anyone, catalog_of, tool, wire_names

AWKWARD = ["list-bins", "list.bins", "list_bins", "import", "3d_view"]


def bound(catalog, source):
    names, modules = catalog.bindings(source)
    assert names.pop("search_tools") == ["sandgate.search_tools"]
    assert names.pop("describe_tools") == ["sandgate.describe_tools"]
    return names, modules


async def test_awkward_names_are_distinct_and_do_not_depend_on_order():
    expected = {
        "list_bins": "store.list_bins",
        "list_bins_3ead22": "store.list-bins",
        "list_bins_e57f73": "store.list.bins",
        "import_": "store.import",
        "_3d_view": "store.3d_view",
    }
    for order in AWKWARD, AWKWARD[::-1]:
        catalog = await catalog_of(*(tool(f"store.{name}") for name in order))
        assert bound(catalog, "from tools.store import *")[1] == {"store": expected}
        for function, wire_name in expected.items():
            assert bound(catalog, f"await {function}()")[0] == {function: [wire_name]}
            own_name = wire_name.removeprefix("store.")
            for name in wire_name, own_name, function, f"tools.store.{function}":
                assert catalog.resolve(name, anyone).wire_name == wire_name


@given(st.sets(st.text(max_size=4) | st.text("a_-.ﬁ²", max_size=3) | st.just("__debug__")))
def test_any_names_become_distinct_identifiers_that_python_reads_back(names):
    converted = distinct(names)
    assert converted == distinct(sorted(names, reverse=True))
    assert len(set(converted.values())) == len(names)
    for name in converted.values():
        assert ast.parse(f"{name} = 1").body[0].targets[0].id == name


def test_a_digest_never_takes_another_tools_name():
    taken = distinct(["a-b", "a_b"])["a-b"]
    names = distinct(["a-b", "a_b", taken])
    assert names[taken] == taken
    assert len(set(names.values())) == 3


async def test_an_ambiguous_name_lists_the_choices_and_never_picks():
    catalog = await catalog_of(tool("a.find"), tool("b-2.find"), tool("c.x-y"), tool("c.x.y"))
    assert bound(catalog, "find(); x_y()")[0] == {
        "find": ["a.find", "b-2.find"],
        "x_y": ["c.x-y", "c.x.y"],
    }
    with pytest.raises(UnknownTool, match=r"ambiguous\. Use 'a\.find' or 'b-2\.find'"):
        catalog.resolve("find", anyone)
    with pytest.raises(UnknownTool, match=r"ambiguous\. Use 'a\.find'\.$"):
        catalog.resolve("find", lambda each: each.server == "a")
    assert catalog.signature(catalog.resolve("b-2.find", anyone)).endswith("as tools.b_2.find")


@pytest.mark.parametrize("name", ["open", "json", "call_tool", "search_tools", "ToolError"])
async def test_a_tool_never_shadows_what_is_in_scope(name):
    catalog = await catalog_of(tool(f"fs.{name}"))
    assert bound(catalog, f"{name}()") == ({}, {})
    assert bound(catalog, f"tools.fs.{name}()")[1] == {"fs": {name: f"fs.{name}"}}
    assert catalog.signature(catalog.tools[0]).endswith(f"call as tools.fs.{name}")


@pytest.mark.parametrize("name", ["sentinel", "frozendict", "PythonFinalizationError"])
async def test_a_built_in_of_a_later_python_takes_no_name_from_a_tool(name):
    catalog = await catalog_of(tool(f"fs.{name}"))
    assert bound(catalog, f"{name}()")[0] == {name: [f"fs.{name}"]}
    assert callees.strangers(f"{name}(len(''))") == {name}


def test_the_host_knows_every_name_that_the_bridge_puts_in_scope():
    assert {*script_tools.IN_SCOPE, *(error.__name__ for error in ERRORS.values())} <= IN_SCOPE


async def test_bindings_hold_what_the_source_mentions():
    catalog = await catalog_of(*(tool(f"big.get_{n}") for n in range(500)), tool("small.天気"))
    assert bound(catalog, "print(1)") == ({}, {})
    assert bound(catalog, "await 天気()")[0] == {"天気": ["small.天気"]}
    assert bound(catalog, "import tools.big")[1] == {"big": {}}
    assert bound(catalog, "from tools.big import get_7")[1] == {"big": {"get_7": "big.get_7"}}
    assert bound(catalog, "imported_earlier.get_7()")[1] == {"big": {"get_7": "big.get_7"}}
    for source in "from tools.big import *", "getattr(tools.big, name)":
        assert len(bound(catalog, source)[1]["big"]) == 500


async def test_a_misspelt_tool_gets_the_right_name_unless_it_is_hidden():
    catalog = await catalog_of(tool("hr.get_expenses"), tool("hr.get_team"))
    assert catalog.suggest("get_expense", anyone) == "Did you mean get_expenses?"
    assert catalog.suggest("getExpenses", anyone) == "Did you mean get_expenses?"
    assert catalog.suggest("hr", anyone) == "Did you mean tools.hr?"
    assert catalog.suggest("total", anyone) == ""
    assert catalog.suggest("get_expense", lambda each: each.name == "get_team") == ""
    for name in "get_expense", "hr.get_expense", "people.get_expenses":
        with pytest.raises(UnknownTool, match=r"Did you mean 'hr\.get_expenses'\?"):
            catalog.resolve(name, anyone)
    with pytest.raises(UnknownTool, match="Use search_tools"):
        catalog.resolve("get_expense", lambda each: False)


async def test_resources_resolve_but_are_not_listed():
    catalog = await catalog_of(tool("docs.resources/list"), tool("docs.resources/read"))
    assert catalog.resolve("docs.resources/read", anyone).name == "resources/read"
    assert not catalog.tools
    assert await catalog.search("resources", 5, False, anyone) == []
    assert "async def" not in catalog.describe(["docs", "docs.resources/read"], "full", anyone)


async def test_the_callers_tools_are_an_overlay_that_cannot_shadow():
    catalog = await catalog_of(tool("hr.get-team"), saved=(tool("saved.report"),))
    extended = catalog.extended([tool("caller.lookup", "Stock of a SKU")])
    assert bound(extended, "lookup()")[0] == {"lookup": ["caller.lookup"]}
    assert wire_names(await extended.search("stock", 5, False, anyone)) == ["caller.lookup"]
    assert bound(catalog, "lookup()")[0] == {}
    for name in "get-team", "get_team", "hr.get-team", "report":
        with pytest.raises(InvalidRequest, match="would shadow"):
            catalog.extended([tool(f"caller.{name}")])
    with pytest.raises(InvalidRequest, match="Two of the caller's tools"):
        catalog.extended([tool("caller.a"), tool("caller.a")])


async def test_a_catalog_lasts_until_its_tools_change(tmp_path):
    discovery = Discovery(SearchConfig(), tmp_path)
    tools = tuple(tool(f"a.t{n}") for n in range(40))
    first = await discovery.catalog("acme", tools, ())
    assert await discovery.catalog("acme", tools, ()) is first
    assert not (await discovery.catalog("other", (), ())).tools
    changed = await discovery.catalog("acme", tools, (tool("saved.report"),))
    assert (len(first.tools), len(changed.tools)) == (40, 41)
