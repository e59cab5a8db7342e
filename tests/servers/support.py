"""Starts the test servers, and calls them as a run would."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from sandgate.config.limits import Limits
from sandgate.config.servers import ServerConfig
from sandgate.tools.servers import CallContext, open_servers
from tests.harness import free_port

HERE = Path(__file__).parent


def listening(command, port):
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return process
        time.sleep(0.01)
    raise RuntimeError(f"{command} ended")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def alive(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


def extra(result):
    return json.loads(result.body[-result.extra :]) if result.extra else {}


class Puppet:
    def __init__(self, folder, transport, **settings):
        self.folder, self.process, self.settings = folder, None, {}
        (folder / "ledger.jsonl").touch()
        self.set(**settings)
        self.command = [sys.executable, "-S", str(HERE / "puppet.py"), str(folder)]
        if transport == "stdio":
            self.entry = {"command": self.command[0], "args": self.command[1:]}
        else:
            self.port = free_port()
            self.origin = f"http://127.0.0.1:{self.port}"
            self.entry = {"url": f"{self.origin}/mcp"}
            self.start()

    def set(self, **settings):
        self.settings |= settings
        (draft := self.folder / "draft.json").write_text(json.dumps(self.settings))
        draft.replace(self.folder / "settings.json")

    def start(self):
        self.process = listening([*self.command, str(self.port)], self.port)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def received(self, method="tools/call"):
        lines = (self.folder / "ledger.jsonl").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    @property
    def pid(self):
        return self.received("tools/list")[-1]["pid"]


class Connected:
    """One server, named "s", as the tenant "acme" sees it."""

    def __init__(self, servers):
        self.servers = servers

    @property
    def status(self):
        return self.servers.status("acme")[0]

    @property
    def tools(self):
        return {tool.name: tool for tool in self.servers.tools("acme")}

    async def call(self, name, arguments=None, tenant="acme", **context):
        context = CallContext(tenant=tenant, **context)
        return await self.servers.call(self.tools[name], arguments or {}, context)


@contextlib.asynccontextmanager
async def connected(entry, limits=None, **settings):
    config = ServerConfig.model_validate(entry | settings)
    async with open_servers({"s": config}, Limits(**limits or {})) as servers:
        await servers.ready("acme", 60)
        yield Connected(servers)
