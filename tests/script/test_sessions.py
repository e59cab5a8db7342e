"""A session keeps variables, imports and files from one script to the next."""

import random

from sandgate_bridge.messages import Call, Ending


def test_state_lasts_through_errors_and_exits(cell):
    first = cell("import math\nrows = await echo(n=4)\nopen('note', 'w').write('kept')\n1 / 0")
    assert "ZeroDivisionError" in first.error
    assert first.ended.session_kept
    assert cell("(").ended.session_kept
    assert cell("exit(1)").ended.session_kept
    assert cell("math.sqrt(rows.data['n']), open('note').read()").printed == "(2.0, 'kept')\n"


def test_a_plain_run_keeps_nothing(run):
    assert not run("x = 1").ended.session_kept
    assert run("x").ended.missing_name == "x"


def test_running_out_of_memory_ends_the_session(cell):
    ended = cell("bytearray(1 << 30)").ended
    assert (ended.ending, ended.session_kept) == (Ending.OUT_OF_MEMORY, False)


def test_a_traceback_shows_lines_of_earlier_scripts(cell):
    cell("def share(n):\n    return 100 / n")
    error = cell("share(0)").error
    assert 'File "<script 2>", line 1, in <module>\n    share(0)' in error
    assert 'File "<script>", line 2, in share\n    return 100 / n' in error


def test_tool_names_never_replace_the_scripts_own(cell):
    cell("echo = 5\nfrom tools.a import find", modules={"a": {"find": "a.find"}})
    names = {"echo": ["shop.echo"], "find": ["a.find", "b.find"], "fail": ["new.fail"]}
    result = cell("await find(n=echo)\nawait fail()", names=names)
    assert [call.tool for call in result.of(Call)] == ["a.find", "new.fail"]
    assert result.arguments[0] == {"n": 5}


def test_locks_contexts_and_seeds_last(cell):
    use_lock = """
        async def locked():
            async with lock:
                await echo()
        await asyncio.gather(locked(), locked());
    """
    cell("import decimal, random\nlock = asyncio.Lock()\nrandom.seed(1)")
    assert cell(use_lock).printed == ""
    cell("decimal.getcontext().prec = 3\nawait echo()\nasyncio.run(echo())")
    assert cell(use_lock).printed == ""
    printed = cell("print(decimal.Decimal(1) / 3, random.random())").printed
    assert printed == f"0.333 {random.Random(1).random()}\n"


def test_a_call_written_in_one_script_can_be_awaited_in_the_next(cell):
    assert "never awaited" in cell("later = echo(n=1)").stderr
    assert cell("await later").printed == '{"n":1}\n'


def test_a_thread_pool_lasts(cell):
    cell("import concurrent.futures as f\npool = f.ThreadPoolExecutor()\npool.submit(int).result()")
    assert cell("pool.submit(lambda: asyncio.run(echo())).result()").printed == "{}\n"


def test_only_new_and_changed_files_come_back(cell):
    write = "open('output/{}', 'w').write('{}')\n".format
    assert cell(write("a", 1) + write("b", 1)).files == {"a": b"1", "b": b"1"}
    assert cell(write("b", 2) + write("c", 1)).files == {"b": b"2", "c": b"1"}
    assert cell("pass").files == {}
    cell("import shutil\nshutil.rmtree('output')")
    assert cell(write("a", 1)).files == {"a": b"1"}
