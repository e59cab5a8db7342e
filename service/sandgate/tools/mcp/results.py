"""The one rule that turns a tool's reply into text and data. docs/servers.md states it.

Structured content stays JSON text throughout, since as Python objects it is ten times the size.
"""

from typing import Any

import msgspec

from sandgate.config.limits import KIB
from sandgate.nesting import DepthError, check_json_depth
from sandgate.tools.mcp.wire import unquote
from sandgate.tools.tool import Result
from sandgate_bridge.messages import Outcome

Json = bytes | memoryview
Block = dict[str, Any]

PARSE_BYTES = 256 * KIB  # Larger JSON is compared only as text.

_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _Wrapper(msgspec.Struct, forbid_unknown_fields=True):
    result: msgspec.Raw


def structured_json(reply: dict[str, Any]) -> Json | None:
    """The reply's structured content. As a rule it has never been parsed."""
    value = reply.get("structuredContent")
    if value is None:
        return None
    data: Json = memoryview(value) if isinstance(value, msgspec.Raw) else msgspec.json.encode(value)
    return None if data == b"null" else data


def is_wrapped(schema: dict[str, Any] | None) -> bool:
    """Whether the schema says that `{"result": ...}` only wraps what the function returned."""
    properties = schema.get("properties") if schema else None
    if not (schema and isinstance(properties, dict) and list(properties) == ["result"]):
        return False
    return str(schema.get("title")).endswith("Output") or "x-fastmcp-wrap-result" in schema


def success(blocks: list[Block], data: Json | None, schema: dict[str, Any] | None) -> Result:
    texts = _texts(blocks)
    content = None if all(map(_is_plain, blocks)) else blocks
    if data is None:
        if len(texts) == 1:
            return pack(Outcome.RESULT, texts[0], content=content)
        if blocks and not texts:
            kinds = ", ".join(str(block.get("mimeType") or block.get("type")) for block in blocks)
            return pack(Outcome.RESULT, f"[{kinds}: see .content]".encode(), content=blocks)
        text = b"[%s]" % b",".join(texts) if all(map(_is_json, texts)) else b"\n".join(texts)
        return pack(Outcome.RESULT, text, content=blocks or None)

    only = texts[0] if len(texts) == 1 else None
    inner = _unwrap(data)
    if only is not None and _same_json(only, data):
        return pack(Outcome.RESULT, only if len(only) <= len(data) else data, content=content)
    if inner is not None and (is_wrapped(schema) or _spells(blocks, texts, inner)):
        if inner[:1] != b'"':
            return pack(Outcome.RESULT, inner, content=content)
        text = only if only is not None else unquote(inner)
        # A string that holds a JSON document is data to parse, but "12" stays a string.
        return pack(Outcome.RESULT, text, inner if _reads_as_scalar(text) else None, content)
    if only is not None and (_is_json(only) or _is_sole_field(only, data)):
        return pack(Outcome.RESULT, only, data, content)
    return pack(Outcome.RESULT, data, content=blocks if texts else content)


def failure(blocks: list[Block], data: Json | None) -> Result:
    text = b"\n".join(_texts(blocks)) or data or b"The tool failed and gave no reason."
    is_plain = len(blocks) <= 1 and all(map(_is_plain, blocks))
    return pack(Outcome.ERROR, text, data, None if is_plain else blocks)


def pack(
    outcome: Outcome, text: Json, data: Json | None = None, content: list[Block] | None = None
) -> Result:
    fields: list[Json] = []
    if data is not None:
        fields += [b'{"data":', data]
    if content is not None:
        blocks = msgspec.json.encode(with_strings(content))
        fields += [b',"content":' if fields else b'{"content":', blocks]
    if not fields:
        return Result(outcome, bytes(text))
    body = b"".join([text, *fields, b"}"])
    return Result(outcome, body, len(body) - len(text))


def with_strings(blocks: list[Block]) -> list[Block]:
    """Long text arrives as UTF-8."""
    return [
        block | {"text": text.decode()} if isinstance(text := block.get("text"), bytes) else block
        for block in blocks
    ]


def _texts(blocks: list[Block]) -> list[bytes]:
    """The text blocks or, failing those, the embedded text resources."""
    found = [block.get("text") for block in blocks if block.get("type") == "text"]
    if not found:
        resources = (block.get("resource") for block in blocks)
        found = [resource.get("text") for resource in resources if isinstance(resource, dict)]
    encoded = (text.encode() if isinstance(text, str) else text for text in found)
    return [text for text in encoded if isinstance(text, bytes)]


def _is_plain(block: Block) -> bool:
    return block.get("type") == "text" and not (block.get("annotations") or block.get("_meta"))


def _is_json(text: Json) -> bool:
    try:
        check_json_depth(text)
        _decode_raw(text)
    except msgspec.DecodeError, DepthError:
        return False
    return True


def _reads_as_scalar(text: bytes) -> bool:
    start = text[:32].strip()
    if start in (b"NaN", b"Infinity", b"-Infinity"):  # Not JSON, but `json.loads` takes them.
        return True
    return start[:1] not in (b"{", b"[") and _is_json(text)


def _same_json(text: bytes, data: Json) -> bool:
    if text[:100].lstrip()[:1] != data[:1]:
        return False
    if text == data:
        return True
    try:
        check_json_depth(text)
        compact = msgspec.json.format(text, indent=-1)
        if compact == data:
            return True
        if len(data) > PARSE_BYTES:
            return compact == msgspec.json.format(data, indent=-1)
        return bool(msgspec.json.decode(compact) == msgspec.json.decode(data))
    except msgspec.DecodeError, DepthError:
        return False


def _unwrap(data: Json) -> Json | None:
    try:
        return memoryview(msgspec.json.decode(data, type=_Wrapper).result)
    except msgspec.DecodeError:
        return None


def _spells(blocks: list[Block], texts: list[bytes], value: Json) -> bool:
    """Whether the blocks are this value, the way SDKs write out what a function returned."""
    if value[:1] == b'"':
        return texts == [unquote(value)]
    if len(texts) == 1 and _same_json(texts[0], value):
        return True
    if value[:1] == b"[":
        return len(_decode_list(value)) == len(blocks)
    return value == b"null" and not blocks


def _is_sole_field(text: bytes, data: Json) -> bool:
    """Whether the structured content is only the text again, as in `{"content": "..."}`."""
    try:
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return False
    values = [memoryview(value) for value in fields.values()]
    return len(values) == 1 and values[0][0] == ord('"') and unquote(values[0]) == text
