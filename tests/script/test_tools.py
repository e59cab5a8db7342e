"""Calling tools: names, arguments, results and errors."""

import base64
import json

import pytest

from sandgate_bridge.messages import Call, Outcome
from tests.script.host import reply

MODULES = {"shop": {"list_bins": "shop.list-bins"}}


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        ("await list_bins({'self': 1})", False),
        ("await list_bins(self=1)", True),
        ("await list_bins({'self': 0}, self=1)", True),
        ("from tools.shop import list_bins as bins\nawait bins(self=1)", True),
        ("from tools.shop import *\nawait list_bins(self=1)", True),
        ("from tools import shop\nawait shop.list_bins(self=1)", True),
        ("await tools.shop.list_bins(self=1)", True),
        ("await call_tool('shop.list-bins', {'self': 1})", False),
        ("await call_tool('shop.list-bins', self=1)", True),
        ("await call_tool(name='shop.list-bins', arguments={'self': 1})", False),
    ],
)
def test_each_way_to_name_a_tool(run, source, keywords):
    [call] = run(source, names={"list_bins": ["shop.list-bins"]}, modules=MODULES).of(Call)
    assert (call.tool, call.keywords, call.body) == ("shop.list-bins", keywords, b'{"self":1}')


def test_an_ambiguous_name_lists_the_choices_and_picks_none(run):
    script = "try:\n    await find()\nexcept ToolError:\n    pass"
    result = run(script, names={"find": ["a.find", "b.find"]})
    assert "call_tool('a.find'" in result.error
    assert "call_tool('b.find'" in result.error
    assert not result.of(Call)


def test_built_in_tools_take_positional_arguments(run):
    script = """
        await search_tools("late tasks", limit=3)
        await describe_tools(["a", "b"])
        await describe_tools("a", "names")
        await list_resources("wiki")
        await read_resource("wiki", "wiki://home")
    """
    result = run(script, names={n: [f"sandgate.{n}"] for n in ("search_tools", "describe_tools")})
    assert list(zip([call.tool for call in result.of(Call)], result.arguments, strict=True)) == [
        ("sandgate.search_tools", {"query": "late tasks", "limit": 3}),
        ("sandgate.describe_tools", {"names": ["a", "b"]}),
        ("sandgate.describe_tools", {"names": ["a"], "detail": "names"}),
        ("wiki.resources/list", {}),
        ("wiki.resources/read", {"uri": "wiki://home"}),
    ]


def test_other_tools_do_not(run):
    assert "shop.echo takes keyword arguments or one dict" in run("await echo('E001')").error


def test_arguments_are_fixed_when_the_call_is_written(run):
    script = """
        page, calls = {}, []
        for page["n"] in range(2):
            calls.append(echo(page))
        await asyncio.gather(*calls)
    """
    assert run(script).arguments == [{"n": 0}, {"n": 1}]


PRELUDE = """
import dataclasses, enum, pathlib, uuid
from datetime import *
from decimal import Decimal
Bin = dataclasses.make_dataclass("Bin", ["row", "since"])
Size = enum.Enum("Size", {"SMALL": "s"})
loop = []; loop.append(loop)
"""
VALUES = {
    "2**70": 2**70,
    "'é\\0😀'": "é\0😀",
    "date(2026, 1, 2)": "2026-01-02",
    "datetime(2026, 1, 2, 3, tzinfo=UTC)": "2026-01-02T03:00:00+00:00",
    "time(9, 30)": "09:30:00",
    "Decimal('19.90')": 19.9,
    "Decimal('12345678901234567891')": 12345678901234567891,
    "{10, 9, 1}": [1, 9, 10],
    "frozenset({1, 'a', None})": ["a", 1, None],
    "Bin(1, date(2026, 1, 2))": {"row": 1, "since": "2026-01-02"},
    "Size.SMALL": "s",
    "uuid.UUID(int=1)": "00000000-0000-0000-0000-000000000001",
    "pathlib.Path('a/b')": "a/b",
    "{date(2026, 1, 2): (n for n in range(2)), 3: {}.keys()}": {"2026-01-02": [0, 1], "3": []},
}
DATA_VALUES = {
    "np.int64(2**62)": 2**62,
    "np.float32(0.1)": 0.1,
    "np.bool_(True)": True,
    "np.array(3)": 3,
    "np.arange(4).reshape(2, 2)": [[0, 1], [2, 3]],
    "{np.int64(1): np.str_('a')}": {"1": "a"},
    "np.array(['2026-01-02T03'], 'M8[ns]')": ["2026-01-02T03:00:00"],
    "np.datetime64('2026-01-02')": "2026-01-02",
    "[pd.Timestamp('2026-01-02'), pd.NaT, pd.NA]": ["2026-01-02T00:00:00", None, None],
    "pd.Series([1, 2])": [1, 2],
    "pd.Series({'a': 1})": {"a": 1},
    "pd.DataFrame({'a': [1], 'b': ['x']})": [{"a": 1, "b": "x"}],
}


@pytest.mark.parametrize(
    ("imports", "values"), [("", VALUES), ("import numpy as np, pandas as pd\n", DATA_VALUES)]
)
def test_values_become_the_json_that_one_would_expect(run, imports, values):
    result = run(PRELUDE + imports + "".join(f"await echo(v={text})\n" for text in values))
    assert result.printed
    sent = [json.dumps(arguments["v"]) for arguments in result.arguments]
    assert sent == [json.dumps(value) for value in values.values()]


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("[{'at': object()}]", "'rows'[0]['at'] is of type object"),
        ("[1, float('nan')]", "'rows'[1] is nan"),
        ("b'x'", "base64"),
        ("t'hello'", "'rows' is of type Template, which JSON cannot hold: write an f-string"),
        ("[t'{1} row']", "f-string"),
        ("timedelta(1)", "in the unit"),
        ("Decimal('0.12345678901234567891')", "more digits"),
        ("'\\ud800'", "'rows' holds a lone surrogate"),
        ("{(1, 2): 3}", "the key (1, 2)"),
        ("loop", "'rows' contains itself"),
        ("echo()", "await it first"),
    ],
)
def test_what_cannot_be_json_is_named(run, value, complaint):
    result = run(f"{PRELUDE}await echo(rows={value})")
    assert "shop.echo: argument 'rows'" in result.error
    assert complaint in result.error
    assert not result.of(Call)


def result_of(run, answer, expression):
    script = f"r = await echo()\nprint(repr(({expression})))"
    return run(script, tools={"shop.echo": lambda _: answer}).printed.strip()


def test_a_result_is_text_with_data_and_content(run):
    seen = result_of(run, reply("[1]"), "isinstance(r, str), json.loads(r), r.data, r.content")
    assert seen == repr((True, [1], [1], [{"type": "text", "text": "[1]"}]))


def test_plain_text_is_its_own_data(run):
    assert result_of(run, reply("déjà vu"), "r.data") == "'déjà vu'"


def test_structured_content_wins_and_images_are_bytes(run):
    png = base64.b64encode(b"\x89PNG").decode()
    blocks = [
        {"type": "image", "data": png, "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "a://b", "blob": png}},
    ]
    seen = result_of(
        run,
        reply("é", data=None, content=blocks),
        "r, r.data, r.content[0]['data'], r.content[0].mime_type, r.content[1].resource.blob",
    )
    assert seen == repr(("é", None, b"\x89PNG", "image/png", b"\x89PNG"))


def test_a_result_can_be_copied_and_pickled(run):
    copies = (
        "__import__('copy').deepcopy(r).data, (p := __import__('pickle')).loads(p.dumps(r)).data"
    )
    assert result_of(run, reply("one", data=1), copies) == "(1, 1)"


def test_a_large_result_arrives_whole_between_small_ones(run):
    text = "é" + "x" * 5_000_000
    script = "[(len(r), r[0], r.data[-1]) for r in await asyncio.gather(echo(), echo(n=1), echo())]"
    tools = {"shop.echo": lambda arguments: reply(text if arguments else "a", data=[7])}
    assert (
        run(script, tools=tools).printed == f"{[(1, 'a', 7), (len(text), 'é', 7), (1, 'a', 7)]}\n"
    )


def test_a_failed_call_can_be_handled(run):
    script = """
        for call in (echo, fail, echo):
            try:
                print(await call())
            except ToolError as error:
                print(error, error.data, error.tool, error.text)
            finally:
                print("next")
    """
    tools = {"shop.fail": lambda _: reply("locked", Outcome.ERROR, data={"moved": 0})}
    assert run(script, tools=tools).printed == (
        "{}\nnext\nlocked {'moved': 0} shop.fail locked\nnext\n{}\nnext\n"
    )


def test_each_failure_has_its_class(run):
    script = """
        calls = [fail(how=how) for how in ("error", "denied", "timeout", "unknown")]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        print([type(e) for e in errors] == [ToolError, ToolDenied, ToolTimeout, ToolOutcomeUnknown])
        print(all(isinstance(error, ToolError) for error in errors))
    """
    assert run(script).printed == "True\nTrue\n"
