"""The checks behind `sandgate doctor`. Each runs a real script in a real sandbox."""

import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SandgateError
from sandgate.sandbox import probes
from sandgate.sandbox.pool import Pool, open_pool
from sandgate.sandbox.sandbox import Sandbox
from sandgate_bridge.libraries import ENVIRONMENT
from sandgate_bridge.messages import Ending

_FILES = """
import json, os
try:
    open("/dev/zero", "wb").close()  # only Landlock refuses this
    landlock = False
except PermissionError:
    landlock = True
print(json.dumps([os.path.exists({path!r}), os.access(os.__file__, os.W_OK), landlock]))
"""

_LIBRARIES = """
import importlib.util, json
print(json.dumps([n for n in ("numpy", "pandas", "matplotlib") if not importlib.util.find_spec(n)]))
"""

_Finding = tuple[bool, str]


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


async def _confinement(sandbox: Sandbox) -> _Finding:
    if escapes := await probes.ask(sandbox, probes.ESCAPES):
        return False, f"a script could {' and '.join(escapes)}"
    return True, "a script can open no socket and start no process"


async def _files(sandbox: Sandbox) -> _Finding:
    with tempfile.NamedTemporaryFile(prefix="sandgate-doctor-") as file:
        sees, writes, landlock = await probes.ask(sandbox, _FILES.format(path=file.name))
    if sees:
        return False, "a script could see a file of this machine"
    if writes:
        return False, "a script could change the interpreter's files"
    second_barrier = "with Landlock as well" if landlock else "by mounts alone, without Landlock"
    return True, f"out of reach, {second_barrier}"


async def _environment(sandbox: Sandbox) -> _Finding:
    seen = await probes.ask(sandbox, "import json, os; print(json.dumps(dict(os.environ)))")
    shared = [n for n, value in seen.items() if n not in ENVIRONMENT and os.getenv(n) == value]
    if shared:
        return False, f"a script could read {', '.join(shared)}"
    return True, "a script sees none of the service's variables"


async def _cpu(sandbox: Sandbox) -> _Finding:
    _, ended = await probes.run_script(sandbox, "sum(range(10**12))", cpu_seconds=0.1)
    return ended.ending == Ending.OUT_OF_CPU, f"a busy loop in C code ended as {ended.ending}"


async def _memory(sandbox: Sandbox) -> _Finding:
    source = "import time\nheld = b'x' * (96 << 20)\ntime.sleep(5)"
    _, ended = await probes.run_script(sandbox, source, memory_mb=32)
    return ended.ending == Ending.OUT_OF_MEMORY, f"a script over its limit ended as {ended.ending}"


async def _libraries(sandbox: Sandbox) -> _Finding:
    if missing := await probes.ask(sandbox, _LIBRARIES):
        return True, f"scripts have no {', '.join(missing)}: install sandgate[data] to add them"
    return True, "scripts have numpy, pandas and matplotlib"


_CHECKS: dict[str, Callable[[Sandbox], Awaitable[_Finding]]] = {
    "network and processes": _confinement,
    "host files": _files,
    "environment": _environment,
    "data libraries": _libraries,
    "CPU limit": _cpu,
    "memory limit": _memory,
}


async def run_checks(config: SandboxConfig, limits: Limits) -> list[Check]:
    began = time.monotonic()
    try:
        async with open_pool(config.model_copy(update={"warm": 0}), limits) as pool:
            started = f"the {pool.backend_name} backend started in {time.monotonic() - began:.1f} s"
            checks = [Check("sandbox", True, started), _reuse(pool)]
            return checks + [await _run(pool, name) for name in _CHECKS]
    except SandgateError as error:
        return [Check("sandbox", False, str(error))]


def _reuse(pool: Pool) -> Check:
    if pool.carried_over:
        survivors = " and ".join(pool.carried_over)
        return Check("reuse", False, f"{survivors} outlives a run, so containers are not reused")
    return Check("reuse", True, "nothing passes from one run to the next")


async def _run(pool: Pool, name: str) -> Check:
    sandbox = await pool.acquire("doctor", "")
    try:
        return Check(name, *await _CHECKS[name](sandbox))
    except SandgateError as error:
        return Check(name, False, str(error))
    finally:
        pool.release(sandbox)
