"""The faults. Each strikes while mixed work goes on, and returns when its cause is gone."""

import asyncio
import errno
import re
import signal
import time
from collections import Counter
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import psutil

from sandgate.client.replies import Output
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import Busy, SandgateError
from tests.load.rig import SERVERS
from tests.load.wire import open_wire
from tests.load.work import Wrong, follow

FAULTS = {}
CAPACITY = SandboxConfig().max_sandboxes + SandboxConfig().max_queued


# The caller's answer comes through the journal, so an outage can outlast that call's timeout.
_UNHEARD = r"caller\.\w+ got no answer"


def fault(causes="(?!)"):
    """`causes` matches every error that the fault may give rise to. By default there is none."""

    def add(strike):
        strike.causes = re.compile(causes)
        FAULTS[strike.__name__.replace("_", "-")] = strike
        return strike

    return add


def send(processes, number):
    for process in filter(None, processes):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def frozen(processes):
    send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        send(processes, signal.SIGCONT)


async def until(check):
    while not check():  # noqa: ASYNC110 (the whole fault has a deadline)
        await asyncio.sleep(0.05)


def waiting_for(gate):
    """The source of a wait that lasts until the rig opens the gate."""
    return f"while not (await tools.far.is_open(gate={gate!r})).data: await asyncio.sleep(0.1)"


@asynccontextmanager
async def writes_in_flight(load, *endings):
    """Makes sure that the fault meets a write on each server, between arrival and answer.

    `endings` are the states that the run and its write may then have.
    """
    jobs, runs = [load.job() for _ in SERVERS], []
    for job, server in zip(jobs, SERVERS, strict=True):
        job.server = server
        call = job.call("note", ref=job.ref, gate=jobs[0].ref)
        runs.append(asyncio.create_task(job.execute(f"print('before')\nawait {call};")))
    await until(lambda: all(f'"ref": "{j.ref}"' in load.rig.receipts.read_text() for j in jobs))
    yield lambda: load.rig.open_gate(jobs[0].ref)
    for job, run in zip(jobs, await asyncio.gather(*runs), strict=True):
        await job.close()
        ending = f"{run.state}, {load.books.writes[job.ref][0]}"
        named = not run.error or load.excuse(run.error)
        if ending not in endings or run.stdout != "before\n" or not named:
            raise Wrong(f"a write in flight ended as {ending}: {run}")
    load.rig.open_gate(jobs[0].ref)


async def refusal(load):
    """Waits until a caller that does not retry is turned away, and checks the reason."""
    while True:
        job = load.job(patient=False)
        try:
            await job.client.execute("pass")
        except SandgateError as error:
            if not load.excuse(str(error)):
                raise Wrong(f"a refusal does not name the cause: {error}") from None
            return
        await asyncio.sleep(0.05)


@fault(r"(near|far|private)\.\w+: .*(server is down|connection|process|exited|killed)")
async def kill_servers(load):
    async with writes_in_flight(load, "failed, unknown"):
        send(load.rig.servers(), signal.SIGKILL)
        load.rig.stop_far()
    await asyncio.sleep(load.hold)
    await asyncio.to_thread(load.rig.start_far)


@fault(r"(near|far|private)\.\w+: .*(no answer|frozen|does not answer)")
async def freeze_servers(load):
    processes = load.rig.servers()
    try:
        async with writes_in_flight(load, "failed, unknown"):
            send(processes, signal.SIGSTOP)
            await asyncio.sleep(load.hold)
    finally:
        send(processes, signal.SIGCONT)


@fault("The sandbox ended|No sandbox could be started")
async def kill_sandboxes(load):
    async with writes_in_flight(load, "interrupted, succeeded", "interrupted, unknown") as answer:
        relays = await asyncio.to_thread(load.rig.sandboxes)
        send(relays, signal.SIGKILL)
        await asyncio.sleep(0.5)
        answer()


@fault("The sandbox stopped answering|Every sandbox|No sandbox")
async def freeze_sandboxes(load):
    async with writes_in_flight(load, "interrupted, succeeded", "succeeded, succeeded") as answer:
        with frozen(await asyncio.to_thread(load.rig.sandboxes)):
            answer()
            await asyncio.sleep(load.hold)


@fault("The service stopped|there is no session|cannot reach Sandgate")
async def kill_service(load):
    async with writes_in_flight(load, "interrupted, unknown"):
        left = [*load.rig.servers()[1:], *filter(None, await asyncio.to_thread(load.rig.sandboxes))]
        load.rig.service.kill()
        await until(lambda: not any(map(_lives, left)))
        await asyncio.to_thread(load.rig.start_service)


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@fault("no answer|The sandbox ended|Every sandbox|No sandbox")
async def freeze_service(load):
    endings = "succeeded, succeeded", "failed, unknown", "interrupted, succeeded"
    async with writes_in_flight(load, *endings, "interrupted, unknown") as answer:
        with frozen([load.rig.process()]):
            answer()
            await asyncio.sleep(load.hold)


@fault(f"the journal cannot be (written|read): .*(connection|server|database system)|{_UNHEARD}")
async def restart_postgres(load):
    async with writes_in_flight(load, "succeeded, succeeded") as answer:
        await asyncio.to_thread(load.rig.postgres.stop, "immediate")
        try:
            answer()
            await asyncio.gather(refusal(load), asyncio.sleep(load.hold))
        finally:
            await asyncio.to_thread(load.rig.postgres.start)


@fault("The sandbox ended|Docker (does not answer|refused)")
async def restart_docker(load):
    async with writes_in_flight(
        load, "interrupted, succeeded", "failed, unknown", "interrupted, unknown"
    ):
        await asyncio.to_thread(load.rig.engine.stop)
        await asyncio.gather(refusal(load), asyncio.sleep(load.hold))
        await asyncio.to_thread(load.rig.engine.start)


@fault(f"the journal cannot be written: database or disk is full|{_UNHEARD}")
async def fill_disk(load):
    filler = load.rig.data / "filler"
    async with writes_in_flight(load, "succeeded, succeeded") as answer:
        await asyncio.to_thread(_fill, filler)
        answer()
        await asyncio.gather(refusal(load), asyncio.sleep(load.hold))
        filler.unlink()


def _fill(path):
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def _chatter(job, gate, lines):
    """A script that prints, waits at the gate, prints much and writes; and all that it prints."""
    code = f"print('in')\n{waiting_for(gate)}\nfor n in range({lines}): print(f'{{n:999}}')\n"
    output = "in\n" + "".join(f"{n:999}\n" for n in range(lines)) + f"done {job.ref}\n"
    return code + f"print(await {job.call('note', ref=job.ref)})", output


async def _first_output(client, code, request_id):
    async with aclosing(client.stream(code, request_id=request_id)) as events:
        async for event in events:
            if isinstance(event, Output):
                return


async def _streams_through(load, wire, lines, meddle):
    """Streams a run for each of several callers, and has `meddle` act once all are under way."""
    jobs = [load.job() for _ in range(4)]
    scripts = {job: _chatter(job, jobs[0].ref, lines) for job in jobs}
    clients = {job: load.connect(job.tenant, address=wire.address) for job in jobs}
    streams = [
        asyncio.create_task(follow(job, clients[job], code, request_id=job.ref))
        for job, (code, _) in scripts.items()
    ]
    for job, (code, _) in scripts.items():  # these readers leave for good
        await _first_output(clients[job], code, job.ref)
    load.rig.open_gate(jobs[0].ref)
    await meddle([job.client.execute(c, request_id=job.ref) for job, (c, _) in scripts.items()])
    for job, run in zip(jobs, await asyncio.gather(*streams), strict=True):
        if run.state != "succeeded" or await job.client.output(run.id) != scripts[job][1]:
            raise Wrong(f"a run suffered from its reader: {run.state} {run.error}")
        await job.close()


@fault()
async def drop_clients(load):
    async def cut_again_and_again(endings):
        ended = asyncio.gather(*endings)
        while not ended.done():
            wire.cut()
            await asyncio.wait([ended], timeout=0.1)

    async with open_wire(load.rig.service.grpc) as wire:
        await _streams_through(load, wire, 200, cut_again_and_again)


@fault()
async def stall_clients(load):
    async def stall(endings):
        wire.flowing.clear()
        await asyncio.gather(*endings, asyncio.sleep(load.hold))  # the runs end all the same
        wire.flowing.set()

    async with open_wire(load.rig.service.grpc) as wire:
        await _streams_through(load, wire, 1000, stall)


@fault(r"Every sandbox is in use and \d+ runs are waiting|tenant_limits\.")
async def overload(load):
    """Ten times what the pool and its queue hold. None can end before the rest are refused."""
    gate, refused, outcomes = load.job().ref, [], Counter()

    async def offer():
        job, began = load.job(patient=False), time.monotonic()
        try:
            run = await job.execute(f"{waiting_for(gate)}\nprint({job.ref!r})")
        except Busy as error:
            refused.append(time.monotonic() - began)
            if not load.excuse(str(error)):
                raise
        else:
            job.expect(run, f"{job.ref}\n")
            outcomes["accepted"] += 1
            await job.close()

    async with asyncio.TaskGroup() as group:
        began = time.monotonic()
        for _ in range(10 * CAPACITY):
            group.create_task(offer())
        await until(lambda: len(refused) >= 9 * CAPACITY)
        burst = time.monotonic() - began
        for _ in range(100):  # one may get a place that the mixed work has left
            await asyncio.wait([group.create_task(offer())], timeout=0.2)
        lone = sorted(refused[-100:])[50]
        load.rig.open_gate(gate)
    job = load.job(patient=False)
    job.expect(await job.execute("print(1)"), "1\n")
    return (
        f"{outcomes['accepted']} finished; {9 * CAPACITY} refused within {burst:.1f} s;"
        f" then a refusal takes {lone * 1000:.1f} ms"
    )
