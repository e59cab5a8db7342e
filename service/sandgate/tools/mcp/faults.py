"""Why a request gave no result, and what that means for sending it again."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sandgate.nesting import DepthError

SHORTEST_SECRET = 6  # Anything shorter is as likely to be an ordinary word of the message.
TOO_LARGE = "the answer is too large to read (far over limits.result_mb)"
TOO_DEEP = f"the answer is {DepthError()}"


class Fate(Enum):
    UNSENT = auto()  # It certainly reached no tool, so even a write may be sent.
    REFUSED = auto()  # The server answered with an error.
    LOST = auto()  # It may or may not have been carried out.


@dataclass(eq=False)
class Fault(Exception):
    message: str
    fate: Fate
    # Trying again may help, after `retry_after` seconds if the server named a time.
    passing: bool = False
    retry_after: float = 0
    # The connection is of no more use.
    broken: bool = False
    # The HTTP status or the JSON-RPC code, and the JSON-RPC error's data.
    code: int | None = None
    data: Any = None

    def __str__(self) -> str:
        return self.message


class Scrubber:
    """Removes credentials from errors, since servers like to quote the token that they refuse."""

    def __init__(self, secrets: Iterable[str]) -> None:
        long_enough = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def value(self, value: Any) -> Any:
        """A scrubbed copy. It does not recurse, since a value may be deeper than Python's limit."""
        root = [value]
        containers: list[Any] = [root]
        for container in containers:
            for key in container if isinstance(container, dict) else range(len(container)):
                match container[key]:
                    case str(text):
                        container[key] = self.text(text)
                    case dict(members):
                        container[key] = {self.text(name): members[name] for name in members}
                        containers.append(container[key])
                    case list(items):
                        container[key] = items.copy()
                        containers.append(container[key])
        return root[0]
