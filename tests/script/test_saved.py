"""A saved script runs in place of a call to it."""

import pytest

from sandgate_bridge.messages import Call, Ending
from tests.script.host import saved_script

NAMES = {"job": ["saved.job"]}


def run_saved(run, caller, source, **options):
    return run(caller, names=NAMES, tools={"saved.job": saved_script(source, **options)})


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("print('ignored')\n{'double': n * 2, 'set': {n}}", '{"double":4,"set":[2]}'),
        ("f'n is {n}'", "n is 2"),
        ("n - 2", "0"),
        ("await echo(n=n)", '{"n":2}'),
        ("import pprint\nprint(n)\npprint.pprint([n])", "2\n[2]\n"),
        ("print(n)\nexit()", "2\n"),
        ("if __name__ == '__main__':\n    print(asyncio.run(echo(n=n)))", '{"n":2}\n'),
        ("asyncio.get_event_loop().run_until_complete(echo(n=n))", '{"n":2}'),
    ],
)
def test_the_result_is_the_last_value_or_else_the_output(run, source, result):
    assert run_saved(run, "print(repr(await job(n=2)))", source).printed == f"{result!r}\n"


def test_variables_and_tool_names_are_its_own(run):
    caller = "mine = 1\nprint(await job(), mine, 'inner' in globals())"
    source = "seen = 'mine' in globals()\nmine = 2\nawait inner()\nseen"
    result = run_saved(run, caller, source, names={"inner": ["other.inner"]})
    assert result.printed == "false 1 False\n"
    assert [call.tool for call in result.of(Call)] == ["saved.job", "other.inner"]


@pytest.mark.parametrize("wait", ["await echo()", "asyncio.run(echo())"])
def test_many_at_once_keep_their_output_apart(run, wait):
    caller = "await asyncio.gather(*(job(n=n) for n in range(100)))"
    printed = run_saved(run, caller, f"print(n)\n{wait}\nprint(n)").printed
    assert printed == str([f"{n}\n{n}\n" for n in range(100)]) + "\n"


@pytest.mark.parametrize(
    ("source", "kind", "text"),
    [
        ("x = 0\n1 / x", "ToolError", 'File "<saved.job>", line 2, in <module>\n    1 / x'),
        ("exit(2)", "ToolError", "SystemExit: 2"),
        ("object()", "ToolError", "the result is of type object"),
        ("await fail(how='unknown')", "ToolOutcomeUnknown", "shelf locked"),
    ],
)
def test_a_failure_is_a_tool_error(run, source, kind, text):
    caller = "try:\n    await job()\nexcept ToolError as e:\n    print(type(e).__name__, e)"
    printed = run_saved(run, caller, source).printed
    assert printed.startswith(f"{kind} ")
    assert text in printed


def test_nesting_is_bounded(run):
    source = "await job(n=n - 1) if n > 1 else 'bottom'"
    assert run_saved(run, "await job(n=8)", source, names=NAMES).printed == "bottom\n"
    assert "at most 8 deep" in run_saved(run, "await job(n=9)", source, names=NAMES).error


def test_a_withheld_result_passes_through(run):
    assert run_saved(run, "r = await job()", "await write()").ended.ending == Ending.FINISHED
    assert run_saved(run, "len(await job())", "await write()").ended.ending == Ending.USED_WITHHELD
