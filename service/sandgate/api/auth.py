"""Turns a bearer token into a caller."""

import hashlib
from typing import TYPE_CHECKING, get_args

from sandgate.config.access import DEFAULT_TENANT
from sandgate.config.root import Config
from sandgate.errors import Unauthenticated
from sandgate.identity import Caller, Role
from sandgate.local_token import ensure_token

if TYPE_CHECKING:
    from sandgate.api.oidc import Issuer


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Authenticator:
    def __init__(self, config: Config) -> None:
        # Keys are found by digest, so the time taken tells nothing of how close a guess was.
        self._callers = {
            _digest(key.token.get_secret_value()): Caller(key.name, key.tenant, key.roles)
            for key in config.keys
        }
        self._issuer: Issuer | None = None
        if config.oidc:
            from sandgate.api import oidc

            self._issuer = oidc.Issuer(config.oidc)
        elif not config.keys:
            owner = Caller("local", DEFAULT_TENANT, frozenset(get_args(Role)))
            self._callers[_digest(ensure_token(config.data_dir))] = owner

        tenants = {caller.tenant for caller in self._callers.values()}
        if config.oidc and not config.oidc.tenant_claim:
            tenants.add(config.oidc.tenant)
        # Those known ahead. An identity provider's tokens may name others.
        self.tenants = sorted(tenants)

    async def authenticate(self, token: str) -> Caller:
        if not token:
            raise Unauthenticated("no token: send the header `authorization: Bearer TOKEN`")
        if caller := self._callers.get(_digest(token)):
            return caller
        if self._issuer and token.count(".") == 2:
            return await self._issuer.verify(token)
        raise Unauthenticated("the token is not one of this service's keys")
