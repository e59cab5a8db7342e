import asyncio
import base64
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from sandgate.config.root import Config
from sandgate.gate import webhook
from sandgate.gate.webhook import open_webhooks
from tests.access.listener import listening

SECRET, OTHER_SECRET = (f"whsec_{base64.b64encode(byte * 32).decode()}" for byte in (b"a", b"b"))
APPROVAL = {"id": "a1", "tool": "shop.refund", "user": "zoë", "arguments": {"card": "4242"}}


class Receiver:
    def __init__(self):
        self.url, self.statuses, self.received = None, [], []

    def respond(self, path, headers, body):
        self.received.append((path, headers, body))
        return self.statuses.pop(0) if self.statuses else 204, None

    def config(self, **tenants_by_path):
        hooks = [
            {"url": f"{self.url}/{path}", "secret": SECRET, "tenants": tenants}
            for path, tenants in (tenants_by_path or {"all": None}).items()
        ]
        return Config(webhooks=hooks, listen={"public_url": "https://gate.example/"})


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_AFTER_SECONDS", (0, 0))
    monkeypatch.setattr(webhook, "FLUSH_SECONDS", 60)
    receiver = Receiver()
    with listening(receiver.respond) as receiver.url:
        yield receiver


async def test_the_standard_library_verifies_a_message_that_holds_no_arguments(receiver):
    expires = datetime(2030, 1, 1, tzinfo=UTC)
    async with open_webhooks(receiver.config()) as hooks:
        hooks.announce("acme", "r1", [APPROVAL | {"expires_at": expires}])
    [(_, headers, body)] = receiver.received
    event = Webhook(SECRET).verify(body, headers)
    assert event["type"] == "approval.requested"
    assert event["data"] == {
        "tenant": "acme",
        "run_id": "r1",
        "url": "https://gate.example/runs/r1",
        "count": 1,
        "approvals": [
            {"id": "a1", "tool": "shop.refund", "user": "zoë", "expires_at": expires.isoformat()}
        ],
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(OTHER_SECRET).verify(body, headers)


async def test_a_tenants_receiver_hears_only_of_that_tenant(receiver):
    async with open_webhooks(receiver.config(acme="acme", zenith="zenith", all=None)) as hooks:
        hooks.announce("acme", "r1", [APPROVAL])
    assert sorted(path for path, _, _ in receiver.received) == ["/acme", "/all"]


@pytest.mark.parametrize(("statuses", "attempts"), [([500], 2), ([302] * 9, 3), ([410], 1)])
async def test_retries_keep_the_id_and_are_bounded(receiver, statuses, attempts):
    receiver.statuses += statuses
    async with open_webhooks(receiver.config()) as hooks:
        hooks.announce("acme", "r1", [APPROVAL])
    assert len(receiver.received) == attempts
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1


async def test_the_queue_is_bounded(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "MOST_WAITING", 3)
    async with open_webhooks(receiver.config()) as hooks:
        for number in range(10):
            hooks.announce("acme", f"r{number}", [APPROVAL])
    assert len(receiver.received) == 3


async def test_shutdown_does_not_wait_for_a_retry(receiver, monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_AFTER_SECONDS", (3600,))
    monkeypatch.setattr(webhook, "FLUSH_SECONDS", 0.01)
    receiver.statuses.append(500)
    before = asyncio.all_tasks()
    async with open_webhooks(receiver.config()) as hooks:
        hooks.announce("acme", "r1", [APPROVAL])
    assert asyncio.all_tasks() == before
