"""The same script prints the same inside a sandbox and in an ordinary interpreter.

These run on every backend's image. `test_cpython.py` goes further, on the local backend.
"""

import pytest

from tests.sandbox.support import run_unconfined

SCRIPTS = {
    "annotations": """
        import annotationlib, dataclasses, typing
        @dataclasses.dataclass
        class Node[T]:
            value: T
            next: Node[T] | None = None
        def f(x: Absent): ...
        print(Node(1, Node(2)), list(typing.get_type_hints(Node)))
        print(annotationlib.get_annotations(f, format=annotationlib.Format.STRING))
    """,
    "asyncio": """
        import asyncio
        async def produce(queue):
            for n in range(3):
                await queue.put(n)
            queue.shutdown()
        async def main():
            queue = asyncio.Queue(1)
            async with asyncio.TaskGroup() as group:
                group.create_task(produce(queue), eager_start=True)
                try:
                    while True:
                        print(await queue.get())
                except asyncio.QueueShutDown:
                    print("shut down")
            async for task in asyncio.as_completed([asyncio.to_thread(abs, -4)]):
                print(await task)
        asyncio.run(main())
    """,
    "compression": """
        import shutil
        from compression import bz2, gzip, lzma, zlib, zstd
        from pathlib import Path
        for module in bz2, gzip, lzma, zlib, zstd:
            print(module.decompress(module.compress(b"abc" * 3)))
        Path("a").mkdir(); Path("a/b").write_text("text")
        shutil.unpack_archive(shutil.make_archive("a", "zstdtar", "a"), "c")
        print(Path("c/b").read_text())
    """,
    "dates": """
        import calendar, copy, pickle
        from datetime import UTC, date, datetime, time
        from zoneinfo import ZoneInfo
        class Day(date): pass
        print(type(Day.today()), type(datetime.today()))
        print(pickle.loads(pickle.dumps(date.today))() > date.min)
        print(date.strptime("3.2.2001", "%d.%m.%Y"), time.strptime("04:05", "%H:%M"))
        noon = datetime(2026, 7, 1, 12, tzinfo=UTC)
        print(copy.replace(noon, day=2).astimezone(ZoneInfo("Asia/Tokyo")))
        print(calendar.monthrange(2028, 2))
    """,
    "errors": """
        import traceback
        for source in "import json; json.lods", "re.compile", "1 / 0", "whille True: pass":
            try:
                exec(source, {})
            except Exception as error:
                print(traceback.format_exception_only(error)[-1], end="")
        try:
            raise ExceptionGroup("both", [KeyError(1), ValueError(2)])
        except* KeyError, ValueError:
            print("caught")
    """,
    "files": """
        import shutil
        from pathlib import Path
        Path("a/b").mkdir(parents=True); Path("a/b/é.txt").write_text("é", "utf-8")
        Path("a").copy("c", preserve_metadata=True).move("d")
        shutil.copy2("a/b/é.txt", "d/e.txt")
        print(sorted((ascii(str(p)), p.info.is_file()) for p in Path("d").rglob("*")))
    """,
    "numbers": """
        import decimal, fractions, heapq, itertools, math, random, statistics
        print(sum([0.1] * 10), math.fma(2, 3, 4), math.sumprod([1, 2], [3, 4]))
        print(f"{fractions.Fraction(1, 3):.3f} {decimal.Decimal('1234.5'):,.2f} {1234.5678:,.4_f}")
        random.seed(7)
        values = random.sample(range(100), 6)
        heapq.heapify_max(values)
        print(list(itertools.batched(values, 4)), statistics.quantiles(values))
    """,
    "recursion": """
        import json
        value = []
        for _ in range(200_000):
            value = [value]
        for action in lambda: repr(value), lambda: json.loads("[" * 1_000_000):
            try:
                action()
            except RecursionError:
                print("too deep")
    """,
    "storage": """
        import dbm.sqlite3, shelve, sqlite3
        with sqlite3.connect("a.db") as database:
            database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t AS SELECT 1 AS n")
            print(database.execute("SELECT n FROM t").fetchall())
        with shelve.Shelf(dbm.sqlite3.open("b.db", "c")) as shelf:
            shelf["key"] = {1, 2}
            print(dict(shelf))
    """,
    "text": """
        import csv, io, re, tomllib, uuid
        name = "tea"
        print(list(t"{name!r:>5} at {3}"), re.findall(r"(\\w+)\\z", "a b"), tomllib.loads("a = 1"))
        print(list(csv.reader(io.StringIO('a,,""'), quoting=csv.QUOTE_NOTNULL)))
        print(uuid.NIL, [make().version for make in (uuid.uuid1, uuid.uuid4, uuid.uuid7)])
    """,
    "threads": """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(2, "worker") as pool:
            print(list(pool.map(abs, range(-3, 0), buffersize=2)))
        thread = threading.Thread(target=lambda: print(threading.current_thread().name), name="a")
        thread.start(); thread.join()
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_output_is_the_same_as_outside(run, name, tmp_path):
    expected = run_unconfined(SCRIPTS[name], tmp_path)
    assert expected
    assert run(SCRIPTS[name]).printed.strip() == expected
