import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from sandgate.errors import InvalidRequest
from sandgate.tools.arguments import prepare_arguments
from sandgate_bridge.messages import Outcome
from tests.discovery.catalogs import TEXT, anyone, catalog_of, record, tool, wire_names

TOOLS = (
    tool("tasks.listOverdueTasks", "Tasks that are past their date"),
    tool("tasks.assign_task", "Give a task to a worker", record(badge=TEXT)),
    tool("tasks.delete_task", "Erases one for good"),
    tool("ci.run-workflow", "Start a build on GitHub"),
    tool("rail.tickets", "查询火车票的余票信息"),
    tool("sky.forecast", "明日の天気予報を取得します"),
)


async def found(query, limit=5, regex=False, visible=anyone):
    catalog = await catalog_of(*TOOLS, saved=(tool("saved.weekly", "Payroll summary"),))
    return wire_names(await catalog.search(query, limit, regex, visible))


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("overdue task", "tasks.listOverdueTasks"),
        ("ASSIGNING", "tasks.assign_task"),
        ("badge", "tasks.assign_task"),
        ("remove a task", "tasks.delete_task"),
        ("work flow", "ci.run-workflow"),
        ("github", "ci.run-workflow"),
        ("tasks.delete_task", "tasks.delete_task"),
        ("payroll", "saved.weekly"),
        ("我想买火车票", "rail.tickets"),
        ("天気", "sky.forecast"),
    ],
)
async def test_the_best_match_comes_first(query, first):
    assert (await found(query))[0] == first


async def test_no_match_is_no_result():
    assert await found("the zebra") == []
    assert await (await catalog_of()).search("task", 5, False, anyone) == []


@pytest.mark.parametrize("regex", [False, True])
async def test_hidden_tools_are_left_out_before_the_limit(regex):
    [best, second] = await found("task", 2, regex)
    assert await found("task", 1, regex, lambda each: each.wire_name != best) == [second]
    assert best not in await found(best, 5, regex, lambda each: each.wire_name != best)


async def test_a_regex_matches_names_before_descriptions():
    assert await found("^(assign|delete)_", regex=True) == [
        "tasks.assign_task",
        "tasks.delete_task",
    ]
    assert await found("WORK", regex=True) == ["ci.run-workflow", "tasks.assign_task"]
    assert await found("火车.", regex=True) == ["rail.tickets"]


async def test_a_regex_takes_linear_time():
    catalog = await catalog_of(tool("s.t", "a" * 3000 + "!"))
    assert await catalog.search("^(a+)+$", 5, True, anyone) == []


@pytest.mark.parametrize(
    ("query", "limit", "regex", "reason"),
    [
        ("(task", 5, True, "not an RE2 expression"),
        ("(?=task)", 5, True, "not an RE2 expression"),
        ("a " * 1001, 5, False, "2,000 characters"),
        ("task", 101, False, "100 tools"),
    ],
)
async def test_a_bad_search_is_refused(query, limit, regex, reason):
    with pytest.raises(InvalidRequest, match=reason):
        await found(query, limit, regex)


async def test_scripts_search_and_describe_through_the_built_in_tools():
    catalog = await catalog_of(*TOOLS)

    async def call(name, **arguments):
        built_in = catalog.resolve(f"sandgate.{name}", anyone)
        _, checked = prepare_arguments(catalog, built_in, json.dumps(arguments).encode(), True)
        return await catalog.call_builtin(built_in, checked, anyone)

    result = await call("search_tools", query="overdue")
    assert result.text == catalog.signature(TOOLS[0])
    assert json.loads(result.body[-result.extra :]) == {
        "data": [{"tool": "tasks.listOverdueTasks", "stub": result.text}]
    }
    assert (await call("search_tools", query="(", regex=True)).outcome is Outcome.ERROR
    assert "badge: str" in (await call("describe_tools", names=["assign_task"])).text


def test_the_default_needs_no_numpy():
    program = """
import asyncio, sys
sys.modules["numpy"] = None
from sandgate.config.search import SearchConfig
from sandgate.errors import SetupError
from sandgate.tools.discovery import Discovery
from sandgate.tools.tool import Tool

async def main():
    catalog = await Discovery(SearchConfig(), None).catalog("", [Tool("a", "ping", "", {})], ())
    print(len(await catalog.search("ping", 5, False, bool)), catalog.suggest("pings", bool))
    try:
        Discovery(SearchConfig(semantic=True), None)
    except SetupError as error:
        print(error)
asyncio.run(main())
"""
    found, error = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert found == "1 Did you mean ping?"
    if find_spec("onnxruntime"):
        assert error == "search.semantic needs numpy: pip install 'sandgate[semantic]'"
    else:
        assert "no build for Python 3.15. Run Sandgate on Python 3.14" in error
