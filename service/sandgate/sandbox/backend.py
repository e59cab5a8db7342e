"""What a backend provides: isolated places with a relay inside, and a byte stream to each."""

import asyncio
from typing import Protocol

# How much of the end of a container's error output `cause_of_death` reports.
MAX_ERROR_BYTES = 4096


class Container(Protocol):
    """One isolated place whose first process is the relay."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def cause_of_death(self) -> tuple[bool, str]:
        """Once the stream has closed: whether memory ran out, and the engine's own account."""

    async def destroy(self) -> None:
        """Removes it. Destroying one that is already gone is no error."""


class Backend(Protocol):
    name: str

    async def sweep(self) -> None:
        """Removes what dead services left behind, and nothing that belongs to a live one."""

    async def create(self) -> Container:
        """Starts a container, or raises `Unavailable` with the cause."""

    async def close(self) -> None: ...
