"""What was stored stays readable: across releases, backups and retention."""

import json
import sqlite3
import sysconfig
import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import asdict
from sqlalchemy import func, insert, select

from sandgate import Client
from sandgate.config.limits import Limits
from sandgate.errors import SetupError, Unavailable
from sandgate.identity import Caller
from sandgate.journal import retention, schema
from sandgate.journal.database import open_database
from sandgate.journal.migrations import REVISIONS
from sandgate.journal.records import FileRecord
from sandgate.runs.request import RunRequest, new_record
from tests.harness import eventually, running
from tests.journal.record_release import LASTING, RELEASES


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def url(request):
    return request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None


@pytest.fixture
async def database(url, tmp_path):
    async with open_database(url, tmp_path) as database:
        yield database


async def test_the_migrations_make_the_schema(database):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"compare_type": False})
        return compare_metadata(context, schema.metadata)

    assert await database.read(differences) == []


async def test_retention_goes_by_age_then_size_and_spares_unfinished_runs(database):
    def add(connection, days_ago, retry_of=""):
        run = new_record(Caller("c", "t", frozenset()), RunRequest(b""), Limits(), "")
        run.retry_of = retry_of
        run.size, run.ended_at = 600, days_ago and time.time() - days_ago * 86_400
        connection.execute(insert(schema.runs), asdict(run))
        connection.execute(
            insert(schema.files), asdict(FileRecord(run.id, True, "a", "", 400, b""))
        )
        return run.id

    def left(connection):
        ids = list(connection.scalars(select(schema.runs.c.id).order_by("id")))
        assert connection.scalar(select(func.count()).select_from(schema.files)) == len(ids)
        return ids

    unfinished, _, older, newer = [await database.write(add, days) for days in (None, 31, 2, 1)]
    await retention.prune(database, days=30, most_bytes=10_000)
    assert await database.read(left) == [unfinished, older, newer]
    await retention.prune(database, days=30, most_bytes=2000)
    assert await database.read(left) == [unfinished, newer]
    assert await retention.prune(database, days=30, most_bytes=1, realm="a guest's") == 0
    retried = await database.write(add, 40, newer)
    retry = await database.write(add, None, retried)
    await database.write(add, 1)
    await retention.prune(database, days=30, most_bytes=1)
    assert await database.read(left) == [unfinished, newer, retried, retry]


async def test_a_journal_from_a_newer_release_is_refused_untouched(tmp_path):
    async with open_database(None, tmp_path):
        pass
    path = tmp_path / "journal.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(SetupError, match="newer release"):
        async with open_database(None, tmp_path):
            pass
    assert path.read_bytes() == before


def restore_journal(directory, name):
    (directory / "data").mkdir()
    with closing(sqlite3.connect(directory / "data/journal.db")) as database:
        database.executescript((RELEASES / f"{name}.sql").read_text())


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_journal_of_each_release_opens_whole_and_its_parked_runs_finish(tmp_path, bank, revision):
    restore_journal(tmp_path, revision)
    records = json.loads((RELEASES / f"{revision}.json").read_text())
    with running(tmp_path, bank.config(**LASTING)) as service:
        client = service.client()
        assert list(client.audit()) == records
        assert client.call_tool("saved.answer").data == 42
        assert client.read_file(records[-1]["id"], "a.txt") == b"a"
        assert client.output(records[-1]["id"]).startswith("é" * 900)
        approved = []
        for record in records[:2]:
            approved += client.approve_all(record["id"])
            assert client.wait(record["id"]).state == "succeeded"
    references = [approval.arguments["reference"] for approval in approved]
    assert bank.received("released")[-3:] == references
    assert bank.received("released note") == []


def test_runs_parked_on_python_3_11_resume_or_name_the_interpreter_change(tmp_path, bank):
    """Each run's `request_id` says what its script relies on."""
    restore_journal(tmp_path, "0002-python3.11")
    errors, approved = {}, []
    with running(tmp_path, bank.config(**LASTING)) as service:
        client = service.client()
        for approval in client.approvals():
            client.approve(approval.id)
            run = client.wait(approval.run_id)
            if run.state == "succeeded":
                approved.append(approval.arguments["reference"])
            else:
                assert run.state == "diverged"
                errors[run.request_id] = run.error
    assert (len(approved), bank.received("upgraded")) == (3, approved)
    assert errors.keys() == {"float sum", "removed module"}
    change = f"from Python 3.13 or older to Python {sysconfig.get_python_version()}"
    assert all(change in error for error in errors.values())
    assert "No module named 'imghdr'" in errors["removed module"]


def restored_run_finishes(tmp_path, config, run, bank, ref):
    with running(tmp_path / "restored", config) as service:
        client = service.client()
        client.approve(run.approvals[0].id)
        assert client.wait(run.id).stdout == run.stdout
    assert bank.received(ref) == [ref]


@pytest.mark.thorough
def test_a_backup_of_a_running_sqlite_journal_restores(tmp_path, bank, ref):
    copy = tmp_path / "restored/data/journal.db"
    copy.parent.mkdir(parents=True)
    with running(tmp_path, bank.config()) as service:
        run = service.client().execute(f"print(await tick())\n_ = await pay(reference='{ref}')")
        with closing(sqlite3.connect(tmp_path / "data/journal.db")) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
    restored_run_finishes(tmp_path, bank.config(), run, bank, ref)


@pytest.mark.postgres
def test_a_dump_of_a_running_postgresql_journal_restores(tmp_path, bank, postgres, ref):
    first, second = postgres.new_database(), postgres.new_database()
    with running(tmp_path, bank.config(database_url=first)) as service:
        run = service.client().execute(f"print(await tick())\n_ = await pay(reference='{ref}')")
        postgres.run("pg_dump", "--format=custom", f"--file={ref}.dump", first)
    postgres.run("pg_restore", f"--dbname={second}", f"{ref}.dump")
    restored_run_finishes(tmp_path, bank.config(database_url=second), run, bank, ref)


@pytest.mark.thorough
def test_no_write_is_sent_while_the_journal_cannot_be_written(tmp_path, bank, ref):
    def execute(sql):
        with closing(sqlite3.connect(tmp_path / "data/journal.db")) as database:
            database.execute(sql)

    with running(tmp_path, bank.config()) as service:
        client = Client(service.grpc, token=service.token, retry_seconds=0)
        execute(
            "CREATE TRIGGER bad BEFORE INSERT ON calls BEGIN SELECT RAISE(FAIL, 'bad disk'); END"
        )
        with pytest.raises(Unavailable, match="journal cannot be written: bad disk"):
            client.execute(f"await note(reference='{ref}')")
        execute("DROP TRIGGER bad")
        [run] = eventually(lambda: client.runs(state="interrupted"))
        assert (client.calls(run.id)[0].state, bank.received(ref)) == ("not_sent", [])
        assert client.execute(f"await note(reference='{ref}')").state == "succeeded"
        assert bank.received(ref) == [ref]
