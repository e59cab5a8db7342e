"""Runs the service, and kills it outright at the Nth step in the life of a write.

The steps are the moments just before and just after each commit and each send. Counting begins
at SIGUSR1.
"""

import itertools
import os
import signal

from sandgate.cli import main
from sandgate.journal import asks, ownership, storing
from sandgate.journal.database import Database
from sandgate.runs.passage import Passage

steps = itertools.repeat(None)


def begin_counting(*_):
    global steps
    steps = itertools.count(1)


def step():
    if next(steps) == int(os.environ["DIE_AT_STEP"]):
        os.kill(os.getpid(), signal.SIGKILL)


def between_steps(function, counts):
    async def stepping(*arguments):
        counted = counts(*arguments)
        if counted:
            step()
        result = await function(*arguments)
        if counted:
            step()
        return result

    return stepping


COMMITS = (storing.store, asks.decide, ownership.claim)
Database.write = between_steps(Database.write, lambda _, work, *rest: work in COMMITS)
Passage._ask_server = between_steps(Passage._ask_server, lambda _, request: request.call.write)
signal.signal(signal.SIGUSR1, begin_counting)
main()
