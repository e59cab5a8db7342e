"""The rule for results, and their limits and checks."""

import asyncio
import json
import os
import socket

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.config.limits import MIB
from sandgate.nesting import MAX_DEPTH
from sandgate.tools.mcp import output_schema, results, wire
from sandgate_bridge.messages import Outcome
from tests.servers.support import connected, extra

PNG = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
FILE = {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}}
WRAPPER = {"title": "fOutput", "properties": {"result": {}}}
ROWS = {"type": "object", "properties": {"rows": {"items": {"required": ["id"], "type": "object"}}}}


def blocks(*items):
    return [{"type": "text", "text": item} if isinstance(item, str) else item for item in items]


def convert(content, structured, schema=None):
    data = results.structured_json({"structuredContent": structured})
    return results.success(content, data, schema)


def tools_with(schema):
    return [
        {"name": "read", "outputSchema": schema, "annotations": {"readOnlyHint": True}},
        {"name": "write", "outputSchema": schema},
    ]


@pytest.mark.parametrize(
    ("content", "structured", "text", "extras"),
    [
        (blocks("plain"), None, "plain", set()),
        (blocks('{"a": 1}'), None, '{"a": 1}', set()),
        ([], {"a": 1}, '{"a":1}', set()),
        ([], None, "[]", set()),
        (blocks('{\n "b": 2,\n "a": "\\u00e9"}'), {"a": "é", "b": 2}, '{"a":"é","b":2}', set()),
        (blocks('{"a":1}', '{"a":2}'), None, '[{"a":1},{"a":2}]', {"content"}),
        (blocks("one", "two"), None, "one\ntwo", {"content"}),
        (
            blocks('{"a": 1}', '{"a": 2}'),
            {"result": [{"a": 1}, {"a": 2}]},
            '[{"a":1},{"a":2}]',
            set(),
        ),
        (blocks('{"a": 1}'), {"result": [{"a": 1}]}, '[{"a":1}]', set()),
        (blocks("word"), {"result": ["word"]}, '["word"]', set()),
        ([], {"result": []}, "[]", set()),
        (blocks("5"), {"result": 5}, "5", set()),
        (blocks("word"), {"result": "word"}, "word", set()),
        (blocks('{"a": 1}'), {"result": '{"a": 1}'}, '{"a": 1}', set()),
        (blocks("12"), {"result": "12"}, "12", {"data"}),
        (blocks("NaN"), {"result": "NaN"}, "NaN", {"data"}),
        (blocks('{"result":5}'), {"result": 5}, '{"result":5}', set()),
        (blocks("The answer."), {"result": 5}, '{"result":5}', {"content"}),
        (blocks("Found 1."), {"rows": [7]}, '{"rows":[7]}', {"content"}),
        (blocks("a file"), {"content": "a file"}, "a file", {"data"}),
        (blocks("[7]"), {"entities": [7]}, "[7]", {"data"}),
        ([PNG], {"a": 1}, '{"a":1}', {"content"}),
        (blocks('{"a":1}', PNG), {"a": 1}, '{"a":1}', {"content"}),
        ([PNG], None, "[image/png: see .content]", {"content"}),
        ([FILE], None, "inside", {"content"}),
    ],
)
def test_shapes(content, structured, text, extras):
    result = convert(content, structured)
    assert (result.outcome, result.text) == (Outcome.RESULT, text)
    given_back = {"data": structured, "content": content}
    if "data" in extras:
        given_back["data"] = structured.get("result", structured)
    assert extra(result) == {key: given_back[key] for key in extras}


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "é", "result"]), inner)
    ),
    max_leaves=6,
)


@given(st.lists(json_values, max_size=3))
def test_any_list_split_into_blocks_loads_again(items):
    content = blocks(*(json.dumps(item, indent=2) for item in items if item is not None))
    assert json.loads(convert(content, {"result": items}, WRAPPER).text) == items


@given(st.text('a"\\\né日😀u', max_size=30), st.booleans(), st.integers(1, 9))
def test_long_text_is_decoded_the_same_wherever_it_is_cut(text, escaped, piece):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "PIECE_BYTES", piece)
        assert wire.unquote(json.dumps(text, ensure_ascii=escaped).encode()) == text.encode()


TRICKY = st.text('a"\\\né日😀u', max_size=60) | st.just(',"text":"' * 9)


@given(st.lists(TRICKY, min_size=1, max_size=3), st.data(), st.integers(1, 90), st.integers(1, 40))
def test_a_long_answer_reads_the_same_however_it_arrives(texts, data, piece, chunk):
    members = {"content": blocks(*texts), "structuredContent": {"rows": blocks(*texts[::-1])}}
    result = dict(data.draw(st.permutations(list(members.items()))))
    sent = json.dumps({"id": 7, "result": result}, ensure_ascii=data.draw(st.booleans())).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "PIECE_BYTES", piece)
        message = wire.Message(len(sent))
        for start in range(0, len(sent), chunk):
            message.feed(sent[start : start + chunk])
        assert json.loads(bytes(message)) == json.loads(sent)
        number, reply = message.answer()
    assert (number, results.with_strings(reply["content"])) == (7, result["content"])
    assert json.loads(bytes(reply["structuredContent"])) == result["structuredContent"]


@pytest.mark.parametrize("flaw", ["", "\ud83d"], ids=["sound", "with half an emoji"])
def test_a_long_text_is_not_held_as_json_unless_it_is_flawed(flaw):
    text = "é\n" * wire.PIECE_BYTES
    message = wire.Message(MIB * 2)
    message.feed(json.dumps({"id": 7, "result": {"content": blocks(text + flaw + text)}}).encode())
    assert (len(message.rest) < 2 * wire.PIECE_BYTES) == (not flaw)
    [block] = message.answer()[1]["content"]
    assert block["text"].decode() == text + "?" * len(flaw) + text


async def test_long_text_survives_beside_an_image_and_in_an_error(puppet):
    content = blocks("é\n😀" * 30_000, PNG)
    async with connected(puppet().entry) as server:
        for failed in (False, True):
            result = await server.call("read", {"reply": {"content": content, "isError": failed}})
            assert (result.text, extra(result)) == (content[0]["text"], {"content": content})


async def test_a_compressed_answer_is_read(puppet):
    async with connected(puppet("http").entry) as server:
        assert (await server.call("read", {"gzip": True, "size": 5000})).text == "x" * 5000


async def test_an_error_is_never_read_as_success(puppet, transport):
    failed = {"isError": True, "structuredContent": {"moved": 0}}
    async with connected(puppet(transport).entry) as server:
        worded = await server.call("write", {"reply": failed | {"content": blocks("shelf locked")}})
        mute = await server.call("write", {"reply": failed})
        error = {"code": -32001, "message": "no such shelf", "data": {"shelf": 4}}
        refused = await server.call("write", {"error": error})
    assert {worded.outcome, mute.outcome, refused.outcome} == {Outcome.ERROR}
    assert (worded.text, mute.text) == ("shelf locked", '{"moved":0}')
    assert extra(worded) == extra(mute) == {"data": {"moved": 0}}
    assert "no such shelf" in refused.text and extra(refused) == {"data": {"shelf": 4}}


async def test_values_cross_unchanged(puppet, transport):
    value = {"big": 2**70, "none": None, "text": "日本\u2028\x00😀", "small": 1e-7}
    async with connected(puppet(transport).entry) as server:
        result = await server.call("read", {"reply": {"structuredContent": value}})
        unsendable = await server.call("write", {"text": "\ud83d"})
        assert (await server.call("read")).text == "ok"
    assert json.loads(result.text) == value
    assert (unsendable.outcome, unsendable.sent) == (Outcome.ERROR, False)


async def test_half_an_emoji_or_a_nan_does_not_lose_the_answer(puppet, transport):
    async with connected(puppet(transport).entry) as server:
        result = await server.call("write", {"sloppy": True})
    assert json.loads(result.text) == {"cut": "a?", "mean": None}


async def test_an_answer_of_the_wrong_form_leaves_a_write_unknown(puppet, transport):
    async with connected(puppet(transport).entry) as server:
        for reply in ({"content": "words"}, "words"):
            assert (await server.call("write", {"reply": reply})).outcome == Outcome.UNKNOWN
            assert (await server.call("read", {"reply": reply})).outcome == Outcome.ERROR


@pytest.mark.parametrize(
    ("transport", "how"), [("stdio", {}), ("http", {}), ("http", {"stream": True})]
)
async def test_results_arrive_whole_up_to_the_limit(puppet, transport, how):
    async with connected(puppet(transport).entry, {"result_mb": 2}) as server:
        whole = await server.call("read", {"size": 2 * MIB, **how})
        read = await server.call("read", {"size": 2 * MIB + 1, **how})
        write = await server.call("write", {"size": 2 * MIB + 1, **how})
    assert whole.body == b"x" * 2 * MIB
    assert read.outcome == Outcome.ERROR and "limit of 2 MiB" in read.text
    assert write.outcome == Outcome.RESULT and "succeeded, but" in write.text


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("transport", "how"), [("stdio", {}), ("http", {}), ("http", {"stream": True})]
)
async def test_a_flood_is_not_read_and_costs_only_its_own_call(puppet, transport, how):
    async with connected(puppet(transport).entry, {"result_mb": 1}) as server:
        flood = await server.call("write", {"size": 66 * MIB, **how})
        assert (await server.call("read")).text == "ok"
    assert flood.outcome == Outcome.UNKNOWN and "too large" in flood.text


@pytest.mark.parametrize("rows", [2, 30_000], ids=["small", "large"])
async def test_a_mismatch_fails_a_read_but_keeps_a_writes_result(puppet, rows):
    async with connected(puppet(tools=tools_with(ROWS)).entry) as server:
        good = await server.call("read", {"rows": rows})
        read = await server.call("read", {"rows": rows, "and": [{}]})
        write = await server.call("write", {"rows": rows, "and": [{}]})
    assert (good.outcome, good.extra) == (Outcome.RESULT, 0)
    assert read.outcome == Outcome.ERROR
    assert f'at /rows/{rows}, "id" is a required property' in read.text
    assert write.outcome == Outcome.RESULT
    assert json.loads(write.text) == extra(read)["data"]


async def test_the_checking_process_is_kept_replaced_if_it_dies_and_ended_with_the_rest(puppet):
    def checkers():
        ours = psutil.Process().children()
        return [
            p for p in ours if output_schema.__file__ in (p.as_dict(["cmdline"])["cmdline"] or ())
        ]

    async def outcomes():
        calls = {"rows": 30_000, "and": [{}]}, {"rows": 30_000}
        return [(await server.call("read", arguments)).outcome for arguments in calls]

    async with connected(puppet(tools=tools_with(ROWS)).entry) as server:
        assert await outcomes() == [Outcome.ERROR, Outcome.RESULT]
        [first] = checkers()
        assert (await outcomes(), checkers()) == ([Outcome.ERROR, Outcome.RESULT], [first])
        first.kill()
        await asyncio.to_thread(os.waitid, os.P_PID, first.pid, os.WEXITED | os.WNOWAIT)
        assert await outcomes() == [Outcome.ERROR, Outcome.RESULT]
        assert len(checkers()) == 1
    assert not checkers()


@pytest.mark.parametrize(
    ("field", "outcome"),
    [
        ({"type": "string", "minLength": 1}, Outcome.RESULT),
        ({"type": "string"}, Outcome.RESULT),
        ({"type": "string", "maxLength": 5}, Outcome.ERROR),
        ({"type": "array"}, Outcome.ERROR),
    ],
)
async def test_one_long_string_is_checked_too(puppet, field, outcome):
    reply = {"structuredContent": {"result": "x" * 300_000}}
    async with connected(
        puppet(tools=tools_with({"properties": {"result": field}})).entry
    ) as server:
        result = await server.call("read", {"reply": reply})
    assert result.outcome == outcome
    assert len(result.text) < 400 or outcome == Outcome.RESULT


async def test_a_schema_fetches_nothing_and_a_broken_one_stops_nothing(puppet, tmp_path):
    (tmp_path / "never.json").write_text("false")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        schemas = {
            "inside": {"$ref": "#/$defs/never", "$defs": {"never": False}},
            "remote": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/never.json"},
            "file": {"$ref": (tmp_path / "never.json").as_uri()},
            "broken": {"type": "thing"},
        }
        tools = [{"name": name, "outputSchema": schema} for name, schema in schemas.items()]
        async with connected(puppet(tools=tools).entry, read_only=["*"]) as server:
            outcomes = [(await server.call(name, {"rows": 1})).outcome for name in schemas]
        assert outcomes == [Outcome.ERROR] + [Outcome.RESULT] * 3
        with pytest.raises(BlockingIOError):
            listener.accept()


def build_recursive_schema(reference_count):
    """A schema that follows this many references at each level of a value."""
    links = {
        str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}, {"minProperties": 0}]}
        for n in range(reference_count)
    }
    last = {"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}}
    return {"$ref": "#/$defs/0", "$defs": links | {str(reference_count): last}}


@pytest.mark.parametrize(
    ("transport", "how"), [("stdio", {}), ("http", {}), ("http", {"stream": True})]
)
async def test_an_answer_arrives_up_to_the_depth_limit_and_is_an_error_beyond_it(
    puppet, transport, how
):
    max_depth = MAX_DEPTH - 2  # the message and its result are levels too
    async with connected(
        puppet(transport, tools=tools_with(build_recursive_schema(0))).entry
    ) as server:
        for depth in (max_depth + 1, 20_000):
            read = await server.call("read", {"depth": depth, **how})
            write = await server.call("write", {"depth": depth, **how})
            assert (read.outcome, write.outcome) == (Outcome.ERROR, Outcome.UNKNOWN)
            assert "nested more than 1,000 levels deep" in read.text
        deepest = await server.call("read", {"depth": max_depth, **how})
        failed = await server.call("read", {"depth": max_depth, "failed": True, **how})
        invalid = await server.call("read", {"depth": max_depth, "innermost": 1, **how})
    assert (deepest.outcome, deepest.text.count("{")) == (Outcome.RESULT, max_depth)
    assert (failed.outcome, failed.text) == (Outcome.ERROR, "deep")
    assert extra(failed)["data"] == json.loads(deepest.text)
    assert "does not match its outputSchema" in invalid.text


async def test_a_long_chain_of_references_cannot_overflow_the_services_stack(puppet):
    async with connected(puppet(tools=tools_with(build_recursive_schema(200))).entry) as server:
        assert (await server.call("read", {"depth": 900})).outcome == Outcome.RESULT
        assert (await server.call("read", {"depth": 30})).outcome == Outcome.RESULT
        assert (await server.call("read", {"depth": 30, "innermost": 1})).outcome == Outcome.ERROR


async def test_a_small_mismatch_fails_a_read_even_if_no_process_can_explain_it(puppet, monkeypatch):
    async with connected(puppet(tools=tools_with(ROWS)).entry) as server:
        monkeypatch.setattr(output_schema, "__file__", "/absent")
        assert (await server.call("read", {"rows": 2})).outcome == Outcome.RESULT
        result = await server.call("read", {"rows": 2, "and": [{}]})
    assert (result.outcome, "does not match" in result.text) == (Outcome.ERROR, True)
