"""Two services on one PostgreSQL."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import sandgate
from sandgate.errors import NotFound
from tests.harness import Service, eventually

pytestmark = [pytest.mark.postgres, pytest.mark.thorough]


@pytest.fixture(scope="module")
def pair(tmp_path_factory, bank, postgres):
    """They start together, on an empty database, so both come to migrate it."""
    config = bank.config(database_url=postgres.new_database(), shutdown_seconds=1)
    services = [Service(tmp_path_factory.mktemp("replica"), config) for _ in range(2)]
    with ExitStack() as stack:
        for service in services:
            stack.callback(service.stop)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Service.start, services))
        yield services


@pytest.fixture
def clients(pair):
    return [service.client() for service in pair]


def test_approve_wait_and_cancel_work_through_either(clients, bank, ref):
    here, there = clients
    for approver, waiter in ((there, there), (there, here), (here, there)):
        run = here.execute(f"await pay(reference='{ref}')")
        assert there.get(run.id).approvals == run.approvals
        approver.approve(run.approvals[0].id)
        assert waiter.wait(run.id).state == "succeeded"
    assert bank.received(ref) == [ref] * 3
    run_id = next(here.stream("while True: await asyncio.sleep(1)")).run_id
    assert there.cancel(run_id).state == "cancelled"


def test_one_request_sent_to_both_writes_once(clients, bank, ref):
    code = f"await note(reference='{ref}')"
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda client: client.execute(code, request_id=ref), clients * 2))
    assert {(run.id, run.state) for run in runs} == {(runs[0].id, "succeeded")}
    assert bank.received(ref) == [ref]


def test_sessions_saved_scripts_and_own_tools_are_served_by_either(clients):
    here, there = clients
    session = here.open_session()
    there.execute("x = 41", session=session)
    assert list(there.stream("x + 1", session=session))[-1].stdout == "42\n"
    there.close_session(session)
    with pytest.raises(NotFound):
        here.execute("x", session=session)

    there.execute("1")
    here.save_script("answer", "6 * 7")
    assert there.call_tool("saved.answer").data == 42

    mine = sandgate.ToolDefinition("mine", read_only=True)
    run = here.execute("print(await mine())", tools=[mine])
    assert there.answer(run.id, sandgate.Answer(run.tool_requests[0].id, "yes")).stdout == "yes\n"


def test_a_frozen_replica_loses_its_runs_and_sends_nothing_when_it_thaws(pair, clients, bank, ref):
    here, there = clients
    waiting = here.execute(f"await pay(reference='{ref}waiting')")
    stream = here.stream(f"print(1)\nawait asyncio.sleep(3)\nawait note(reference='{ref}late')")
    running = next(stream).run_id
    pair[0].process.send_signal(signal.SIGSTOP)
    try:
        there.approve(waiting.approvals[0].id)
        assert there.wait(waiting.id).state == "succeeded"
        assert there.wait(running).state == "interrupted"
    finally:
        pair[0].process.send_signal(signal.SIGCONT)
    assert list(stream)[-1].state == "interrupted"
    eventually(lambda: "rejoined" in pair[0].log())
    assert here.execute(f"await note(reference='{ref}after')").state == "succeeded"
    assert bank.received(ref) == [ref + "waiting", ref + "after"]
    assert [call.state for call in here.calls(waiting.id)] == ["succeeded"]
