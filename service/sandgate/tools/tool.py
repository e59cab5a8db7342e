"""A tool, and what comes of calling it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sandgate_bridge.messages import Outcome


@dataclass(frozen=True, slots=True, eq=False)
class Tool:
    server: str
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    # Trusted as read-only, after the server's `read_only` and `trust_annotations` settings.
    read_only: bool = False
    # Offered to the model as a tool of its own.
    direct: bool = False

    @property
    def wire_name(self) -> str:
        return f"{self.server}.{self.name}"


class Result(NamedTuple):
    """How a call ended, in the form that is both stored and given to the script.

    `body` and `extra` are as in `sandgate_bridge.messages.Answer`.
    """

    outcome: Outcome
    body: bytes
    extra: int = 0
    # False only when it is certain that the request never reached the server.
    sent: bool = True

    @property
    def text(self) -> str:
        return self.body[: len(self.body) - self.extra].decode(errors="replace")
