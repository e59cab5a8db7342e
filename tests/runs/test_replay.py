"""Parked runs, previews and retries: scripts that run again without writing again."""

import time

import pytest

import sandgate
from sandgate.errors import Conflict, InvalidRequest


def approve_to_the_end(client, run):
    rounds = 0
    while run.state == "awaiting_approval":
        client.approve(run.approvals[-1].id)
        run, rounds = client.wait(run.id), rounds + 1
    return run, rounds


def test_time_randomness_and_set_order_repeat(parking, bank, ref):
    run = parking.execute(f"""
import datetime, random, time, uuid
for word in {{'a', 'b', 'c'}}:
    mark = str([word, datetime.datetime.now(), time.time(), uuid.uuid4(), random.random()])
    print(mark, await tick())
    await note(reference='{ref}note ' + mark)
    await pay(reference='{ref}pay ' + mark)
""")
    first_line = run.stdout
    run, rounds = approve_to_the_end(parking, run)
    assert (run.state, rounds) == ("succeeded", 3)
    assert run.stdout.startswith(first_line)
    assert len(run.stdout.splitlines()) == 3
    assert len(set(bank.received(ref))) == len(bank.received(ref)) == 6
    assert len(parking.calls(run.id)) == 9


def test_concurrent_tasks_are_answered_in_the_recorded_order(parking, bank, ref):
    run = parking.execute(f"""
import uuid
order = []
async def one(name, seconds):
    order.append(await echo(text=name, seconds=seconds))
    await pay(reference=f"{ref} {{''.join(order)}} {{uuid.uuid4()}}")
await asyncio.gather(one('a', 1.2), one('b', 0), one('c', 0.6))
""")
    approved = sorted(approval.arguments["reference"] for approval in run.approvals)
    run, rounds = approve_to_the_end(parking, run)
    assert (run.state, rounds) == ("succeeded", 3)
    assert sorted(bank.received(ref)) == approved
    assert [reference.split()[1] for reference in approved] == ["b", "bc", "bca"]


def test_errors_denials_and_abandoned_calls_are_replayed(parking, bank, ref):
    run = parking.execute(f"""
for attempt in (note(reference='{ref}bounce'), close(reference='x'), note(wrong=1),
                asyncio.wait_for(note(reference='{ref}slow', seconds=9), 1.5)):
    try: await attempt
    except (ToolError, TimeoutError) as error: print(type(error).__name__)
paid = await pay(reference='{ref}')
""")
    assert run.stdout.split() == ["ToolError", "ToolDenied", "ToolError", "TimeoutError"]
    replayed, _ = approve_to_the_end(parking, run)
    assert (replayed.state, replayed.stdout) == ("succeeded", run.stdout)
    assert bank.received(ref) == [ref + "bounce", ref + "slow", ref]


@pytest.mark.parametrize("astray", ["await note(reference='{ref}other')", "pass"])
def test_a_script_that_takes_another_course_diverges_and_sends_nothing(parking, bank, ref, astray):
    # Only the system's clock, read behind Python's back, tells the two attempts apart.
    run = parking.execute(f"""
import os
open('now', 'w').close()
mark = os.stat('now').st_mtime_ns
if mark < {time.time_ns() + 3_000_000_000}:
    await note(reference='{ref}first')
    await pay(reference='{ref}pay')
else:
    {astray.format(ref=ref)}
""")
    time.sleep(3.1)
    run, _ = approve_to_the_end(parking, run)
    assert (run.state, bank.received(ref)) == ("diverged", [ref + "first"])
    assert [call.state for call in parking.calls(run.id)][:2] == ["succeeded", "not_sent"]
    assert "must depend only on its tool results" in run.error


def test_input_files_and_the_callers_tools_are_there_on_replay(parking, ref):
    asked = []

    @sandgate.tool(read_only=True)
    def lookup(sku: str) -> str:
        asked.append(sku)
        return sku.upper()

    code = f"name = await lookup(sku=open('in.txt').read())\nawait pay(reference='{ref}')\nname"
    run = parking.execute(code, files={"in.txt": "abc"}, tools=[lookup])
    run, _ = approve_to_the_end(parking, run)
    assert (run.state, "ABC" in run.stdout, asked) == ("succeeded", True, ["abc"])


def test_a_parked_run_asks_for_credentials_again(service, client, ref):
    secret = {"bank": {"x-user-token": "the-users-own-secret"}}
    code = f"await pay(reference='{ref}')\nprint(await header(name='x-user-token'))"
    run = client.execute(code, credentials=secret, preview=True)
    stranger = service.client()
    stranger.approve_all(run.id)
    waiting = stranger.wait(run.id)
    assert (waiting.state, waiting.needs_credentials) == ("awaiting_approval", ["bank"])
    assert client.wait(run.id).stdout == "20\n"
    assert client.execute("print(await header(name='x-user-token'))").stdout == "0\n"
    stored = b"".join(path.read_bytes() for path in service.config_path.parent.rglob("*.*"))
    assert b"the-users-own-secret" not in stored


def test_a_preview_yields_one_plan_that_one_approval_carries_out(client, bank, ref):
    code = f"""
import uuid
before = await tick()
for i in range(37):
    await pay(reference=f'{ref} {{i}} {{uuid.uuid4()}}')
await note(reference='{ref} allowed')
print(before, await tick())
"""
    run = client.execute(code, preview=True)
    assert (run.state, run.plan_partial, len(run.approvals)) == ("awaiting_approval", False, 38)
    assert bank.received(ref) == []
    client.approve_all(run.id)
    done = client.wait(run.id)
    assert done.state == "succeeded"
    assert bank.received(ref) == [approval.arguments["reference"] for approval in run.approvals]
    (before, after), (before_again, after_again) = run.stdout.split(), done.stdout.split()
    assert before == before_again
    assert after != after_again


def test_using_a_withheld_result_makes_the_plan_partial(client, bank, ref):
    code = f"made = await pay(reference='{ref}a')\nawait pay(reference=made.data['done'] + 'b')"
    run = client.execute(code, preview=True)
    assert (run.plan_partial, len(run.approvals)) == (True, 1)
    run, rounds = approve_to_the_end(client, run)
    assert (run.state, rounds, bank.received(ref)) == ("succeeded", 2, [ref + "a", ref + "ab"])


def test_a_plan_grants_only_its_exact_calls(client, bank, ref):
    code = f"await pay(reference='{ref}a')\nawait pay(reference='{ref}b' + await tick())"
    run = client.execute(code, preview=True)
    client.approve_all(run.id)
    waiting = client.wait(run.id)
    assert (waiting.state, bank.received(ref)) == ("awaiting_approval", [ref + "a"])
    done, _ = approve_to_the_end(client, waiting)
    assert bank.received(ref)[1:] == [waiting.approvals[0].arguments["reference"]]
    fates = [call.state for call in client.calls(done.id) if call.write]
    assert fates == ["succeeded", "not_sent", "succeeded"]


def test_a_plan_can_be_denied_in_part_or_whole(client, bank, ref):
    writes = f"pay(reference='{ref}a'), close(reference='x'), pay(reference='{ref}b')"
    code = f"await asyncio.gather({writes}, return_exceptions=True)"
    run = client.execute(code, preview=True)
    client.deny_all(run.id, reason="no")
    assert (client.wait(run.id).error, bank.received(ref)) == ("The plan was denied. no", [])
    assert [call.decided_by for call in client.calls(run.id)] == ["backend", "", "backend"]
    run = client.execute(code, preview=True)
    client.approve(run.approvals[1].id)
    assert (client.wait(run.id).state, bank.received(ref)) == ("awaiting_approval", [])
    client.deny(run.approvals[0].id)
    assert (client.wait(run.id).state, bank.received(ref)) == ("succeeded", [ref + "b"])


def test_gated_reads_in_a_preview_are_asked_once_and_again_when_it_is_carried_out(
    parking, bank, ref
):
    code = f"await pay(reference='{ref}')\nprint(await echo(text='a'), await echo(text='b'))"
    run, rounds = approve_to_the_end(parking, parking.execute(code, preview=True, user="watched"))
    assert (run.stdout, rounds, bank.received(ref)) == ("a b\n", 5, [ref])


def test_a_preview_without_writes_simply_ends(client):
    assert client.execute("print(await echo(text='x'))", preview=True).stdout == "x\n"


def test_a_retry_skips_the_writes_that_were_finished(client, bank, ref):
    def script(stop):
        return f"""
import datetime, uuid
for i in range(4):
    if i == {stop}: raise ValueError
    print(await note(reference=f'{ref} {{i}} {{uuid.uuid4()}} {{datetime.datetime.now()}}'))
"""

    first = client.execute(script(stop=2))
    second = client.execute(script(stop=1), retry_of=first.id)
    third = client.execute(script(stop=9), retry_of=second.id)
    assert (len(second.skipped), len(third.skipped), third.state) == (1, 2, "succeeded")
    assert third.stdout.startswith(first.stdout)
    assert "skipped" in third.text
    assert [reference.split()[1] for reference in bank.received(ref)] == ["0", "1", "2", "3"]


def test_a_retry_asks_before_repeating_an_unknown_write(client, bank, ref):
    code = f"await note(reference='{ref}', seconds=9)"
    first = client.execute(code, timeout_seconds=2)
    second = client.execute(code, retry_of=first.id)
    assert (second.state, bank.received(ref)) == ("awaiting_approval", [ref])
    with pytest.raises(Conflict):
        client.execute(code, retry_of=second.id)
    with pytest.raises(InvalidRequest, match="another user"):
        client.execute(code, retry_of=first.id, user="someone else")
    client.cancel(second.id)


def test_a_retry_of_concurrent_tasks_repeats_no_write(client, bank, ref):
    code = f"""
import datetime, time
async def one(i):
    await echo(text=str(i), seconds=i * 7 % 3 / 500)
    await note(reference=f'{ref} {{i}} {{datetime.datetime.now()}}')
await asyncio.gather(*map(one, range(20)))
"""
    first = client.execute(code + "prnt(1)")
    second = client.execute(code + "print(1)", retry_of=first.id)
    assert (second.state, len(second.skipped), len(bank.received(ref))) == ("succeeded", 20, 20)
    shifted = client.execute("import time; time.time(); time.time()" + code, retry_of=first.id)
    assert "may repeat a write" in shifted.approvals[0].rule
    assert len(bank.received(ref)) == 20
    client.cancel(shifted.id)


def test_a_write_denied_in_a_plan_is_not_let_through_by_a_retry_loop(client, bank, ref):
    code = f"""
for name in 'ab':
    for attempt in range(2):
        try: await note(reference='{ref}' + name); break
        except ToolError: pass
"""
    run = client.execute(code, preview=True)
    client.approve(run.approvals[0].id)
    client.deny(run.approvals[1].id)
    assert "denied before" in client.wait(run.id).approvals[0].rule
    assert bank.received(ref) == [ref + "a"]


def test_reads_that_a_partial_plan_cut_are_made_when_it_is_carried_out(client, bank, ref):
    code = f"""
async def one(i):
    (await pay(reference=await echo(text=f'{ref}{{i}}', seconds=i * 0.3))).data
await asyncio.gather(*map(one, range(3)))
"""
    run, _ = approve_to_the_end(client, client.execute(code, preview=True))
    assert (run.state, len(bank.received(ref))) == ("succeeded", 3)


def test_cancelling_a_replay_keeps_the_output_that_the_caller_was_told(client, ref):
    code = f"await asyncio.sleep(0.5)\nprint('told')\nawait pay(reference='{ref}')"
    run = client.execute(code, preview=True)
    client.approve_all(run.id)
    time.sleep(0.1)
    assert client.cancel(run.id).stdout.startswith("told\n")
