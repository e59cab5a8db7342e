"""Names, arguments and discovery as a script and a client meet them, through the whole service."""

import json
import textwrap

import pytest

from tests.discovery.catalogs import TEXT, needs_public_data, public_lines, record
from tests.discovery.listing_server import configured
from tests.discovery.test_arguments import RULES, TRIP
from tests.discovery.test_names import AWKWARD
from tests.harness import running

SCHEMAS = {name: record() for name in [*AWKWARD, "find", "open", "wipe_shelves"]} | {
    "book_trip": TRIP,
    "check_rule": RULES,
    "broken": record(size={"type": "strng"}),
    "get_expenses": record(["employee_id"], employee_id=TEXT),
    "count_pallets": record(),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovery")
    store = [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]
    other = [{"name": "find", "inputSchema": record()}]
    config = {
        "mcpServers": {
            "store": configured(folder / "store.json", store, read_only=["*"]),
            "other-store": configured(folder / "other.json", other, read_only=["*"]),
        },
        "policy": [{"tool": "store.wipe_*", "action": "deny"}],
    }
    with running(folder, config) as service, service.client() as client:
        yield client


def printed(client, code):
    run = client.execute(textwrap.dedent(code))
    assert run.state == "succeeded", run.error
    return run.stdout


def test_awkward_names_are_callable_and_journalled_by_wire_name(client):
    functions = ["list_bins_3ead22", "list_bins_e57f73", "list_bins", "import_", "_3d_view"]
    run = client.execute("\n".join(f"print((await {f}()).data['name'])" for f in functions))
    assert run.stdout.split() == AWKWARD
    assert [call.tool for call in client.calls(run.id)] == [f"store.{name}" for name in AWKWARD]


def test_modules_reach_what_a_bare_name_cannot(client):
    assert "other-store.find" in client.execute("await find()").error
    code = """
        import tools.store
        from tools.other_store import *
        print((await find()).data["name"], (await tools.store.open()).data["name"], open.__name__)
    """
    assert printed(client, code) == "find open open\n"


def test_wire_keys_are_sent_from_both_forms(client):
    code = """
        print(await book_trip({"from": "Oslo", "class": "first", "seat-row": 2**70}))
        print(await book_trip(from_="Oslo", class_="first", seat_row=2**70))
    """
    sent = [json.loads(line)["input"] for line in printed(client, code).splitlines()]
    assert sent == [{"from": "Oslo", "class": "first", "seat-row": 2**70}] * 2


def test_recursive_and_broken_schemas_are_callable(client):
    code = "await check_rule(rule={'all': ['a', {'all': []}]}); print(await broken(size=1))"
    assert json.loads(printed(client, code))["input"] == {"size": 1}


def test_a_misspelling_is_told_the_right_name(client):
    assert "get_expenses" in client.execute("await get_expense(employee_id='E1')").text
    error = client.execute("await get_expenses(employee='E1')").error
    assert "did you mean 'employee_id'?" in error and "(*, employee_id: str)" in error


def test_scripts_and_clients_find_only_what_they_may_use(client):
    code = """
        [found] = (await search_tools("expenses")).data
        print(found["tool"], (await search_tools("wipe shelves")).data)
        print(await describe_tools(["get_expenses"], "names"))
    """
    assert printed(client, code) == "store.get_expenses []\nfrom tools.store import get_expenses\n"
    assert client.search_tools("wipe shelves") == []
    for text in client.describe_tools("store"), client.prompt().instructions:
        assert "get_expenses" in text and "wipe" not in text


def test_a_result_teaches_its_shape_and_leaves_the_prompt_alone(client):
    instructions = client.prompt().instructions
    assert "-> str:" in client.search_tools("pallets")[0].stub
    printed(client, "await count_pallets()")
    assert "-> Result[{'name': str, 'input': dict}]" in client.search_tools("pallets")[0].stub
    assert client.prompt().instructions == instructions


@pytest.mark.thorough
@needs_public_data
def test_every_public_tool_is_reached_by_the_name_in_its_stub(tmp_path):
    names = [f"{tool['server']} {tool['name']}" for tool in public_lines("catalog.jsonl")]
    tools = [{"name": name, "inputSchema": record()} for name in names]
    config = {"mcpServers": {"all": configured(tmp_path / "all.json", tools, read_only=["*"])}}
    with running(tmp_path, config) as service, service.client() as client:
        functions = client.describe_tools("all", "names").split(" import ")[1].split(", ")
        code = f"for f in [{', '.join(functions)}]: assert (await f()).data['name']"
        run = client.execute(code)
        assert run.state == "succeeded", run.error
        assert sorted(json.loads(c.result)["name"] for c in client.calls(run.id)) == sorted(names)
