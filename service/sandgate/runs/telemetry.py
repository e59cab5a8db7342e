"""What the metrics and the log say about runs, the pool and the servers."""

import asyncio
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version

import structlog

from sandgate import metrics
from sandgate.config.root import Config
from sandgate.journal.records import RunRecord
from sandgate.journal.states import AskState, RunState, is_final
from sandgate.runs.run import Run
from sandgate.sandbox.pool import Pool
from sandgate.tools.servers import Servers

log = structlog.get_logger()


def note_ending(record: RunRecord, seconds: float) -> None:
    output = len(record.stdout) + len(record.stderr)
    metrics.RUNS.labels(record.state).inc()
    metrics.RUN_SECONDS.observe(seconds)
    metrics.RESULT_BYTES.inc(record.result_bytes)
    metrics.OUTPUT_BYTES.inc(output)
    metrics.KEPT_OUT_BYTES.inc(max(record.result_bytes - output, 0))
    log.info(
        "run ended",
        run_id=record.id,
        tenant=record.tenant,
        state=record.state.value,
        calls=record.call_count,
        seconds=round(seconds, 3),
    )


async def keep_gauges_current(
    config: Config, runs: Mapping[str, Run], pool: Pool, servers: Servers
) -> None:
    metrics.BUILD.labels(version("sandgate"), pool.backend_name).set(1)
    metrics.SANDBOXES_MAX.set(config.sandbox.max_sandboxes)
    starts = {
        ok: metrics.SANDBOX_START_SECONDS.labels("ok" if ok else "failed") for ok in (True, False)
    }
    pool.on_started = lambda seconds, ok: starts[ok].observe(seconds)
    # A series that begins at zero lets `increase` see its first event.
    for final in filter(is_final, RunState):
        metrics.RUNS.labels(final)
    for decision in (AskState.APPROVED, AskState.DENIED, AskState.EXPIRED):
        metrics.APPROVAL_SECONDS.labels(decision)
    for status in ("RESOURCE_EXHAUSTED", "UNAVAILABLE", "INTERNAL"):
        metrics.REQUESTS.labels("Execute", status)

    while True:
        stats = pool.stats()
        for name in ("idle", "busy", "starting"):
            metrics.SANDBOXES.labels(name).set(getattr(stats, name))
        metrics.QUEUED_RUNS.set(stats.queued)
        states = Counter(run.record.state for run in runs.values())
        for state in RunState:
            if not is_final(state):
                metrics.LIVE_RUNS.labels(state).set(states[state])
        connections = [each for tenant in servers.tenants() for each in servers.status(tenant)]
        down = {connection.name for connection in connections if connection.state != "ready"}
        for connection in connections:
            metrics.SERVER_UP.labels(connection.name).set(connection.name not in down)
        await asyncio.sleep(1)
