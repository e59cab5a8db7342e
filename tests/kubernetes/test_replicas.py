"""Two replicas on PostgreSQL, under load and watched by Prometheus. The tests run in order."""

import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.bank import open_bank
from tests.kubernetes import cluster
from tests.kubernetes.programs import eventually
from tests.kubernetes.release import Release
from tests.monitoring.prometheus import dashboard_queries, scraping
from tests.postgres import open_postgres

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(300)]

CLIENTS = 3
MOST_ROUNDS = 2000


def errand(name):
    """A read, a write, and a write that needs approval."""
    return f"""
await tick()
await note(reference="{name}-noted")
await pay(reference="{name}-paid")
print("done")
"""


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with open_bank(tmp_path_factory.mktemp("bank"), cluster.NODE_IP) as bank:
        yield bank


@pytest.fixture
def entries(bank):
    return lambda: Counter(bank.received())


@pytest.fixture(scope="module")
def release(bank):
    with cluster.namespace() as namespace, open_postgres(cluster.NODE_IP) as postgres:
        database = postgres.new_database()
        release = Release(namespace)
        release.kubectl("create", "secret", "generic", "journal", f"--from-literal=url={database}")
        release.values = {
            "replicas": 2,
            "database": {"existingSecret": "journal"},
            "resources": {"requests": {"cpu": "100m"}},
            "sandbox": {"cpuRequest": "10m"},
            "dashboards": {"enabled": True},
            "config": bank.config(),
        }
        try:
            release.deploy(release.values)
            yield release
        finally:
            release.uninstall()


@pytest.fixture(scope="module", autouse=True)
def prometheus(release, tmp_path_factory):
    """Finds the replicas by DNS, as Debian's build has no discovery for Kubernetes."""
    release.kubectl("expose", "service/sandgate", "--name=replicas", "--cluster-ip=None")
    name = f"replicas.{release.namespace}.svc.cluster.local"
    lookup = {"names": [name], "type": "A", "port": 7421, "refresh_interval": "1s"}
    discovery = {"dns_sd_configs": [lookup]}
    with scraping(tmp_path_factory.mktemp("prometheus"), discovery) as prometheus:
        yield prometheus


@contextmanager
def steady_load(release):
    """Runs errands through the Service, and collects each one's last state by its name."""
    states, over = {}, threading.Event()

    def work():
        with release.client(retry_seconds=60) as client:
            for _ in range(MOST_ROUNDS):
                name = secrets.token_hex(4)
                run = client.execute(errand(name))
                while run.state == "awaiting_approval":
                    client.approve(*(approval.id for approval in run.approvals))
                    run = client.wait(run.id)
                states[name] = run.state
                if over.wait(0.1):
                    return
        raise AssertionError("the load ran out before the test did")

    def go_on():
        goal = len(states) + 10 * CLIENTS
        eventually(lambda: len(states) >= goal or any(worker.done() for worker in workers))

    with ThreadPoolExecutor(CLIENTS) as threads:
        workers = [threads.submit(work) for _ in range(CLIENTS)]
        try:
            go_on()
            yield states
            go_on()
        finally:
            over.set()
        for worker in workers:
            worker.result()


def test_either_replica_serves_the_others_runs_and_sessions(release, entries):
    assert "Succeeded" in release.helm("test")
    first, second = release.replicas().values()
    with release.client(first) as one, release.client(second) as other:
        run = one.execute(errand("across"), request_id="across")
        assert other.execute(errand("across"), request_id="across").id == run.id
        other.approve(run.approvals[0].id)
        assert other.wait(run.id).stdout == "done\n"

        run = one.execute(errand("unwanted"))
        assert other.cancel(run.id).state == "cancelled"

        with one.session() as session:
            one.execute("x = 21", session=session)
            assert other.execute("print(2 * x)", session=session).stdout == "42\n"
    assert entries() == {"across-noted": 1, "across-paid": 1, "unwanted-noted": 1}


def test_a_rolling_upgrade_fails_no_run(release, entries):
    before = release.replicas()
    with release.client() as client:
        waiting = client.execute(errand("patient"))
        with steady_load(release) as states:
            release.values["config"]["limits"] = {"calls": 5000}
            release.deploy(release.values)
        client.approve(waiting.approvals[0].id)
        assert client.wait(waiting.id).stdout == "done\n"

    assert not before.keys() & release.replicas().keys()
    assert set(states.values()) == {"succeeded"}
    written = entries()
    for name in "patient", *states:
        assert written[f"{name}-noted"] == written[f"{name}-paid"] == 1


def test_deleting_a_replica_by_force_repeats_no_write_and_loses_no_approval(release, entries):
    victim, address = next(iter(release.replicas().items()))
    slow_write = 'await note(reference="cut", seconds=200)'
    with (
        release.client(address, retry_seconds=0) as doomed,
        release.client() as client,
        ThreadPoolExecutor() as threads,
    ):
        waiting = {name: doomed.execute(errand(name)) for name in ("first", "second")}
        threads.submit(doomed.execute, slow_write, request_id="cut")
        eventually(lambda: entries()["cut"])
        with steady_load(release) as states:
            release.kubectl("delete", "pod", victim, "--force", "--grace-period=0")
            cut = client.execute(slow_write, request_id="cut")

        assert cut.state == "interrupted"
        assert [call.state for call in client.calls(cut.id)] == ["unknown"]
        for name, run in waiting.items():
            assert entries()[f"{name}-paid"] == 0
            client.approve(run.approvals[0].id)
            assert client.wait(run.id).stdout == "done\n"
            assert entries()[f"{name}-paid"] == 1

    assert set(states.values()) <= {"succeeded", "interrupted"}
    assert set(entries().values()) == {1}


def test_every_dashboard_query_returns_data(release, prometheus):
    def without_data():
        return [query for query in dashboard_queries() if not prometheus.values(query)]

    with steady_load(release), release.client() as client:

        def complete():
            client.execute("await note(reference=None)")
            run = client.execute("await pay(reference='denied')")
            client.deny(run.approvals[0].id, reason="a test")
            return not without_data()

        try:
            eventually(complete, seconds=30)
        finally:
            assert without_data() == []

    assert prometheus.get("label/job/values", **{"match[]": "sandgate_build_info"}) == ["sandgate"]
    assert prometheus.values('sandgate_sandbox_start_seconds_count{outcome="ok"} > 0')


def test_the_alerts_tell_of_the_replica_that_was_deleted_and_of_nothing_else(prometheus):
    [group] = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    firing = {rule["name"] for rule in group["rules"] if rule["state"] == "firing"}
    assert firing == {"SandgateRunsInterrupted", "SandgateWriteOutcomeUnknown"}
