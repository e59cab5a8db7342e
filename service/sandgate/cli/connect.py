"""Finds the service that a command is for, or starts a private one."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from sandgate.cli.options import Fallback, Target
from sandgate.client import AsyncClient, Tls
from sandgate.client.endpoint import is_this_machine
from sandgate.errors import Unauthenticated, Unavailable
from sandgate.local_token import read_token

if TYPE_CHECKING:
    from sandgate.config.root import Config


def run_loop[T](work: Coroutine[Any, Any, T]) -> T:
    """SIGTERM, like Ctrl-C, cancels the work, which then cleans up after itself."""
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    async def until_terminated() -> T:
        task = asyncio.create_task(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return uvloop.run(until_terminated())
    except asyncio.CancelledError:
        sys.exit(128 + signal.SIGTERM)


def named_server(target: Target) -> str | None:
    """An option outranks the environment, so `--config` sets $SANDGATE_SERVER aside."""
    return target.server or (None if target.config else os.environ.get("SANDGATE_SERVER"))


@asynccontextmanager
async def connect(target: Target, fallback: Fallback) -> AsyncIterator[AsyncClient]:
    server = named_server(target)
    if server and not target.config:
        async with AsyncClient(server, token=target.token) as client:
            yield client
        return

    from sandgate.config.load import load_config

    config = load_config(target.config)
    address = server or _dialable(config.listen.grpc)
    token = target.token or os.environ.get("SANDGATE_TOKEN")
    if not (token or config.keys) and (not server or is_this_machine(server)):
        token = read_token(config.data_dir)

    if server or fallback == "running" or (fallback == "either" and token and _listens(address)):
        if not (server or _listens(address)):
            raise Unavailable(f"no service at {address}: start `sandgate serve`, or give --server")
        if not token:
            raise Unauthenticated("no token: set SANDGATE_TOKEN to that of one of the keys")
        tls = Tls.from_environment() or (Tls(ca=config.tls.cert) if config.tls else None)
        async with AsyncClient(address, token=token, tls=tls) as client:
            yield client
    else:
        async with private_service(config, scripts=fallback == "sandboxed") as (client, _):
            yield client


@asynccontextmanager
async def private_service(config: Config, scripts: bool) -> AsyncIterator[tuple[AsyncClient, str]]:
    """Gives a client of a service within this process, and the name of its sandbox backend."""
    from sandgate.app import embedded
    from sandgate.logs import configure_logs

    quiet = "warning" if scripts else "error"
    configure_logs("debug" if config.log_level == "debug" else quiet, json=False)
    async with (
        embedded(config, scripts) as app,
        AsyncClient(app.address, token=app.token, tls=False, retry_seconds=0) as client,
    ):
        yield client, app.backend_name


def _dialable(listen: str) -> str:
    host, _, port = listen.rpartition(":")
    return f"localhost:{port}" if host in ("0.0.0.0", "[::]") else listen


def _listens(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        if address.startswith("unix:"):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address.removeprefix("unix:"))
        else:
            socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except OSError:
        return False
    return True
