"""Bounds the nesting of data from outside. Clients import this.

`RecursionError` is no bound: in C code it depends on the stack's size, and native libraries that
walk the parsed value overflow the stack without raising it.
"""

from itertools import accumulate
from typing import Any

# For schemas, answers and servers' messages.
MAX_DEPTH = 1000
# Well below what the MCP SDK and servers' parsers take, so a call never fails halfway for depth.
MAX_ARGUMENT_DEPTH = 100

_CHUNK_BYTES = 1 << 18
# An opening bracket becomes the signed byte 1, and a closing one -1.
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_OTHER_BYTES = bytes(set(range(256)).difference(b'"[]{}'))


class DepthError(ValueError):
    def __init__(self, max_depth: int = MAX_DEPTH) -> None:
        super().__init__(f"nested more than {max_depth:,} levels deep")


class DepthScanner:
    """Follows JSON text, chunked in any way, without parsing it or holding it."""

    def __init__(self, max_depth: int = MAX_DEPTH) -> None:
        self.exceeded = False
        self._remaining_depth = max_depth
        self._in_string = self._in_escape = False

    def feed(self, text: bytes | bytearray | memoryview) -> None:
        for start in range(0, len(text), _CHUNK_BYTES):
            if not self.exceeded:
                self._scan_chunk(bytes(text[start + self._in_escape : start + _CHUNK_BYTES]))

    def _scan_chunk(self, chunk: bytes) -> None:
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._in_escape = chunk.endswith(b"\\")
        # Most strings hold no bracket, and dropping their quotes keeps the split short.
        parts = chunk.translate(_DEPTH_STEPS, _OTHER_BYTES).replace(b'""', b"").split(b'"')
        steps = b"".join(parts[self._in_string :: 2])
        self._in_string ^= len(parts) % 2 == 0
        opening_count = steps.count(1)
        if opening_count > self._remaining_depth:
            depths = accumulate(memoryview(steps).cast("b"), initial=0)
            self.exceeded = max(depths) > self._remaining_depth
        self._remaining_depth -= 2 * opening_count - len(steps)


def is_json_too_deep(text: str | bytes | memoryview, max_depth: int = MAX_DEPTH) -> bool:
    """Whether `text` has more than `max_depth` brackets open at once, outside its strings."""
    if len(text) <= max_depth:
        return False
    scanner = DepthScanner(max_depth)
    scanner.feed(text.encode(errors="replace") if isinstance(text, str) else text)
    return scanner.exceeded


def check_json_depth(text: str | bytes | memoryview, max_depth: int = MAX_DEPTH) -> None:
    if is_json_too_deep(text, max_depth):
        raise DepthError(max_depth)


def is_value_too_deep(value: object, max_depth: int) -> bool:
    """The same for dicts and lists. A value that contains itself is too deep."""
    level: list[Any] = [[value]]
    for _ in range(max_depth + 1):
        containers = {
            id(child): child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        }
        if not (level := list(containers.values())):
            return False
    return True
