"""Where scripts run, and how many sandboxes there are."""

from importlib.metadata import version
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from sandgate.config.kubernetes import KubernetesConfig
from sandgate.config.section import Section

ModuleName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(\.\w+)*$")]


class SandboxConfig(Section):
    """The sandboxes and their pool."""

    backend: Literal["auto", "local", "docker", "kubernetes"] = "auto"
    """What isolates scripts. `auto` is `docker` if an engine has the image, otherwise `local`."""
    image: str = f"sandgate-runner:{version('sandgate')}"
    """The runner image, as made by `sandgate image build`."""
    runtime: str | None = None
    """Docker's runtime, such as `runsc` for gVisor. By default, the engine's own."""
    reuse: Literal["tenant", "user", "never"] = "tenant"
    """Whose runs may follow one another in a container. Each run gets a new process regardless."""
    preload: list[ModuleName] = ["numpy", "pandas"]
    """Modules that a sandbox keeps imported from the first script that mentions one of them."""
    warm: NonNegativeInt = 2
    """Sandboxes that are kept ready when there is no work."""
    max_sandboxes: PositiveInt = 16
    """The most sandboxes at once. Each runs one script or holds one session."""
    max_queued: NonNegativeInt = 256
    """The most runs that wait for a sandbox. More are refused."""
    queue_seconds: PositiveFloat = 30
    """How long a run waits for a sandbox before it is refused."""
    idle_seconds: PositiveFloat = 60
    """How long a sandbox beyond the warm ones stays unused before it is removed."""
    max_runs: PositiveInt = 10_000
    """How many runs a container serves before it is replaced."""
    max_age_seconds: PositiveFloat = 1800
    """The age at which a container is replaced, once it is free."""
    kubernetes: KubernetesConfig = KubernetesConfig()
    """Settings of the `kubernetes` backend."""

    @model_validator(mode="after")
    def _warm_fits(self) -> Self:
        if self.warm > self.max_sandboxes and "warm" in self.model_fields_set:
            raise ValueError("warm is larger than max_sandboxes: lower one or raise the other")
        return self
