"""Starts each contender in a process of its own, and hands it work."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.server import ROOT, SERVER
from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.sandbox.docker.backend import container_options
from sandgate.sandbox.docker.engine import Engine
from tests.sandbox.engines import runner_image


class Failure(Exception):
    """A contender gave a wrong answer, or none."""


@dataclass(frozen=True)
class Contender:
    title: str
    # Its module in `benchmarks.contenders`, and what that module's `start` is given.
    module: str
    options: dict[str, Any] = field(default_factory=dict)
    in_docker: bool = False
    # The name of its own environment, for a peer.
    peer: str = ""

    @property
    def lead_in(self) -> int:
        """Untimed runs that use up the warm sandboxes, which would flatter a short turn."""
        return SandboxConfig().warm + 1 if self.options.get("reuse") == "never" else 0

    @property
    def python(self) -> Path:
        return ROOT / f".tools/peers/{self.peer}/bin/python" if self.peer else Path(sys.executable)

    @property
    def lacks(self) -> str:
        if self.in_docker and "BASE_IMAGE" not in os.environ:
            return 'a Docker engine: run eval "$(.ci/docker-engine up)"'
        return "" if self.python.exists() else "its environment: run .ci/install.d/peers.sh"


def _sandgate(title: str, **sandbox: str) -> Contender:
    return Contender(f"Sandgate, {title}", "service", sandbox, sandbox["backend"] == "docker")


CONTENDERS = {
    "local": _sandgate("local", backend="local"),
    "docker": _sandgate("Docker", backend="docker"),
    "gvisor": _sandgate("gVisor", backend="docker", runtime="runsc"),
    "local-never": _sandgate("local, `reuse: never`", backend="local", reuse="never"),
    "docker-never": _sandgate("Docker, `reuse: never`", backend="docker", reuse="never"),
    "floor": Contender("No sandbox", "floor"),
    "skeleton": Contender("gRPC, a fork and a commit alone", "skeleton"),
    # Builds of Python differ in speed by more than a sandbox costs.
    "image-floor": Contender("No sandbox, the image's Python", "container", {"keep": True}, True),
    "docker-run": Contender("`docker run`", "container", {"keep": False}, True),
    "fastmcp": Contender("FastMCP CodeMode", "codemode", peer="fastmcp"),
    "fastmcp-library": Contender(
        "FastMCP CodeModeClient, a library", "codemode", {"library": True}, peer="fastmcp"
    ),
    "monty": Contender("Monty, a library", "monty", peer="monty"),
}


class Worker:
    def __init__(self, contender: Contender) -> None:
        options = {"server": SERVER, **contender.options}
        if contender.in_docker:
            options["image"] = runner_image()
        if contender.module == "container":
            options["limits"] = _sandbox_limits()
        self._process = subprocess.Popen(
            [contender.python, "-m", f"benchmarks.contenders.{contender.module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            # Ctrl-C is for this process, which then lets the worker clean up.
            start_new_session=True,
        )
        self._send(options)

    def ask(self, **request: object) -> dict[str, Any]:
        self._send(request)
        return self.reply()

    def reply(self) -> dict[str, Any]:
        assert self._process.stdout
        reply: dict[str, Any] = json.loads(self._process.stdout.readline() or '{"error": "died"}')
        if "error" in reply:
            raise Failure(reply["error"])
        return reply

    def close(self) -> None:
        try:
            self._process.communicate(timeout=120)
        finally:
            self._process.kill()

    def _send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # the reply will say so
            print(json.dumps(message), file=self._process.stdin, flush=True)


@contextmanager
def started(name: str) -> Iterator[Worker]:
    """The worker's first reply, which gives its version, says that it is ready."""
    worker = Worker(CONTENDERS[name])
    try:
        yield worker
    finally:
        worker.close()


def _sandbox_limits() -> list[str]:
    """The settings of Sandgate's own containers, as options of `docker run`."""
    engine = Engine()
    with engine.api:
        host = container_options(engine, SandboxConfig(), Limits())["host_config"]
    return [
        *("--network=none", "--ipc=none", "--read-only", "--cap-drop=ALL", "--log-driver=none"),
        *(f"--security-opt={option}" for option in host["SecurityOpt"]),
        *(f"--tmpfs={path}:{options}" for path, options in host["Tmpfs"].items()),
        f"--memory={host['Memory']}",
        f"--memory-swap={host['MemorySwap']}",
        f"--pids-limit={host['PidsLimit']}",
    ]
