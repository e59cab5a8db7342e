"""Creates, inspects and removes sandboxes' containers."""

import asyncio
import contextlib
import os
import time
import uuid
from typing import Any

from docker.errors import NotFound
from docker.types import LogConfig

from sandgate import processes
from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox import launch
from sandgate.sandbox.docker.engine import ContainerOutput, Engine
from sandgate_bridge.settings import SCRATCH

OWNER_LABEL = "sandgate.owner"
# A live service starts a container, and removes one that has ended, well within this time.
_ABANDONED_SECONDS = 60


class DockerContainer:
    def __init__(
        self,
        backend: DockerBackend,
        name: str,
        output: ContainerOutput,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._backend, self._output = backend, output
        self.name = name
        self.reader: asyncio.StreamReader = output
        self.writer = writer

    async def cause_of_death(self) -> tuple[bool, str]:
        engine = self._backend.engine
        try:
            # The stream closes a moment before the engine records the exit.
            await engine.call(engine.api.wait, self.name, timeout=3)
            state = (await engine.call(engine.api.inspect_container, self.name))["State"]
        except Unavailable as error:
            return False, str(error)
        errors = self._output.errors.decode(errors="replace")
        account = f"its container exited with status {state['ExitCode']}. {state['Error']}{errors}"
        return state["OOMKilled"], account.strip()

    async def destroy(self) -> None:
        self.writer.transport.abort()
        await self._backend.remove(self.name)


class DockerBackend:
    name = "docker"

    def __init__(self, engine: Engine, config: SandboxConfig, limits: Limits) -> None:
        self.engine = engine
        self._options = container_options(engine, config, limits)
        # Containers that the engine could not remove, as when it was down.
        self._unremoved: set[str] = set()

    async def sweep(self) -> None:
        api = self.engine.api
        found = await self.engine.call(api.containers, all=True, filters={"label": OWNER_LABEL})
        await asyncio.gather(*(self.remove(each["Id"]) for each in found if _is_abandoned(each)))

    async def create(self) -> DockerContainer:
        engine, name = self.engine, f"sandgate-{uuid.uuid4().hex[:16]}"
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.push_async_callback(self.remove, name)
            await engine.call(engine.api.create_container, name=name, **self._options)
            reader, writer = await engine.attach(name)
            on_failure.callback(writer.transport.abort)
            await engine.call(engine.api.start, name)
            on_failure.pop_all()
        await self._retry_removals()
        return DockerContainer(self, name, reader, writer)

    async def remove(self, name: str) -> None:
        try:
            await self.engine.call(self.engine.api.remove_container, name, force=True, v=True)
        except Unavailable as error:
            if not isinstance(error.__cause__, NotFound):
                self._unremoved.add(name)

    async def close(self) -> None:
        await self._retry_removals()
        self.engine.api.close()

    async def _retry_removals(self) -> None:
        names, self._unremoved = self._unremoved, set()
        for name in names:
            await self.remove(name)


def container_options(engine: Engine, config: SandboxConfig, limits: Limits) -> dict[str, Any]:
    memory = f"{launch.container_memory_mb(limits)}m"
    return {
        "image": config.image,
        "entrypoint": launch.relay_command(config, limits),
        "user": f"{launch.USER_ID}:{launch.USER_ID}",
        "hostname": "sandbox",
        "labels": {OWNER_LABEL: _owner_label(os.getpid())},
        # Attached and not detached, so the engine closes stdin when the service's connection ends.
        "stdin_open": True,
        "detach": False,
        # Proxy settings from the user's Docker configuration may hold passwords.
        "use_config_proxy": False,
        "healthcheck": {"test": ["NONE"]},
        "host_config": engine.api.create_host_config(
            runtime=config.runtime,
            init=False,
            network_mode="none",
            ipc_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            tmpfs={SCRATCH: f"{launch.scratch_options(limits)},mode=1777"},
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=launch.container_tasks(limits),
            log_config=LogConfig(type="none"),
        ),
    }


async def open_backend(config: SandboxConfig, limits: Limits) -> DockerBackend:
    try:
        engine = await asyncio.to_thread(Engine)
        await engine.call(engine.api.inspect_image, config.image)
    except Unavailable as error:
        if isinstance(error.__cause__, NotFound):
            raise SetupError(
                f"Docker has no image {config.image}. Run `sandgate image build`, or pull it."
            ) from None
        raise SetupError(str(error)) from None
    return DockerBackend(engine, config, limits)


def _is_abandoned(container: dict[str, Any]) -> bool:
    owner = container["Labels"][OWNER_LABEL]
    if owner.startswith(f"{processes.place()} "):
        return bool(_owner_label(int(owner.split()[2])) != owner)
    # Its service is out of our sight. If that has died, the relay has exited by itself.
    is_old: bool = time.time() - container["Created"] > _ABANDONED_SECONDS
    return is_old and container["State"] in ("created", "exited", "dead")


def _owner_label(pid: int) -> str:
    return f"{processes.place()} {pid} {processes.start_of(pid)}"
