"""What a tool call returns or raises."""

import base64
from functools import cached_property
from json import loads
from typing import Any

from sandgate_bridge.messages import Answer, Outcome


class Block(dict[str, Any]):
    """An MCP content block, with its binary parts as bytes. Keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self["mimeType" if name == "mime_type" else name]
        except KeyError:
            raise AttributeError(f"this block has {', '.join(self)}, but no {name}") from None


def _block(fields: dict[str, Any]) -> Block:
    block = Block(fields)
    for key in block.keys() & {"data", "blob"}:
        block[key] = base64.b64decode(block[key])
    if "resource" in block:
        block["resource"] = _block(block["resource"])
    return block


class ToolResult(str):
    """A tool's answer as text. Nothing is parsed until the script asks."""

    _extra_json: bytes = b"{}"

    @cached_property
    def _extra(self) -> dict[str, Any]:
        extra: dict[str, Any] = loads(self._extra_json)
        return extra

    @cached_property
    def data(self) -> Any:
        """The structured content, or else the text parsed as JSON, or else the text."""
        if "data" in self._extra:
            return self._extra["data"]
        try:
            return loads(self)
        except ValueError:
            return str(self)

    @cached_property
    def content(self) -> list[Block]:
        """Every content block."""
        if "content" in self._extra:
            return [_block(fields) for fields in self._extra["content"]]
        return [Block(type="text", text=str(self))]


def result_of(answer: Answer) -> ToolResult:
    end = len(answer.body) - answer.extra
    result = ToolResult(answer.body[:end], "utf-8", "replace")
    if answer.extra:
        result._extra_json = bytes(answer.body[end:])
    return result


class ToolError(Exception):
    """A tool call failed. `data` and `content` are as on a result."""

    # They are built-ins to a script, and are named so in tracebacks.
    __module__ = "builtins"

    tool = ""

    @cached_property
    def _result(self) -> ToolResult:
        text = self.args[0] if self.args else ""
        return text if isinstance(text, ToolResult) else ToolResult(text)

    @property
    def text(self) -> str:
        return str(self._result)

    @property
    def data(self) -> Any:
        return self._result.data

    @property
    def content(self) -> list[Block]:
        return self._result.content


class ToolDenied(ToolError):
    """Policy or a person refused the call. It was not sent."""

    __module__ = "builtins"


class ToolTimeout(ToolError):
    """No answer came in time."""

    __module__ = "builtins"


class ToolOutcomeUnknown(ToolError):
    """A write was sent and its answer was lost. It may have taken effect."""

    __module__ = "builtins"


ERRORS: dict[Outcome, type[ToolError]] = {
    Outcome.ERROR: ToolError,
    Outcome.DENIED: ToolDenied,
    Outcome.TIMEOUT: ToolTimeout,
    Outcome.UNKNOWN: ToolOutcomeUnknown,
}
