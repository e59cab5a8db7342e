"""MCP servers, written as other MCP clients write them, plus Sandgate's own settings."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)

from sandgate.config.section import Section

# These mean something only to the client that wrote them. None of them grants anything here.
CLIENT_ONLY_KEYS = frozenset(
    {
        "alwaysAllow",
        "alwaysLoad",
        "auth",
        "autoApprove",
        "description",
        "dev",
        "gallery",
        "headersHelper",
        "icon",
        "sandbox",
        "sandboxEnabled",
        "timeout",
        "trust",
        "version",
    }
)
# Claude Code's `oauth` describes a sign-in through a browser, which a service cannot do.
BROWSER_OAUTH_KEYS = frozenset({"clientId", "callbackPort", "authServerMetadataUrl", "scopes"})
SPELLINGS = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type"}
SECRET_NAME = re.compile(
    r"auth(?!or($|[^i]))|cookie|credential|key|pass|_pwd|secret|token|(^|_)pat$", re.I
)
SETTING_NAME = re.compile(r"[-_](dir|enabled|file|mode|path|type)$", re.I)
OPAQUE_VALUE = re.compile(r"(?=.*\d)[\w.~+/=-]{20,}")
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


def _scalar_as_text(value: Any) -> Any:
    """YAML reads `8080` and `true` as a number and a boolean, but a process takes text."""
    return json.dumps(value) if isinstance(value, bool | int | float) else value


Text = Annotated[str, BeforeValidator(_scalar_as_text)]


class OAuth(Section):
    """The OAuth client credentials grant. Tokens are fetched and renewed as needed."""

    issuer: str
    """The authorization server. The secret is sent nowhere else."""
    client_id: Text
    """The client's identifier."""
    client_secret: SecretStr
    """The client's secret."""
    scopes: list[str] = Field(default_factory=list)
    """The scopes to ask for."""


class ServerConfig(Section):
    """One MCP server: a `command` to start, or a `url` to connect to."""

    type: Literal["stdio", "http", "sse"] | None = None
    """The transport. By default `stdio` for a command, and streamable `http` for a URL, or the
    older `sse` if its path ends in `/sse`."""
    disabled: bool = False
    """Leave this server out."""

    command: str | None = None
    """The program to start. No shell is involved."""
    args: list[Text] = Field(default_factory=list, repr=False)
    """The program's arguments."""
    env: dict[str, Text | None] = Field(default_factory=dict, repr=False)
    """Variables for the program. It inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER."""
    env_file: Path | None = Field(default=None, alias="envFile")
    """A dotenv file with more variables. `env` wins over it."""
    cwd: Path | None = None
    """The program's working directory, relative to the configuration file's folder."""

    url: str | None = Field(default=None, repr=False)
    """The server's MCP endpoint."""
    headers: dict[str, Text] = Field(default_factory=dict, repr=False)
    """Headers for every request."""
    oauth: OAuth | None = None
    """Sign in with OAuth client credentials."""

    tenants: list[str] | None = None
    """The tenants that may use it, each on its own connection. By default, all."""
    read_only: list[str] = Field(default_factory=list)
    """Patterns such as `get_*` for the tools that only read, whatever the server says."""
    trust_annotations: bool = True
    """Believe the server when it marks a tool as read-only."""
    direct: list[str] = Field(default_factory=list)
    """Patterns for the tools that a model may call without writing a script."""
    concurrent_calls: PositiveInt | None = None
    """Calls in flight to this server, over all tenants. The rest queue."""
    calls_per_second: PositiveFloat | None = None
    """Calls a second to this server, over all tenants, evenly spaced. The rest queue."""
    connect_timeout_seconds: PositiveFloat = 60
    """How long the server may take to start and to list its tools."""

    @property
    def transport(self) -> Literal["stdio", "http", "sse"]:
        if self.url is None:
            return "stdio"
        return self.type or (
            "sse" if urlsplit(self.url).path.rstrip("/").endswith("/sse") else "http"
        )

    def serves(self, tenant: str) -> bool:
        return not self.disabled and (self.tenants is None or tenant in self.tenants)

    def environment(self) -> dict[str, str]:
        """The variables of `envFile` as it is now, overlaid with `env`."""
        variables = self.env
        if self.env_file:
            from dotenv import dotenv_values

            with self.env_file.open(encoding="utf-8-sig") as file:
                variables = dotenv_values(stream=file, interpolate=False) | variables
        return {name: value for name, value in variables.items() if value is not None}

    def secrets(self) -> list[str]:
        """The credentials in this entry: telling names, opaque headers and passwords in URLs."""
        try:
            variables = self.environment()
        except OSError, ValueError:  # Connecting reports the unreadable file.
            variables = {name: value or "" for name, value in self.env.items()}
        named = [*variables.items(), *self.headers.items()]
        for flag, following in zip(self.args, [*self.args[1:], ""], strict=False):
            if flag.startswith("--") or "=" in flag:
                name, equals, value = flag.partition("=")
                named.append((name, value if equals or following.startswith("-") else following))
        found = [self.oauth.client_secret.get_secret_value()] if self.oauth else []
        found += filter(OPAQUE_VALUE.fullmatch, self.headers.values())
        for text in [self.url or "", *self.args, *variables.values()]:
            for password in re.findall(r"://[^/@:\s]*:([^/\s]+)@", text):
                found += [password, unquote(password)]
            if "://" in text:
                named += parse_qsl(text.partition("?")[2])
        for name, value in named:
            if SECRET_NAME.search(name) and not SETTING_NAME.search(name):
                found += [value, re.sub(r"^(bearer|basic|token) +", "", value, flags=re.I)]
        return list(dict.fromkeys(filter(None, found)))

    @model_validator(mode="before")
    @classmethod
    def _translate_other_clients(cls, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return entry
        entry = {
            SPELLINGS.get(key, key): value
            for key, value in entry.items()
            if key not in CLIENT_ONLY_KEYS and value is not None
        }
        if "env_file" in entry:
            entry["envFile"] = entry.pop("env_file")
        if isinstance(entry.get("oauth"), dict) and entry["oauth"].keys() <= BROWSER_OAUTH_KEYS:
            del entry["oauth"]
        if re.fullmatch(r"streamable[-_]?http", str(entry.get("type")), re.I):
            entry["type"] = "http"
        return entry

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url := url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("give a whole URL that starts with http:// or https://")
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        return clean_headers(headers)

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if self.disabled:
            return self
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` (a program to start) or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            needed = "command" if self.type == "stdio" else "url"
            raise ValueError(f"type `{self.type}` needs `{needed}`")
        if self.command and (self.headers or self.oauth):
            raise ValueError("`headers` and `oauth` need a `url`; give a program `env` instead")
        return self


def clean_headers(headers: dict[str, str]) -> dict[str, str]:
    """Trims the values, and refuses what HTTP cannot carry without showing it."""
    cleaned = {name: value.strip() for name, value in headers.items()}
    for name, value in cleaned.items():
        if not HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name may hold only letters, digits and hyphens")
        if not HEADER_VALUE.fullmatch(value):
            raise ValueError(f"the header {name} may hold only printable ASCII, on one line")
    return cleaned
