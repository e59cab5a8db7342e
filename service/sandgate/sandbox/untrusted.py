"""Turns a frame from a sandbox into a message, believing nothing about it."""

from typing import Annotated, Any

import msgspec

from sandgate.sandbox.launch import FIELDS_BYTES
from sandgate_bridge.frames import HEADER, FrameError
from sandgate_bridge.messages import (
    Abandon,
    Call,
    Ended,
    Ending,
    File,
    Heartbeat,
    Output,
    Ready,
    Waiting,
)

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Reading = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Descriptor = Annotated[int, msgspec.Meta(ge=1, le=2)]
_Name = Annotated[str, msgspec.Meta(max_length=4096)]

# The fields of each message that a sandbox may send, without the body.
_FIELDS: dict[type[Any], msgspec.json.Decoder[Any]] = {
    Output: msgspec.json.Decoder(tuple[_Descriptor]),
    Call: msgspec.json.Decoder(tuple[_Count, _Name, bool, list[_Reading]]),
    Abandon: msgspec.json.Decoder(tuple[_Count]),
    Waiting: msgspec.json.Decoder(tuple[_Count, bool]),
    File: msgspec.json.Decoder(tuple[_Name]),
    Ended: msgspec.json.Decoder(tuple[Ending, _Name, bool]),
    Ready: msgspec.json.Decoder(tuple[()]),
    Heartbeat: msgspec.json.Decoder(tuple[()]),
}


def read_frame(kind: type[Any], frame: bytes) -> Any:
    if kind not in _FIELDS:
        raise FrameError("a frame that sandboxes may not send")
    _, fields_size, _ = HEADER.unpack_from(frame)
    if fields_size > FIELDS_BYTES:
        raise FrameError("a frame with oversized fields")
    middle = HEADER.size + fields_size
    try:
        return kind(*_FIELDS[kind].decode(frame[HEADER.size : middle]), frame[middle:])
    except (msgspec.DecodeError, ValueError) as error:
        raise FrameError("a frame with malformed fields") from error
