"""Results that the journal stores in pieces."""

import sqlite3
from contextlib import closing

import pytest

from sandgate.journal.database import LOG_BYTES
from sandgate.journal.pieces import PIECE_BYTES
from tests.harness import eventually, running

# Its length does not divide a piece's, so pieces in the wrong order would show.
TEXT = "é0123456789"


def fetch(size):
    times = size // len(TEXT.encode()) + 1
    return f"text = await echo(text={TEXT!r}, times={times})\n", TEXT * times


@pytest.mark.parametrize("pieces", [1, 3])
def test_a_large_result_is_stored_whole_before_the_reply(client, pieces):
    code, text = fetch(pieces * PIECE_BYTES)
    run = client.execute(code)
    assert [(call.state, call.result == text) for call in client.calls(run.id)] == [
        ("succeeded", True)
    ]


def test_a_replay_is_answered_from_the_pieces(parking, bank, ref):
    code, text = fetch(2 * PIECE_BYTES)
    code += f"await pay(reference='{ref}')\nprint(text == {TEXT!r} * {text.count(TEXT)})"
    run = parking.execute(code)
    parking.approve_all(run.id)
    assert parking.wait(run.id).stdout == "True\n"
    assert [call.tool for call in parking.calls(run.id)] == ["bank.echo", "bank.pay"]
    assert parking.calls(run.id)[0].result == text
    assert bank.received(ref) == [ref]


@pytest.mark.thorough
def test_a_kill_amid_large_results_leaves_each_whole_or_unanswered(tmp_path, bank):
    code, text = fetch(8 * PIECE_BYTES)
    with running(tmp_path, bank.config()) as service:
        stream = service.client().stream(f"for _ in range(40): {code}")
        run_id = next(stream).run_id

        def amid_a_later_result():
            with closing(sqlite3.connect(tmp_path / "data/journal.db")) as database:
                query = "SELECT count(*) FROM pieces WHERE call > 2"
                return database.execute(query).fetchone()[0]

        eventually(amid_a_later_result)
        service.kill()
        assert (tmp_path / "data/journal.db-wal").stat().st_size < LOG_BYTES
        service.start()
        calls = list(service.client().calls(run_id))
    assert calls[0].state == "succeeded"
    assert all((call.result == text) == (call.state == "succeeded") for call in calls)
