"""Sandboxes as pods of a Kubernetes cluster."""

from sandgate.config.limits import Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError
from sandgate.sandbox.backend import Backend


async def open_backend(config: SandboxConfig, limits: Limits) -> Backend:
    try:
        from sandgate.sandbox.kubernetes.backend import KubernetesBackend
    except ModuleNotFoundError as error:
        raise SetupError(
            f"the kubernetes backend needs {error.name}: pip install 'sandgate[kubernetes]'"
        ) from error
    return await KubernetesBackend.open(config, limits)
