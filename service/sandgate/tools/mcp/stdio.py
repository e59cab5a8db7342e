"""The stdio transport, as the pair of streams that the SDK's dispatcher expects.

The SDK's own reads lines of any length, and cannot tell whether a request reached the process.
"""

import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any, Self

import anyio
from mcp.shared.message import SessionMessage
from mcp.types import (
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)

from sandgate.config.limits import KIB
from sandgate.tools.mcp import wire
from sandgate.tools.mcp.faults import TOO_DEEP, TOO_LARGE, Fate, Fault
from sandgate.tools.mcp.process import Process

READ_BYTES = 256 * KIB
# Servers put the id of an answer either first or last.
VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
ID = rb'"id"\s*:\s*(\d{1,18})'
LEADING_ID = re.compile(rb"\A\s*\{\s*(?:%s\s*,\s*)?%s\s*," % (VERSION, ID))
TRAILING_ID = re.compile(rb"%s\s*(?:,\s*%s\s*)?\}\s*\Z" % (ID, VERSION))
ANSWER = re.compile(rb'\A[^{]*\{[^{]*"(result|error)"\s*:')


def open_stdio(process: Process, max_bytes: int) -> contextlib.AbstractAsyncContextManager[Any]:
    stream = _Stream(process, max_bytes)
    return contextlib.nullcontext((stream, stream))


class _Stream:
    """Serves as both the read stream and the write stream."""

    def __init__(self, process: Process, max_bytes: int) -> None:
        self._process = process
        self._messages = wire.lines(self._chunks(), max_bytes, self._parse)

    async def send(self, item: SessionMessage, /) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        if self._process.write(line):
            return
        if isinstance(item.message, JSONRPCRequest):
            raise Fault("the process has ended", Fate.UNSENT, passing=True, broken=True)
        raise anyio.BrokenResourceError

    async def _chunks(self) -> AsyncIterator[bytes]:
        while chunk := await self._process.stdout.read(READ_BYTES):
            yield chunk

    def _parse(self, message: wire.Message) -> JSONRPCMessage | None:
        if not message.whole:
            return _failure(message.rest, TOO_LARGE)
        if message.is_too_deep():
            return _failure(message.rest, TOO_DEEP)
        if answer := message.answer():
            return JSONRPCResponse(jsonrpc="2.0", id=answer[0], result=answer[1])
        line = bytes(message)
        try:
            return jsonrpc_message_adapter.validate_json(line, by_name=False)
        except ValueError:
            if b'"jsonrpc"' in line:
                return _failure(line, "Failed to parse")
            self._process.tail.data_received(line + b"\n")
            return None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        while (message := await anext(self._messages)) is None:
            pass
        return SessionMessage(message)

    receive = __anext__

    async def aclose(self) -> None:
        """The pipes belong to the process."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await self.aclose()


def _failure(line: bytes | bytearray, message: str) -> JSONRPCError | None:
    """Fails the request that an unreadable line answers, so that it need not time out."""
    head, tail = line[: wire.EDGE_BYTES], line[-wire.EDGE_BYTES :]
    found = LEADING_ID.search(head) or TRAILING_ID.search(tail)
    if not (found and ANSWER.search(head)):
        return None
    error = ErrorData(code=PARSE_ERROR, message=message)
    return JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)
