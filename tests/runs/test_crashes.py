"""`kill -9`, and what the journal makes of it."""

import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from sandgate import Client
from sandgate.errors import Unavailable
from tests.harness import Service, eventually, running

SCRIPT = """
import datetime, uuid
print('begun')
def mark(name): return f'{ref} {{name}} {{uuid.uuid4()}} {{datetime.datetime.now()}}'
await note(reference=mark('note'))
await asyncio.gather(*[pay(reference=mark(name)) for name in {{'a', 'b'}}])
print('done')
"""


def test_a_pending_approval_survives_a_kill_and_a_write_in_flight_is_unknown(tmp_path, bank, ref):
    with running(tmp_path, bank.config()) as service:
        client = service.client()
        waiting = client.execute(SCRIPT.format(ref=ref + "w"))
        stream = client.stream(f"print('so far')\nawait note(reference='{ref}cut', seconds=60)")
        cut = next(stream).run_id
        eventually(lambda: bank.received(ref + "cut") and client.get(cut).stdout)
        service.kill()
        service.start()

        client = service.client()
        assert (client.get(cut).state, client.get(cut).stdout) == ("interrupted", "so far\n")
        assert [call.state for call in client.calls(cut)] == ["unknown"]
        assert client.approvals() == waiting.approvals
        client.approve_all(waiting.id)
        assert client.wait(waiting.id).stdout == "begun\ndone\n"
    assert len(set(bank.received(ref))) == len(bank.received(ref)) == 4


@pytest.mark.thorough
def test_sigterm_lets_scripts_finish_and_parks_those_that_wait(tmp_path, bank, ref):
    with running(tmp_path, bank.config(shutdown_seconds=20)) as service:
        client = service.client()
        waiting = client.execute(f"await pay(reference='{ref}b')")
        stream = client.stream(f"await note(reference='{ref}a', seconds=1.5)")
        eventually(lambda: next(stream) and bank.received(ref))
        service.process.terminate()
        assert list(stream)[-1].state == "succeeded"
        assert service.process.wait(15) == 0
        service.start()
        client = service.client()
        client.approve(waiting.approvals[0].id)
        assert client.wait(waiting.id).state == "succeeded"
    assert bank.received(ref) == [ref + "a", ref + "b"]


@pytest.mark.thorough
def test_a_shutdown_during_a_replay_keeps_the_approval(tmp_path, bank, ref):
    with running(tmp_path, bank.config(shutdown_seconds=0)) as service:
        client = service.client()
        run = client.execute(f"await asyncio.sleep(2)\nawait pay(reference='{ref}')", preview=True)
        client.approve_all(run.id)
        time.sleep(0.5)
        service.stop()
        service.start()
        assert service.client().wait(run.id).state == "succeeded"
    assert bank.received(ref) == [ref]


@pytest.mark.thorough
def test_a_thousand_parked_runs_hold_no_sandbox(tmp_path, bank, ref):
    with running(tmp_path, bank.config(sandbox={"max_sandboxes": 2})) as service:
        client = service.client()
        runs = [client.execute(f"await pay(reference='{ref}{i}')") for i in range(1000)]
        assert client.execute("print(1)").stdout == "1\n"
        client.approve(*(run.approvals[0].id for run in runs))
        assert {client.wait(run.id).state for run in runs} == {"succeeded"}
    assert len(set(bank.received(ref))) == len(bank.received(ref)) == 1000


def drive(client, code, request_id, approved):
    """Takes a run as far as it goes, approving one call at a time, as often as it is called."""
    run = client.execute(code, request_id=request_id)
    while not run.ended:
        approved.add(run.approvals[0].arguments["reference"])
        client.approve(run.approvals[0].id)
        run = client.wait(run.id)
    return run


@pytest.mark.thorough
@pytest.mark.timeout(600)
@pytest.mark.parametrize("limits", [{}, {"park_after_seconds": 0.001}], ids=["live", "replayed"])
def test_a_kill_at_any_step_of_a_write_loses_and_repeats_nothing(tmp_path, bank, ref, limits):
    command = sys.executable, "-P", Path(__file__).with_name("dying.py")
    service = Service(tmp_path, bank.config(limits=limits, sandbox={"warm": 1}), command)
    # Live, every step is tried until one is past the run's end. Replay has more: a seeded sample.
    steps = sorted(random.Random(7).sample(range(8, 36), 8)) if limits else range(1, 99)
    approved, runs = set(), []
    try:
        for step in steps:
            service.start({"DIE_AT_STEP": str(step)})
            with Client(service.grpc, token=service.token, retry_seconds=0) as client:
                if runs:
                    drive(client, *runs[-1], approved)
                service.process.send_signal(signal.SIGUSR1)
                runs.append((SCRIPT.format(ref=f"{ref}-{step}"), f"request-{step}"))
                with suppress(Unavailable):
                    drive(client, *runs[-1], approved)
                    break
            service.process.wait(10)
        service.kill()
        service.start({"DIE_AT_STEP": "0"})
        client = service.client()
        ended = [drive(client, *run, approved) for run in runs]
        calls = [call for run in ended for call in client.calls(run.id)]
    finally:
        service.stop()

    received = bank.received(ref)
    journalled = {call.arguments["reference"]: call.state for call in calls}
    assert len(received) == len(set(received)), "a write was sent twice"
    assert len({tuple(each.split()[:2]) for each in received}) == len(received)
    assert {each for each in received if " note " not in each} <= approved
    assert {journalled[each] for each in received} <= {"succeeded", "unknown"}
    assert {each for each, state in journalled.items() if state == "succeeded"} <= set(received)
    assert {run.state for run in ended} <= {"succeeded", "interrupted", "failed"}
    # The kills did land in the middle of things.
    assert len(runs) >= 8
    assert "succeeded" in {run.state for run in ended}
    assert "unknown" in journalled.values() or limits
