"""Who may use the service, what their calls may do, and what is hidden from view."""

import base64
import binascii
import ipaddress
import re
from enum import StrEnum
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from sandgate.config.section import Section
from sandgate.identity import Role

DEFAULT_TENANT = "default"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", url):
        raise ValueError("must be a URL that starts with https:// or http://")
    return url


def protected_address(url: str) -> str:
    """Signing keys that travel in the clear could be swapped for anyone's."""
    parts = urlsplit(_web_address(url))
    try:
        local = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        local = parts.hostname == "localhost"
    if parts.scheme != "https" and not local:
        raise ValueError("must start with https://, unless it is on this machine")
    return url


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)
]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(_listed)]
Roles = Annotated[frozenset[Role], BeforeValidator(_listed)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
ProtectedAddress = Annotated[str, AfterValidator(protected_address)]


class Action(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Rule(Section):
    """The first rule that matches a call decides it. See [Policy](policy.md)."""

    tool: Names
    """A pattern for wire names, such as `tasks.delete_*`, or a list of them."""
    action: Action
    """What happens to a call that matches."""
    tenant: Names | None = None
    """Match only these tenants. Patterns work."""
    user: Names | None = None
    """Match only runs for these users. Patterns work."""
    when: Name | None = None
    """Match only if this CEL expression is true, such as `args.amount < 50`."""
    max_calls: PositiveInt | None = None
    """How many calls of one run the rule covers. It denies the rest."""

    @field_validator("tenant", "user", "when", "max_calls", mode="before")
    @classmethod
    def _not_blank(cls, value: Any) -> Any:
        # A half-written `when:` would otherwise widen the rule to every call.
        if value is None:
            raise ValueError("has no value; give one, or remove the key")
        return value

    @field_validator("when")
    @classmethod
    def _compiles(cls, source: str) -> str:
        from sandgate.config.condition import Condition

        Condition(source)
        return source


class Key(Section):
    """A bearer token and what it may do. See [Identity](identity.md)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    """Recorded as the caller or the approver."""
    token: SecretStr
    """The secret. `openssl rand -hex 32` makes a good one."""
    tenant: Name = DEFAULT_TENANT
    """Whose runs, approvals and tools the key reaches."""
    roles: Annotated[Roles, Field(min_length=1)] = frozenset({"run"})
    """What the key may do."""

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        text = token.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("must be ASCII without spaces, and not empty")
        return SecretStr(text)


class Oidc(Section):
    """Accepts an identity provider's signed tokens. See [Identity](identity.md)."""

    issuer: ProtectedAddress
    """The provider's URL, exactly as in its tokens' `iss` claim."""
    audience: Names
    """What the `aud` claim must hold."""
    jwks_url: ProtectedAddress | None = None
    """Where the signing keys are. By default the issuer is asked."""
    name_claim: Name = "sub"
    """The claim that is recorded as the caller or the approver."""
    tenant_claim: Name | None = None
    """The claim that names the tenant. A token without it is refused."""
    tenant: Name = DEFAULT_TENANT
    """The tenant of every token, where there is no `tenant_claim`."""
    roles_claim: Name = "roles"
    """The claim that lists roles, groups or scopes. Dots reach into objects."""
    roles: dict[str, Roles] | None = None
    """The roles that each value of that claim grants. By default, the role of the same name."""

    @model_validator(mode="after")
    def _one_source_of_tenant(self) -> Self:
        if self.tenant_claim and self.tenant != DEFAULT_TENANT:
            raise ValueError("give `tenant` or `tenant_claim`, not both")
        return self


class Webhook(Section):
    """Announces pending approvals. See [Policy](policy.md#webhooks)."""

    url: WebAddress
    """Where to post."""
    secret: SecretStr
    """Signs each message: `whsec_` and then the output of `openssl rand -base64 32`."""
    tenants: Names | None = None
    """Announce only these tenants' approvals. By default, every tenant's."""

    @property
    def signing_key(self) -> bytes:
        return _signing_key(self.secret)

    @field_validator("secret")
    @classmethod
    def _decodes(cls, secret: SecretStr) -> SecretStr:
        try:
            if len(_signing_key(secret)) >= 24:
                return secret
        except binascii.Error, ValueError:
            pass
        raise ValueError(
            "must be at least 24 bytes in base64; make one with "
            "`echo whsec_$(openssl rand -base64 32)`"
        )


def _signing_key(secret: SecretStr) -> bytes:
    return base64.b64decode(secret.get_secret_value().strip().removeprefix("whsec_"), validate=True)


class Masking(Section):
    """What is hidden, beside the configuration's own secrets. See [Identity](identity.md)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    fields: Annotated[list[Name], BeforeValidator(_listed)] = Field(default_factory=list)
    """Names of JSON fields whose values are hidden, in any case and at any depth."""
    values: Annotated[list[SecretStr], BeforeValidator(_listed)] = Field(default_factory=list)
    """Further secrets, hidden wherever they appear."""
