import asyncio
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from sandgate.api import oidc
from sandgate.api.auth import Authenticator
from sandgate.config.root import Config
from sandgate.errors import Unauthenticated, Unavailable
from sandgate.local_token import find_token
from tests.access.listener import listening

KEYS = {
    "first": ("RS256", rsa.generate_private_key(65537, 2048)),
    "second": ("ES256", ec.generate_private_key(ec.SECP256R1())),
    "stranger": ("RS256", rsa.generate_private_key(65537, 2048)),
}


class Provider:
    def __init__(self):
        self.url, self.published, self.fetches, self.down = None, ["first"], 0, False

    def respond(self, path, _headers, _body):
        if self.down:
            return 503, {}
        if path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.fetches += 1
        return 200, {"keys": [self.public(name) for name in self.published]}

    def public(self, name):
        algorithm, key = KEYS[name]
        return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True) | {"kid": name}

    def claims(self, **changes):
        usual = {"iss": self.url, "aud": "sandgate", "sub": "u1", "exp": time.time() + 600}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, key="first", kid=None, **changes):
        algorithm, private = KEYS[key]
        signing_key = jwt.Key.load(private, algorithm)
        return jwt.encode(self.claims(**changes), signing_key, algorithm, {"kid": kid or key})

    def authenticator(self, **settings):
        return Authenticator(Config(oidc={"issuer": self.url, "audience": "sandgate", **settings}))


@pytest.fixture
def provider():
    provider = Provider()
    with listening(provider.respond) as provider.url:
        yield provider


async def test_claims_give_the_name_the_tenant_and_the_roles(provider):
    plain = provider.authenticator()
    assert await plain.authenticate(provider.token(roles=["run", "x"])) == (
        "u1",
        "default",
        {"run"},
    )
    assert (await plain.authenticate(provider.token())).roles == set()
    assert (await plain.authenticate(provider.token(roles="run audit"))).roles == {"run", "audit"}
    assert find_token() is None

    mapped = provider.authenticator(
        name_claim="email",
        tenant_claim="https://id.example/org",
        roles_claim="realm.groups",
        roles={"leads": ["approve", "audit"], "agents": "run"},
    )
    claims = {"email": "a@acme.example", "realm": {"groups": ["leads", "run"]}}
    caller = await mapped.authenticate(provider.token(**claims, **{"https://id.example/org": 7}))
    assert caller == ("a@acme.example", "7", {"approve", "audit"})
    for tenant in (None, "", ["a", "b"]):
        with pytest.raises(Unauthenticated, match="org` claim"):
            await mapped.authenticate(
                provider.token(**claims, **{"https://id.example/org": tenant})
            )


async def test_bad_tokens_are_refused(provider):
    authenticator = provider.authenticator()
    assert await authenticator.authenticate(provider.token())
    for token in (
        provider.token(exp=time.time() - 120),
        provider.token(exp=None),
        provider.token(nbf=time.time() + 120),
        provider.token(aud="another"),
        provider.token(aud=None),
        provider.token(iss=provider.url[:-1]),
        provider.token(sub=None),
        provider.token("stranger"),
        provider.token("stranger", kid="first"),
        provider.token("second", kid="first"),
        jwt.encode(provider.claims(), None, "none", {"kid": "first"}),
        jwt.encode(
            provider.claims(),
            jwt.Key.load(provider.public("first")["n"], "HS256"),
            "HS256",
            {"kid": "first"},
        ),
        "a.b.c",
        "\ud800.é.",
    ):
        with pytest.raises(Unauthenticated):
            await authenticator.authenticate(token)
    assert provider.fetches == 1


async def test_keys_are_fetched_once_and_follow_a_rotation(provider, monkeypatch):
    authenticator = provider.authenticator()
    await asyncio.gather(*(authenticator.authenticate(provider.token()) for _ in range(5)))
    assert provider.fetches == 1
    monkeypatch.setattr(oidc, "RETRY_SECONDS", 0)
    provider.published = ["second"]
    assert await authenticator.authenticate(provider.token("second"))
    with pytest.raises(Unauthenticated):
        await authenticator.authenticate(provider.token("first"))


async def test_an_outage_is_bridged_for_a_time(provider, monkeypatch):
    monkeypatch.setattr(oidc, "RETRY_SECONDS", 0)
    monkeypatch.setattr(oidc, "REFRESH_SECONDS", 0)
    authenticator = provider.authenticator()
    provider.down = True
    with pytest.raises(Unavailable):
        await authenticator.authenticate(provider.token())
    for provider.down in (False, True):
        assert await authenticator.authenticate(provider.token())
    monkeypatch.setattr(oidc, "TRUST_SECONDS", 0)
    with pytest.raises(Unavailable):
        await authenticator.authenticate(provider.token())
