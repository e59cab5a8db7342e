"""Servers that are down, restart, freeze or refuse, and what is then sent again."""

import asyncio
import email.utils
import os
import signal
import time

import psutil
import pytest

from sandgate.config.limits import Limits
from sandgate.config.servers import ServerConfig
from sandgate.tools.servers import open_servers
from sandgate_bridge.messages import Outcome
from tests.servers.support import Connected, connected, until

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("sandgate.tools.mcp.connection.PING_SECONDS", 0.3)
    monkeypatch.setattr("sandgate.tools.mcp.process.GRACE_SECONDS", 0.05)


async def test_bad_servers_block_nobody_and_say_what_is_wrong(puppet, impatient, capfd):
    web, gone = puppet("http"), puppet("http")
    gone.stop()
    entries = {
        "s": puppet().entry,
        "hung": {"command": "sleep", "args": ["60"]},
        "slow": {"command": "sleep", "args": ["60"], "connect_timeout_seconds": 0.1},
        "missing": {"command": "no-such-program"},
        "crashing": {"command": "sh", "args": ["-c", r"printf '\033[31mno database' >&2; exit 3"]},
        "gone": gone.entry,
        "page": {"url": f"{web.origin}/page"},
        "typo": {"url": f"{web.origin}/mpc"},
        "endless": puppet(endless=True).entry,
        "off": {"disabled": True},
    }
    configs = {name: ServerConfig.model_validate(entry) for name, entry in entries.items()}
    async with open_servers(configs, Limits(), ["acme"]) as servers:
        await servers.ready("acme", 0.1)
        await until(lambda: [each.state for each in servers.status("acme")].count("connecting") < 2)
        assert (await Connected(servers).call("read")).text == "ok"
        status = {each.name: each for each in servers.status("acme")}
    assert status.pop("s")[1:] == ("ready", "", 2)
    assert status.pop("hung").state == "connecting"
    assert {each.state for each in status.values()} == {"down"}
    causes = {
        "slow": "no answer within 0.1 s",
        "missing": "No such file or directory: 'no-such-program'",
        "crashing": "exited with 3; its last output:\nno database",
        "gone": "cannot connect to 127.0.0.1",
        "page": "does not speak MCP",
        "typo": "does not speak MCP (HTTP 404",
        "endless": "do not end",
    }
    for name, each in status.items():
        assert causes[name] in each.last_error
    assert "no database" not in "".join(capfd.readouterr())


async def test_a_server_that_is_down_at_start_joins_later(puppet):
    late = puppet("http")
    late.stop()
    async with connected(late.entry) as server:
        assert (server.status.state, server.tools) == ("down", {})
        late.start()
        await until(lambda: server.tools)
        assert (await server.call("write")).text == "ok"
        assert server.status[1:] == ("ready", "", 2)


@pytest.mark.parametrize("settings", [{"modern": True}, {"forgotten": 404}, {"forgotten": 400}])
async def test_a_write_just_works_after_an_http_restart(puppet, settings):
    web = puppet("http", **settings)
    async with connected(web.entry) as server:
        await server.call("read")
        web.stop()
        web.start()
        assert (await server.call("write")).text == "ok"
    assert [call["params"]["name"] for call in web.received()] == ["read", "write"]


async def test_a_write_just_works_after_a_death_that_nobody_has_noticed(puppet):
    child = puppet()
    async with connected(child.entry) as server:
        os.kill(child.pid, signal.SIGKILL)
        process = psutil.Process(child.pid)
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            pass  # The event loop must not get a turn.
        assert (await server.call("write")).text == "ok"
    assert len(child.received()) == 1


async def test_a_call_to_a_server_that_stays_down_is_not_sent(puppet):
    web = puppet("http")
    async with connected(web.entry) as server:
        web.stop()
        result = await server.call("write")
        assert (result.outcome, result.sent) == (Outcome.ERROR, False)
        assert "cannot connect" in result.text
        assert (server.status.state, server.status.tool_count) == ("down", 2)


async def test_a_write_cut_by_death_is_unknown_and_not_sent_again(puppet):
    child = puppet()
    async with connected(child.entry) as server:
        assert (await server.call("write", {"die": 1})).outcome == Outcome.UNKNOWN
        assert (await server.call("read")).text == "ok"
    assert [call["params"]["name"] for call in child.received()] == ["write", "read"]


@pytest.mark.parametrize(
    ("order", "outcome", "read_again"),
    [
        ({"hang_up": True}, Outcome.UNKNOWN, True),
        ({"status": 502}, Outcome.UNKNOWN, True),
        ({"status": 429}, Outcome.ERROR, True),
        ({"error": {"code": -32000, "message": "Connection closed"}}, Outcome.UNKNOWN, True),
        ({"status": 202}, Outcome.UNKNOWN, False),
        ({"status": 401}, Outcome.ERROR, False),
        ({"error": {"code": -32020, "message": "Header mismatch"}}, Outcome.ERROR, False),
    ],
)
async def test_only_reads_are_sent_again(puppet, order, outcome, read_again):
    web = puppet("http", modern=True)
    async with connected(web.entry) as server:
        write = await server.call("write", {**order, "times": 1, "for": "write"})
        assert (write.outcome, write.sent, len(web.received())) == (outcome, True, 1)
        read = await server.call("read", {**order, "times": 1})
    assert read.outcome == (Outcome.RESULT if read_again else Outcome.ERROR)
    assert len(web.received()) == 2 + read_again


async def test_one_broken_request_spares_its_neighbour(puppet):
    async with connected(puppet("http").entry) as server:
        calls = server.call("write", {"sleep": 0.2}), server.call("write", {"hang_up": True})
        spared, cut = await asyncio.gather(*calls)
    assert (spared.outcome, cut.outcome) == (Outcome.RESULT, Outcome.UNKNOWN)


async def test_refusals_come_by_name_and_retry_after_is_honoured(puppet):
    web = puppet("http")
    tomorrow = email.utils.formatdate(time.time() + 86_400, usegmt=True)
    async with connected(web.entry) as server:
        brief = {"status": 429, "headers": {"Retry-After": 0.2}, "times": 1}
        assert (await server.call("read", brief)).text == "ok"
        first, second = web.received()
        assert second["time"] - first["time"] >= 0.19
        long = await server.call("read", {"status": 429, "headers": {"Retry-After": tomorrow}})
        assert "HTTP 429 Too Many Requests (retry after 86" in long.text
        assert "HTTP 401 Unauthorized" in (await server.call("read", {"status": 401})).text
    assert len(web.received()) == 4


async def test_timeouts_cancel_the_call_and_keep_a_live_server(puppet, transport):
    slow = puppet(transport)
    async with connected(slow.entry, {"call_timeout_seconds": 0.2}) as server:
        read, write = await asyncio.gather(
            server.call("read", {"sleep": 60}), server.call("write", {"sleep": 60})
        )
        await until(lambda: len(slow.received("notifications/cancelled")) == 2)
        await until(lambda: slow.received("ping"))
        assert server.status.state == "ready"
    assert (read.outcome, write.outcome) == (Outcome.TIMEOUT, Outcome.UNKNOWN)
    assert len(slow.received("initialize")) == 1


async def test_after_a_timeout_a_frozen_process_is_replaced(puppet, impatient):
    child = puppet()
    async with connected(child.entry, {"call_timeout_seconds": 0.5}) as server:
        os.kill(frozen := child.pid, signal.SIGSTOP)
        assert (await server.call("read")).outcome == Outcome.TIMEOUT
        assert (await server.call("write")).text == "ok"
        assert not psutil.pid_exists(frozen)


async def test_an_idle_frozen_server_is_noticed(puppet, impatient, monkeypatch):
    monkeypatch.setattr("sandgate.tools.mcp.connection.HEARTBEAT_SECONDS", 0.02)
    web = puppet("http", modern=True)
    async with connected(web.entry) as server:
        web.process.send_signal(signal.SIGSTOP)
        await until(lambda: server.status.state == "down")
        assert "frozen" in server.status.last_error
        web.process.send_signal(signal.SIGCONT)
        assert (await server.call("write")).text == "ok"


async def test_a_server_that_dies_of_the_probe_gets_the_handshake(puppet):
    async with connected(puppet(strict=True).entry) as server:
        assert (await server.call("read")).text == "ok"
