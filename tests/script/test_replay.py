"""Given the same seed, clock and order of answers, a script makes the same calls."""

import json
import random
import time
from datetime import UTC, datetime

import pytest

from sandgate.config.limits import Limits
from sandgate_bridge.messages import Answer, Call, Outcome, Waiting
from tests.sandbox.support import pool_on
from tests.script.host import job_for, play

RACE = """
    slots, log = asyncio.Semaphore(7), []
    async def work(n):
        for step in range(3):
            async with slots:
                await echo(n=n, step=step, seen=len(log))
                for _ in range(n % 5):
                    await asyncio.sleep(0)
                log.append(n)
    await asyncio.gather(*map(work, range(20)))
    print(log)
"""


@pytest.mark.parametrize("seed", range(3))
def test_the_course_depends_on_the_order_of_answers_but_not_on_their_timing(run, seed):
    shuffle, open_calls, order = random.Random(seed), {}, []

    def answer(sandbox, body):
        sandbox.answer(Answer(open_calls.pop(body), Outcome.RESULT, 0, b""))

    def one_at_a_time(message, sandbox):
        if isinstance(message, Call):
            open_calls[message.body] = message.id
        elif isinstance(message, Waiting) and message.answers == len(order):
            order.append(shuffle.choice(list(open_calls)))
            answer(sandbox, order[-1])

    def in_bunches(message, sandbox):
        if isinstance(message, Call):
            open_calls[message.body] = message.id
        elif isinstance(message, Waiting):
            while order and order[0] in open_calls:
                answer(sandbox, order.pop(0))
            if order and message.answers == 60 - len(order):
                sandbox.stop()  # stalled

    first = run(RACE, on_message=one_at_a_time)
    again = run(RACE, on_message=in_bunches)
    assert (again.arguments, again.printed) == (first.arguments, first.printed)
    assert len(again.of(Waiting)) < len(first.of(Waiting))


def test_sets_of_tasks_keep_their_order(run):
    script = """
        import os
        scattered = [echo(n=n) for n in range(60)]
        scattered.sort(key=lambda _: os.urandom(4))
        tasks = [asyncio.create_task(each) for each in scattered[:30]]
        done, _ = await asyncio.wait(tasks)
        print([tasks.index(task) for task in done])
        print([(await each).data for each in asyncio.as_completed(scattered[30:])])
    """
    first, again = run(script), run(script, seed="a" * 64)
    assert first.printed.splitlines()[0] == again.printed.splitlines()[0]
    assert first.printed.splitlines()[1] == str(first.arguments[30:])
    assert run(script).printed == first.printed


def test_sets_of_eager_tasks_keep_their_order(run):
    script = """
        import random
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        tasks, padding = [], []
        for n in range(30):
            padding += [asyncio.Future() for _ in range(random.randrange(9))]
            tasks.append(asyncio.create_task(echo(n=n)))
        done, _ = await asyncio.wait(tasks)
        print([tasks.index(task) for task in done])
    """
    assert run(script).printed == run(script, seed="a" * 64).printed


@pytest.mark.parametrize("version", [1, 6, 7, 8])
def test_every_kind_of_uuid_repeats(run, version):
    script = f"import uuid\nawait echo(v=[uuid.uuid{version}(), uuid.uuid{version}()]);"
    first = run(script)
    assert len(set(first.arguments[0]["v"])) == 2
    assert run(script, clock=first.clock).arguments == first.arguments
    assert run(script, seed="a" * 64).arguments != first.arguments


DRAWS = """
    import os, random, secrets, tempfile, uuid
    draws = [random.random(), random.Random().random(), random.SystemRandom().random()]
    random.seed()
    draws += [random.random(), uuid.uuid4(), uuid.uuid4(), secrets.token_hex()]
    draws += [os.urandom(99).hex(), tempfile.mkdtemp()]
"""
NUMPY_DRAWS = """
    import numpy as np, pandas as pd
    draws = [np.random.rand(), np.random.default_rng().random(), np.random.RandomState().rand()]
    draws += [pd.Series(range(1000)).sample(5).tolist()]
"""


@pytest.mark.parametrize("draws", [DRAWS, NUMPY_DRAWS], ids=["standard", "numpy"])
def test_randomness_follows_the_seed(run, draws):
    script = f"{draws}\n    for draw in draws: print(draw)"
    first, again, other = (run(script, seed=d * 64).printed.splitlines() for d in "aab")
    assert first == again
    assert len({*first, *other}) == 2 * len(first)


@pytest.mark.thorough
async def test_it_makes_no_difference_whether_libraries_were_preloaded():
    script = """
        import sys, time, uuid
        print("numpy.random" in sys.modules)
        import numpy as np, pandas as pd, helper
        await echo(v=[uuid.uuid4(), np.random.rand(), time.time_ns(), helper.AT, helper.ID]);
    """
    files = {"helper.py": b"import time, uuid\nAT, ID = time.time_ns(), uuid.uuid4()"}
    runs = []
    for preload in (["numpy", "pandas"], []):
        async with pool_on("local", Limits(), preload=preload) as pool:
            sandbox = await pool.acquire("tests", "")
            runs.append(await play(sandbox, job_for(script, clock=[*range(1, 9)]), files))
            pool.release(sandbox)
    assert [run.printed for run in runs] == ["True\n", "False\n"]
    assert runs[0].arguments == runs[1].arguments
    assert runs[0].arguments[0]["v"][2:4] == [2, 1]


def test_a_scripts_own_seed_gives_what_it_gives_outside(run):
    script = "import random\nrandom.seed(7)\nrandom.random(), random.Random('a').random()"
    expected = random.Random(7).random(), random.Random("a").random()
    assert run(script).printed == f"{expected}\n"


def test_the_order_of_a_set_repeats(run):
    script = "list({'ash', 'elm', 'fir', 'oak', 'yew', 'box'})"
    assert run(script).printed == run(script).printed


READINGS = {
    "time.time()": 981173106.5,
    "time.time_ns()": 981173106_500_000_000,
    "time.clock_gettime(time.CLOCK_REALTIME)": 981173106.5,
    "time.clock_gettime_ns(time.CLOCK_REALTIME)": 981173106_500_000_000,
    "datetime.now()": "2001-02-03T04:05:06.500000",
    "datetime.now(tz=timezone(timedelta(hours=1)))": "2001-02-03T05:05:06.500000+01:00",
    "datetime.utcnow()": "2001-02-03T04:05:06.500000",
    "datetime.today()": "2001-02-03T04:05:06.500000",
    "date.today()": "2001-02-03",
    "time.localtime()[:3]": [2001, 2, 3],
    "time.gmtime()[:3]": [2001, 2, 3],
    "time.strftime('%F')": "2001-02-03",
    "time.ctime()": "Sat Feb  3 04:05:06 2001",
    "time.asctime()": "Sat Feb  3 04:05:06 2001",
    "pd.Timestamp.now()": "2001-02-03T04:05:06.500000",
    "pd.Timestamp('today')": "2001-02-03T04:05:06.500000",
    "pd.to_datetime('now')": "2001-02-03T04:05:06.500000",
}


def test_every_reading_of_the_clock_is_repeated(run):
    script = "import time, pandas as pd\nfrom datetime import date, datetime, timedelta, timezone\n"
    script += f"await echo(v=[{', '.join(READINGS)}]);"
    result = run(script, clock=[981173106_500_000_000] * 100)
    assert dict(zip(READINGS, result.arguments[0]["v"], strict=True)) == READINGS
    assert result.clock == []


def test_the_clock_goes_live_when_the_record_is_used_up(run):
    before = time.time_ns()
    result = run("import time\nawait echo(v=[time.time_ns(), time.time_ns()])", clock=[5])
    [[recorded, live]] = result.arguments[0].values()
    assert (recorded, result.clock) == (5, [live])
    assert before <= live <= time.time_ns()


def test_polling_leaves_a_small_record_that_repeats_exactly(run):
    script = """
        import time
        readings = [time.time_ns()]
        while len(readings) < 100_000:
            readings.append(time.time_ns())
        await echo(total=sum(readings), rising=readings == sorted(set(readings)));
    """
    first = run(script)
    assert len(first.clock) < 10_000
    assert first.arguments[0]["rising"]
    assert run(script, clock=first.clock).arguments == first.arguments


def test_timers_stay_live_while_the_clock_repeats(run):
    script = """
        import time
        start = time.monotonic()
        await asyncio.sleep(0.02)
        print(time.monotonic() - start >= 0.019, time.time())
    """
    assert run(script, clock=[10**9]).printed == "True 1.0\n"


def test_the_clocks_classes_and_functions_behave_as_ever(run):
    script = """
        import copy, datetime, logging, pickle, sys, time
        class Mine(datetime.datetime): pass
        now = datetime.datetime.now(datetime.UTC)
        assert type(now) is type(now + datetime.timedelta(1)) is datetime.datetime
        assert type(Mine.now()) is Mine
        assert pickle.loads(pickle.dumps(time.time)) == copy.deepcopy(time.time) == time.time
        logging.basicConfig(stream=sys.stdout, format='"%(asctime)s"', datefmt="%Y")
        logging.error("")
    """
    assert json.loads(run(script).printed) == str(datetime.now(UTC).year)
