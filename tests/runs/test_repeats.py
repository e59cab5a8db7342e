"""Finding repeated requests, in the flood of lookups that an overload brings."""

import asyncio

import pytest
from msgspec.structs import asdict
from sqlalchemy import insert

from sandgate.config.limits import Limits
from sandgate.errors import InvalidRequest
from sandgate.identity import Caller
from sandgate.journal import schema
from sandgate.journal.database import open_database
from sandgate.runs.repeats import Repeats
from sandgate.runs.request import RunRequest, new_record


@pytest.fixture
async def database(tmp_path):
    async with open_database(None, tmp_path) as database:
        yield database


def request(number, code=b"pass"):
    return RunRequest(code, request_id=str(number))


async def store(database, tenant, number):
    run = new_record(Caller("c", tenant, frozenset()), request(number), Limits(), "")
    await database.write(lambda connection: connection.execute(insert(schema.runs), asdict(run)))
    return run.id


async def test_each_of_many_lookups_finds_only_its_tenants_run(database):
    keys = [(tenant, number) for number in range(1200) for tenant in "ab"]
    stored = {key: await store(database, *key) for key in keys[::333]}
    repeats = Repeats(database)
    found = await asyncio.gather(*(repeats.run_id(t, request(number)) for t, number in keys))
    assert found == [stored.get(key) for key in keys]


async def test_a_flood_takes_few_reads_and_one_reader(database, monkeypatch):
    read, under_way, at_once = database.read, set(), []

    async def counted(*arguments):
        under_way.add(asyncio.current_task())
        at_once.append(len(under_way))
        try:
            return await read(*arguments)
        finally:
            under_way.remove(asyncio.current_task())

    monkeypatch.setattr(database, "read", counted)
    repeats = Repeats(database)
    await asyncio.gather(*(repeats.run_id("a", request(number)) for number in range(2000)))
    assert at_once == [1] * 4


async def test_one_lookup_does_not_spoil_those_that_share_its_read(database):
    run_id, repeats = await store(database, "a", 1), Repeats(database)
    requests = request(1), request(1, b"other"), request(1)
    given_up, mistaken, right = (asyncio.create_task(repeats.run_id("a", r)) for r in requests)
    await asyncio.sleep(0)
    given_up.cancel()
    with pytest.raises(InvalidRequest, match="another request"):
        await mistaken
    assert await right == run_id


async def test_a_run_that_was_stored_after_one_lookup_is_found_by_the_next(database):
    repeats = Repeats(database)
    assert await repeats.run_id("a", request(1)) is None
    run_id = await store(database, "a", 1)
    assert await repeats.run_id("a", request(1)) == run_id
