"""Opens the configured backend. Each is imported only if it is wanted."""

import os
from pathlib import Path

import structlog

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError
from sandgate.sandbox.backend import Backend

log = structlog.get_logger()


async def open_backend(config: SandboxConfig, limits: Limits) -> Backend:
    if config.backend == "kubernetes":
        from sandgate.sandbox import kubernetes

        return await kubernetes.open_backend(config, limits)
    # Whoever names a runtime relies on its isolation, so `auto` must not fall back from it.
    if config.backend == "docker" or (config.backend == "auto" and config.runtime):
        return await _open_docker(config, limits)
    if config.runtime:
        raise SetupError("sandbox.runtime has no effect on the local backend: use backend: docker.")
    if config.backend == "auto":
        try:
            if not _docker_may_exist():
                raise SetupError("No Docker engine was found.")
            backend = await _open_docker(config, limits)
        except SetupError as error:
            log.info("chose a sandbox backend", backend="local", reason=str(error))
        else:
            log.info("chose a sandbox backend", backend="docker", image=config.image)
            return backend
    from sandgate.sandbox import local

    return await local.open_backend(config, limits)


async def _open_docker(config: SandboxConfig, limits: Limits) -> Backend:
    from sandgate.sandbox.docker import backend

    return await backend.open_backend(config, limits)


def _docker_may_exist() -> bool:
    """Spares a machine without Docker the time that it takes to import its SDK."""
    settings = os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker"
    traces = [Path("/var/run/docker.sock"), Path(settings, "contexts")]
    return "DOCKER_HOST" in os.environ or any(map(os.path.exists, traces))
