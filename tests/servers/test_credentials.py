"""Tenants, users and their credentials never mix."""

import asyncio
import base64
import json
import logging

import pytest

from sandgate_bridge.messages import Outcome
from tests.servers.support import connected, extra, until

SHARED = {"Authorization": "Bearer shared-token"}
NOTES = {"note://a": {"text": "first"}, "note://b": {"blob": "AAE=", "mimeType": "image/png"}}


def as_user(name):
    return {"user": name, "headers": {"authorization": f"Bearer token-of-{name}"}}


async def test_each_tenant_has_its_own_process_and_only_its_own_servers(puppet):
    child = puppet()
    async with connected(child.entry, tenants=["acme", "bolt"]) as server:
        for tenant in ("acme", "bolt"):
            assert (await server.call("read", tenant=tenant)).text == "ok"
        outsider = await server.call("read", tenant="core")
        assert (server.servers.tools("core"), server.servers.status("core")) == ((), [])
    assert (outsider.outcome, outsider.sent) == (Outcome.ERROR, False)
    assert len({call["pid"] for call in child.received()}) == len(child.received()) == 2


async def test_users_share_no_header_session_cookie_or_socket(puppet):
    web = puppet("http")
    callers = {"al": as_user("al"), "bo": as_user("bo"), "nobody": {}}
    async with connected(web.entry, headers=SHARED | {"X-Team": "blue"}) as server:
        calls = [server.call("read", {"by": name}, **how) for name, how in [*callers.items()] * 4]
        assert {result.text for result in await asyncio.gather(*calls)} == {"ok"}
    owners = {}
    for call in web.received():
        name, headers = call["params"]["arguments"]["by"], call["headers"]
        token = "shared-token" if name == "nobody" else f"token-of-{name}"
        assert (headers["authorization"], headers["x-team"]) == (f"Bearer {token}", "blue")
        for mark in (headers["mcp-session-id"], headers["cookie"], call["port"]):
            assert owners.setdefault(mark, name) == name
    assert len(web.received("initialize")) == len(web.received("DELETE")) == 3


async def test_a_refused_credential_is_never_quoted(puppet, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    web = puppet("http", refused=["Bearer token-of-al"])
    async with connected(web.entry, headers=SHARED) as server:
        refused = await server.call("write", **as_user("al"))
        quoted = await server.call("read", {"quote": "authorization"}, **as_user("bo"))
        shared = await server.call("read", {"quote": "authorization"})
        assert server.status[1:] == ("ready", "", 2)
    assert "HTTP 401 Unauthorized: bad token ***" in refused.text and not refused.sent
    assert quoted.text == shared.text == "no access for ***"
    assert "token-of" not in caplog.text + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "headers",
    [{"Authorization": "token-of\r\nX: y"}, {"Mcp-Session-Id": "token-of"}, {"Host": "token-of"}],
)
async def test_unusable_credentials_are_refused_unquoted(puppet, headers):
    web = puppet("http")
    async with connected(web.entry) as server:
        result = await server.call("read", headers=headers)
    assert (result.outcome, result.sent, web.received()) == (Outcome.ERROR, False, [])
    assert "unusable" in result.text and "token-of" not in result.text


async def test_a_users_header_wins_over_a_password_in_the_url(puppet):
    web = puppet("http")
    async with connected({"url": web.entry["url"].replace("//", "//admin:sesame@")}) as server:
        await server.call("read")
        await server.call("read", **as_user("al"))
    assert [call["headers"]["authorization"][:6] for call in web.received()] == ["Basic ", "Bearer"]


async def test_a_users_session_ends_when_idle_but_not_during_a_call(puppet, monkeypatch):
    monkeypatch.setattr("sandgate.tools.servers.PERSONAL_IDLE_SECONDS", 0.05)
    web = puppet("http")
    async with connected(web.entry) as server:
        assert (await server.call("write", {"sleep": 0.2}, **as_user("al"))).text == "ok"
        await until(lambda: web.received("DELETE"))
        assert (await server.call("write", **as_user("al"))).text == "ok"


async def test_oauth_tokens_are_fetched_once_and_renewed(puppet):
    web = puppet("http", client="Basic " + base64.b64encode(b"gate:open-sesame").decode())
    oauth = {"issuer": web.origin, "client_id": "gate", "client_secret": "open-sesame"}
    async with connected(web.entry, oauth=oauth) as server:
        await asyncio.gather(*(server.call("read") for _ in range(3)))
        await server.call("read", {"revoke": True})
        assert len(web.received("token")) == 1
        assert (await server.call("write")).text == "ok"
    assert (len(web.received("token")), len(web.received())) == (2, 5)
    async with connected(web.entry, oauth=oauth | {"client_secret": "wrong-secret"}) as server:
        assert "invalid_client" in server.status.last_error


async def test_resources_are_listed_and_read(puppet):
    async with connected(puppet(resources=NOTES).entry) as server:
        assert server.tools["resources/list"].read_only and server.tools["resources/read"].read_only
        listed = await server.call("resources/list")
        text, image, missing = [
            await server.call("resources/read", {"uri": f"note://{name}"}) for name in "abc"
        ]
    assert [entry["uri"] for entry in json.loads(listed.text)] == list(NOTES)
    assert (text.text, text.extra) == ("first", 0)
    assert extra(image)["content"][0]["resource"]["blob"] == "AAE="
    assert missing.outcome == Outcome.ERROR


async def test_a_cached_resource_serves_only_the_user_who_read_it(puppet):
    web = puppet("http", modern=True, ttl=60_000, resources=NOTES)

    async def read(**context):
        return (await server.call("resources/read", {"uri": "note://a"}, **context)).text

    async with connected(web.entry) as server:
        assert await read(user="al") == "first"
        web.set(resources={"note://a": {"text": "second"}}, ttl=0)
        assert await read(user="al") == "first"
        for other in ({"user": "bo"}, {"user": "al", "tenant": "bolt"}, as_user("al")):
            assert await read(**other) == "second"
        await server.call("write")
        assert await read(user="al") == "second"
        web.set(resources={"note://a": {"text": "third"}})
        assert await read(user="al") == "third"
