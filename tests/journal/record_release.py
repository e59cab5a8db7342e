"""Writes this release's journal into releases/, for every later release to open.

Run it as `python -m tests.journal.record_release` whenever a migration is added.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sandgate.journal.migrations import REVISIONS
from tests.bank import open_bank
from tests.harness import running

RELEASES = Path(__file__).with_name("releases")
CENTURY = 100 * 365
# Nothing in a stored journal may expire or be pruned while it is kept as a fixture.
LASTING = {"limits": {"approval_seconds": CENTURY * 86_400}, "retention": {"days": CENTURY}}
PARKED = """
import datetime, random, uuid
stamp = f'{datetime.datetime.now(datetime.UTC)} {uuid.uuid4()} {random.random()} {await tick()}'
await note(reference=f'released note {stamp}')
await pay(reference=f'released pay {stamp} {open("in.txt").read()}')
print('carried out')
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with open_bank(folder) as bank, running(folder, bank.config(**LASTING)) as service:
            client = service.client()
            client.save_script("answer", "6 * 7", description="The answer.")
            client.execute("print('é' * 900); open('output/a.txt', 'w').write('a')", output_kb=1)
            client.execute("await echo(text='\\0'); 1 / 0", user="u-1")
            denied = client.execute("await pay(reference='released denial')")
            client.deny_all(denied.id, reason="no")
            client.wait(denied.id)
            client.execute("for i in 'ab': await pay(reference='released ' + i)", preview=True)
            client.execute(PARKED, files={"in.txt": "from a file"})
            records = list(client.audit())
        with closing(sqlite3.connect(folder / "data/journal.db")) as database:
            dump = "\n".join(database.iterdump())
    RELEASES.mkdir(exist_ok=True)
    (RELEASES / f"{REVISIONS[-1]}.sql").write_text(dump + "\n")
    (RELEASES / f"{REVISIONS[-1]}.json").write_text(json.dumps(records, indent=1) + "\n")


if __name__ == "__main__":
    main()
