"""Checks an identity provider's tokens, and maps their claims to a tenant and roles."""

import asyncio
import math
import time
from typing import Any, get_args

import httpx2
import jwt
import structlog

from sandgate.config.access import Oidc, protected_address
from sandgate.errors import Unauthenticated, Unavailable
from sandgate.identity import Caller, Role

log = structlog.get_logger()

# Public-key algorithms only: with HMAC, the published key would serve to sign.
ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
ALGORITHMS.append("EdDSA")
CLOCK_SKEW_SECONDS = 30
FETCH_SECONDS = 5
# Keys are fetched when they are this old or a token names a new one, but never in quick succession.
REFRESH_SECONDS = 300
RETRY_SECONDS = 10
# While the provider is down its last keys serve, but one that it withdrew must not last for ever.
TRUST_SECONDS = 86_400


class Issuer:
    def __init__(self, config: Oidc) -> None:
        self._config = config
        self._grants: dict[str, frozenset[Role]] = (
            {role: frozenset({role}) for role in get_args(Role)}
            if config.roles is None
            else config.roles
        )
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def verify(self, token: str) -> Caller:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key,
                ALGORITHMS,
                audience=self._config.audience,
                issuer=self._config.issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp"]},
            )
        except (jwt.PyJWTError, UnicodeError) as error:
            raise Unauthenticated(f"the token was refused: {error}") from None
        return self._caller(claims)

    def _caller(self, claims: dict[str, Any]) -> Caller:
        config = self._config
        held = _claim(claims, config.roles_claim)
        values = held.split() if isinstance(held, str) else held if isinstance(held, list) else []
        return Caller(
            _name(claims, config.name_claim),
            _name(claims, config.tenant_claim) if config.tenant_claim else config.tenant,
            frozenset(role for value in values for role in self._grants.get(str(value), ())),
        )

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        stale = time.monotonic() - self._fetched_at > REFRESH_SECONDS
        if key_id not in self._keys or (stale and not self._fetching.locked()):
            async with self._fetching:
                if time.monotonic() - self._tried_at > RETRY_SECONDS:
                    await self._refresh()
        if time.monotonic() - self._fetched_at > TRUST_SECONDS:
            raise Unavailable("the identity provider's signing keys cannot be fetched")
        if key_id not in self._keys:
            raise Unauthenticated("the token was not signed with one of the issuer's keys")
        return self._keys[key_id]

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                published = jwt.PyJWKSet(await self._fetch())
        except (
            httpx2.HTTPError,
            jwt.PyJWTError,
            OSError,
            ValueError,
            KeyError,
            TypeError,
        ) as error:
            log.warning("cannot fetch signing keys", issuer=self._config.issuer, error=repr(error))
        else:
            keys = [key for key in published.keys if key.public_key_use in (None, "sig")]
            self._keys = {key.key_id: key for key in keys}
            if len(keys) == 1:  # then tokens need not name it
                self._keys[None] = keys[0]
            self._fetched_at = time.monotonic()
        self._tried_at = time.monotonic()

    async def _fetch(self) -> Any:
        issuer, url = self._config.issuer, self._config.jwks_url
        async with await asyncio.to_thread(httpx2.AsyncClient) as http:
            if url is None:
                reply = await http.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
                described = reply.raise_for_status().json()
                if described["issuer"] != issuer:
                    raise ValueError(f"the provider calls itself {described['issuer']}")
                url = protected_address(described["jwks_uri"])
            return (await http.get(url)).raise_for_status().json()["keys"]


def _claim(claims: dict[str, Any], path: str) -> Any:
    if path in claims:  # namespaced claims are URLs, with dots of their own
        return claims[path]
    value: Any = claims
    for step in path.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _name(claims: dict[str, Any], path: str) -> str:
    value = _claim(claims, path)
    if type(value) not in (str, int) or not 0 < len(str(value)) <= 256 or "\0" in str(value):
        raise Unauthenticated(f"the token has no `{path}` claim that holds one name")
    return str(value)
