"""Statuses that take too long to bring about on the test cluster."""

from datetime import UTC, datetime, timedelta

import pytest
from lightkube.resources.core_v1 import Pod

from sandgate.sandbox.kubernetes import status

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("phase", "age", "abandoned"),
    [
        ("Pending", 100, False),
        ("Pending", 400, True),
        ("Running", 10**6, False),
        ("Failed", 0, True),
    ],
)
def test_a_sweep_spares_pods_that_run_or_may_still_start(phase, age, abandoned):
    created = (NOW - timedelta(seconds=age)).isoformat()
    pod = Pod.from_dict({"metadata": {"creationTimestamp": created}, "status": {"phase": phase}})
    assert status.abandoned(pod, NOW, start_seconds=180) == abandoned


def test_an_eviction_by_the_node_gives_the_nodes_reason():
    reason = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}
    pod = Pod.from_dict({"status": reason})
    assert status.ending(pod) == "Evicted: The node was low on memory."
    assert not status.out_of_memory(pod)
