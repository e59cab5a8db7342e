"""The cookie, and requests that another site could cause."""

import base64
import time

import httpx2
import pytest
from starlette.requests import Request

from sandgate.api.auth import Authenticator
from sandgate.api.console.sign_in import SESSION_SECONDS, SignIn
from sandgate.config.root import Config
from sandgate.errors import Unauthenticated
from tests.console.setting import KEYS, Visitor, token
from tests.harness import running


@pytest.fixture
def browser(service):
    with httpx2.Client(base_url=service.http, trust_env=False) as browser:
        yield browser


def sign_in(browser, path="/sign-in", **headers):
    return browser.post(path, data={"token": f" {token('owner')}\n"}, headers=headers)


def test_the_cookie_is_sealed_and_guarded(browser):
    value, *attributes = sign_in(browser).headers["set-cookie"].split("; ")
    assert set(attributes) == {"HttpOnly", "SameSite=lax", "Path=/", f"Max-Age={SESSION_SECONDS}"}
    name, _, sealed = value.partition("=")
    assert token("owner").encode() not in base64.urlsafe_b64decode(sealed.strip('"'))
    assert browser.get("/runs").status_code == 200
    for forged in token("owner"), sealed[:40] + sealed[41:], "é":
        cookie = f"{name}={forged}".encode()
        assert browser.get("/runs", headers={"cookie": cookie}).status_code == 303


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(browser):
    response = sign_in(browser, origin="https://console.example", host="console.example")
    assert "Secure" in response.headers["set-cookie"].split("; ")


async def test_the_service_itself_ends_a_session_that_is_too_old(monkeypatch):
    sessions = SignIn(Authenticator(Config(keys=KEYS)), b"secret", None)
    sealed = sessions._seal.encrypt(token("owner").encode())
    cookie = sessions._cookie.encode() + b"=" + sealed
    request = Request({"type": "http", "headers": [(b"cookie", cookie)]})
    assert (await sessions.session(request)).caller.name == "owner"
    later = time.time() + SESSION_SECONDS + 2
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(Unauthenticated):
        await sessions.session(request)


@pytest.mark.parametrize(
    ("given", "status", "message"),
    [("wrong", 401, "not one of"), ("x" * 5000, 401, "up to 2,900"), ("x" * 99_000, 413, "")],
    ids=["wrong", "long", "huge"],
)
def test_a_bad_token_is_refused(browser, given, status, message):
    response = browser.post("/sign-in", data={"token": given})
    assert (response.status_code, "set-cookie" in response.headers) == (status, False)
    assert message in response.text


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("runs/abc?state=7", "./runs/abc?state=7"),
        ("//elsewhere.example", "./"),
        ("https://elsewhere.example", "./"),
        ("runs\r\nx: y", "./"),
    ],
)
def test_signing_in_leads_only_to_the_console(browser, wanted, reached):
    address = httpx2.URL("/sign-in", params={"next": wanted})
    assert sign_in(browser, address).headers["location"] == reached


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://elsewhere.example"},
        {"origin": "null"},
    ],
)
def test_another_site_can_neither_sign_in_nor_decide(service, browser, visit, client, headers):
    run, owner = client.execute("await save(note=1)"), visit("owner")
    assert sign_in(browser, **headers).status_code == 403
    assert owner.approve(run, headers=headers).status_code == 403
    assert len(client.approvals()) == 1
    assert owner.approve(run, headers={"origin": service.http}).status_code == 200


def test_a_form_needs_its_own_session_s_token(visit, client):
    run, owner = client.execute("await save(note=1)"), visit("owner")
    for csrf in "", "é", visit("owner").csrf:
        assert owner.approve(run, csrf=csrf).status_code == 403
    assert len(client.approvals()) == 1
    assert owner.approve(run).status_code == 200


def test_signing_out(visit):
    owner = visit("owner")
    owner.submit("/sign-out")
    assert owner.get("/runs").headers["location"] == "./sign-in?next=runs"


@pytest.mark.parametrize("path", ["/sign-in", "/", "/nowhere", "/static/console.js"])
def test_every_response_has_a_strict_policy(browser, path):
    policy = browser.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.thorough
def test_a_session_survives_a_restart_but_not_the_loss_of_its_key(tmp_path):
    with running(tmp_path, {"keys": KEYS}) as service:
        owner, auditor = Visitor(service, "owner"), Visitor(service, "auditor")
        service.kill()
        service.config["keys"] = [key for key in KEYS if key["name"] != "auditor"]
        service.start()
        assert owner.submit("/").status_code == 200
        assert auditor.get("/runs").status_code == 303
        assert auditor.submit("/").status_code == 401


@pytest.mark.thorough
@pytest.mark.postgres
def test_a_session_works_on_another_replica(tmp_path, postgres, service):
    config = {"keys": KEYS, "database_url": postgres.new_database()}
    with running(tmp_path / "a", config) as first, running(tmp_path / "b", config) as second:
        owner = Visitor(first, "owner")
        assert owner.submit(f"{second.http}/").status_code == 200
        assert owner.submit(f"{service.http}/").status_code == 401  # same keys, another journal
