"""The least that Sandgate's design can cost: a gRPC call, a process forked ahead, and a commit.

It has no isolation, limits, tools, gate, metrics or log. So no tuning brings Sandgate beyond it.
"""

import asyncio
import socket
import sqlite3
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from tempfile import TemporaryDirectory

import grpc
import uvloop

from benchmarks.contenders.worker import MOST_CLIENTS, Run, Runner, serve

# Each child waits for a script on standard input, and its one write is the reply.
TEMPLATE = """
import asyncio, ctypes, gc, json, os
fork = ctypes.PyDLL(None).fork
gc.freeze()
while fork():
    if os.wait()[1]:
        os._exit(0)
script = os.read(0, 65536)
exec(script, {})
os.sys.stdout.flush()
os._exit(not script)
"""


async def service(database: str) -> None:
    journal = sqlite3.connect(database, isolation_level=None)
    journal.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE runs (code, output)"
    )
    idle: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    for _ in range(MOST_CLIENTS):
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-I", "-S", "-c", TEMPLATE]
        with theirs:
            subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno())  # noqa: ASYNC220
        idle.put_nowait(await asyncio.open_connection(sock=ours))

    async def execute(code: bytes, _: object) -> bytes:
        reader, writer = template = await idle.get()
        writer.write(code)
        output = await reader.readline()
        idle.put_nowait(template)
        journal.execute("INSERT INTO runs VALUES (?, ?)", (code, output))
        return output

    server = grpc.aio.server()
    handlers = {"Execute": grpc.unary_unary_rpc_method_handler(execute)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Skeleton", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await server.stop(None)


class Skeleton(Runner):
    """As for Sandgate, one client is a blocking one, and several are tasks."""

    alone: Run

    @asynccontextmanager
    async def prepared(self, clients: int, **setting: str) -> AsyncIterator[list[Run]]:
        yield [self.alone] if clients == 1 else list(self.clients[:clients])


@asynccontextmanager
async def start(server: object) -> AsyncIterator[Runner]:
    async def run(channel: grpc.Channel | grpc.aio.Channel, code: str) -> str:
        reply = channel.unary_unary("/Skeleton/Execute")(code.encode())
        return (reply if isinstance(reply, bytes) else await reply).decode()

    async with AsyncExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(dir="/var/tmp"))
        command = [sys.executable, "-m", __spec__.name, f"{folder}/journal.db"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # noqa: ASYNC220
        stack.enter_context(process)
        address = f"127.0.0.1:{int(process.stdout.readline())}"
        channels = [
            await stack.enter_async_context(grpc.aio.insecure_channel(address))
            for _ in range(MOST_CLIENTS)
        ]
        runner = Skeleton(f"grpcio {grpc.__version__}", *(partial(run, each) for each in channels))
        runner.alone = partial(run, stack.enter_context(grpc.insecure_channel(address)))
        yield runner


if __name__ == "__main__":
    uvloop.run(service(sys.argv[1])) if sys.argv[1:] else serve(start)
