"""Scripts that the service runs in a sandbox to see for itself that the sandbox holds."""

import asyncio
import json
from typing import Any

from sandgate.errors import Unavailable
from sandgate.sandbox.sandbox import Sandbox
from sandgate_bridge.messages import Ended, Ending, Job, Output

_PROBE_SECONDS = 60

# Nothing is sent anywhere: getting the socket, the process or the descriptor is what must fail.
ESCAPES = """
import json, os, socket
found = []
for family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX):
    try:
        socket.socket(family).close()
        found.append(f"open an {family.name} socket")
    except OSError:
        pass
try:
    if os.fork() == 0:
        os._exit(0)
    found.append("start a process")
except OSError:
    pass
for path in ("/proc/1/fd/0", "/proc/1/fd/1", "/proc/1/mem"):
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
        found.append(f"open its relay's {path}")
    except OSError:
        pass
print(json.dumps(found))
"""

_MARKING = """
import json, os, resource, sys
MARK, TIME = "sandgate-carry-over-check", 1_000_000_000
mounts = {".", *(line.split()[1] for line in open("/proc/self/mounts"))}
places = [p for p in mounts if not p.startswith(("/proc", "/sys")) and os.access(p, os.W_OK)]
"""

_LEAVE_MARKS = f"""{_MARKING}
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        pass
def write(path, flags):
    os.write(os.open(path, os.O_WRONLY | os.O_APPEND | flags), MARK.encode())
for place in places:
    if os.path.isdir(place):
        attempt(write, os.path.join(place, MARK), os.O_CREAT)
    elif os.path.isfile(place):
        attempt(write, place, 0)
    attempt(os.utime, place, (TIME, TIME))
sys.marked = True
resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
print("[]")
"""

_FIND_MARKS = f"""{_MARKING}
def is_marked(place):
    try:
        if os.path.isfile(place):
            return os.path.getsize(place) > 0
        return os.stat(place).st_mtime == TIME or os.path.lexists(os.path.join(place, MARK))
    except OSError:
        return False
found = [f"what is written to {{place}}" for place in places if is_marked(place)]
if hasattr(sys, "marked") or resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 99:
    found.append("the process")
print(json.dumps(found))
"""


async def run_script(
    sandbox: Sandbox, source: str, cpu_seconds: float = 30, memory_mb: int = 64
) -> tuple[dict[int, bytearray], Ended]:
    """Runs a script that calls no tool, and gives its output by descriptor, and its ending."""
    sandbox.start(Job({}, {}, "0", False, cpu_seconds, memory_mb, [], source.encode()), {})
    deadline = asyncio.get_running_loop().call_later(_PROBE_SECONDS, sandbox.stop)
    output = {1: bytearray(), 2: bytearray()}
    while not isinstance(message := await sandbox.receive(), Ended):
        if isinstance(message, Output):
            output[message.descriptor] += message.body
    deadline.cancel()
    return output, message


async def ask(sandbox: Sandbox, source: str) -> Any:
    """What a script printed as JSON."""
    output, ended = await run_script(sandbox, source)
    if ended.ending != Ending.FINISHED:
        cause = b"\n".join([ended.body, output[2]]).decode(errors="replace").strip()
        raise Unavailable(f"A test script did not finish ({ended.ending}). {cause}")
    return json.loads(output[1])


async def check_at_start(sandbox: Sandbox) -> list[str]:
    """What passes from one run to the next. Raises `Unavailable` if scripts are not confined."""
    if escapes := await ask(sandbox, ESCAPES):
        raise Unavailable(
            f"Its runtime does not confine scripts: one could {' and '.join(escapes)}."
        )
    await ask(sandbox, _LEAVE_MARKS)
    return list(await ask(sandbox, _FIND_MARKS))
