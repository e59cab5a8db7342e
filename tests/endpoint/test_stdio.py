import asyncio
import json
import re
import signal
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.endpoint.clients import YES, Person, new_order, text_of, waiting_run


def sandgate_mcp(folder, shop):
    path = folder / "mcp.json"
    path.write_text(json.dumps(shop.config | {"keys": [], "data_dir": "data", "ofAClient": 1}))
    options = ["--config", str(path)]
    arguments = ["-m", "sandgate", "mcp", *options]
    return StdioServerParameters(command=sys.executable, args=arguments), options


@pytest.mark.parametrize("mode", [pytest.param("legacy", marks=pytest.mark.thorough), "auto"])
async def test_one_entry_gives_a_client_code_mode(tmp_path, shop, mode):
    command, _ = sandgate_mcp(tmp_path, shop)
    order, person = new_order(), Person(YES)
    async with Client(command, mode=mode, elicitation_callback=person) as client:
        code = f"print(await price(item='abc'), await refund(order={order!r}))"
        assert f"3 refunded {order}" in text_of(
            await client.call_tool("run_python", {"code": code})
        )
    assert (len(person.shown), shop.refunds(order)) == (1, 1)


@pytest.mark.thorough
async def test_without_forms_the_command_line_approves(tmp_path, shop):
    command, options = sandgate_mcp(tmp_path, shop)
    order = new_order()
    async with Client(command) as client:
        reply = await client.call_tool("refund", {"order": order})
        collect = waiting_run(reply)
        assert shop.refunds(order) == 0
        approval = re.search(r"\(approval (\S+)\)", text_of(reply))[1]
        approver = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "sandgate", "approvals", "approve", approval, *options
        )
        assert await approver.wait() == 0
        assert f"refunded {order}" in text_of(await client.call_tool("run_python", collect))
    assert shop.refunds(order) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("terminate", [False, True])
def test_it_ends_with_its_input_or_on_sigterm(tmp_path, shop, terminate):
    command, _ = sandgate_mcp(tmp_path, shop)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([command.command, *command.args], **pipes) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 7, "method": "ping"}\n')
        assert json.loads(process.stdout.readline())["id"] == 7
        if terminate:
            process.terminate()
        else:
            process.stdin.close()
        assert process.wait(30) in (0, 128 + signal.SIGTERM)
