"""Each limit at its default, through the API: reached, passed by a little, and passed by far.

The sandbox's own limits (CPU, memory, scratch, threads, frames) are tried in tests/sandbox.
"""

import asyncio
import json
import re
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import grpc
import pytest

from sandgate import AsyncClient
from sandgate.client.own_tools import ToolDefinition
from sandgate.config.limits import KIB, MIB, Limits, TenantLimits
from sandgate.errors import Busy, InvalidRequest, NotFound, SandgateError, Unauthenticated
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.v1.sandgate_pb2_grpc import SandgateServiceStub
from tests.harness import eventually
from tests.load.rig import open_rig

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(90, func_only=True)]

LIMITS = Limits()
CAP_MB = 1024


@pytest.fixture(scope="module")
def rig():
    with open_rig({}) as rig:
        yield rig


@pytest.fixture
def growth(rig, record_property):
    """Gives the most MiB by which the service has grown. Past the cap, the service is killed."""
    process, over, peak = rig.process(), threading.Event(), 0
    before = process.memory_info().rss

    def watch():
        nonlocal peak
        while not over.wait(0.005) and peak <= CAP_MB:
            peak = max(peak, (process.memory_info().rss - before) // MIB)
        if peak > CAP_MB:
            rig.service.kill()
            rig.start_service()

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield lambda: peak
    over.set()
    watcher.join()
    record_property("growth_mb", peak)
    assert peak <= CAP_MB


@pytest.fixture
def client(rig, growth):
    yield (client := rig.service.client())
    assert client.execute("print(await tools.near.mirror(text='ab'))").stdout == "ba\n"


def objects(depth):
    return '{"a":' * depth + "1" + "}" * depth


def with_tools(client, count=1, name="own", description=""):
    tools = [ToolDefinition(f"{name}{n or ''}", description, {}) for n in range(count)]
    return client.execute("pass", tools=tools)


def answering(client, size):
    tool = ToolDefinition("own", read_only=True, handler=lambda _: "x" * size)
    return client.execute(f"assert len(await own()) == {size}", tools=[tool])


def deciding(client, count=1, reason=""):
    run = client.execute("try: await tools.near.pay(ref='')\nexcept ToolDenied: pass")
    try:
        client.deny(*[run.approvals[0].id] * count, reason=reason)
        return client.wait(run.id)
    finally:
        client.cancel(run.id)


def searching(client, size):
    assert client.search_tools("mirror".ljust(size))


def describing(client, count):
    assert "mirror" in client.describe_tools(["near.mirror"] * count)


def script(template):
    return lambda client, size: client.execute(template.replace("SIZE", str(size)))


def result_of(server):
    return script(f"assert len(await tools.{server}.blob(times=SIZE)) == SIZE")


# What to try with a size; the largest that is allowed; one far above; and the refusal.
CASES = {
    "script": (lambda c, n: c.execute("#" * n), LIMITS.script_kb * KIB, 100 * MIB, "1024 KiB"),
    "message": (lambda c, n: c.execute("#" * n), None, 200 * MIB, "128 MiB"),
    "input bytes": (
        lambda c, n: c.execute(f"assert len(open('a').read()) == {n}", files={"a": bytes(n)}),
        LIMITS.files_mb * MIB,
        120 * MIB,
        "32 MiB",
    ),
    "input files": (
        lambda c, n: c.execute("pass", files={str(name): b"" for name in range(n)}),
        LIMITS.files,
        200_000,
        "100 files",
    ),
    "file name": (lambda c, n: c.execute("pass", files={"n" * n: b""}), 255, 10 * MIB, "path"),
    "user": (lambda c, n: c.execute("pass", user="u" * n), 256, 10 * MIB, "256 characters"),
    "request id": (lambda c, n: c.execute("pass", request_id="r" * n), 256, 10 * MIB, "256 char"),
    "own tools": (with_tools, 1000, 100_000, "1000 tools"),
    "tool name": (lambda c, n: with_tools(c, name="n" * n), 128, 10 * MIB, "up to 128"),
    "definition": (
        lambda c, n: with_tools(c, description="d" * n),
        256 * KIB - len("{}"),
        100 * MIB,
        "256 KiB",
    ),
    "own result": (answering, LIMITS.result_mb * MIB, 100 * MIB, "32 MiB"),
    "direct arguments": (
        lambda c, n: c.call_tool("near.blob", {"times": 1, "": "x" * n}),
        LIMITS.arguments_mb * MIB - len(json.dumps({"times": 1, "": ""})),
        120 * MIB,
        "16 MiB",
    ),
    "arguments": (
        script("await tools.near.blob({'times': 1, '': 'x' * SIZE})"),
        LIMITS.arguments_mb * MIB - len('{"times":1,"":""}'),
        100 * MIB,
        "MiB",
    ),
    "nested arguments": (
        script("a = 1\nfor _ in range(SIZE - 1): a = [a]\nawait tools.near.blob(times=1, a=a)"),
        100,
        100_000,
        "nested",
    ),
    "result on stdio": (result_of("near"), LIMITS.result_mb * MIB, 150 * MIB, "result_mb"),
    "result on HTTP": (result_of("far"), LIMITS.result_mb * MIB, 150 * MIB, "result_mb"),
    "results of a run": (
        script("for _ in range(SIZE): await tools.near.blob(times=(16 << 20) - 100)"),
        LIMITS.run_results_mb // 16,
        None,
        "512 MiB",
    ),
    "calls": (
        script("await asyncio.gather(*(tools.near.blob(times=1) for _ in range(SIZE)))"),
        LIMITS.calls,
        100_000,
        "10,000 tool calls",
    ),
    "output": (
        script("for n in range(0, SIZE, 4096): print(end='x' * min(4096, SIZE - n))"),
        LIMITS.total_output_mb * MIB,
        1 << 40,
        "16 MiB",
    ),
    "output bytes": (
        script("open('output/a', 'wb').truncate(SIZE)"),
        LIMITS.files_mb * MIB,
        120 * MIB,
        "MiB",
    ),
    "output files": (
        script("for name in range(SIZE): open(f'output/{name}', 'w').close()"),
        LIMITS.files,
        30_000,
        "100 output files",
    ),
    "decision": (deciding, 30_000, 1_000_000, "30,000"),
    "reason": (lambda c, n: deciding(c, reason="r" * n), 4000, 10 * MIB, "4000 characters"),
    "query": (searching, 2000, 10 * MIB, "2,?000"),
    "names to describe": (describing, 10_000, 1_000_000, "10,?000"),
}


def refusal(attempt, client, size):
    try:
        run = attempt(client, size)
    except InvalidRequest as error:
        return str(error)
    if run is None or run.state == "succeeded":
        return ""
    assert run.state == "failed", run.error
    return run.error


@pytest.mark.parametrize("name", CASES)
def test_a_limit_is_exact_and_names_itself(client, name):
    attempt, most, far, words = CASES[name]
    if most:
        assert refusal(attempt, client, most) == ""
    for size in filter(None, (most and most + 1, far)):
        message = refusal(attempt, client, size)
        assert re.search(words, message), size
        assert len(message) < 2000


def test_a_result_of_any_depth_arrives_as_text(client):
    opening = {"text": "[", "times": 200_000, "then": "]" * 200_000}
    assert client.execute(f"len(await tools.near.blob({opening}))").stdout == "400000\n"


@pytest.mark.parametrize("depth", [90, 900, 40_000])
def test_deep_json_in_a_request_works_or_is_refused(client, rig, depth):
    with grpc.insecure_channel(rig.service.grpc) as channel:
        stub, key = SandgateServiceStub(channel), [("authorization", f"Bearer {rig.service.token}")]
        tools = [pb.ToolDefinition(name="own", input_schema_json=objects(depth), read_only=True)]
        for method, request in [
            (stub.Execute, pb.ExecuteRequest(code="await describe_tools(['own'])", tools=tools)),
            (stub.GetPrompt, pb.GetPromptRequest(tools=tools)),
            (stub.SaveScript, pb.SaveScriptRequest(name="deep", input_schema_json=objects(depth))),
            (stub.CallTool, pb.CallToolRequest(tool="near.pay", arguments_json=objects(depth))),
        ]:
            try:
                reply = method(request, metadata=key)
            except grpc.RpcError as error:
                assert (error.code(), depth > 100) == (grpc.StatusCode.INVALID_ARGUMENT, True)
            else:
                if hasattr(reply, "run"):
                    assert client.cancel(reply.run.id).state != "interrupted"
    with suppress(NotFound):
        client.delete_script("deep")


@pytest.mark.parametrize(("count", "size"), [(LIMITS.calls, 1), (4, 15 * MIB)])
def test_the_most_that_may_wait_for_approval_can_be_seen_and_denied(client, count, size):
    calls = f"(tools.near.pay(ref='x' * {size}) for _ in range({count}))"
    run = client.execute(f"len(await asyncio.gather(*{calls}, return_exceptions=True))")
    denied = set()
    while run.state == "awaiting_approval":
        assert len(run.approvals[0].arguments["ref"]) == size
        denied |= {each.id for each in client.deny(*(each.id for each in run.approvals))}
        run = client.wait(run.id)
    assert (run.stdout, len(denied)) == (f"{count}\n", count)


def test_no_more_may_wait_than_a_reply_can_show(client):
    run = client.execute(
        "await asyncio.gather(*(tools.near.pay(ref='x' * 15_000_000) for _ in range(10)))"
    )
    assert (run.state, run.approvals) == ("failed", [])
    assert "64 MiB" in run.error


def test_requests_without_a_token_are_not_taken_in(client, rig, growth):
    stranger, code = rig.service.client("not-a-token"), "#" * 40 * MIB
    with ThreadPoolExecutor(16) as threads:
        attempts = [threads.submit(stranger.execute, code) for _ in range(16)]
    assert {type(attempt.exception()) for attempt in attempts} == {Unauthenticated}
    assert growth() < 200


def test_refused_requests_are_not_kept(client, rig):
    before = rig.process().memory_info().rss
    for _ in range(20):
        with pytest.raises(InvalidRequest):
            client.execute("#" * 20 * MIB)
    assert rig.process().memory_info().rss - before < 200 * MIB


def test_calls_beyond_those_in_flight_wait_their_turn(client, rig):
    def arrived():
        return rig.receipts.read_text().count("turnstile")

    calls = "(tools.near.note(ref='', gate='turnstile') for _ in range(1000))"
    with ThreadPoolExecutor() as threads:
        run = threads.submit(client.execute, f"len(await asyncio.gather(*{calls}))")
        eventually(lambda: arrived() >= LIMITS.concurrent_calls)
        client.execute("await tools.near.note(ref='overtakes any call that was sent')")
        in_flight = arrived()
        rig.open_gate("turnstile")
    assert (in_flight, run.result().stdout, arrived()) == (LIMITS.concurrent_calls, "1000\n", 1000)


def test_sessions(client):
    with ExitStack() as sessions:
        for _ in range(TenantLimits().sessions):
            sessions.enter_context(client.session())
        for _ in range(100):
            with pytest.raises(Busy, match=r"tenant_limits\.sessions"):
                client.open_session()
    client.close_session(client.open_session())


@pytest.mark.parametrize("path", ["/mcp", "/sign-in"])
def test_an_endless_http_body_is_not_read(client, rig, path):
    sent = 0

    def body():
        nonlocal sent
        while sent < 2 * CAP_MB:
            sent += 1
            yield b" " * MIB

    kind = "json" if path == "/mcp" else "x-www-form-urlencoded"
    headers = {
        "Authorization": f"Bearer {rig.service.token}",
        "Content-Type": f"application/{kind}",
        "Origin": rig.service.http,
    }
    with pytest.raises(OSError, match=r"413|Broken pipe|reset"):
        urllib.request.urlopen(urllib.request.Request(rig.service.http + path, body(), headers))


async def test_a_tenants_rate_and_saved_scripts():
    with open_rig({"tenant_limits": {"runs_per_second": 20, "saved_scripts": 3}}) as rig:
        async with AsyncClient(rig.service.grpc, token=rig.service.token) as client:

            async def offer(count):
                calls = [client.call_tool("near.mirror", {"text": ""}) for _ in range(count)]
                return await asyncio.gather(*calls, return_exceptions=True)

            await client.list_tools()
            began = time.monotonic()
            assert [run.state for run in await offer(20)] == ["succeeded"] * 20
            refused = [str(each) for each in await offer(500) if isinstance(each, Busy)]
            assert 500 - len(refused) <= 20 * (time.monotonic() - began) + 1
            assert all("tenant_limits.runs_per_second" in message for message in refused)

            for name in ("a", "b", "c", "a"):
                await client.save_script(name, "1")
            with pytest.raises(SandgateError, match=r"tenant_limits\.saved_scripts"):
                await client.save_script("d", "1")
