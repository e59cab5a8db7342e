import http.server
import json
import threading

import jsonschema_rs
import pytest

from sandgate.nesting import MAX_ARGUMENT_DEPTH
from sandgate.tools.arguments import InvalidArguments, prepare_arguments
from tests.discovery.catalogs import INTEGER, TEXT, catalog_of, record, tool

ANYTHING = {"type": "object"}
TRIP = record(["from"], **{"from": TEXT, "class": TEXT, "seat-row": INTEGER, "limit": INTEGER})
RULE = {"$ref": "#/$defs/Rule"}
RULES = record(["rule"], rule=RULE) | {
    "$defs": {"Rule": {"anyOf": [TEXT, record(["all"], all={"type": "array", "items": RULE})]}}
}


async def prepared(schema, body, keywords=False):
    catalog = await catalog_of(tool("trips.book_trip", "Book a trip", schema))
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    text, arguments = prepare_arguments(catalog, catalog.tools[0], body, keywords)
    assert json.loads(text) == arguments
    return text


async def refusal(schema, body, keywords=False):
    with pytest.raises(InvalidArguments) as caught:
        await prepared(schema, body, keywords)
    reason, signature = str(caught.value).split("\n")
    assert signature.startswith("async def book_trip(")
    assert reason.isprintable() and len(reason) < 2000
    return reason


async def test_exactly_what_was_passed_is_sent():
    schema = record(z=INTEGER, a={"type": "number"}, unset={"default": 5})
    body = b'{"z": 123456789012345678901234567890, "a": 1.0, "k": [null, "\\u00e9\\ud83d\\ude00"]}'
    expected = '{"z":123456789012345678901234567890,"a":1.0,"k":[null,"é😀"]}'
    assert await prepared(schema, body) == expected
    assert await prepared(schema, b"") == "{}"
    assert "argument 'z'" in await refusal(schema, {"z": "7"})


async def test_large_integers_are_checked_exactly():
    schema = record(n={"type": "integer", "maximum": 10**30})
    assert await prepared(schema, {"n": 10**30})
    assert "maximum" in await refusal(schema, {"n": 10**30 + 1})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"[1]", "must be a JSON object, not list"),
        (b"{'a': 1}", "not JSON"),
        (b'{"a": 1} x', "not JSON"),
        (b'{"a": "\xff"}', "not UTF-8 at byte 7"),
        (b'{"b": 1, "a": [NaN], "c": 1}', "argument 'a' holds NaN"),
        (b'{"a": -1e999}', "argument 'a' holds NaN or an infinite number"),
        (b'{"a": "\\ud800"}', "argument 'a' holds a lone surrogate"),
        (b'{"\\ud800": 1}', "lone surrogate"),
        (b'{"a": 1, "\\u0061": 2}', "the key 'a' is given twice"),
        (b'{"a": [{"b": 1, "b": 1}]}', "the key 'b' is given twice"),
        pytest.param(b'{"a": ' + b"9" * 1_000_000 + b"}", "more digits", id="huge integer"),
        pytest.param(b'{"a":' + b"[" * 1_000_000, "levels deep", id="endless nesting"),
    ],
)
async def test_a_bad_body_is_refused_with_its_cause(body, reason):
    assert reason in await refusal(ANYTHING, body)


async def test_nesting_just_below_and_above_the_limit():
    def nested(levels):
        return b'{"a":' * levels + b"[]" + b"}" * levels

    assert await prepared(ANYTHING, nested(MAX_ARGUMENT_DEPTH - 1))
    assert "levels deep" in await refusal(ANYTHING, nested(MAX_ARGUMENT_DEPTH))
    assert await prepared(ANYTHING, {"wide": [[]] * 1000, "text": "[" * 1000})


async def test_awkward_parameters_work_in_both_forms():
    wire = {"from": "Oslo", "class": "first", "seat-row": 3}
    expected = '{"from":"Oslo","class":"first","seat-row":3}'
    assert await prepared(TRIP, wire) == expected
    assert await prepared(TRIP, wire, keywords=True) == expected
    python = {"from_": "Oslo", "class_": "first", "seat_row": 3}
    assert await prepared(TRIP, python, keywords=True) == expected
    assert "did you mean 'from'?" in await refusal(TRIP, python)
    assert "given twice" in await refusal(TRIP, {"from": "a", "from_": "b"}, keywords=True)


async def test_a_real_key_is_never_taken_for_an_alias():
    schema = record(**{"a-b": TEXT, "a_b": TEXT})
    assert await prepared(schema, {"a_b": "x"}, keywords=True) == '{"a_b":"x"}'


async def test_a_misspelt_argument_is_never_ignored():
    for keywords in True, False:
        reason = await refusal(TRIP, {"from": "Oslo", "limt": 1}, keywords)
        assert "no argument 'limt' (did you mean 'limit'?)" in reason
    assert "no argument 'count'" in await refusal(TRIP, {"from_": "a", "count": 1}, keywords=True)
    assert await prepared(TRIP, {"from": "a", "count": 1})
    assert "missing 'from_'" in await refusal(TRIP, {"limit": 1}, keywords=True)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        ANYTHING,
        record() | {"additionalProperties": INTEGER},
        record() | {"patternProperties": {"^c": INTEGER}},
        record() | {"anyOf": [record(name=TEXT), record(count=INTEGER)]},
        {"$ref": "#/$defs/A", "$defs": {"A": {"allOf": [record(count=INTEGER)]}}},
    ],
)
async def test_a_keyword_that_the_schema_provides_for_passes(schema):
    assert await prepared(schema, {"count": 1}, keywords=True) == '{"count":1}'


async def test_a_fault_deep_in_a_recursive_schema_is_located():
    assert await prepared(RULES, {"rule": {"all": ["a", {"all": ["b"]}]}})
    reason = await refusal(RULES, {"rule": {"all": ["a", 5]}})
    assert "argument 'rule'['all'][1]: 5 is not of type" in reason


async def test_an_optional_value_is_explained_by_the_alternative_that_was_meant():
    schema = record(size={"anyOf": [{"type": "null"}, {"type": "integer", "maximum": 9}]})
    assert "10 is greater than the maximum of 9" in await refusal(schema, {"size": 10})


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "strng"},
        {"type": "string", "required": True},
        {"$ref": "#/nowhere"},
        {"pattern": "^(?!x)"},
        {"minimum": "3"},
        "string",
    ],
)
async def test_a_broken_schema_leaves_the_tool_callable_and_the_rest_checked(broken):
    schema = record(["count"], odd=broken, count=INTEGER)
    assert await prepared(schema, {"odd": "x", "count": 1}, keywords=True)
    assert "argument 'count'" in await refusal(schema, {"odd": "x", "count": "one"})
    assert "missing 'count'" in await refusal(schema, {"odd": "x"})


async def test_formats_are_left_to_the_server():
    schema = record(when={"type": "string", "format": "date-time"})
    schema["$schema"] = "http://json-schema.org/draft-07/schema#"
    assert await prepared(schema, {"when": "2027-01-02 10:00"})


async def test_a_reference_is_never_fetched(tmp_path):
    fetched = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    file = tmp_path / "integer.json"
    file.write_text(json.dumps(INTEGER))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            for reference in f"{url}/schema", file.as_uri():
                assert await prepared(record(n={"$ref": reference}), {"n": "text"})
            with pytest.raises(ValueError):
                jsonschema_rs.validator_for({"$ref": f"{url}/control"})
        finally:
            server.shutdown()
    assert fetched == ["/control"]
    assert await refusal(record(n=json.loads(file.read_text())), {"n": "text"})


# Each of these would outlast the test's timeout many times over without its bound.


async def test_a_pattern_takes_linear_time():
    schema = record(name={"type": "string", "pattern": "^(a+)+$"})
    assert "does not match" in await refusal(schema, {"name": "a" * 100 + "!"})


async def test_explaining_a_fault_does_not_double_with_each_level():
    either = {"anyOf": [record(["all"], all=RULE), record(all=RULE)]}
    rule = 1
    for _ in range(60):
        rule = {"all": rule}
    schema = record(rule=RULE) | {"$defs": {"Rule": either}}
    assert "argument 'rule'" in await refusal(schema, {"rule": rule})


async def test_references_that_multiply_or_never_end():
    doubling = {f"{n}": {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    schema = record(n={"$ref": "#/$defs/0"}) | {"$defs": doubling | {"60": INTEGER}}
    assert "argument 'n'" in await refusal(schema, {"n": "text"})
    chain = {f"{n}": {"$ref": f"#/$defs/{n + 1}"} for n in range(100_000)}
    assert await prepared(schema | {"$defs": chain | {"100000": INTEGER}}, {"n": 1})
    assert await prepared({"$ref": "#"}, {"n": 1})


async def test_a_large_wrong_argument_is_named_briefly():
    schema = record(ids={"anyOf": [{"type": "array", "items": TEXT}, {"type": "null"}]})
    assert "argument 'ids'" in await refusal(schema, {"ids": [0] * 300_000})


async def test_a_long_chain_of_references_cannot_overflow_the_validators_stack():
    def build_arguments(depth, innermost):
        return b'{"a":' * depth + innermost + b"}" * depth

    links = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}, ANYTHING]} for n in range(500)}
    first = {"$ref": "#/$defs/0"}
    schema = first | {"$defs": links | {"500": record(a=first)}}
    assert await prepared(schema, build_arguments(99, b"{}"))
    assert await prepared(schema, build_arguments(2, b"{}"))
    assert await refusal(schema, build_arguments(2, b"1"))
