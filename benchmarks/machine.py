"""What the machine is, and how busy it has been."""

import os
import platform
import re
import time
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.08
# The kernel reports idle time in steps of 10 ms, so one sample cannot tell less from nothing.
_QUIET_CORES = 0.2


def busy_seconds() -> float:
    """A clock of the whole machine's CPU time, so no container, engine or kernel thread is missed.

    It counts what was not idle: a tickless kernel times idleness, but only samples work.
    """
    times = psutil.cpu_times()
    idle: float = times.idle + times.iowait + times.steal
    return time.monotonic() * (os.cpu_count() or 1) - idle


def busy_cores(seconds: float) -> float:
    before, start = busy_seconds(), time.monotonic()
    time.sleep(seconds)
    return max(0, (busy_seconds() - before) / (time.monotonic() - start))


def settle(seconds: float) -> None:
    """Waits, at most that long, for the work that a contender put off until after its reply."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and busy_cores(_SAMPLE_SECONDS) > _QUIET_CORES:
        pass


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux {platform.release()}, "
        f"Python {platform.python_version()}."
    )
