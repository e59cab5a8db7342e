"""Learns the shape of a tool's results, as a JSON Schema of field names and types."""

from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from sandgate.nesting import DepthError, check_json_depth
from sandgate.tools.field_names import field_names, vocabulary
from sandgate.tools.schemas import Schema
from sandgate.tools.tool import Result, Tool

MAX_RESULT_BYTES = 4 << 20
MAX_NODES = 200  # in one tool's shape
_MAX_DEPTH = 6
_MAX_FIELDS = 64
_SAMPLED_ITEMS = 8
# What one look may cost: the values visited, and the bytes skipped over at all levels together.
_VISITS = 1000
_SCANNED_BYTES = 4 * MAX_RESULT_BYTES

# Values stay undecoded: a `Raw` is a view of the result, and its first byte tells its type.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_whole = msgspec.json.Decoder(msgspec.Raw).decode
_KINDS = dict(
    zip(b'{["tfn', ("object", "array", "string", "boolean", "boolean", "null"), strict=True)
)


class Observer:
    """Looks at a tool's first results, and then at ever fewer: the 4th, the 8th, the 16th."""

    __slots__ = ("_results", "shape")

    def __init__(self) -> None:
        self.shape: Schema = {}
        self._results = 0

    def observe(self, tool: Tool, result: Result) -> None:
        if len(result.body) > MAX_RESULT_BYTES:
            return
        self._results += 1
        if self._results > 3 and self._results & (self._results - 1):
            return
        with suppress(msgspec.DecodeError, UnicodeDecodeError, DepthError):
            data = _data(result)
            if _kind(data) in ("object", "array"):
                seen = _Look(vocabulary(tool)).shape([data], 0)
                self.shape = _trimmed(_merged(self.shape, seen))


def _data(result: Result) -> msgspec.Raw:
    """What a script gets as `.data`."""
    body = memoryview(result.body)
    end = len(body) - result.extra
    check_json_depth(body[:end])
    extra = _members(body[end:]) if result.extra else {}
    return extra["data"] if "data" in extra else _whole(body[:end])


def _kind(value: msgspec.Raw) -> str:
    view = memoryview(value)
    return _KINDS.get(view[0]) or ("integer" if bytes(view).lstrip(b"-").isdigit() else "number")


class _Look:
    """One bounded look at one result."""

    def __init__(self, known: frozenset[str]) -> None:
        self._known = known
        self._visits = _VISITS
        self._bytes = _SCANNED_BYTES

    def shape(self, values: list[msgspec.Raw], depth: int) -> Schema:
        """The shape of values that stand in the same place, such as a column's."""
        kinds = list(map(_kind, values))
        shape: Schema = {"type": _union(kinds)} if kinds else {}
        nested = [
            pair for pair in zip(kinds, values, strict=True) if pair[0] in ("object", "array")
        ]
        self._visits -= len(values)
        self._bytes -= sum(len(value) for _, value in nested)
        if depth == _MAX_DEPTH or self._visits < 0 or self._bytes < 0:
            return shape
        items = [item for kind, value in nested if kind == "array" for item in _some(_items(value))]
        if items:
            shape["items"] = self.shape(_some(items), depth + 1)
        if rows := [_members(value) for kind, value in nested if kind == "object"]:
            shape |= self._object(rows, depth + 1)
        return shape

    def _object(self, rows: list[dict[str, msgspec.Raw]], depth: int) -> Schema:
        columns: dict[str, list[msgspec.Raw]] = {}
        for row in rows:
            for key, value in islice(row.items(), _MAX_FIELDS + 1):
                columns.setdefault(key, []).append(value)
        names = []
        if len(columns) <= _MAX_FIELDS:
            kinds = {key: set(map(_kind, values)) for key, values in columns.items()}
            repeated = len(rows) > 1 and 2 * sum(map(len, rows)) > (len(rows) + 1) * len(columns)
            names = field_names(kinds, repeated, self._known)
        shape: Schema = {
            "properties": {name: self.shape(columns[name], depth) for name in names},
            "required": [name for name in names if len(columns[name]) == len(rows)],
        }
        if others := [value for key in columns if key not in names for value in columns[key]]:
            shape["additionalProperties"] = self.shape(_some(others), depth)
        return shape


def _some(values: list[Any]) -> list[Any]:
    """A few values, spread from the first to near the last."""
    return values[:: -(-len(values) // _SAMPLED_ITEMS) or 1]


def _union(kinds: list[str]) -> list[str]:
    return sorted(set(kinds) - ({"integer"} if "number" in kinds else set()))


def _merged(old: Schema, new: Schema) -> Schema:
    if not old or not new:
        return old or new
    shape = old | new | {"type": _union(old["type"] + new["type"])}
    for keyword in ("items", "additionalProperties"):
        if keyword in shape:
            shape[keyword] = _merged(old.get(keyword, {}), new.get(keyword, {}))
    if "properties" in old and "properties" in new:
        before, now = old["properties"], new["properties"]
        shape["properties"] = {k: _merged(before.get(k, {}), now.get(k, {})) for k in before | now}
        shape["required"] = [key for key in old["required"] if key in new["required"]]
    return shape


def _trimmed(shape: Schema) -> Schema:
    """`shape`, cut in place to its `MAX_NODES` shallowest nodes."""
    kept = [shape]
    for node in kept:
        children = [node[key] for key in ("items", "additionalProperties") if key in node]
        children += node.get("properties", {}).values()
        if len(kept) + len(children) <= MAX_NODES:
            kept += children
        else:
            for keyword in node.keys() - {"type"}:
                del node[keyword]
    return shape
