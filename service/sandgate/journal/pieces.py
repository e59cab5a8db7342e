"""Large results are stored in pieces, a commit each, so that other runs need not wait for them."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, select

from sandgate.journal.records import CallRecord
from sandgate.journal.schema import pieces

PIECE_BYTES = 1 << 20

Row = dict[str, Any]


def is_large(call: CallRecord) -> bool:
    return len(call.body) > PIECE_BYTES


def cut(call: CallRecord) -> list[Row]:
    body, of_call = memoryview(call.body), {"run_id": call.run_id, "call": call.number}
    return [
        {**of_call, "start": start, "data": body[start : start + PIECE_BYTES]}
        for start in range(0, len(body), PIECE_BYTES)
    ]


def row_of(call: CallRecord) -> Row:
    """The call's own row, which must not be stored before its pieces."""
    if is_large(call):
        return asdict(call) | {"body": b"", "bytes_in_pieces": len(call.body)}
    return asdict(call) | {"bytes_in_pieces": 0}


def call_of(connection: Connection, row: Mapping[Any, Any]) -> CallRecord:
    fields = dict(row)
    if size := fields.pop("bytes_in_pieces"):
        of_call = pieces.c.run_id == row["run_id"], pieces.c.call == row["number"]
        # Any beyond the size are from an attempt that crashed while it stored another result.
        query = select(pieces.c.data).where(*of_call, pieces.c.start < size)
        fields["body"] = b"".join(connection.scalars(query.order_by(pieces.c.start)))
    return CallRecord(**fields)
