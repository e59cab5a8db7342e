"""A gated call is sent only after approval, with exactly the arguments that were approved."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgate.errors import NotFound
from tests.harness import eventually, running


def test_a_write_waits_and_is_sent_once_with_the_approved_arguments(service, client, bank, ref):
    code = f"await tick()\nprint(await pay(reference='{ref}', amount={2**70}))"
    run = client.execute(code, user="u-1")
    [approval] = run.approvals
    assert (run.state, bank.received(ref)) == ("awaiting_approval", [])
    assert approval.arguments == {"reference": ref, "amount": 2**70}
    assert (approval.user, approval.description) == ("u-1", "Pays.")
    assert approval.oldest_read_at <= approval.created_at < approval.expires_at

    supervisor = service.client("token-of-the-supervisor")
    assert approval.id in [pending.id for pending in supervisor.approvals()]
    assert supervisor.get(run.id).code == code
    supervisor.approve(approval.id, reason="checked")
    assert client.wait(run.id).state == "succeeded"
    call = client.record(run.id)["calls"][1]
    assert (call["decided_by"], call["decision"]) == ("supervisor", "approved: checked")
    assert call["arguments"] == approval.arguments
    assert bank.received(ref) == [ref]


def test_the_script_gets_the_reason_for_a_denial(client, bank, ref):
    run = client.execute(f"try: await pay(reference='{ref}')\nexcept ToolDenied as e: print(e)")
    client.deny(run.approvals[0].id, reason="not this quarter")
    assert "not this quarter" in client.wait(run.id).stdout
    assert (client.calls(run.id)[0].state, bank.received(ref)) == ("denied", [])


def test_racing_decisions_are_recorded_once(client, bank, ref):
    run = client.execute(f"await pay(reference='{ref}')")
    with ThreadPoolExecutor(6) as threads:
        ways = [client.approve, client.deny] * 3
        replies = list(threads.map(lambda decide: decide(run.approvals[0].id)[0], ways))
    [state] = {reply.state for reply in replies}
    client.wait(run.id)
    assert bank.received(ref) == ([ref] if state == "approved" else [])


def test_waiting_for_a_person_does_not_eat_the_timeout(client, bank, ref):
    run = client.execute(f"await pay(reference='{ref}')", timeout_seconds=1.5)
    time.sleep(1.7)
    assert client.approve(run.approvals[0].id) == client.approve(run.approvals[0].id)
    assert (client.wait(run.id).state, bank.received(ref)) == ("succeeded", [ref])


def test_pending_approvals_take_no_slots_and_arrive_together(client, bank, ref):
    writes = f"*[pay(reference=f'{ref}{{i}}') for i in range(70)]"
    run = client.execute(f"await asyncio.gather({writes}, tick())")
    assert len(run.approvals) == 70
    assert client.calls(run.id)[-1].state == "succeeded"
    client.approve(run.approvals[0].id)
    assert len(client.wait(run.id).approvals) == 69
    client.approve_all(run.id)
    assert client.wait(run.id).state == "succeeded"
    assert len(set(bank.received(ref))) == len(bank.received(ref)) == 70


def test_a_tool_can_be_allowed_for_the_next_calls(parking, bank, ref):
    run = parking.execute(f"for i in range(6): await pay(reference=f'{ref}{{i}}')")
    parking.approve(run.approvals[0].id, allow_next=2)
    run = parking.wait(run.id)
    assert (run.state, len(bank.received(ref))) == ("awaiting_approval", 3)
    parking.approve(run.approvals[0].id)
    run = parking.wait(run.id)
    assert (run.state, len(bank.received(ref))) == ("awaiting_approval", 4)
    assert [call.decided_by for call in parking.calls(run.id)] == ["tester"] * 4 + [""]


def test_ending_a_run_voids_its_approvals(client, parking, bank, ref):
    for each in (client, parking):
        run = each.execute(f"print('kept')\nawait pay(reference='{ref}')")
        ended = each.cancel(run.id)
        assert (ended.state, ended.stdout, ended.approvals) == ("cancelled", "kept\n", [])
        assert each.approve(run.approvals[0].id)[0].state == "void"
        assert each.calls(run.id)[0].state == "not_sent"
    assert bank.received(ref) == []


def test_a_call_that_the_script_gave_up_cannot_be_approved(client, bank, ref):
    run = client.execute(
        f"try: await asyncio.wait_for(pay(reference='{ref}a'), 1.5)\n"
        f"except TimeoutError: await pay(reference='{ref}b')"
    )
    eventually(lambda: len(client.calls(run.id)) == 2)
    assert client.approve(run.approvals[0].id)[0].state == "void"
    client.approve_all(client.wait(run.id).id)
    assert (client.wait(run.id).state, bank.received(ref)) == ("succeeded", [ref + "b"])


def test_a_decision_with_an_unknown_id_decides_nothing(client, ref):
    run = client.execute(f"await pay(reference='{ref}')")
    with pytest.raises(NotFound):
        client.approve(run.approvals[0].id, "no-such-id")
    assert client.deny(run.approvals[0].id)[0].state == "denied"


def test_repeating_a_write_whose_outcome_is_unknown_asks_whatever_the_policy(client, bank, ref):
    write = f"note(reference='{ref}', seconds=9)"
    run = client.execute(
        f"try: await asyncio.wait_for({write}, 2)\n"
        f"except TimeoutError: await note(reference='{ref}other'); await {write}"
    )
    assert "outcome is unknown" in run.approvals[0].rule
    assert [call.state for call in client.calls(run.id)] == ["unknown", "succeeded", "pending"]
    assert bank.received(ref) == [ref, ref + "other"]
    client.cancel(run.id)


def test_policy_reads_arguments_and_user_and_caps_calls(client, bank, ref):
    def pay(amount, user):
        run = client.execute(f"await pay(reference='{ref}', amount={amount})", user=user)
        return client.cancel(run.id) and run.state

    assert pay(49, "petty") == "succeeded"
    assert pay(50, "petty") == pay(49, "other") == "awaiting_approval"
    run = client.execute(f"while True: await note(reference='{ref}')", user="capped")
    assert [call.state for call in client.calls(run.id)] == ["succeeded", "succeeded", "denied"]
    assert len(bank.received(ref)) == 3


def test_a_denied_tool_is_hidden_and_its_calls_are_journalled(client, bank, ref):
    run = client.execute(f"await close(reference='{ref}')")
    assert "ToolDenied" in run.error
    assert (client.calls(run.id)[0].state, bank.received(ref)) == ("denied", [])
    assert [found.tool for found in client.search_tools("closes an account, pays")] == ["bank.pay"]


def test_masked_fields_are_hidden_from_readers_but_sent(client, ref):
    run = client.execute(f"await pay(reference='{ref}', pin=str(4000 + 711))")
    assert run.approvals[0].arguments["pin"] == "[masked]"
    client.approve_all(run.id)
    assert "4711" not in str(client.wait(run.id).text) + str(client.calls(run.id)[0].arguments)
    run = client.execute("""print((await echo(text='{"pin": 5}')).data['pin'] + 1)""")
    assert (run.stdout, client.calls(run.id)[0].result) == ("6\n", '{"pin": "[masked]"}')


def test_approvals_can_be_watched(client, ref):
    earlier = client.execute(f"await pay(reference='{ref}a')")
    watch = (each for each in client.watch_approvals() if ref in each.arguments_json)
    assert next(watch).run_id == earlier.id
    later = client.execute(f"await pay(reference='{ref}b')")
    assert next(watch).run_id == later.id


@pytest.mark.thorough
def test_an_expired_approval_is_a_denial(setting, tmp_path, bank, ref):
    limits = {"approval_seconds": 1, "park_after_seconds": 0.2}
    with running(tmp_path, setting(limits=limits)) as service:
        client = service.client()
        run = client.execute(f"await pay(reference='{ref}')")
        assert "nobody decided in time" in client.wait(run.id, past_approvals=True).error
        assert client.approve(run.approvals[0].id)[0].state == "expired"
        assert bank.received(ref) == []
