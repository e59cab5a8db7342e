"""A stretch of network between clients and the service, which can be cut or made to stand still."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress


class Wire:
    def __init__(self, target):
        self.address = ""
        self.flowing = asyncio.Event()
        self.flowing.set()
        self._target = target.split(":")
        self._ends = set()

    def cut(self):
        while self._ends:
            self._ends.pop().transport.abort()

    async def connect(self, from_client, to_client):
        from_service, to_service = await asyncio.open_connection(*self._target)
        self._ends |= {to_client, to_service}
        await asyncio.gather(
            self._pump(from_client, to_service), self._pump(from_service, to_client)
        )

    async def _pump(self, reader, writer):
        with closing(writer), suppress(OSError):
            while (data := await reader.read(1 << 16)) and await self.flowing.wait():
                if writer.is_closing():
                    return
                writer.write(data)
                await writer.drain()


@asynccontextmanager
async def open_wire(target):
    wire = Wire(target)
    with closing(await asyncio.start_server(wire.connect, "127.0.0.1", 0)) as server:
        wire.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield wire
        finally:
            wire.flowing.set()
            wire.cut()
