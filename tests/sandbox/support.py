"""Opens a pool on each backend, and runs scripts in it and outside it."""

import asyncio
import contextlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.sandbox import local
from sandgate.sandbox.pool import open_pool
from sandgate_bridge.messages import Ended, Ending, Job, Output
from tests.sandbox.engines import runner_image

REPOSITORY = Path(__file__).parents[2]
LIMITS = Limits(memory_mb=256, scratch_mb=16, threads=16)

BACKENDS = [
    "local",
    # Run by an ordinary user, "local" is this case already.
    *([pytest.param("local-user", marks=pytest.mark.thorough)] if os.geteuid() == 0 else []),
    pytest.param("runc", marks=pytest.mark.docker),
    pytest.param("gvisor", marks=[pytest.mark.docker, pytest.mark.thorough]),
    pytest.param("kubernetes", marks=pytest.mark.kubernetes),
]


@contextlib.contextmanager
def prepare_backend(name):
    """Yields the `sandbox` settings for one of `BACKENDS`."""
    if name == "kubernetes":
        from tests.kubernetes import cluster

        with cluster.namespace() as namespace:
            yield cluster.sandbox_settings(namespace)
    elif name in ("runc", "gvisor"):
        runtime = "runsc" if name == "gvisor" else None
        yield {"backend": "docker", "image": runner_image(), "runtime": runtime}
    else:
        yield {"backend": "local"}


@contextlib.asynccontextmanager
async def pool_on(name, limits=LIMITS, **settings):
    async with contextlib.AsyncExitStack() as stack:
        settings = {"warm": 0} | stack.enter_context(prepare_backend(name)) | settings
        config, backend = SandboxConfig(**settings), None
        if name == "local-user":
            backend = await local.open_backend(config, limits)
            backend.command[:0] = [sys.executable, str(Path(__file__).with_name("as_user.py"))]
        yield await stack.enter_async_context(open_pool(config, limits, backend))


@dataclass
class Result:
    sandbox: object
    ended: Ended = None
    stdout: bytes = b""
    stderr: bytes = b""
    others: list = field(default_factory=list)

    @property
    def text(self):
        """What a script that finished printed."""
        assert self.ended.ending == Ending.FINISHED, (self.ended, self.stderr)
        return self.stdout.decode().strip()


def job(source, session=False, cpu_seconds=30, memory_mb=LIMITS.memory_mb):
    source = textwrap.dedent(source).encode()
    return Job({}, {}, os.urandom(8).hex(), session, cpu_seconds, memory_mb, [], source)


async def collect(sandbox):
    result = Result(sandbox)
    while not isinstance(message := await sandbox.receive(), Ended):
        if not isinstance(message, Output):
            result.others.append(message)
        elif message.descriptor == 1:
            result.stdout += message.body
        else:
            result.stderr += message.body
    result.ended = message
    return result


@contextlib.asynccontextmanager
async def held(pool, tenant="acme", user=""):
    sandbox = await pool.acquire(tenant, user)
    try:
        yield sandbox
    finally:
        pool.release(sandbox)


async def run_in(sandbox, source, files=None, **options):
    sandbox.start(job(source, **options), files or {})
    return await collect(sandbox)


async def run(pool, source, tenant="acme", user="", **options):
    async with held(pool, tenant, user) as sandbox:
        return await run_in(sandbox, source, **options)


def run_unconfined(source, cwd):
    """The control for a denial: what the same source prints in an ordinary interpreter."""
    command = [sys.executable, "-S", "-c", textwrap.dedent(source)]
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


@contextlib.contextmanager
def killed_service(backend):
    """A process that holds two sandboxes, and gets SIGKILL at the end of the block."""
    command = [sys.executable, "-m", "tests.sandbox.holder", backend]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE) as service:
        try:
            assert b"holding\n" in service.stdout
            yield service
        finally:
            service.kill()


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
