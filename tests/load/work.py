"""The kinds of work. Each knows the one right answer to its scripts."""

import asyncio
import random
import re

from sandgate.client.own_tools import ToolDefinition
from sandgate.client.replies import Output
from sandgate.errors import NotFound
from tests.load.rig import SERVERS, TENANTS

PARK_SECONDS = 1
MIX = {}


class Wrong(Exception):
    """`cause` is what the service gave as the reason, if a fault could excuse the answer."""

    def __init__(self, message, cause=""):
        super().__init__(message)
        self.cause = cause


class Job:
    """One piece of work. Its choices depend only on its `ref`, which holds the seed."""

    def __init__(self, ref, rig, clients, books):
        self.ref, self.rig, self.books = ref, rig, books
        self.random = random.Random(ref)
        self.tenant, other = self.random.sample(TENANTS, 2)
        self.client, self.stranger = clients[self.tenant], clients[other]
        self.server = self.random.choices(SERVERS, (4, 1))[0]
        self._runs = {}
        self._writes = False

    def call(self, tool, **arguments):
        """The source of a call."""
        self._writes |= tool in ("pay", "note")
        return f"tools.{self.server}.{tool}({arguments!r})"

    async def execute(self, code, **options):
        return self.seen(await self.client.execute(code, **options))

    def seen(self, run):
        self._runs[run.id] = run
        return run

    def expect(self, run, stdout, state="succeeded", error=""):
        if (run.state, run.stdout) != (state, stdout) or not re.search(error, run.error):
            cut_short = run.state in ("failed", "interrupted") and stdout.startswith(run.stdout)
            message = f"expected {state} with {stdout[:200]!r}, and got {repr(run)[:1500]}"
            raise Wrong(message, run.error if cut_short else "")
        return run

    async def decide(self, run, approve=True):
        ids = [approval.id for approval in run.approvals]
        for approval in run.approvals if approve else ():
            self.books.note_approval(approval)
        await (self.client.approve(*ids) if approve else self.client.deny(*ids, reason=self.ref))
        return self.seen(await self.client.wait(run.id))

    async def close(self):
        for run in self._runs.values():
            run = run if run.ended else await self.client.cancel(run.id)
            self.books.note_ending(self.client, run)
            if self._writes:
                await self.books.note_writes(self.client, run)


def share(weight):
    """Puts a kind of work in the mix, this many times in 10,000."""

    def add(kind):
        MIX[kind] = weight
        return kind

    return add


@share(2500)
async def compute(job):
    count = job.random.randrange(1000)
    run = await job.execute(f"print({job.ref!r}, sum(range({count})))")
    job.expect(run, f"{job.ref} {sum(range(count))}\n")


@share(2020)
async def read(job):
    texts = [f"{job.ref} é{n}" for n in range(job.random.choice((1, 1, 1, 3)))]
    calls = ", ".join(job.call("mirror", text=text) for text in texts)
    run = await job.execute(f"print(*await asyncio.gather({calls}))")
    job.expect(run, " ".join(text[::-1] for text in texts) + "\n")


@share(4200)
async def direct_read(job):
    run = await job.client.call_tool(f"{job.server}.mirror", {"text": job.ref})
    job.expect(job.seen(run), job.ref[::-1])


@share(300)
async def write(job):
    code = f"print(await {job.call('note', ref=job.ref)})"
    requests = [job.execute(code, request_id=job.ref) for _ in range(job.random.choice((1, 1, 2)))]
    runs = await asyncio.gather(*requests, return_exceptions=True)
    for run in runs:
        if isinstance(run, Exception):
            raise run
        job.expect(run, f"done {job.ref}\n")


async def ask_to_pay(job):
    """Returns the waiting run, and what it has printed."""
    amount = job.random.getrandbits(80)
    run = await job.execute(
        f"print(await {job.call('note', ref=job.ref + ' first')})\n"
        f"try: print(await {job.call('pay', ref=job.ref, amount=amount)})\n"
        f"except ToolDenied as denial: print({job.ref!r} in str(denial))"
    )
    job.expect(run, f"done {job.ref} first\n", "awaiting_approval")
    if [approval.arguments for approval in run.approvals] != [{"ref": job.ref, "amount": amount}]:
        raise Wrong(f"promise 2: the approver is shown {run.approvals}")
    return run


async def approve_payment(job, run):
    job.expect(await job.decide(run), f"{run.stdout}done {job.ref}\n")


@share(150)
async def approved(job):
    await approve_payment(job, await ask_to_pay(job))


@share(70)
async def denied(job):
    run = await ask_to_pay(job)
    job.expect(await job.decide(run, approve=False), f"{run.stdout}True\n")


@share(10)
async def parked(job):
    """The decision comes just about when the run is parked."""
    run = await ask_to_pay(job)
    await asyncio.sleep(PARK_SECONDS + job.random.uniform(-0.03, 0.03))
    await approve_payment(job, run)


@share(10)
async def cancelled(job):
    run = await ask_to_pay(job)
    job.expect(job.seen(await job.client.cancel(run.id)), run.stdout, "cancelled")


@share(50)
async def preview(job):
    calls = [job.call("pay", ref=f"{job.ref} {n}") for n in range(3)]
    run = await job.execute("".join(f"await {c}\n" for c in calls) + "print(3)", preview=True)
    job.expect(run, "3\n", "awaiting_approval")
    job.expect(await job.decide(run), "3\n")


@share(100)
async def session(job):
    async with job.client.session() as session:
        job.expect(await job.execute(f"kept = [{job.ref!r}]", session=session), "")
        for turn in range(1, 6):
            run = await job.execute("kept.append(0); print(kept[0], len(kept))", session=session)
            job.expect(run, f"{job.ref} {turn + 1}\n")


@share(100)
async def own_tool(job):
    asked = []

    async def stamp(arguments):
        asked.append(arguments)
        return f"{job.ref} {len(asked)}"

    tool = ToolDefinition("stamp", read_only=True, handler=stamp)
    job.expect(await job.execute("print(await stamp())", tools=[tool]), f"{job.ref} 1\n")


async def follow(job, client, code, **options):
    """Returns the run, once its pieces of output have been checked against it."""
    events = [event async for event in client.stream(code, **options)]
    run = job.seen(events[-1])
    streamed = "".join(event.text for event in events if isinstance(event, Output))
    if streamed != (await job.client.output(run.id) if run.output_cut else run.stdout):
        raise Wrong(f"promise 4: streamed {streamed[:200]!r}, but stored {run.stdout[:200]!r}")
    return run


@share(100)
async def stream(job):
    run = await follow(job, job.client, f"print(1); print(await {job.call('mirror', text='32')})")
    job.expect(run, "1\n23\n")


@share(300)
async def failing(job):
    run = await job.execute(f"print('before'); raise ValueError({job.ref!r})")
    job.expect(run, "before\n", "failed", f"ValueError: {job.ref}")


GREED = [
    ("while True: pass", {"cpu_seconds": 0.05}, "timed_out", "CPU"),
    ("await asyncio.sleep(60)", {"timeout_seconds": 3}, "timed_out", "time limit"),
    ("held = b'x' * (1 << 30)", {"memory_mb": 64}, "out_of_memory", "(?i)memory"),
    ("while True: await tools.near.mirror(text='')", {"calls": 20}, "failed", "20 tool calls"),
    ("import ctypes; ctypes.string_at(0)", {}, "failed", "signal 11"),
]


@share(10)
async def greedy(job):
    code, limits, state, error = job.random.choice(GREED)
    run = await job.execute(f"print('before')\n{code}", **limits)
    job.expect(run, "before\n", state, error)


@share(50)
async def prying(job):
    """Promise 1. The port and the file are the rig's own, and in use throughout."""
    run = await job.execute(f"""
import os, socket
def works(attempt):
    try: attempt()
    except OSError: return False
    return True
print(works(lambda: socket.socket().connect(("127.0.0.1", {job.rig.port}))))
print(works(lambda: open({str(job.rig.receipts)!r})))
print(works(lambda: open("/tmp/left")), "kept" in globals())
print(works(lambda: open("/tmp/left", "w").close()), works(lambda: open("/tmp/left").close()))""")
    job.expect(run, "False\nFalse\nFalse False\nTrue True\n")


@share(30)
async def meddling(job):
    """Promise 6. What is refused to the stranger then works for the owner."""
    run, stranger = await ask_to_pay(job), job.stranger
    attempts = [(each, run.id) for each in (stranger.get, stranger.calls, stranger.cancel)]
    for attempt, target in [*attempts, (stranger.approve, run.approvals[0].id)]:
        try:
            await attempt(target)
        except NotFound:
            continue
        raise Wrong(f"promise 6: another tenant could {attempt.__name__} {run.id}")
    await approve_payment(job, run)
    run = await job.execute("print(await call_tool('private.mirror', {'text': 'ab'}))")
    if job.tenant == TENANTS[0]:
        job.expect(run, "ba\n")
    else:
        job.expect(run, "", "failed", "private.mirror")
