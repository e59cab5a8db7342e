"""Decides when a job is over its limits, and names the cause when its process has died."""

import contextlib
import os
import signal

from sandgate_bridge.messages import Begin, Ended, Ending
from sandgate_bridge.process import Usage

# Where cgroup v2 and v1 count the kernel's out-of-memory kills.
_OOM_COUNTERS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")


def ended(ending: Ending, cause: str) -> Ended:
    return Ended(ending, body=cause.encode())


def over_limit(usage: Usage, job: Begin, max_threads: int) -> Ended | None:
    if usage.cpu_seconds > job.cpu_seconds:
        cause = f"The script used more than its {job.cpu_seconds:g} s of CPU time."
        return ended(Ending.OUT_OF_CPU, cause)
    if usage.resident_bytes > job.memory_mb << 20:
        return _out_of_memory(job)
    if usage.threads > max_threads:
        return ended(Ending.CRASHED, f"The script ran more than {max_threads} threads at once.")
    return None


def explain_exit(status: int, job: Begin) -> Ended:
    """The ending of a process that went without reporting one."""
    code = os.waitstatus_to_exitcode(status)
    if code == 0:
        return Ended(Ending.FINISHED)
    if code > 0:
        return ended(Ending.CRASHED, f"The script's process exited with status {code}.")
    if code == -signal.SIGKILL and _kernel_killed_for_memory():
        return _out_of_memory(job)
    cause = f"The script's process was ended by signal {-code} ({signal.strsignal(-code)})."
    return ended(Ending.CRASHED, cause)


def _out_of_memory(job: Begin) -> Ended:
    cause = f"The script used more than its {job.memory_mb} MB of memory."
    return ended(Ending.OUT_OF_MEMORY, cause)


def _kernel_killed_for_memory() -> bool:
    for path in _OOM_COUNTERS:
        with contextlib.suppress(OSError), open(path) as lines:  # noqa: PTH123
            return dict(line.split() for line in lines).get("oom_kill", "0") != "0"
    return False
