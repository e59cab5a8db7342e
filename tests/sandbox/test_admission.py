"""The queue in front of the sandboxes."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.errors import Busy
from sandgate.sandbox.admission import Admission


async def queue_up(admission, tenants):
    waits = [asyncio.create_task(admission.wait(tenant)) for tenant in tenants]
    await asyncio.sleep(0)
    return waits


async def test_one_tenant_cannot_take_every_place():
    admission = Admission(places=16, max_queued=0)
    assert sum(admission.try_enter("greedy") for _ in range(16)) == 14
    assert admission.try_enter("second")
    assert admission.try_enter("third")
    assert not admission.try_enter("fourth")


async def test_tenants_take_turns_however_many_runs_each_has_queued():
    admission, order = Admission(places=1, max_queued=10), []

    async def run(tenant):
        await admission.wait(tenant)
        order.append(tenant)
        await asyncio.sleep(0)
        admission.leave(tenant)

    await asyncio.gather(*map(run, "aaaaabbc"))
    assert "".join(order) == "aabcabaa"


async def test_a_full_queue_refuses_the_tenant_that_filled_it():
    admission = Admission(places=1, max_queued=3)
    admission.try_enter("greedy")
    waits = await queue_up(admission, ["greedy"] * 3)
    with pytest.raises(Busy, match="3 runs are waiting"):
        await admission.wait("greedy")
    [modest] = await queue_up(admission, ["modest"])
    with pytest.raises(Busy):
        await waits.pop()
    assert (admission.queued, modest.done()) == (3, False)
    for wait in [*waits, modest]:
        wait.cancel()


@given(st.lists(st.tuples(st.sampled_from(["ask", "cancel", "leave", "turn"]), st.integers(0, 9))))
def test_no_order_of_events_loses_a_place(events):
    async def play():
        admission, holders, waits = Admission(places=3, max_queued=4), [], []

        async def ask(tenant):
            await admission.wait(tenant)
            holders.append(tenant)

        for event, number in events:
            if event == "ask":
                waits.append(asyncio.create_task(ask("abc"[number % 3])))
            elif event == "cancel" and waits:
                waits[number % len(waits)].cancel()
            elif event == "leave" and holders:
                admission.leave(holders.pop(number % len(holders)))
            else:
                await asyncio.sleep(0)
            assert len(holders) <= 3
            assert admission.queued <= 4
        for _ in range(2 * len(waits) + 2):
            await asyncio.sleep(0)
            while holders:
                admission.leave(holders.pop())
        assert all(wait.done() for wait in waits)
        await asyncio.gather(*waits, return_exceptions=True)
        assert [admission.try_enter(tenant) for tenant in "wxyz"] == [True, True, True, False]

    asyncio.run(play())
