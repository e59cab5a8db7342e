"""A script is ordinary Python, with a notebook's conveniences."""

import pytest

from sandgate_bridge.messages import Ending


@pytest.mark.parametrize(
    ("source", "printed"),
    [
        ("", ""),
        ("# only a comment", ""),
        ("x = 6\nx * 7", "42\n"),
        ("'text'  # shown as in a notebook", "'text'\n"),
        ("(1 +\n 2)\n\n", "3\n"),
        ("print(1) or 2", "1\n2\n"),
        ("print(1); 2", "1\n2\n"),
        ("print(1), print(2)", "1\n2\n(None, None)\n"),
        ("1 + 1;", ""),
        ("if True:\n    5", ""),
        ("await echo(a=1)", '{"a":1}\n'),
        ("print(__name__, __import__('__main__').__dict__ is globals())", "__main__ True\n"),
        ("\ufeffprint('é')\r\nprint(2)\r\n", "é\n2\n"),
        ("# coding: latin-1\nprint('é')", "é\n"),
        ("print('''a\n\tb\\\\''')", "a\n\tb\\\n"),
        ("from __future__ import annotations\nx: Later = 1\n__annotations__", "{'x': 'Later'}\n"),
        ("from math import *\nfloor(pi)", "3\n"),
        (r"import re; re.findall('\d', 'a1'), '\777'", "(['1'], 'ǿ')\n"),
        ("def f():\n    try: 1 / 0\n    finally: return 1\nf()", "1\n"),
        ("from datetime import datetime as d\nd.utcnow() > d.utcfromtimestamp(0)", "True\n"),
        ("print('\\ud800')", "\\ud800\n"),
        ("import sys\nprint(1)\nsys.exit(0)\nprint(2)", "1\n"),
        ("await echo()\nexit()", ""),
        ("x = " + " + ".join(["1"] * 2000) + "\nprint(x); pass", "2000\n"),
    ],
    ids=lambda value: value[:30],
)
def test_source_runs_as_sent(run, source, printed):
    assert run(source).printed == printed


def test_other_warnings_are_shown(run):
    stderr = run("import warnings\nwarnings.warn('old', DeprecationWarning)\nlen is 1").stderr
    assert "DeprecationWarning: old" in stderr
    assert "SyntaxWarning" in stderr


def test_own_classes_pickle_and_show_their_source(run):
    script = """
        import dataclasses, inspect, pickle
        @dataclasses.dataclass
        class Bin:
            row: "int"
        def double(x): return 2 * x
        print(pickle.loads(pickle.dumps(Bin(3))), inspect.getsource(double))
    """
    assert run(script).printed == "Bin(row=3) def double(x): return 2 * x\n\n"


def test_stray_output_keeps_its_order_and_input_meets_the_end(run):
    result = run("""
        import os, sys
        print("wait", end="")
        os.write(1, b"x")
        print(await echo(a=1), end="")
        sys.stdout.buffer.write(b"\\xff")
        input()
    """)
    assert result.output(1) == b'waitx{"a":1}\xff'
    assert "EOFError" in result.error
    assert "no standard input" in result.error


def test_output_survives_a_hard_exit(run):
    assert run("import os\nprint('so far', end='')\nos._exit(3)").stdout == "so far"


def test_a_replaced_stdout_is_flushed(run):
    script = "import sys\nsys.stdout = open(1, 'w', closefd=False)\nprint('kept')"
    assert run(script).printed == "kept\n"


@pytest.mark.parametrize(("argument", "cause"), [("3", "status 3"), ("'no rows'", "no rows")])
def test_another_exit_is_a_failure(run, argument, cause):
    assert cause in run(f"import sys\nsys.exit({argument})").error


def test_the_end_waits_for_threads_then_runs_atexit_then_finalizers(run):
    script = """
        import atexit, threading, time
        from concurrent.futures import ThreadPoolExecutor
        class Last:
            def __del__(self): print(word)
        last, word = Last(), "freed"
        atexit.register(print, "atexit")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
        pool = ThreadPoolExecutor()
        print(pool.submit(abs, -1).result())
    """
    assert run(script).printed == "1\nthread\natexit\nfreed\n"


def test_the_end_does_not_wait_for_daemons(run):
    script = (
        "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()"
    )
    assert run(script).ended.ending == Ending.FINISHED


MAIN = "async def main(n):\n    return (await echo(n=n)).data['n']\n"


@pytest.mark.parametrize(
    "ending",
    [
        "print(await main(1) + await main(2))",
        "if __name__ == '__main__':\n    print(asyncio.run(main(3)))",
        "print(await main(1) + asyncio.run(main(1)) + await main(1))",
        "print(asyncio.run(main(1)) + asyncio.run(main(2)))",
        "task = asyncio.create_task(main(1))\nawait asyncio.sleep(0)\n"
        "print(asyncio.run(main(2)) + await task)",
        "print(asyncio.get_event_loop_policy().new_event_loop().run_until_complete(main(3)))",
        "print(asyncio.get_event_loop().run_until_complete(main(3)))",
        "calls = asyncio.gather(main(1), main(2))\n"
        "print(sum(asyncio.get_event_loop().run_until_complete(calls)))",
        "print(asyncio.run(main(1)) + asyncio.get_event_loop().run_until_complete(main(2)))",
        "class Call:\n    def __await__(self): return main(3).__await__()\n"
        "print(asyncio.run(Call()))",
        "task = asyncio.current_task()\nawait asyncio.sleep(0)\n"
        "print(asyncio.run(main(3)) * (asyncio.current_task() is task))",
        "with asyncio.Runner() as runner:\n    print(runner.run(main(3)))",
        "print(await asyncio.to_thread(asyncio.run, main(3)))",
        "async with asyncio.TaskGroup() as group:\n"
        "    tasks = [group.create_task(main(1)) for _ in range(3)]\n"
        "print(sum(task.result() for task in tasks))",
        "print(sum([await each for each in asyncio.as_completed([main(1), main(2)])]))",
        "print(await asyncio.wait_for(main(3), 60))",
    ],
)
def test_every_way_to_be_async(run, ending):
    assert run(MAIN + ending).printed == "3\n"


def test_loops_in_many_threads_each_get_their_own_answers(run):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        async def many(start):
            return [(await echo(n=n)).data["n"] for n in range(start, start + 25)]
        with ThreadPoolExecutor(8) as pool:
            parts = pool.map(lambda start: asyncio.run(many(start)), range(0, 400, 25))
        print(sum(parts, []) == list(range(400)))
    """
    assert run(script).printed == "True\n"


def test_modules_that_the_template_does_without_can_be_imported(run):
    source = """
        import ctypes.util, hashlib, lzma, ssl
        print(ssl.OPENSSL_VERSION_INFO > (1,), hashlib.md5().hexdigest()[:4], ctypes.util.__name__)
    """
    assert run(source).printed == "True d41d ctypes.util\n"
