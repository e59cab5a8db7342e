"""Sandgate with its defaults, in a process of its own, through the gRPC clients."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.contenders.worker import MOST_CLIENTS, Run, Runner, serve
from sandgate import AsyncClient
from sandgate.client import replies
from sandgate.sandbox.docker.backend import OWNER_LABEL
from sandgate.sandbox.docker.engine import Engine
from tests.harness import Service, eventually, running

TOKENS = {"default": os.urandom(16).hex(), "neighbour": os.urandom(16).hex()}


def printed(run: replies.Run) -> str:
    if run.state != "succeeded":
        raise RuntimeError(f"{run.state}: {run.error}")
    return run.stdout


class Sandgate(Runner):
    """One client is the blocking one. Several are tasks on one event loop, as every peer's are."""

    def __init__(self, service: Service, clients: list[AsyncClient]) -> None:
        async def run(client: AsyncClient, code: str) -> str:
            return printed(await client.execute(code))

        super().__init__(f"Sandgate {version('sandgate')}", *(partial(run, c) for c in clients))
        self._service = service
        self._client = service.client()

    @asynccontextmanager
    async def prepared(self, clients: int, **setting: str) -> AsyncIterator[list[Run]]:
        with ExitStack() as stack:
            session = None
            if "session" in setting:
                session = stack.enter_context(self._client.session())
                printed(self._client.execute(setting["session"], session=session))
            if "neighbour" in setting:
                stack.enter_context(self._neighbour(setting["neighbour"]))

            async def run(code: str) -> str:
                return printed(self._client.execute(code, session=session))

            yield [run] if clients == 1 else list(self.clients[:clients])

    async def megabytes(self, which: str, work: Callable[[], Awaitable[None]]) -> list[float]:
        if which == "host":
            process = Path(f"/proc/{self._service.process.pid}")
            (process / "clear_refs").write_text("5")  # the peak starts again from here
            before = _peak(process)
            await work()
            await asyncio.sleep(0.3)  # the journal may still be writing
            return [(_peak(process) - before) / 1e6]
        await work()
        await asyncio.sleep(0.3)  # the next script's process is being made ready
        families = ([root, *root.children(recursive=True)] for root in self._sandboxes())
        # The largest, since one may still be starting.
        return [max(sum(p.memory_full_info().pss for p in family) for family in families) / 1e6]

    @contextmanager
    def _neighbour(self, code: str) -> Iterator[None]:
        """Another tenant's script, from its first output until the end of the block."""
        with self._service.client(TOKENS["neighbour"]) as client:
            with closing(client.stream(code)) as events:
                run_id = next(events).run_id
                if not any(isinstance(event, replies.Output) for event in events):
                    raise RuntimeError(f"the neighbour did not begin: {client.get(run_id).error}")
            try:
                yield
            finally:
                run = client.cancel(run_id)
            if run.state != "cancelled":
                raise RuntimeError(f"the neighbour ended early: {run.state} {run.error}")

    def _sandboxes(self) -> list[psutil.Process]:
        """The process at the root of each sandbox."""
        pid = self._service.process.pid
        if self._service.config["sandbox"]["backend"] == "local":
            children = psutil.Process(pid).children()
            return [child for child in children if "sandgate_bridge" in child.cmdline()]
        with Engine().api as api:
            return [
                psutil.Process(api.inspect_container(each["Id"])["State"]["Pid"]).parent()
                for each in api.containers(filters={"label": OWNER_LABEL})
                if each["Labels"][OWNER_LABEL].split()[2:3] == [str(pid)]
            ]


def _peak(process: Path) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0])


@asynccontextmanager
async def start(server: dict[str, Any], **sandbox: str) -> AsyncIterator[Runner]:
    keys = [{"name": name, "tenant": name, "token": token} for name, token in TOKENS.items()]
    config = {"mcpServers": {"bench": server}, "sandbox": sandbox, "keys": keys}
    # Not in /tmp, which may be in memory: the journal's commits should reach a disk.
    with TemporaryDirectory(dir="/var/tmp") as folder, running(Path(folder), config) as service:
        for client in map(service.client, TOKENS.values()):
            eventually(client.list_tools, 90)
        async with AsyncExitStack() as stack:
            clients = [AsyncClient(service.grpc, token=service.token) for _ in range(MOST_CLIENTS)]
            yield Sandgate(service, [await stack.enter_async_context(each) for each in clients])


if __name__ == "__main__":
    serve(start)
