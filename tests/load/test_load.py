"""The short form of `python -m tests.load`, and proof that its checks can fail."""

import json
from types import SimpleNamespace

import pytest

from tests.load import samples
from tests.load.books import Books
from tests.load.drive import Plan, drive

PLANS = {
    "mixed work": Plan(runs=800),
    "servers and sandboxes": Plan(
        faults=["kill-servers", "freeze-servers", "kill-sandboxes", "freeze-sandboxes"]
    ),
    "service and disk": Plan(faults=["kill-service", "freeze-service", "fill-disk"]),
    "clients": Plan(faults=["drop-clients", "stall-clients", "overload"]),
    "engine and database": Plan(
        backend="docker", database="postgres", faults=["restart-postgres", "restart-docker"]
    ),
}
ENGINES = [pytest.mark.docker, pytest.mark.postgres]


@pytest.mark.thorough
@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "plan",
    [pytest.param(p, id=n, marks=ENGINES * (p.backend == "docker")) for n, p in PLANS.items()],
)
def test_every_answer_is_right_and_every_promise_holds(plan):
    report = drive(plan)
    print(*report.lines, sep="\n")
    assert not report.problems, "\n".join(report.problems)


PAYMENT = {"ref": "a", "amount": 1}


@pytest.mark.parametrize(
    ("state", "arrivals", "problem"),
    [
        ("succeeded", [(PAYMENT, 1)], None),
        ("unknown", [], None),
        ("succeeded", [], "arrived 0 times"),
        ("unknown", [(PAYMENT, 1)] * 2, "arrived 2 times"),
        ("denied", [(PAYMENT, 1)], "is denied"),
        ("sending", [(PAYMENT, 1)], "is sending"),
        ("succeeded", [(PAYMENT, -1)], "without its approval"),
        ("succeeded", [(PAYMENT | {"amount": 2}, 1)], "without its approval"),
        ("unknown", [({"ref": "b"}, 1)], "not in the journal"),
    ],
)
def test_the_audit_finds_a_broken_promise(state, arrivals, problem):
    books = Books()
    books.note_approval(SimpleNamespace(arguments=PAYMENT))
    books.writes["a"], approved_at = (state, PAYMENT), books.approved["a"][1]
    receipts = (json.dumps(["pay", sent, approved_at + delay]) for sent, delay in arrivals)
    books.audit("\n".join(receipts))
    assert problem in "".join(books.problems) if problem else not books.problems


def test_a_leak_is_told_from_warming_up():
    steady = dict.fromkeys(samples.SLACK, 100)
    history = [steady | {"memory_mb": min(n, 20), "descriptors": n} for n in range(100)]
    (finding,) = samples.still_growing(samples.quarters(history))
    assert finding.startswith("descriptors")
