"""What an approver reads is what will be sent."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.api.console.arguments import VALUE_ROOM, readable, tabulate
from sandgate.v1 import sandgate_pb2 as pb


def plan(*calls):
    return [
        pb.Approval(id=str(number), tool="a.b", arguments_json=json.dumps(call))
        for number, call in enumerate(calls)
    ]


def restore(value):
    """Reads a value back, as a careful person would."""
    if value.kind == "fields":
        return {name: restore(part) for name, part in value.parts}
    if value.kind == "items":
        return [restore(part) for _, part in value.parts]
    if value.kind == "json":
        return json.loads(value.text)
    return value.text[1:-1] if value.text.startswith('"') else value.text


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(st.sampled_from("abcdefgh"), values), min_size=1, max_size=4))
def test_a_table_says_exactly_what_each_call_holds(calls):
    (table,) = tabulate(plan(*calls))
    for call, row in zip(calls, table.rows, strict=True):
        cells = [*table.shared, *zip(table.columns, row.cells, strict=True)]
        shown = {name: restore(value) for name, value in cells if value}
        shown = shown.get("Arguments", shown)
        assert json.dumps(shown, sort_keys=True) == json.dumps(call, sort_keys=True)


@pytest.mark.parametrize("number", ["12345678901234567890123", "0.10", "1e400"])
def test_numbers_keep_their_digits(number):
    assert readable(f'{{"n":{number}}}').parts[0][1].text == number


@pytest.mark.parametrize("text", ["50", "true", "null", "", " padded", "padded\n", "[]"])
def test_text_that_could_be_misread_is_quoted(text):
    assert readable(json.dumps(text)).text == f'"{text}"'


def test_a_long_value_hides_no_other_and_says_how_much_is_missing():
    value = readable(json.dumps({"note": "x" * (VALUE_ROOM + 5), "amount": 9000}))
    assert [(name, part.left_out) for name, part in value.parts] == [("note", 5), ("amount", 0)]


def test_values_that_differ_only_past_the_cut_are_not_shown_as_shared():
    (table,) = tabulate(plan(*({"note": "x" * VALUE_ROOM + end} for end in "ab")))
    assert (table.shared, table.columns, table.cut) == ([], ["note"], True)


@pytest.mark.parametrize("text", ['{"a":"\\ud800"}', "not JSON", "[" * 5000 + "]" * 5000])
def test_what_cannot_be_laid_out_is_shown_as_it_is(text):
    value = readable(text)
    while value.parts:
        value = value.parts[0][1]
    assert value.kind == "json"
    assert value.text in text


def test_a_crowd_of_tiny_values_stays_text():
    few, many = ({"grid": [[0] * 400] * rows, "amount": 9000} for rows in (2, 80))
    assert readable(json.dumps(few)).parts[0][1].kind == "items"
    (table,) = tabulate(plan(many))
    for parts in readable(json.dumps(many), room=10**6).parts, table.shared:
        assert [(name, part.kind) for name, part in parts] == [("grid", "json"), ("amount", "json")]
