"""What a stdio server inherits, and that it ends with the service."""

import json
import shlex
import subprocess
import sys

import psutil
import pytest

from tests.servers.support import alive, connected, until

SERVICE = """
import asyncio, sys
from sandgate.config.servers import ServerConfig
from sandgate.tools.mcp.process import open_process

async def main():
    async with open_process(ServerConfig(command="sh", args=["-c", sys.argv[1]])) as process:
        print((await process.stdout.readline()).decode(), flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def test_a_child_gets_its_own_settings_and_none_of_ours(puppet, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_SECRET", "ours")
    dotenv = '\ufeffexport A="from file"\r\n# a comment\r\nB=overridden\r\nC=pa$$word\r\n'
    (tmp_path / ".env").write_bytes(dotenv.encode())
    settings = {"env": {"B": "from env"}, "envFile": tmp_path / ".env", "cwd": tmp_path}
    async with connected(puppet().entry, **settings) as server:
        seen = json.loads((await server.call("read", {"environment": True})).text)
    assert [seen[name] for name in "ABC"] == ["from file", "from env", "pa$$word"]
    assert seen["cwd"] == str(tmp_path)
    assert "PATH" in seen and "SERVICE_SECRET" not in seen


async def test_closing_ends_what_the_server_started(puppet):
    command = f"sleep 60 & exec {shlex.join(puppet().command)}"
    before = set(psutil.Process().children(recursive=True))
    async with connected({"command": "sh", "args": ["-c", command]}):
        started = set(psutil.Process().children(recursive=True)) - before
        assert len(alive(started)) == 3  # The server, its child and the watchdog.
    await until(lambda: not alive(started))


@pytest.mark.thorough
async def test_stubborn_children_end_after_the_service_is_killed():
    command = [sys.executable, "-c", SERVICE, "trap '' TERM; sleep 60 & echo started; wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as service:  # noqa: ASYNC220
        assert service.stdout.readline() == b"started\n"
        started = psutil.Process(service.pid).children(recursive=True)
        assert len(alive(started)) == 3
        service.kill()
    await until(lambda: not alive(started))
