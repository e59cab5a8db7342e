"""Every ending returns the output so far and the state of each call, and is stored."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandgate.client.replies import Call, Output, Started
from sandgate.errors import InvalidRequest
from tests.harness import eventually


def states(client, run):
    return [call.state for call in client.calls(run.id)]


def test_a_script_reads_and_only_what_it_prints_comes_back(client):
    run = client.execute("print(len(await echo(text='ab', times=5000)))", user="u-1")
    assert (run.state, run.stdout, run.result_bytes) == ("succeeded", "10000\n", 10000)
    [call] = client.calls(run.id)
    assert (call.tool, call.arguments) == ("bank.echo", {"text": "ab", "times": 5000})
    assert call.result == "ab" * 5000
    assert call.started_at <= call.ended_at
    stored = client.get(run.id)
    assert (stored.caller, stored.user, stored.stdout) == ("backend", "u-1", run.stdout)


def test_writes_are_not_hidden_by_a_timeout(client, bank, ref):
    code = (
        f"for i in 'abc':\n  await note(reference='{ref}' + i)\nprint('so far')\nwhile True: pass"
    )
    run = client.execute(code, timeout_seconds=2.5)
    assert (run.state, run.stdout) == ("timed_out", "so far\n")
    assert run.text.count(": done") == 3
    assert states(client, run) == ["succeeded"] * 3
    assert len(bank.received(ref)) == 3
    assert client.get(run.id).text == run.text


def test_a_failed_call_can_be_caught_and_is_journalled_as_failed(client, ref):
    run = client.execute(
        f"try: await note(reference='{ref}bounce')\nexcept ToolError as e: print(e)\nprint('on')"
    )
    assert "the account is closed" in run.stdout
    assert (run.state, states(client, run)) == ("succeeded", ["failed"])


def test_misspellings_offer_the_right_name_and_send_nothing(client, bank, ref):
    assert "echo" in client.execute("await ecko(text='x')").error.splitlines()[-1]
    run = client.execute(f"await note(referense='{ref}')")
    assert "reference" in run.error
    assert (states(client, run), bank.received(ref)) == (["not_sent"], [])


def test_cancelling_stops_the_script_and_leaves_its_write_unknown(client, bank, ref):
    stream = client.stream(f"print('before')\nawait note(reference='{ref}', seconds=60)")
    run_id = next(stream).run_id
    eventually(lambda: bank.received(ref))
    eventually(lambda: client.get(run_id).stdout)
    run = client.cancel(run_id)
    assert (run.state, run.stdout, states(client, run)) == ("cancelled", "before\n", ["unknown"])
    assert "outcome unknown" in run.text
    assert client.cancel(run_id).state == list(stream)[-1].state == "cancelled"


def test_a_write_in_flight_may_finish_when_its_script_fails(client, ref):
    slow, failing = f"note(reference='{ref}', seconds=0.4)", f"note(reference='{ref}bounce')"
    run = client.execute(f"await asyncio.gather({slow}, {failing})")
    assert (run.state, states(client, run)) == ("failed", ["succeeded", "failed"])


def test_long_output_is_cut_to_head_and_tail_and_can_be_read_whole(client):
    run = client.execute("print('start' + 'é' * 200_000 + 'end')")
    assert run.output_cut
    assert run.stdout.startswith("starté")
    assert run.stdout.endswith("éend\n")
    assert "bytes left out" in run.stdout
    assert "\ufffd" not in run.stdout
    assert len(run.stdout.encode()) < 65 * 1024
    assert client.output(run.id) == "start" + "é" * 200_000 + "end\n"


def test_cut_output_can_be_read_whole_while_the_run_waits(client, parking, ref):
    for each in (client, parking):
        run = each.execute(f"print('x' * 99_999)\nawait pay(reference='{ref}')\nprint('y')")
        assert each.output(run.id) == "x" * 99_999 + "\n"
        each.approve_all(run.id)
        assert each.output(each.wait(run.id).id) == "x" * 99_999 + "\ny\n"


@pytest.mark.parametrize(
    ("within", "beyond", "options", "message"),
    [
        ("print('x' * 1_000_000)", "while True: print('x' * 9999)", {}, "limit of 1 MiB"),
        (
            "for _ in range(3): await tick()",
            "while True: await tick()",
            {"calls": 3},
            "limit of 3 tool calls",
        ),
        (
            "await echo(text='x', times=900_000)",
            "while True: await echo(text='x', times=900_000)",
            {},
            "limit of 4 MiB",
        ),
    ],
)
def test_a_limit_names_itself_and_keeps_the_output(client, within, beyond, options, message):
    run = client.execute(f"print('kept')\n{beyond}", **options)
    assert (run.state, run.stdout[:5]) == ("failed", "kept\n")
    assert message in run.error
    assert client.execute(within, **options).state == "succeeded"


def test_a_request_may_raise_a_limit_only_to_the_ceiling(client):
    assert client.execute("1", timeout_seconds=400).state == "succeeded"
    with pytest.raises(InvalidRequest, match=r"limits\.ceilings\.timeout_seconds"):
        client.execute("1", timeout_seconds=401)
    with pytest.raises(InvalidRequest, match="at most 512"):
        client.execute("1", memory_mb=513)


def test_an_oversized_script_is_refused(client):
    assert client.execute("#" * 2**20).state == "succeeded"
    with pytest.raises(InvalidRequest, match="1024 KiB"):
        client.execute("#" * (2**20 + 1))


def test_a_repeated_request_returns_the_same_run_and_writes_once(client, bank, ref):
    code = f"print(await note(reference='{ref}', seconds=0.1))"
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda _: client.execute(code, request_id=ref), range(4)))
    runs.append(client.execute(code, request_id=ref))
    assert {(run.id, run.state, run.stdout) for run in runs} == {
        (runs[0].id, "succeeded", runs[0].stdout)
    }
    assert bank.received(ref) == [ref]
    for other in ({"code": "print(2)"}, {"code": code, "files": {"a": "b"}}):
        with pytest.raises(InvalidRequest, match="another request"):
            client.execute(**other, request_id=ref)


def test_a_repeated_request_does_not_touch_its_session_again(client, ref):
    with client.session() as session:
        client.execute("n = 0", session=session)
        for _ in range(3):
            client.execute("n += 1", session=session, request_id=ref)
        assert client.execute("n", session=session).stdout == "1\n"


def test_a_stream_shows_output_and_calls_before_the_end(client):
    events = list(client.stream("print('a')\nawait echo(text='x', seconds=0.2)\nprint('b')"))
    assert isinstance(events[0], Started)
    texts = [event.text if isinstance(event, Output) else event.state for event in events[1:]]
    assert "".join(event.text for event in events if isinstance(event, Output)) == "a\nb\n"
    assert [event.state for event in events if isinstance(event, Call)][-1] == "succeeded"
    assert next(i for i, text in enumerate(texts) if "a" in text) < texts.index("succeeded")


def test_any_text_is_stored_exactly(client):
    code = r"print(await echo(text='\0 \U0001f600 \' \\'), end=''); raise ValueError('\0')"
    run = client.execute(code)
    assert run.stdout == client.get(run.id).stdout == "\0 \U0001f600 ' \\"
    assert client.calls(run.id)[0].arguments == {"text": run.stdout}


def test_a_direct_call_takes_the_same_gate_and_journal(client, bank, ref):
    assert client.call_tool("bank.echo", {"text": "hello"}).stdout == "hello"
    assert client.call_tool("bank.close", {"reference": ref}).state == "failed"
    run = client.call_tool("bank.pay", {"reference": ref})
    assert (run.state, bank.received(ref)) == ("awaiting_approval", [])
    client.approve(run.approvals[0].id)
    assert client.wait(run.id).data == {"done": ref}
    assert (states(client, run), bank.received(ref)) == (["succeeded"], [ref])
