"""Decides where a result is checked, so that no check holds up the event loop."""

import asyncio
import functools
import re
import subprocess
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import jsonschema_rs
import msgspec
import structlog

from sandgate.config.limits import KIB, MIB
from sandgate.nesting import is_json_too_deep
from sandgate.tools.mcp import output_schema
from sandgate.tools.schemas import get_max_checkable_depth
from sandgate.tools.tool import Tool

log = structlog.get_logger()

INLINE_BYTES = 256 * KIB  # About 2 ms of parsing and checking.
# Starting a process takes as long as checking this much. After more, it goes with its memory.
REUSE_BYTES = 4 * MIB
STARTS_WITH_TEXT = re.compile(rb'\{\s*"\w+"\s*:\s*"')
ABOUT_TEXT = re.compile(r"'(pattern|minLength|maxLength|enum|const)':")


@functools.lru_cache(maxsize=1024)
def _compile_validator(tool: Tool) -> tuple[jsonschema_rs.Validator | None, int]:
    """The validator, and the deepest result that it may check in this process."""
    if not (schema := tool.output_schema):
        return None, 0
    return output_schema.compile_schema(schema), get_max_checkable_depth(schema)


class Checker:
    def __init__(self) -> None:
        # Each waits on a process. Checking in the thread itself would hold the GIL throughout.
        self._waiters = ThreadPoolExecutor(2, "output-schema")
        self._idle: deque[subprocess.Popen[bytes]] = deque()
        self._closed = False

    async def mismatch(self, tool: Tool, data: bytes | memoryview) -> str:
        """How the structured content departs from the tool's schema, or nothing."""
        validator, max_inline_depth = _compile_validator(tool)
        if validator is None:
            return ""
        if len(data) > INLINE_BYTES:
            data = _without_long_text(tool, data)
        is_small = len(data) <= INLINE_BYTES and not is_json_too_deep(data, max_inline_depth)
        # Explaining a mismatch takes far more time and stack than finding whether there is one.
        if is_small and output_schema.is_valid(validator, data):
            return ""
        loop = asyncio.get_running_loop()
        explanation = await loop.run_in_executor(self._waiters, self._check_apart, tool, data)
        return explanation or (output_schema.UNEXPLAINED if is_small else "")

    async def warn_of_mismatch(self, tool: Tool, data: bytes | memoryview) -> None:
        if await self.mismatch(tool, data):
            log.warning("result does not match outputSchema", tool=tool.wire_name)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            with self._idle.pop() as process:
                process.kill()

    def _check_apart(self, tool: Tool, data: bytes | memoryview) -> str:
        with suppress(OSError), ExitStack() as ending:
            process = ending.enter_context(self._process())
            ending.callback(process.kill)
            assert process.stdin and process.stdout
            head = msgspec.json.encode([tool.output_schema, len(data)])
            process.stdin.writelines([head, b"\n", data])
            process.stdin.flush()
            if verdict := process.stdout.readline():
                if len(data) <= REUSE_BYTES and not self._closed:
                    ending.pop_all()
                    self._idle.append(process)
                return msgspec.json.decode(verdict, type=str)
        return ""

    def _process(self) -> subprocess.Popen[bytes]:
        with suppress(IndexError):
            if (process := self._idle.pop()).poll() is None:
                return process
        return subprocess.Popen(
            [sys.executable, "-P", output_schema.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )


def _without_long_text(tool: Tool, data: bytes | memoryview) -> bytes | memoryview:
    """Most large results are one wrapped string, whose letters the schema does not care about."""
    if STARTS_WITH_TEXT.match(data) and not ABOUT_TEXT.search(str(tool.output_schema)):
        (name, _), *others = msgspec.json.decode(data, type=dict[str, msgspec.Raw]).items()
        if not others:
            return msgspec.json.encode({name: ""})
    return data
