"""A server's resources, offered to scripts as two read-only tools."""

import time
from typing import Any, NamedTuple

from sandgate.config.limits import MIB
from sandgate.tools.tool import Result, Tool

LISTS = {"resources/list": "resources", "resources/templates/list": "resourceTemplates"}
# A call is told from one to a server's own tool of the same name by these very objects.
LIST_SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
READ_SCHEMA = {
    "type": "object",
    "properties": {"uri": {"type": "string", "description": "The resource's URI."}},
    "required": ["uri"],
    "additionalProperties": False,
}
CACHE_BYTES = 8 * MIB
CACHE_ENTRIES = 1024


def resource_tools(server: str) -> tuple[Tool, Tool]:
    listing = (
        f"List the resources of {server}: a JSON array of objects with a name and either a uri "
        "or a uriTemplate to fill in."
    )
    reading = f"Read one resource of {server}: its text, or binary data in .content."
    return (
        Tool(server, "resources/list", listing, LIST_SCHEMA, read_only=True),
        Tool(server, "resources/read", reading, READ_SCHEMA, read_only=True),
    )


def as_tool_reply(contents: list[dict[str, Any]]) -> dict[str, Any]:
    if len(contents) == 1 and "text" in contents[0]:
        return {"content": [{"type": "text", "text": contents[0]["text"]}]}
    return {"content": [{"type": "resource", "resource": content} for content in contents]}


class _Entry(NamedTuple):
    result: Result
    expires: float
    version: object


class ResourceCache:
    """Belongs to one connection and is keyed by user, even where a server calls a result public."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str | None], _Entry] = {}
        self._bytes = 0

    def get(self, user: str, uri: str | None, version: object) -> Result | None:
        entry = self._entries.get((user, uri))
        if entry and entry.version == version and time.monotonic() < entry.expires:
            return entry.result
        return None

    def put(
        self, user: str, uri: str | None, version: object, result: Result, seconds: float
    ) -> None:
        self._drop((user, uri))
        if seconds <= 0 or len(result.body) > CACHE_BYTES:
            return
        self._entries[user, uri] = _Entry(result, time.monotonic() + seconds, version)
        self._bytes += len(result.body)
        while self._bytes > CACHE_BYTES or len(self._entries) > CACHE_ENTRIES:
            self._drop(next(iter(self._entries)))

    def _drop(self, key: tuple[str, str | None]) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= len(entry.result.body)
