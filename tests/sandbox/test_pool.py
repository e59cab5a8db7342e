"""The pool, on real sandboxes of the local backend."""

import asyncio
import collections

import psutil
import pytest

from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import Busy, SetupError, Unavailable
from sandgate.sandbox import fleet, local, probes
from sandgate.sandbox import sandbox as sandbox_module
from sandgate.sandbox.checks import run_checks
from sandgate.sandbox.pool import open_pool
from sandgate_bridge.messages import Ended, Ending, Output
from tests.sandbox.support import LIMITS, collect, held, job, pool_on, run, run_in, until


def relays():
    """Process 1 of each local sandbox of this test."""
    found = []
    for child in psutil.Process().children():
        try:
            if child.cmdline()[-3:-1] == ["-m", "sandgate_bridge"]:
                found.append(child)
        except psutil.NoSuchProcess:
            pass
    return found


@pytest.fixture(autouse=True)
def leaves_no_process():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


@pytest.fixture
def quick_upkeep(monkeypatch):
    monkeypatch.setattr(fleet, "HEARTBEAT_SECONDS", 0.2)


@pytest.mark.parametrize(
    ("reuse", "reused"),
    [
        ("tenant", [True, True, False]),
        ("user", [True, False, False]),
        ("never", [False, False, False]),
    ],
)
async def test_reuse(reuse, reused):
    async with pool_on("local", reuse=reuse, max_sandboxes=1) as pool:
        callers = [("acme", "ann"), ("acme", "ann"), ("acme", "bob"), ("other", "bob")]
        used = [(await run(pool, "1", *caller)).sandbox for caller in callers]
    assert [used[n] is used[n + 1] for n in range(3)] == reused


async def test_a_container_is_replaced_after_a_crash_and_after_its_last_run():
    async with pool_on("local", max_sandboxes=1, max_runs=8) as pool:
        failed = await run(pool, "1 / 0")
        crashed = await run(pool, "import os; os.abort()")
        later = [(await run(pool, "1")).sandbox for _ in range(9)]
    assert failed.sandbox is crashed.sandbox
    assert crashed.sandbox not in later
    assert list(collections.Counter(later).values()) == [8, 1]


@pytest.mark.parametrize("reusable", [True, False])
async def test_a_stop_spoils_the_container_unless_it_is_said_not_to(reusable):
    async with pool_on("local", max_sandboxes=1) as pool:
        async with held(pool) as sandbox:
            sandbox.start(job("import time; time.sleep(60)"), {})
            sandbox.stop(reusable)
            assert await sandbox.receive() == Ended(Ending.STOPPED)
        assert ((await run(pool, "1")).sandbox is sandbox) == reusable


async def test_reuse_is_off_where_something_carries_over(monkeypatch):
    # In a session the process is kept, which stands in for a runtime that resets nothing.
    job_type = probes.Job
    monkeypatch.setattr(probes, "Job", lambda *fields: job_type(*fields)._replace(session=True))
    async with pool_on("local", max_sandboxes=1) as pool:
        assert {"what is written to /tmp", "the process"} <= set(pool.carried_over)
        assert (await run(pool, "1")).sandbox is not (await run(pool, "1")).sandbox


async def test_grows_to_its_maximum_then_queues_then_refuses_then_shrinks(quick_upkeep):
    settings = {"warm": 1, "max_sandboxes": 3, "max_queued": 1, "idle_seconds": 0.1}
    async with pool_on("local", **settings) as pool:
        shortages = []
        pool.single_tenant, pool.on_shortage = True, lambda: shortages.append(1)
        taken = await asyncio.gather(*(pool.acquire("acme", "") for _ in range(3)))
        assert (len(relays()), shortages) == (3, [])
        waiting = asyncio.create_task(pool.acquire("acme", ""))
        await until(lambda: shortages)
        assert pool.stats() == (0, 3, 0, 1)
        with pytest.raises(Busy):
            await pool.acquire("acme", "")
        pool.release(taken[0])
        assert await waiting is taken[0]
        for sandbox in taken:
            pool.release(sandbox)
        await until(lambda: pool.stats() == (1, 0, 0, 0) and len(relays()) == 1)


async def test_a_run_that_waits_too_long_is_refused():
    async with pool_on("local", max_sandboxes=1, queue_seconds=0.2) as pool, held(pool):
        with pytest.raises(Busy, match="stayed in use"):
            await pool.acquire("acme", "")
        assert pool.stats().queued == 0


async def test_a_flood_from_one_tenant_does_not_starve_another():
    async with pool_on("local", max_sandboxes=3) as pool:
        pool.single_tenant = True  # no reserve, so the flood has every sandbox

        async def flood():
            while True:
                await run(pool, "1", "greedy")

        floods = [asyncio.create_task(flood()) for _ in range(8)]
        await until(lambda: len(relays()) == 3 and not pool.stats().starting)
        assert (await run(pool, "print('served')", "modest")).text == "served"
        for task in floods:
            task.cancel()
        await asyncio.wait(floods)
        assert all(task.cancelled() for task in floods)
        assert (pool.stats().busy, pool.stats().queued) == (0, 0)


@pytest.mark.parametrize("depth", [0, 1, 2], ids=["relay", "template", "waiting process"])
async def test_a_dead_warm_sandbox_is_replaced_unseen(depth):
    async with pool_on("local", warm=1, max_sandboxes=1) as pool:
        await until(lambda: pool._fleet.idle)
        [relay] = relays()
        [relay, *relay.children(recursive=True)][depth].kill()
        await until(lambda: relays() not in ([], [relay]))
        assert (await run(pool, "print(1)")).text == "1"


async def test_a_sandbox_that_dies_mid_run_is_lost_after_its_output():
    async with pool_on("local") as pool, held(pool) as sandbox:
        sandbox.start(job("print(end='before'); import time; time.sleep(60)"), {})
        assert await sandbox.receive() == Output(1, b"before")
        relays()[0].kill()
        assert (await sandbox.receive()).ending == Ending.LOST
        assert (await run_in(sandbox, "1")).ended.ending == Ending.LOST


async def test_a_frozen_sandbox_obeys_stop_and_is_noticed_without_it(monkeypatch):
    monkeypatch.setattr(sandbox_module, "STOP_SECONDS", 0.1)
    async with pool_on("local") as pool, held(pool) as first, held(pool) as second:
        for relay in relays():
            relay.suspend()
        first.start(job("1"), {})
        first.stop()
        assert await first.receive() == Ended(Ending.STOPPED)
        second.start(job("1"), {})
        for _ in range(sandbox_module.MISSED_HEARTBEATS + 1):
            second.beat()
        assert (await second.receive()).body == b"The sandbox stopped answering."


async def test_a_slow_reader_holds_the_script_back_and_loses_nothing():
    source = "import sys\nfor _ in range(512): sys.stdout.write('x' * 65536)"
    async with pool_on("local") as pool, held(pool) as sandbox:
        sandbox.start(job(source), {})
        await asyncio.sleep(0.3)
        assert sum(len(message.body) for message in sandbox._inbox) < 1 << 20
        printed = 0
        while isinstance(message := await sandbox.receive(), Output):
            printed += len(message.body)
    assert (printed, message.ending) == (512 * 65536, Ending.FINISHED)


async def test_release_ends_a_running_script():
    async with pool_on("local") as pool:
        async with held(pool) as sandbox:
            sandbox.start(job("while True: pass"), {})
        pool.release(sandbox)
        assert (await collect(sandbox)).ended.ending == Ending.STOPPED
        await until(lambda: not relays())


async def test_failed_starts_back_off_name_the_cause_and_heal():
    config = SandboxConfig(warm=0)
    backend = await local.open_backend(config, LIMITS)
    async with open_pool(config, LIMITS, backend) as pool:
        await run(pool, "import os; os.abort()")
        starts, working = [], backend.command
        pool.on_started = lambda seconds, ok: starts.append(ok)
        backend.command = ["sh", "-c", "echo no room >&2"]
        refusals = await asyncio.gather(*(run(pool, "1") for _ in range(2)), return_exceptions=True)
        assert all(type(e) is Unavailable and "no room" in str(e) for e in refusals)
        starts.clear()
        await asyncio.gather(*(run(pool, "1") for _ in range(8)), return_exceptions=True)
        assert starts == [False]
        backend.command = working
        assert (await run(pool, "print(1)")).text == "1"


async def test_a_runtime_never_falls_back_to_weaker_isolation(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    async with open_pool(SandboxConfig(warm=0), LIMITS) as pool:
        assert pool.backend_name == "local"
    with pytest.raises(SetupError, match="Docker does not answer"):
        async with open_pool(SandboxConfig(runtime="runsc"), LIMITS):
            pass


async def test_doctor_passes_here_and_explains_a_failure(monkeypatch, tmp_path):
    checks = await run_checks(SandboxConfig(backend="local"), LIMITS)
    assert [check for check in checks if not check.ok] == []
    assert len(checks) == 8
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    [check] = await run_checks(SandboxConfig(backend="docker"), LIMITS)
    assert not check.ok
    assert "absent.sock" in check.detail
