"""A withheld result can be kept or dropped, but can never steer a plan."""

import pytest

from sandgate_bridge.messages import Ending


@pytest.mark.parametrize(
    "source",
    [
        "for n in range(3):\n    await write(n=n)",
        "done = {n: await write(n=n) for n in range(3)}\nprint(len(done))",
        "await asyncio.gather(*(write(n=n) for n in range(3)))",
        "await write(n=0)\nawait write(n=1)\nawait write(n=2)",
        "async def main():\n    return [await write(n=n) for n in range(3)]\n"
        "with asyncio.Runner() as runner:\n    runner.run(main())",
        "done = await asyncio.gather(*(write(n=n) for n in range(3)), return_exceptions=True)\n"
        "assert not any(isinstance(each, Exception) for each in done)",
        "for n in range(3):\n    await write(n=n)\n    try: 1 + ''\n    except TypeError: pass",
    ],
)
def test_storing_or_dropping_it_leaves_the_plan_whole(run, source):
    result = run(source)
    assert result.ended.ending == Ending.FINISHED, result.ended
    assert result.arguments == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    "use",
    [
        *("r.data", "print(r)", "f'{r}'", "repr([r])", "bool(r)", "r == 'ok'", "'ok' in r"),
        *("len(r)", "r[0]", "list(r)", "int(r)", "'a' + r", "{r}", "getattr(r, 'x', 0)"),
        *("json.loads(r)", "json.dumps(r)", "''.join([r])", "r in 'ok'", "re.match('a', r)"),
        *("await echo(id=[r])", "await echo(r)", "copy.copy(r)", "'%s' % r", "'a'.startswith(r)"),
    ],
)
def test_any_use_ends_the_script_and_cannot_be_caught(run, use):
    result = run(f"""
        import copy, re
        r = await write(n=0)
        try:
            {use}
        except BaseException:
            pass
        finally:
            await write(n=1)
    """)
    assert result.ended.ending == Ending.USED_WITHHELD
    assert b"at line 5" in result.ended.body
    assert (result.arguments, result.stdout) == ([{"n": 0}], "")
