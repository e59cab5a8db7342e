"""Reads answers in about as much memory as they take on the wire.

The SDK copies a message several times and turns all of it into Python objects: 600 MB and half a
second of the event loop for 16 MiB of rows. Here structured content stays JSON text, and long text
stays UTF-8, since one emoji would make a `str` of it four times the size.
"""

import io
import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import msgspec

from sandgate.config.limits import KIB
from sandgate.nesting import MAX_DEPTH, DepthScanner, check_json_depth

PIECE_BYTES = 64 * KIB
HEAD_BYTES = 4 * KIB
EDGE_BYTES = 200
FEW_BLOCKS = 16
LONGEST_ESCAPE = len(r"\ud83d\ude00")
TEXT_KEY = re.compile(rb'[{,]\s*"text"\s*:\s*"')


class _Envelope(msgspec.Struct):
    id: int | str | None = None
    result: dict[str, msgspec.Raw] | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_string = msgspec.json.Decoder(str).decode


class Message:
    """One message as it arrives.

    Most of a long answer is usually one text block. That is decoded and set aside piece by piece,
    so that it is never held twice, and the event loop never spends long on it.
    """

    def __init__(self, max_bytes: int) -> None:
        # What has come, without the text that was set aside.
        self.rest = bytearray()
        # Of a message that is too long, only the edges are kept.
        self.whole = True
        self._room = max_bytes
        self._text = io.BytesIO()
        # Which block the text is from, and where in `rest` it goes on.
        self._block = self._at = 0
        self._setting_aside = True
        self._depth_scanner = DepthScanner()
        self._scanned_bytes = 0

    def feed(self, data: bytes | memoryview) -> None:
        self.rest += data
        self._room -= len(data)
        if self._room < 0:
            self.whole, self._text = False, io.BytesIO()
            del self.rest[EDGE_BYTES:-EDGE_BYTES]
        while self._setting_aside and self._has_a_piece_from(self._at):
            self._setting_aside = self._set_aside() if self._at else self._find_text()
        if self.whole and not self._setting_aside:
            self._scan_depth()  # as it arrives, so that a long message costs no long pause

    def is_too_deep(self) -> bool:
        """For a whole message. Nothing may parse one that is."""
        if len(self.rest) > MAX_DEPTH:
            self._scan_depth()
        return self._depth_scanner.exceeded

    def __bytes__(self) -> bytes:
        text = msgspec.json.encode(self._text.getvalue().decode())[1:-1]
        return b"".join((self.rest[: self._at], text, self.rest[self._at :]))

    def answer(self, start: int = 0) -> tuple[int | str, dict[str, Any]] | None:
        """The id and the result, or None if the message is anything but a successful answer."""
        answer = _read_leniently(memoryview(self.rest)[start:])
        if answer and self._text.tell():
            try:
                block = answer[1]["content"][self._block]
                end = block["text"]
                self._text.write(end.encode() if isinstance(end, str) else end)
            except LookupError, TypeError:  # A repeated key has replaced it.
                return None
            block["text"] = self._text.getvalue()
        return answer

    def _scan_depth(self) -> None:
        self._depth_scanner.feed(self.rest[self._scanned_bytes :])
        self._scanned_bytes = len(self.rest)

    def _find_text(self) -> bool:
        """A text block starts where closing all brackets gives an answer that ends with it."""
        for found in reversed(list(TEXT_KEY.finditer(self.rest, 0, HEAD_BYTES))):
            with suppress(ValueError, LookupError, TypeError):
                closed = bytes(self.rest[self.rest.find(b"{") : found.end()]) + b'"}]}}'
                check_json_depth(closed)
                head = msgspec.json.decode(closed)
                if [*head][-1] == "result" and [*head["result"]][-1] == "content":
                    self._block, self._at = len(head["result"]["content"]) - 1, found.end()
                    return True
        return False

    def _set_aside(self) -> bool:
        """Returns False once the text ends within a piece, or needs the lenient reader."""
        end = self._at
        with suppress(ValueError):
            while self._has_a_piece_from(end):
                size, text = _unquote_piece(self.rest, end)
                self._text.write(text)
                end += size
        del self.rest[self._at : end]
        return not self._has_a_piece_from(self._at)

    def _has_a_piece_from(self, start: int) -> bool:
        return len(self.rest) > start + PIECE_BYTES + LONGEST_ESCAPE


async def lines[T](
    chunks: AsyncIterator[bytes], max_bytes: int, convert: Callable[[Message], T]
) -> AsyncIterator[T]:
    """Each line as `convert` makes it."""
    line = Message(max_bytes)
    async for chunk in chunks:
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            line.feed(chunk[start:end])
            item = convert(line)
            line, start = Message(max_bytes), end + 1
            yield item
        line.feed(chunk[start:])
    if line.rest:
        yield convert(line)


def _read_leniently(message: memoryview) -> tuple[int | str, dict[str, Any]] | None:
    try:
        return _read_answer(message)
    except ValueError:
        pass
    try:
        # JavaScript cuts strings through an emoji and Python writes NaN. Both are still answers.
        value = json.loads(str(message, "utf-8-sig", "replace"), parse_constant=lambda _: None)
        return _read_answer(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except ValueError:
        return None


def _read_answer(message: bytes | bytearray | memoryview) -> tuple[int | str, Any] | None:
    envelope = _decode_envelope(message)
    if envelope.id is None or envelope.result is None:
        return None
    return envelope.id, {key: _field(key, raw) for key, raw in envelope.result.items()}


def _field(key: str, raw: msgspec.Raw) -> Any:
    if key == "structuredContent":
        return raw
    if key == "content" and len(raw) > PIECE_BYTES:
        blocks = msgspec.json.decode(raw, type=list[msgspec.Raw])
        if len(blocks) <= FEW_BLOCKS:
            return [_long_block(block) for block in blocks]
    return msgspec.json.decode(raw)


def _long_block(block: msgspec.Raw) -> dict[str, Any]:
    return {
        key: unquote(memoryview(raw)) if key == "text" else msgspec.json.decode(raw)
        for key, raw in msgspec.json.decode(block, type=dict[str, msgspec.Raw]).items()
    }


def unquote(string: bytes | memoryview) -> bytes:
    """The UTF-8 text of a JSON string, decoded a piece at a time."""
    text, inside, at = io.BytesIO(), string[1:-1], 0
    while at < len(inside):
        size, piece = _unquote_piece(inside, at)
        text.write(piece)
        at += size
    return text.getvalue()


def _unquote_piece(inside: bytes | bytearray | memoryview, at: int) -> tuple[int, bytes]:
    """Decodes part of a JSON string. Returns how many of its bytes that took, and their text."""
    for size in range(PIECE_BYTES, PIECE_BYTES + LONGEST_ESCAPE):
        # It fails if the cut goes through an escape or a character.
        with suppress(ValueError):
            return size, _decode_string(b"".join((b'"', inside[at : at + size], b'"'))).encode()
    raise msgspec.DecodeError("malformed string")
