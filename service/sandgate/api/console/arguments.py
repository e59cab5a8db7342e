"""Lays out JSON arguments for a reader who does not know JSON, without changing what they say."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec

from sandgate.v1 import sandgate_pb2 as pb

VALUE_ROOM = 20_000  # characters of one value
LEAST_VALUE_ROOM = 200
PLAN_ROOM = 1_000_000  # characters of one column of a plan
MOST_FIELDS = 500
MOST_COLUMNS = 6
LEVELS = 4
# Past these, nested values stay JSON text: laying out each part would stall the page.
MOST_PARTS_A_CALL = 1000
MOST_PARTS_A_PLAN = 20_000

# Text that would pass for another kind of value, or whose ends could not be seen, keeps its quotes.
NEEDS_QUOTES = re.compile(r'\A(true|false|null|-?\d[\d.eE+-]*|)\Z|\A[\s"\[{]|\s\Z')

# Raw keeps each value's own text, so that no number is rounded on its way to the approver.
_one_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | str)


class Value(NamedTuple):
    kind: Literal["text", "json", "fields", "items"]
    text: str = ""
    parts: Sequence[tuple[str, Value]] = ()
    left_out: int = 0  # characters, here or in any part


class Row(NamedTuple):
    step: int
    approval_id: str
    cells: list[Value | None]


class Table(NamedTuple):
    """The calls of one tool: what they all share, and a row each for what differs."""

    first: pb.Approval
    shared: list[tuple[str, Value]]
    columns: list[str]
    rows: list[Row]

    @property
    def cut(self) -> bool:
        cells = (cell for row in self.rows for cell in row.cells if cell)
        return any(value.left_out for value in (*cells, *dict(self.shared).values()))


def readable(text: str, room: int = VALUE_ROOM) -> Value:
    """Each top-level field has its own room, so a long one cannot push another out of sight."""
    return _value(text, room, 1 if _weight(text) > MOST_PARTS_A_CALL else LEVELS)


def tabulate(approvals: Sequence[pb.Approval]) -> list[Table]:
    room = max(LEAST_VALUE_ROOM, min(VALUE_ROOM, PLAN_ROOM // len(approvals)))
    crowded = sum(_weight(approval.arguments_json) for approval in approvals) > MOST_PARTS_A_PLAN
    by_tool: dict[str, dict[int, pb.Approval]] = {}
    for step, approval in enumerate(approvals, 1):
        by_tool.setdefault(approval.tool, {})[step] = approval
    return [_table(steps, room, 0 if crowded else LEVELS) for steps in by_tool.values()]


def _table(steps: dict[int, pb.Approval], room: int, levels: int) -> Table:
    first = next(iter(steps.values()))
    decoded = [_decode(approval.arguments_json) for approval in steps.values()]
    calls = [call for call in decoded if isinstance(call, dict)]
    names = dict.fromkeys(name for call in calls for name in call)
    if len(calls) == len(steps) and len(names) <= MOST_FIELDS:
        # Compared whole, since values that are cut to the same beginning may still differ.
        same = [name for name in names if all(_agree(name, call, calls[0]) for call in calls)]
        columns = [name for name in names if name not in same]
        if len(columns) <= MOST_COLUMNS:
            shared = [(name, _part(calls[0][name], VALUE_ROOM, levels)) for name in same]
            cells = (
                [_part(call[name], room, levels) if name in call else None for name in columns]
                for call in calls
            )
            ids = (approval.id for approval in steps.values())
            return Table(first, shared, columns, list(map(Row, steps, ids, cells, strict=True)))
    rows = [Row(n, a.id, [_value(a.arguments_json, room, levels)]) for n, a in steps.items()]
    return Table(first, [], ["Arguments"], rows)


def _value(text: str, room: int, levels: int) -> Value:
    value = _decode(text) if levels or text.startswith('"') else None
    if isinstance(value, str):
        return _cut("text", f'"{value}"' if NEEDS_QUOTES.search(value) else value, room)
    if not value or len(value) > MOST_FIELDS:
        return _cut("json", text, room)
    named = value.items() if isinstance(value, dict) else (("", item) for item in value)
    parts = [(name, _part(raw, room, levels - 1)) for name, raw in named]
    kind: Literal["fields", "items"] = "fields" if isinstance(value, dict) else "items"
    return Value(kind, parts=parts, left_out=sum(part.left_out for _, part in parts))


def _part(raw: msgspec.Raw, room: int, levels: int) -> Value:
    text = str(raw, "utf-8")
    return _value(text, room, levels if len(text) <= room else 0)


def _weight(text: str) -> int:
    """At least the number of values in it."""
    return sum(map(text.count, ",[{"))


def _agree(name: str, one: dict[str, msgspec.Raw], other: dict[str, msgspec.Raw]) -> bool:
    return name in one and name in other and one[name] == other[name]


def _decode(text: str) -> dict[str, msgspec.Raw] | list[msgspec.Raw] | str | None:
    """None for a number, a boolean, null, and text that is not JSON."""
    with suppress(msgspec.DecodeError):
        decoded: dict[str, msgspec.Raw] | list[msgspec.Raw] | str = _one_level.decode(text)
        return decoded
    return None


def _cut(kind: Literal["text", "json"], text: str, room: int) -> Value:
    return Value(kind, text[:room], left_out=max(0, len(text) - room))
