"""The protocol's own suite. docs/mcp-endpoint.md says why the other scenarios do not apply."""

import asyncio
import contextlib
import json
import re
import sys
from pathlib import Path

import pytest

from tests.harness import running

pytestmark = pytest.mark.thorough

MODULES = Path(__file__).parents[2] / ".tools/conformance/node_modules"
SUITE = ["node", MODULES / "@modelcontextprotocol/conformance/dist/index.js"]
BOTH = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "json-schema-2020-12",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
SCENARIOS = {
    "2025-11-25": [
        *BOTH,
        "server-initialize",
        "server-session-lifecycle",
        "ping",
        "tools-call-elicitation",
        "elicitation-sep1034-defaults",
        "elicitation-sep1330-enums",
    ],
    "2026-07-28": [
        *BOTH,
        "server-stateless",
        "caching",
        "http-header-validation",
        "input-required-result-request-state",
        "input-required-result-multi-round",
        "input-required-result-missing-input-response",
        "input-required-result-result-type",
        "input-required-result-unsupported-methods",
        "input-required-result-tampered-state",
        "input-required-result-validate-input",
    ],
}
EXCUSED = {
    # The endpoint has no prompts or resources, and no tool that demands sampling.
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    # A direct tool's top-level `allOf` is merged into its properties, as model vendors require.
    "sep-2106-composition-keywords-preserved",
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    tools = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("conformance_tools.py"))],
        "direct": ["*"],
        "read_only": ["*"],
    }
    config = {"mcpServers": {"suite": tools}, "search": {"semantic": False}}
    with running(tmp_path_factory.mktemp("conformance"), config) as service:
        yield service


@pytest.fixture
async def url(service):
    """The suite cannot send a token, so this relay adds it after each request line."""
    header = f"authorization: Bearer {service.token}\r\n".encode()

    async def copy(reader, writer, edit):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(edit(data))

    def with_token(data):
        return re.sub(rb"^[A-Z]+ /mcp HTTP/1.1\r\n", lambda line: line[0] + header, data)

    async def relay(from_suite, to_suite):
        port = int(service.http.rpartition(":")[2])
        from_service, to_service = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            copy(from_suite, to_service, with_token), copy(from_service, to_suite, bytes)
        )

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"


@pytest.mark.parametrize(
    ("version", "scenario"), [(v, name) for v, names in SCENARIOS.items() for name in names]
)
async def test_scenario(url, tmp_path, version, scenario):
    options = ["--url", url, "--spec-version", version, "--scenario", scenario, "-o", tmp_path]
    suite = await asyncio.create_subprocess_exec(*SUITE, "server", *options, cwd=tmp_path)
    await suite.wait()
    [report] = tmp_path.rglob("checks.json")
    checks = json.loads(report.read_text())
    assert any(check["status"] == "SUCCESS" for check in checks)
    assert {c["id"] for c in checks if c["status"] in ("FAILURE", "WARNING")} <= EXCUSED
