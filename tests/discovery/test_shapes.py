import json

import pytest

from sandgate.config.search import SearchConfig
from sandgate.tools.discovery import Discovery
from sandgate.tools.mcp.results import pack
from sandgate.tools.shapes import MAX_RESULT_BYTES
from sandgate.tools.tool import Result
from sandgate_bridge.messages import Outcome
from tests.discovery.catalogs import INTEGER, TEXT, anyone, catalog_of, inert_function, record, tool

FETCH = tool("shop.fetch")


def result(data):
    return Result(Outcome.RESULT, json.dumps(data, indent=1).encode())


def returns(catalog, subject=FETCH):
    return catalog.signature(subject).split(" -> ")[1].split(": ...  #")[0]


async def learned(*results, subject=FETCH, **config):
    catalog = await catalog_of(subject, **config)
    for each in results:
        catalog.observe(subject, each if isinstance(each, Result) else result(each))
    return returns(catalog, subject)


async def test_a_shape_shows_in_stubs_as_observed_and_never_in_the_prompt():
    catalog = await catalog_of(FETCH)
    prompt = catalog.prompt(anyone).instructions
    rows = [
        {"id": 1, "aisle": "A12", "weight_kg": 2, "tags": ["cold"], "assignee": None},
        {"id": 2, "aisle": "B07", "weight_kg": 2.5, "tags": [], "assignee": "W-17", "late": True},
    ]
    catalog.observe(FETCH, result({"tasks": rows, "next_cursor": "abc"}))
    assert returns(catalog) == (
        "Result[{'tasks': list[{'id': int, 'aisle': str, 'weight_kg': float, 'tags': list[str], "
        "'assignee': str | None, 'late': NotRequired[bool]}], 'next_cursor': str}]"
    )
    full = catalog.describe(["fetch"], "full", anyone)
    assert "    weight_kg: float\n" in full
    for stub in full, catalog.signature(FETCH):
        assert "observed" in stub
        inert_function(stub)
    assert catalog.prompt(anyone).instructions == prompt


async def test_later_results_widen_the_shape():
    assert await learned([], [{"id": 1, "note": "a"}], [{"id": "x"}]) == (
        "Result[list[{'id': int | str, 'note': NotRequired[str]}]]"
    )


@pytest.mark.parametrize(
    "key",
    [
        "alice@example.com",
        "550e8400-e29b-41d4-a716-446655440000",
        "E001",
        "W-17",
        "user1",
        "cus_NffrFeUfNV",
        "2027-01-02",
        "10.0.0.1",
        "/home/alice",
        "Alice Smith",
        "ACME",
        "山田",
    ],
)
async def test_a_key_that_looks_like_data_is_never_kept(key):
    assert await learned({key: {"total": 1}}) == "Result[dict[str, {'total': int}]]"
    row = {"id": 1, "name": "x", key: "y"}
    assert await learned([row, row]) == "Result[list[{'id': int, 'name': str, ...: ...}]]"


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"width": 3, "height": 5}, "{'width': int, 'height': int}"),
        ({"First Name": "a", "STATUS": "b"}, "{'First Name': str, 'STATUS': str}"),
        ({"alice": 3, "bob": 5}, "dict[str, int]"),
        ({"alice": "admin"}, "dict[str, str]"),
        ({"alice": 3, "bob": "away"}, "dict[str, int | str]"),
        ({"user_alice": [], "user_bob": []}, "dict[str, list]"),
        ({"alice": 3, "bob": 5, "total": 8}, "dict[str, int]"),
        ({"count": 1, "alice": {"age": 3}}, "{'count': int, ...: ...}"),
        ([{"month": "May", "alice": 3, "bob": 5}] * 2, "list[{'month': str, ...: ...}]"),
        ([{"alice": "a"}, {"bob": "b"}], "list[dict[str, str]]"),
    ],
)
async def test_names_as_keys_are_told_from_fields(data, expected):
    assert await learned(data) == f"Result[{expected}]"


async def test_a_tools_own_words_count_as_field_names():
    data = {"torque": 3, "thrust": 5}
    assert await learned(data) == "Result[dict[str, int]]"
    described = tool("shop.fetch", schema=record(torque=TEXT, thrust=TEXT))
    assert await learned(data, subject=described) == "Result[{'torque': int, 'thrust': int}]"


async def test_the_shape_is_that_of_the_scripts_data():
    structured = pack(Outcome.RESULT, b'{"text": "x"}', data=b'{"id": 1}')
    with_blocks = pack(Outcome.RESULT, b' {"id": 1}\n', content=[{"type": "image"}])
    assert await learned(structured) == await learned(with_blocks) == "Result[{'id': int}]"


@pytest.mark.parametrize(
    "nothing",
    [
        Result(Outcome.ERROR, b'{"id": 1}'),
        Result(Outcome.RESULT, b"plain words"),
        Result(Outcome.RESULT, b""),
        Result(Outcome.RESULT, b'{"\xff": 1}'),
        Result(Outcome.RESULT, b"[" * 100_000),
        result({"text": "x" * MAX_RESULT_BYTES}),
    ],
)
async def test_what_teaches_nothing(nothing):
    assert await learned(nothing) == "str"


async def test_a_large_result_is_sampled_to_its_end():
    rows = [{"id": n, "name": "x" * 100} for n in range(25_000)]
    assert await learned({"rows": rows, "next": None}) == (
        "Result[{'rows': list[{'id': int, 'name': str}], 'next': None}]"
    )


async def test_a_declared_shape_wins_unless_it_names_no_field():
    declared = tool("shop.fetch", output_schema=record(["n"], n=INTEGER))
    assert await learned({"id": 1}, subject=declared) == "Result[{'n': int}]"
    for vague in {"type": "object"}, record(result=TEXT) | {"title": "fetchOutput"}:
        subject = tool("shop.fetch", output_schema=vague)
        assert await learned({"id": 1}, subject=subject) == "Result[{'id': int}]"
    assert await learned({"id": 1}, learn_shapes=False) == "str"


async def test_shapes_belong_to_a_tenant_and_last_while_the_definition_does(tmp_path):
    discovery, tools = Discovery(SearchConfig(), tmp_path), (FETCH,)
    (await discovery.catalog("acme", tools, ())).observe(FETCH, result({"id": 1}))
    assert returns(await discovery.catalog("other", tools, ())) == "str"
    same, changed = tool("shop.fetch"), tool("shop.fetch", schema=record(page=INTEGER))
    assert returns(await discovery.catalog("acme", (same,), ()), same) == "Result[{'id': int}]"
    assert returns(await discovery.catalog("acme", (changed,), ()), changed) == "str"
