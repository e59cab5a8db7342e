"""The `local` backend: Linux namespaces around this machine's own interpreter."""

import asyncio
import compileall
import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import IO

import sandgate_bridge
from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox import launch
from sandgate.sandbox.backend import MAX_ERROR_BYTES
from sandgate_bridge.settings import SCRATCH, START_ENVIRONMENT

_BRIDGE = Path(sandgate_bridge.__file__).parent
_BRIDGE_INSIDE = "/opt/sandgate/python"
_SYSTEM_LIBRARIES = """
    /lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache /usr/share/zoneinfo
""".split()  # noqa: SIM905

_ACCOUNTS = {
    "/etc/passwd": f"root:x:0:0:::\nnobody:x:{launch.USER_ID}:{launch.USER_ID}::{SCRATCH}:\n",
    "/etc/group": f"root:x:0:\nnogroup:x:{launch.USER_ID}:\n",
}


class LocalContainer:
    """The process group that a launcher left. Its first process, the relay, is our child."""

    def __init__(
        self,
        group: int,
        errors: IO[bytes],
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> None:
        self._group, self._errors = group, errors
        self.reader, self.writer = streams

    async def cause_of_death(self) -> tuple[bool, str]:
        # The end of the output, since a traceback gives its cause last.
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - MAX_ERROR_BYTES))
        return False, self._errors.read().decode(errors="replace").strip() or "it was killed."

    async def destroy(self) -> None:
        if self._errors.closed:
            return
        self._errors.close()
        self.writer.transport.abort()
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            # This raises unless the relay is there, unreaped, to keep the id from passing on.
            os.waitid(os.P_PGID, self._group, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # noqa: ASYNC222
            os.killpg(self._group, signal.SIGKILL)
            await asyncio.to_thread(os.waitpid, -self._group, 0)


class LocalBackend:
    name = "local"

    def __init__(self, config: SandboxConfig, limits: Limits) -> None:
        interpreter = os.path.realpath(sys.executable)
        # Only installed packages: an editable install's path is somebody's project.
        packages = [p for p in sys.path if Path(p).name in ("site-packages", "dist-packages")]
        standard = sysconfig.get_path("stdlib")
        libraries = [f"{sys.base_prefix}/lib", standard, *packages]
        search_path = [standard, f"{standard}/lib-dynload", _BRIDGE_INSIDE, *packages]
        mounts = {_inside(path): path for path in [*_SYSTEM_LIBRARIES, *libraries, interpreter]}
        mounts[f"{_BRIDGE_INSIDE}/{_BRIDGE.name}"] = str(_BRIDGE)
        _, *arguments = launch.relay_command(config, limits)
        plan = {
            "mounts": {inside: path for inside, path in mounts.items() if Path(path).exists()},
            "files": _ACCOUNTS,
            "user": launch.USER_ID,
            "scratch": launch.scratch_options(limits),
            "tasks": launch.container_tasks(limits),
            "command": [_inside(interpreter), "-S", *arguments],
            "environment": {
                **START_ENVIRONMENT,
                "PYTHONHOME": _inside(sys.base_prefix),
                "PYTHONPATH": os.pathsep.join(map(_inside, search_path)),
                "LD_LIBRARY_PATH": _inside(f"{sys.base_prefix}/lib"),
            },
        }
        launcher = str(Path(__file__).with_name("namespaces.py"))
        self.command = [sys.executable, "-I", "-S", launcher, json.dumps(plan)]
        self._compiler = _compile_in_background([*config.preload, "matplotlib.pyplot"])

    async def sweep(self) -> None:
        """There is nothing to find: the kernel removes a sandbox together with its service."""

    async def create(self) -> LocalContainer:
        try:
            ours, theirs = socket.socketpair()
            errors = tempfile.TemporaryFile()  # noqa: SIM115
            with theirs:
                # Not asyncio's: this is a vfork, whose cost does not grow with the service.
                launcher = subprocess.Popen(  # noqa: ASYNC220
                    self.command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=errors,
                    env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                    # In a session of its own, Linux would ignore the priority of its scripts.
                    process_group=0,
                )
        except OSError as error:
            raise Unavailable(f"The sandbox's launcher did not start: {error}") from error
        await asyncio.to_thread(launcher.wait)
        return LocalContainer(launcher.pid, errors, await asyncio.open_connection(sock=ours))

    async def close(self) -> None:
        if self._compiler:
            self._compiler.kill()
            await asyncio.to_thread(self._compiler.wait)


async def open_backend(config: SandboxConfig, limits: Limits) -> LocalBackend:
    if sys.platform != "linux":
        raise SetupError(
            "The local backend needs Linux. Start Docker and run `sandgate image build`."
        )
    # A sandbox cannot write bytecode, so each would compile the bridge anew.
    await asyncio.to_thread(compileall.compile_dir, _BRIDGE, quiet=2)
    return LocalBackend(config, limits)


def _compile_in_background(modules: list[str]) -> subprocess.Popen[bytes] | None:
    """Imports libraries that were installed without bytecode, as uv does, so that they get it."""
    specs = {name: importlib.util.find_spec(name.partition(".")[0]) for name in modules}
    uncompiled = [n for n, s in specs.items() if s and s.cached and not Path(s.cached).exists()]
    if not uncompiled:
        return None
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import os; os.nice(10); import {', '.join(uncompiled)}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _inside(path: str) -> str:
    """Where a host path appears in the sandbox: in the same place, unless the scratch is there."""
    return f"/opt/host{path}" if Path(path).is_relative_to(SCRATCH) else path
