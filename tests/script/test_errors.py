"""Errors show the script's own lines, and say what to do."""

import re

import pytest

from sandgate_bridge.messages import Call, Ending
from tests.sandbox.support import run_unconfined

NO_NETWORK, NO_PROCESSES = "has no network", "cannot start processes"


def places(text):
    return re.findall(r'File "(.*?)", line (\d+)', text)


def test_a_traceback_has_only_the_scripts_frames_with_their_lines(run):
    error = run(
        "def parse(text):\n    return json.loads(text)\n\x0c\nparse(await echo() + '}')"
    ).error
    assert places(error) == [("<script>", "4"), ("<script>", "2")]
    assert "    return json.loads(text)\n" in error
    assert "    parse(await echo() + '}')\n" in error
    assert "JSONDecodeError: Extra data" in error


def test_chains_and_groups_are_cleaned_too(run):
    error = run("""
        async def step():
            try:
                await fail()
            except ToolError as error:
                raise KeyError("bin") from error
        async def main():
            async with asyncio.TaskGroup() as group:
                group.create_task(step())
        asyncio.run(main())
    """).error
    assert {file for file, _ in places(error)} == {"<script>"}
    for part in ("await fail()", "| ToolError: shelf locked", "KeyError: 'bin'", "direct cause"):
        assert part in error


def test_a_failed_call_under_gather_is_named(run):
    error = run("calls = [echo(), fail()]\nawait asyncio.gather(*calls)").error
    assert error.endswith("ToolError: shelf locked\nFrom the call to shop.fail at line 1")


@pytest.mark.parametrize("line", ["x = (1 +* 2)", "return 5", "  y = 2"])
def test_a_syntax_error_shows_its_line_and_nothing_runs(run, line):
    result = run(f"print(1)\n{line}\n")
    assert places(result.error) == [("<script>", "2")]
    assert line.strip() in result.error
    assert not result.stdout


def test_a_threads_error_is_shown_in_the_same_way(run):
    stderr = run("import threading\nthreading.Thread(target=lambda: 1 / 0).start()").stderr
    assert places(stderr) == [("<script>", "2")]
    assert "ZeroDivisionError" in stderr


@pytest.mark.parametrize(
    "source",
    [
        "raise ValueError('x' * 10_000_000)",
        "def a(): b()\ndef b(): a()\na()",
        "class Odd(Exception):\n    def __str__(self): raise self\nraise Odd",
        "class Odd(TypeError):\n    def __str__(self): 1 / 0\nraise Odd",
        "raise NameError('\\ud800', name=1)",
        "raise KeyboardInterrupt",
        "import sys.absent",
        "import tools.absent",
        "await asyncio.sleep(0)\nraise asyncio.CancelledError",
        "import sys\nsys.path.clear()\njson.loads('')",
    ],
)
def test_any_exception_gives_a_traceback_of_bounded_size(run, source):
    error = run(source).error
    assert error.startswith("Traceback")
    assert {file for file, _ in places(error)} == {"<script>"}
    assert len(error) < 10_000


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("await get_expense()", "get_expense"),
        ("from tools.shop import ecko", "ecko"),
        ("await tools.shop.ecko()", "ecko"),
        ("import tools.shopp", "shopp"),
        ("json.lods", ""),
    ],
)
def test_the_host_learns_which_name_was_missing(run, source, name):
    assert run(source, modules={"shop": {"echo": "shop.echo"}}).ended.missing_name == name


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("import no_such_package", "numpy, "),
        ("(await echo(a=1))['a']", "result.data"),
        ("(await echo(a=1)).get('a')", "result.data"),
        ("await echo(a=1).data", "must be awaited"),
        ("json.loads(echo())", "must be awaited"),
        ("re.findall('a', 'b')", "import"),
        ("asyncio.Future()", "asyncio.run(main())"),
        ("import multiprocessing\nmultiprocessing.Pool(2)", NO_PROCESSES),
        ("open('/report.txt', 'w')", "working folder"),
        ("with open('big', 'wb') as file:\n  while True: file.write(bytes(1 << 20))", "scratch"),
    ],
)
def test_common_mistakes_come_with_a_hint(run, source, hint):
    assert hint in run(source).error


def test_a_hint_is_given_only_where_it_fits(run):
    assert "Hint" not in run("'text'['key']").error


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        ("socket.socket()", NO_NETWORK),
        ("subprocess.run(['true'])", NO_PROCESSES),
        ("os.system('true')", NO_PROCESSES),
        ("os.fork()", NO_PROCESSES),
        ("multiprocessing.Process(target=print).start()", NO_PROCESSES),
    ],
)
def test_a_denial_explains_itself_even_when_caught(run, attempt, reason):
    script = f"""
        import multiprocessing, os, socket, subprocess
        socket.socketpair()
        try:
            {attempt}
        except OSError as error:
            print(error)
    """
    assert reason in run(script).printed


def test_a_missing_package_gets_no_advice_about_virtual_environments(run):
    result = run("""
        import traceback
        try:
            import no_such_package
        except ImportError:
            traceback.print_exc()
            raise
    """)
    expected = "ModuleNotFoundError: No module named 'no_such_package'\n"
    assert result.stderr.endswith(expected)
    assert f"{expected}Hint: Packages cannot be installed" in result.error


@pytest.mark.parametrize(
    "source",
    [
        "from concurrent import interpreters\ninterpreters.create().exec('print(1)')",
        "from concurrent.futures import InterpreterPoolExecutor as Pool\n"
        "print(Pool().submit(abs, -1).result())",
    ],
)
def test_a_subinterpreter_is_refused_with_the_alternative(run, source, tmp_path):
    assert run_unconfined(source, tmp_path) == "1"
    assert (
        "RuntimeError: The sandbox cannot create subinterpreters. Use threads" in run(source).error
    )


def test_the_thread_cap_explains_itself(run):
    script = """
        import threading
        for _ in range({}):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    """
    assert run(script.format(32)).printed == ""
    assert "limits threads" in run(script.format(100)).error


@pytest.mark.parametrize(
    "greed", ["bytearray(1 << 30)", "rows = []\nwhile True: rows.append([0] * 50)"]
)
def test_running_out_of_memory_is_its_own_ending(run, greed):
    result = run(f"print('start')\n{greed}", memory_mb=32)
    assert (result.ended.ending, result.stdout) == (Ending.OUT_OF_MEMORY, "start\n")


def test_a_forgotten_await_is_named_and_not_sent(run):
    result = run("for _ in range(3):\n    echo(text='milk')\nkept = echo()\necho()")
    assert result.stderr.splitlines() == [
        "Warning: the call to shop.echo at line 2 was never awaited, so it was not sent. (3 times)",
        "Warning: the call to shop.echo at line 3 was never awaited, so it was not sent.",
        "Warning: the call to shop.echo at line 4 was never awaited, so it was not sent.",
    ]
    assert not result.of(Call)
    assert not result.stdout


@pytest.mark.parametrize("ending", ["main()", "main()\nprint()", "kept = main()"])
def test_so_is_a_main_that_never_ran(run, ending):
    assert re.search("main.* never awaited", run(f"async def main(): pass\n{ending}").stderr)


@pytest.mark.parametrize("start", ["await main()", "asyncio.run(main())"])
def test_pending_tasks_are_named_with_whether_they_were_sent(run, start):
    result = run(f"""
        async def later():
            await asyncio.sleep(600)
        async def main():
            tasks = [asyncio.create_task(never(sent=True)), asyncio.create_task(later())]
            await echo()
            tasks.append(asyncio.create_task(never(sent=False)))
        {start}
    """)
    sent, unsent, task = result.stderr.splitlines()
    assert re.search("shop.never at line 5 .* had been sent", sent)
    assert re.search("shop.never at line 7 .* was not sent", unsent)
    assert "later()" in task
    assert result.arguments == [{}, {"sent": True}]


def test_so_is_a_call_left_on_a_loop_of_the_scripts_own(run):
    result = run("""
        loop = asyncio.new_event_loop()
        loop.create_task(never())
        loop.run_until_complete(echo())
    """)
    assert re.fullmatch("Warning: .*shop.never at line 3 .* had been sent.*\n", result.stderr)
