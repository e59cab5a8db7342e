"""Nesting is measured exactly, and every input from outside has a limit on it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate import ToolDefinition
from sandgate.errors import InvalidRequest
from sandgate.nesting import MAX_DEPTH, DepthScanner, is_json_too_deep, is_value_too_deep
from tests.harness import running

STRINGS = st.text('"\\[]{}né', max_size=6)
VALUES = st.recursive(
    STRINGS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(STRINGS, inner)
)


def get_depth(value):
    if not isinstance(value, dict | list):
        return 0
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(get_depth, children), default=0)


@given(VALUES, st.integers(0, 4), st.integers(1, 9))
def test_the_limit_is_exact_however_the_text_is_chunked(value, max_depth, chunk_bytes):
    text, expected = json.dumps(value, ensure_ascii=False), get_depth(value) > max_depth
    scanner, data = DepthScanner(max_depth), text.encode()
    for start in range(0, len(data), chunk_bytes):
        scanner.feed(data[start : start + chunk_bytes])
    assert scanner.exceeded == is_json_too_deep(text, max_depth) == expected
    assert is_value_too_deep(value, max_depth) == expected


def build_schema(depth):
    return json.loads('{"items":' * (depth - 1) + "{}" + "}" * (depth - 1))


def test_a_schema_works_up_to_the_limit_and_is_refused_beyond_it(tmp_path):
    def describe_own_tool(schema):
        tools = [ToolDefinition("own", "", schema, True, lambda arguments: "called")]
        return client.execute("await describe_tools('own')\nawait own()", tools=tools).stdout

    def call_saved_script(schema):
        client.save_script("deep", "'called'", parameters=schema)
        return client.execute("await describe_tools('deep')\nawait deep()").stdout

    with running(tmp_path, {}) as service:
        client = service.client()
        for action in (describe_own_tool, call_saved_script):
            assert action(build_schema(MAX_DEPTH)) == "called\n"
            for depth in (MAX_DEPTH + 1, 20_000):
                with pytest.raises(InvalidRequest, match="nested more than 1,000 levels deep"):
                    action(build_schema(depth))
