"""The whole configuration."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
)

from sandgate.config.access import Key, Masking, Oidc, Rule, WebAddress, Webhook
from sandgate.config.limits import Limits, TenantLimits
from sandgate.config.sandbox import SandboxConfig
from sandgate.config.search import SearchConfig
from sandgate.config.section import Section
from sandgate.config.servers import ServerConfig
from sandgate.local_token import default_data_dir

RESERVED_SERVERS = ("caller", "saved", "sandgate")


def _address(value: object) -> object:
    found = re.fullmatch(r"unix:.+|(?:\[[\w:.%]+\]|[\w.-]+):(\d{1,5})", str(value))
    if not found or int(found[1] or 0) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:7420 or 0.0.0.0:7420")
    return value


Address = Annotated[str, BeforeValidator(_address)]


class Listen(Section):
    """Where the service is reached."""

    grpc: Address = "127.0.0.1:7420"
    """The gRPC API."""
    http: Address = "127.0.0.1:7421"
    """The console, `/mcp`, `/metrics`, `/healthz` and `/readyz`."""
    public_url: Annotated[WebAddress, AfterValidator(lambda url: url.rstrip("/"))] | None = None
    """The console's address as people reach it, for links."""
    advertise: Address | None = None
    """This replica's gRPC address as other replicas reach it."""


class Tls(Section):
    """Encrypts both ports."""

    cert: Path
    """The certificate chain, in PEM."""
    key: Path
    """Its private key, in PEM."""
    client_ca: Path | None = None
    """Require client certificates that this authority signed. Probes and metrics need none."""


class Retention(Section):
    """When ended runs leave the journal, oldest first. Unfinished runs always stay."""

    days: PositiveFloat = 30
    """The age at which a run is removed."""
    size_mb: PositiveInt = 10_240
    """The size above which runs are removed."""


class Tracing(Section):
    """OpenTelemetry traces. They need the `tracing` extra."""

    endpoint: WebAddress | None = None
    """An OTLP/HTTP collector."""


class Config(Section):
    """Every key is optional."""

    model_config = ConfigDict(validate_by_name=True, hide_input_in_errors=True)

    servers: dict[str, ServerConfig] = Field(default_factory=dict, alias="mcpServers")
    """The MCP servers whose tools scripts may call, by name."""
    policy: list[Rule] = Field(default_factory=list)
    """Rules that allow, ask about or deny calls."""
    keys: list[Key] = Field(default_factory=list)
    """Bearer tokens. With neither keys nor `oidc`, the first start writes one to `data_dir`."""
    oidc: Oidc | None = None
    """An identity provider whose tokens are accepted."""
    listen: Listen = Listen()
    """Addresses."""
    tls: Tls | None = None
    """Certificates."""
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    """Where scripts run."""
    limits: Limits = Limits()
    """Limits on each run."""
    tenant_limits: TenantLimits = TenantLimits()
    """Limits on each tenant."""
    search: SearchConfig = Field(default_factory=SearchConfig)
    """How tools are found."""
    webhooks: list[Webhook] = Field(default_factory=list)
    """Where pending approvals are announced."""
    masking: Masking = Masking()
    """What is hidden in replies and exports."""
    data_dir: Path = Field(default_factory=default_data_dir)
    """Holds the SQLite journal and the generated token. It follows `$XDG_DATA_HOME`."""
    database_url: SecretStr | None = None
    """A PostgreSQL URL for the journal, which replicas share."""
    retention: Retention = Retention()
    """How long the journal keeps runs."""
    tracing: Tracing = Tracing()
    """Where traces go."""
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(lambda v: str(v).lower())
    ] = "info"
    """The least severe messages that are logged."""
    shutdown_seconds: NonNegativeFloat = 25
    """How long running scripts get to finish after SIGTERM."""

    @field_validator("servers")
    @classmethod
    def _usable_names(cls, servers: dict[str, ServerConfig]) -> dict[str, ServerConfig]:
        for name in servers:
            if not name or "." in name or name in RESERVED_SERVERS:
                raise ValueError(f"a server cannot be named {name!r}; rename it")
        return servers

    @field_validator("keys")
    @classmethod
    def _distinct_tokens(cls, keys: list[Key]) -> list[Key]:
        owners: dict[SecretStr, Key] = {}
        for key in keys:
            if (other := owners.setdefault(key.token, key)) is not key:
                raise ValueError(f"{other.name} and {key.name} have the same token; change one")
        return keys
