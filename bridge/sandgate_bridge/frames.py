"""The frame format: how messages become bytes and back. No I/O happens here."""

import json
import struct
from collections.abc import Container, Iterator
from typing import Any

from sandgate_bridge import messages

# The kind's number, the length of the JSON fields and the length of the body.
HEADER = struct.Struct("!BII")

KINDS: tuple[type[Any], ...] = (
    messages.Job,
    messages.File,
    messages.Output,
    messages.Call,
    messages.Abandon,
    messages.Waiting,
    messages.Answer,
    messages.Ended,
    messages.Begin,
    messages.Stop,
    messages.Ready,
    messages.Heartbeat,
)
_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class FrameError(Exception):
    """The peer sent something that is not a frame. Its stream cannot be used again."""


def encode(message: tuple[Any, ...]) -> bytes:
    return b"".join(encode_parts(message))


def encode_parts(message: tuple[Any, ...]) -> tuple[bytes, bytes]:
    """The frame's start and its body, for a writer that need not copy a large body."""
    fields, body = _to_json(message[:-1]).encode(), message[-1]
    return HEADER.pack(_NUMBERS[type(message)], len(fields), len(body)) + fields, body


def decode(frame: bytes) -> Any:
    """The message in one whole frame. Field types are not checked."""
    number, fields_size, _ = HEADER.unpack_from(frame)
    middle = HEADER.size + fields_size
    try:
        fields = json.loads(frame[HEADER.size : middle].decode())
        return KINDS[number](*fields, body=frame[middle:])
    except (ValueError, TypeError, RecursionError) as error:
        raise FrameError("a frame with malformed fields") from error


class Splitter:
    """Cuts a byte stream, chunked in any way, into frames, and gives each with its kind.

    A frame of a kind in `piecemeal` is given in pieces as they come, so that it is never held.
    """

    def __init__(self, max_bytes: int, piecemeal: Container[type[Any]] = ()) -> None:
        self._max_bytes = max_bytes
        self._piecemeal = piecemeal
        self._partial_header = b""
        self._pieces = bytearray()
        self._kind = KINDS[0]
        self._missing = 0

    def feed(self, data: bytes) -> Iterator[tuple[type[Any], bytes]]:
        """A piece or a frame that is all of `data` is not copied."""
        if self._partial_header:
            data, self._partial_header = self._partial_header + data, b""
        start = 0
        while start < len(data):
            if not self._missing:
                if len(data) - start < HEADER.size:
                    self._partial_header = data[start:]
                    return
                self._read_header(data, start)
            piece = data[start : start + self._missing]
            start += len(piece)
            self._missing -= len(piece)
            if self._kind in self._piecemeal or not (self._missing or self._pieces):
                yield self._kind, piece
                continue
            self._pieces += piece
            if not self._missing:
                frame, self._pieces = bytes(self._pieces), bytearray()
                yield self._kind, frame

    def _read_header(self, data: bytes, start: int) -> None:
        number, fields_size, body_size = HEADER.unpack_from(data, start)
        if number >= len(KINDS):
            raise FrameError("bytes that are not a frame")
        if fields_size + body_size > self._max_bytes:
            raise FrameError(f"a frame of more than {self._max_bytes:,} bytes")
        self._kind = KINDS[number]
        self._missing = HEADER.size + fields_size + body_size


class Decoder:
    """Turns a byte stream, chunked in any way, into messages. Field types are not checked."""

    def __init__(self, max_bytes: int) -> None:
        self._splitter = Splitter(max_bytes)

    def feed(self, data: bytes) -> Iterator[Any]:
        for _, frame in self._splitter.feed(data):
            yield decode(frame)
