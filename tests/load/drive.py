"""Keeps callers at work, inflicts the faults one after another, and gathers the verdict."""

import asyncio
import itertools
import re
import statistics
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

import uvloop

from sandgate import AsyncClient
from sandgate.client.replies import Output
from sandgate.errors import SandgateError
from tests.load import samples, work
from tests.load.books import Books
from tests.load.faults import FAULTS, until, waiting_for
from tests.load.rig import SERVERS, TENANTS, open_rig, token_of
from tests.load.work import MIX, Job, Wrong

# The default pool, less the places that it keeps for tenants that hold none.
PLACES = 14
# The longest that a job or a fault may take, on top of the time for which the fault is held.
PATIENCE_SECONDS = 90
# Levels are judged over enough rounds of pruning for the journal to have reached its size.
LEVEL_SECONDS = 180


@dataclass
class Plan:
    runs: int = 100
    seconds: float = 600
    seed: int = 1
    callers: int = 8
    backend: str = "local"
    database: str = "sqlite"
    faults: list[str] = field(default_factory=list)
    hold: float = 1

    def settings(self):
        # Frozen servers must be waited out. Elsewhere a short timeout would only time the machine.
        seconds = 10 if "freeze-servers" in self.faults else 60
        limits = {"park_after_seconds": work.PARK_SECONDS, "call_timeout_seconds": seconds}
        sandbox = {"queue_seconds": PATIENCE_SECONDS} if "overload" in self.faults else {}
        return {"limits": limits, "sandbox": sandbox, "retention": {"size_mb": 16}}


@dataclass
class Report:
    problems: list[str]
    lines: list[str]


class Load:
    def __init__(self, rig, plan, stack):
        self.rig, self.hold, self.books = rig, plan.hold, Books()
        self.lines = []
        self._plan, self._stack = plan, stack
        self._patient = {tenant: self.connect(tenant) for tenant in TENANTS}
        self._hasty = {tenant: self.connect(tenant, retry_seconds=0) for tenant in TENANTS}
        self._numbers, self._extra = itertools.count(), itertools.count()
        self._fault = None
        self._at_work = 0
        self._go = asyncio.Event()
        self._kinds = Counter()
        self._latencies = []
        self._samples = []

    def connect(self, tenant, address=None, retry_seconds=PATIENCE_SECONDS):
        address = address or self.rig.service.grpc
        client = AsyncClient(address, token=token_of(tenant), retry_seconds=retry_seconds)
        self._stack.push_async_callback(client.close)
        return client

    def job(self, patient=True):
        """A job outside the mix."""
        clients = self._patient if patient else self._hasty
        return Job(f"{self._plan.seed}-extra-{next(self._extra)}", self.rig, clients, self.books)

    def excuse(self, cause):
        """Whether this error is one that the present fault explains."""
        if found := self._fault and self._fault.causes.search(cause):
            line = next(line for line in cause.splitlines() if found[0] in line)
            self.books.excused[
                re.sub(r"'[\w-]{20,}'|(near|far|private)\.\w+", "_", line)[:150]
            ] += 1
        return bool(found)

    async def run(self):
        began = time.monotonic()
        self._go.set()
        faults = asyncio.create_task(self._inflict_all())
        sampler = asyncio.create_task(self._sample())

        def wanted():
            more = self.books.states.total() < self._plan.runs
            in_time = time.monotonic() - began < self._plan.seconds
            return not faults.done() or (more and in_time and len(self.books.problems) < 20)

        await asyncio.gather(faults, *(self._call(wanted) for _ in range(self._plan.callers)))
        sampler.cancel()
        seconds = time.monotonic() - began
        await self._check_at_rest()
        self._sum_up(seconds)

    async def _call(self, wanted):
        kinds, weights = list(MIX), list(itertools.accumulate(MIX.values()))
        while await self._go.wait() and wanted():
            ref = f"{self._plan.seed}-{next(self._numbers)}"
            job = Job(ref, self.rig, self._patient, self.books)
            kind = job.random.choices(kinds, cum_weights=weights)[0]
            self._kinds[kind.__name__] += 1
            self._at_work += 1
            began = time.monotonic()
            if not await self._attempt(f"{kind.__name__} {ref}", kind(job)):
                await asyncio.sleep(0.05)
            elif kind is work.read:
                self._latencies.append(time.monotonic() - began)
            await self._attempt(f"closing {ref}", job.close())
            self._at_work -= 1

    async def _attempt(self, name, step, excusable=True):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS + self.hold):
                await step
        except (Wrong, SandgateError, TimeoutError, ExceptionGroup) as error:
            cause = error.cause if isinstance(error, Wrong) else str(error)
            if not (excusable and self.excuse(cause)):
                during = f" during {self._fault.__name__}" if self._fault else ""
                self.books.problems.append(f"{name}{during}: {repr(error)[:2000]}")
            return False
        return True

    async def _inflict_all(self):
        for name in self._plan.faults:
            enough = self.books.states.total() + 100
            await until(lambda: self.books.states.total() > enough or self.books.problems)  # noqa: B023
            if self.books.problems:
                return
            await self._attempt(name, self._inflict(name), excusable=False)
            self._go.set()

    async def _inflict(self, name):
        bystander = self.job()
        waiting = await work.ask_to_pay(bystander)
        self._fault, began = FAULTS[name], time.monotonic()
        try:
            remark = await self._fault(self)
        except Exception:
            await bystander.close()  # or its write would be reported as missing from the journal
            raise
        lifted = time.monotonic()
        await asyncio.gather(*(self._until_served(server) for server in SERVERS))
        recovery = time.monotonic() - lifted
        self._go.clear()
        await until(lambda: not self._at_work)
        self._fault = None
        await work.approve_payment(bystander, waiting)  # promise 5
        await bystander.close()
        await self._fill_the_pool()
        await self.books.reread()
        self.lines.append(f"{name}: {lifted - began:.1f} s, served {recovery:.2f} s after")
        self.lines += [f"    {remark}"] if remark else []
        self.lines += [f"{n:>8} {cause}" for cause, n in self.books.excused.most_common(6)]
        self.books.excused.clear()

    async def _until_served(self, server):
        while True:
            job = self.job(patient=False)
            job.server = server
            with suppress(Wrong, SandgateError):
                return await work.read(job)
            await asyncio.sleep(0.02)

    async def _fill_the_pool(self):
        """No place was lost: as many scripts as ever can run at the same time."""
        gate, inside = self.job().ref, set()

        async def occupy(job):
            async for event in job.client.stream(f"print('in')\n{waiting_for(gate)}"):
                if isinstance(event, Output):
                    inside.add(job)
                if len(inside) == PLACES:
                    self.rig.open_gate(gate)
            job.expect(event, "in\n")

        await asyncio.gather(*(occupy(self.job()) for _ in range(PLACES)))

    async def _sample(self):
        while not self._plan.faults:
            self._samples.append(await asyncio.to_thread(samples.sample, self.rig))
            await asyncio.sleep(1)

    async def _check_at_rest(self):
        await self._attempt("reading runs again", self.books.reread())
        if not self.books.problems:
            await self._attempt("coming to rest", until(lambda: not self._held()))
        log = self.rig.service.log()
        for found in itertools.islice(
            re.finditer(r"Traceback|never retrieved|Exception in", log), 3
        ):
            self.books.problems.append(f"in the log: {log[max(found.start() - 200, 0) :][:3000]}")

    def _held(self):
        names = "sandgate_live_runs", "sandgate_queued_runs", "sandgate_approvals_pending"
        names += ('sandgate_sandboxes{state="busy"}',)
        held = any(n for name, n in samples.metrics(self.rig).items() if name.startswith(names))
        return held or None in self.rig.sandboxes()

    def _sum_up(self, seconds):
        books, runs = self.books, self.books.states.total()
        arrived = books.audit(self.rig.receipts.read_text())
        if runs < self._plan.runs:
            self.lines.append(f"stopped short of {self._plan.runs:,} runs")
        self.lines += [
            f"{runs:,} runs in {seconds:.0f} s ({runs / seconds:.0f}/s): {_list(books.states)}",
            f"jobs: {_list(self._kinds)}",
            f"writes: {_list(Counter(state for state, _ in books.writes.values()))}; "
            f"{arrived:,} arrived",
        ]
        if len(self._latencies) > 1:
            cuts = statistics.quantiles(self._latencies, n=100, method="inclusive")
            self.lines.append(
                f"a reading script: p50 {cuts[49] * 1e3:.0f} ms, p99 {cuts[98] * 1e3:.0f} ms"
            )
        if len(self._samples) >= 4:
            levels = samples.quarters(self._samples)
            self.lines.append("the median of each quarter:")
            for name, values in levels.items():
                self.lines.append(f"  {name:<14}" + "".join(f"{value:>10,.0f}" for value in values))
            if seconds >= LEVEL_SECONDS:
                books.problems += samples.still_growing(levels)
            else:
                self.lines.append(f"  (not judged: that takes at least {LEVEL_SECONDS} s)")


def _list(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def drive(plan):
    async def main():
        async with AsyncExitStack() as stack:
            load = Load(rig, plan, stack)
            await load.run()
            return Report(load.books.problems, load.lines)

    needs = {"own_engine": "restart-docker" in plan.faults, "own_disk": "fill-disk" in plan.faults}
    with open_rig(plan.settings(), plan.backend, plan.database, **needs) as rig:
        return uvloop.run(main())
