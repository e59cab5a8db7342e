"""What the host hears about a script's calls, and when."""

import pytest

from sandgate_bridge.messages import Abandon, Answer, Call, Outcome, Waiting


def answer(sandbox, call_id, text=b"{}"):
    sandbox.answer(Answer(call_id, Outcome.RESULT, 0, text))


def test_waiting_follows_the_calls_and_counts_the_answers(run):
    def on_message(message, sandbox):
        if isinstance(message, Waiting):
            answer(sandbox, message.answers + 1)

    result = run("await asyncio.gather(echo(), echo())\nawait echo();", on_message=on_message)
    assert [(type(message), message[0]) for message in result.messages[:-1]] == [
        *[(Call, 1), (Call, 2), (Waiting, 0), (Waiting, 1)],
        *[(Call, 3), (Waiting, 2)],
    ]
    assert not any(waiting.restless for waiting in result.of(Waiting))


def test_a_timer_or_a_thread_makes_it_restless(run):
    result = run("""
        import threading
        await asyncio.wait_for(echo(), 600)
        await echo()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        await echo()
    """)
    assert [waiting.restless for waiting in result.of(Waiting)] == [True, False, True]


def test_calls_go_out_and_come_back_when_the_script_never_blocks(run):
    result = run("""
        task = asyncio.create_task(echo(a=1))
        while not task.done():
            await asyncio.sleep(0)
        print(task.result())
    """)
    assert result.printed == '{"a":1}\n'
    assert not result.of(Waiting)


def test_a_cancelled_call_is_abandoned_and_its_answer_still_counts(run):
    def on_message(message, sandbox):
        if isinstance(message, Abandon):
            answer(sandbox, message.id, b"late")
        elif isinstance(message, Waiting) and message.answers == 1:
            answer(sandbox, 2, b"right")

    script = """
        try:
            await asyncio.wait_for(never(), 0.05)
        except TimeoutError:
            print(await echo())
    """
    result = run(script, on_message=on_message)
    assert result.printed == "right\n"
    assert result.of(Abandon) == [Abandon(1)]


@pytest.mark.parametrize("start", ["await main()", "asyncio.run(main())"])
@pytest.mark.parametrize(
    "body",
    [
        "await asyncio.gather(never(), fail())",
        "async with asyncio.TaskGroup() as g: g.create_task(never()), g.create_task(fail())",
    ],
)
def test_calls_that_a_failing_script_cancels_on_its_way_out_are_left_to_finish(run, body, start):
    result = run(f"async def main():\n    {body}\n{start}")
    assert "shelf locked" in result.error
    assert (len(result.of(Call)), result.of(Abandon)) == (2, [])


def test_a_call_cancelled_at_once_is_never_sent(run):
    result = run("""
        task = asyncio.create_task(never())
        task.cancel()
        await echo(a=1)
    """)
    assert result.printed
    assert result.arguments == [{"a": 1}]


def test_a_late_answer_from_an_earlier_job_is_harmless(cell):
    [earlier] = cell("task = asyncio.create_task(never())\nawait asyncio.sleep(0.01)").of(Call)

    def on_message(message, sandbox):
        if isinstance(message, Waiting) and message.answers < 2:
            answer(sandbox, earlier.id, b"late")
            answer(sandbox, earlier.id + 1 + message.answers, b"right")

    result = cell("print(await echo(), await echo())", on_message=on_message)
    assert result.printed == "right right\n"
    assert [waiting.answers for waiting in result.of(Waiting)] == [0, 1]
