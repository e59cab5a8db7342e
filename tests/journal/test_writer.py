"""The writer's hold on a run that calls faster than the journal stores."""

import asyncio
import threading

from sandgate.config.limits import Limits
from sandgate.identity import Caller
from sandgate.journal import queries
from sandgate.journal.database import open_database
from sandgate.journal.records import CallRecord
from sandgate.journal.writer import Entry, Writer
from sandgate.runs.request import RunRequest, new_record


def entry_with_calls(writer, count):
    run = new_record(Caller("c", "t", frozenset()), RunRequest(b""), Limits(), "")
    entry = Entry(writer, run, stored=False)
    for number in range(1, count + 1):
        fields = {"tool": "a.b", "key": "", "occurrence": 0, "write": False, "started_at": 0}
        entry.save(CallRecord(run_id=run.id, number=number, arguments="{}", **fields))
    return entry


async def test_only_the_run_with_the_backlog_waits_for_it(tmp_path):
    async with open_database(None, tmp_path) as database:
        writer, disk_returns = Writer(database, "replica"), threading.Event()
        stall = asyncio.create_task(database.write(lambda _: disk_returns.wait(30)))
        writing = asyncio.create_task(writer.write_forever())
        flooding, modest = entry_with_calls(writer, 1000), entry_with_calls(writer, 100)
        held = asyncio.create_task(flooding.catch_up())
        await modest.catch_up()
        await asyncio.wait([held], timeout=0.1)
        assert not held.done()
        disk_returns.set()
        await asyncio.gather(stall, held)
        assert len(await database.read(queries.all_calls, flooding.run.id)) == 1000
        writing.cancel()
