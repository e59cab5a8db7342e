"""Kubernetes against Docker, and the figures for sizing a deployment.

    eval "$(.ci/docker-engine up)"; .ci/kube-cluster up; python -m tests.kubernetes.images
    .ci/kube-cluster exec python -m benchmarks.kubernetes

On Kubernetes the service is the chart's pod, reached through its Service. CPU time and memory are
the kubelet's own figures.
"""

import json
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import psutil
import psycopg

from sandgate import Client
from sandgate.demo import expenses
from tests.harness import running
from tests.kubernetes import cluster
from tests.kubernetes.programs import eventually
from tests.kubernetes.release import Release
from tests.postgres import open_postgres
from tests.sandbox.engines import runner_image

ROUNDS, RUNS_A_ROUND = 10, 50
CLIENTS = 4
# Each workload's script, its right output, and how often it is run.
WORKLOADS = {
    "print(1)": ("print(1)", "1\n", 2000),
    "the 41-call task": (expenses.SCRIPT, expenses.direct_answer(), 150),
}
SERVERS = {"expenses": expenses.SERVER | {"command": "python"}}


def timed(client: Client, script: str = "print(1)", output: str = "1\n") -> float:
    began = time.perf_counter()
    run = client.execute(script)
    seconds = time.perf_counter() - began
    assert run.stdout == output, run.text
    return seconds


@contextmanager
def installed(database: str | None = None) -> Iterator[Release]:
    with cluster.namespace() as namespace:
        release = Release(namespace)
        # A pod that is retired would take its CPU time with it.
        config = {"mcpServers": SERVERS, "sandbox": {"idle_seconds": 3600}}
        values: dict[str, Any] = {"config": config}
        if database:
            release.kubectl("create", "secret", "generic", "db", f"--from-literal=url={database}")
            values |= {"database": {"existingSecret": "db"}, "replicas": 2}
        try:
            release.deploy(values)
            yield release
        finally:
            release.uninstall()


def compare_latency() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        sandbox = {"backend": "docker", "image": runner_image()}
        docker = stack.enter_context(running(folder, {"sandbox": sandbox}))
        release = stack.enter_context(installed())
        clients = {"Docker": docker.client(), "Kubernetes": release.client()}
        times: dict[str, list[float]] = {name: [] for name in clients}
        for name, client in [*clients.items()] * (ROUNDS + 1):
            for _ in range(RUNS_A_ROUND):
                times[name].append(timed(client))
                time.sleep(0.01)
        medians = {}
        for name, seconds in times.items():
            clients[name].close()
            warm = seconds[RUNS_A_ROUND:]
            medians[name], p99 = statistics.median(warm), statistics.quantiles(warm, n=100)[-1]
            print(f"warm print(1) on {name}: {medians[name] * 1e3:.2f} ms, p99 {p99 * 1e3:.2f} ms")
        print(f"Kubernetes / Docker: {medians['Kubernetes'] / medians['Docker']:.2f}")


class Usage(NamedTuple):
    taken_at: float
    # What has been used so far: CPU by part, and the database's commits and size.
    totals: Counter[str]
    memory_mb: dict[str, list[int]]


def usage(release: Release, database: psycopg.Connection[Any]) -> Usage:
    parts = {release.namespace: "service", release.sandbox_namespace: "runners"}
    since = datetime.now(UTC) + timedelta(seconds=1)

    def fresh() -> list[dict[str, Any]]:
        """The kubelet takes its figures only every 10 to 20 s."""
        summary = json.loads(cluster.kubectl("get", "--raw=/api/v1/nodes/node/proxy/stats/summary"))
        pods = [pod for pod in summary["pods"] if pod["podRef"]["namespace"] in parts]
        times = (datetime.fromisoformat(pod["cpu"]["time"]) for pod in pods)
        return pods if min(times) >= since else []

    totals: Counter[str] = Counter()
    memory_mb = defaultdict(list)
    for pod in eventually(fresh):
        part = parts[pod["podRef"]["namespace"]]
        totals[f"ms {part}"] += pod["cpu"]["usageCoreNanoSeconds"] / 1e6
        memory_mb[part].append(pod["memory"]["workingSetBytes"] >> 20)
    server = psutil.Process(database.info.backend_pid).parent()
    for process in server, *server.children():
        totals["ms PostgreSQL"] += 1e3 * sum(process.cpu_times()[:4])
    [(totals["commits"], totals["kB journal"])] = database.execute(
        "SELECT xact_commit, pg_database_size(datname) / 1000 FROM pg_stat_database"
        " WHERE datname = current_database()"
    )
    return Usage(time.monotonic(), totals, dict(memory_mb))


def report(title: str, amounts: dict[str, float]) -> None:
    print(f"{title}:", ", ".join(f"{amount:.2f} {name}" for name, amount in amounts.items()))


def measure_sizes() -> None:
    """There are two replicas, since one that is alone polls less. One of them gets the load."""
    with (
        open_postgres(cluster.NODE_IP) as postgres,
        installed(url := postgres.new_database()) as release,
        release.client(min(release.replicas().values())) as client,
        psycopg.connect(url, autocommit=True) as database,
        ThreadPoolExecutor(CLIENTS) as threads,
    ):

        def load(script: str, output: str, count: int) -> None:
            list(threads.map(lambda _: timed(client, script, output), range(count)))

        for script, output, count in WORKLOADS.values():
            load(script, output, count // 5)
        before = usage(release, database)
        time.sleep(20)
        after = usage(release, database)
        seconds = after.taken_at - before.taken_at
        idle = {name: (after.totals[name] - used) / seconds for name, used in before.totals.items()}
        report("two idle replicas, each second", idle)
        print("idle, MiB:", after.memory_mb)

        for title, (script, output, count) in WORKLOADS.items():
            before = after
            load(script, output, count)
            after = usage(release, database)
            seconds = after.taken_at - before.taken_at
            each = {
                name: (after.totals[name] - used - idle[name] * seconds) / count
                for name, used in before.totals.items()
            }
            report(f"{title}, each run", each)

        [(connections,)] = database.execute("SELECT count(client_addr) - 1 FROM pg_stat_activity")
        print("database connections:", connections)
        timed(client, "import pandas; print(pandas.Series([1]).sum())")
        print("after one script with pandas, MiB:", usage(release, database).memory_mb)


if __name__ == "__main__":
    compare_latency()
    measure_sizes()
