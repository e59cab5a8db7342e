"""Keys, policy, masking and webhooks together, in a running service."""

import sys
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from sandgate import Client
from sandgate.errors import Unauthenticated
from tests.access.listener import listening
from tests.harness import eventually, running

pytestmark = pytest.mark.thorough

SECRET = "whsec_" + "QUJD" * 8
SCRIPT = """
await refund(order="small-1")
try:
    await refund(order="small-2")
except ToolDenied as error:
    print(error)
print("licence-" + "code")
await refund(order="large", note="in confidence")
"""


def test_a_first_start_with_rules_masking_and_a_webhook(tmp_path, monkeypatch):
    received = []

    def receive(_path, headers, body):
        received.append(Webhook(SECRET).verify(body, headers))
        return 200, None

    shop = [str(Path(__file__).parents[1] / "endpoint/shop.py"), str(tmp_path / "refunds")]
    when = "args.order.startsWith('small')"
    config = {
        "keys": [],
        "mcpServers": {"shop": {"command": sys.executable, "args": shop}},
        "policy": [{"tool": "shop.refund", "action": "allow", "when": when, "max_calls": 1}],
        "masking": {"fields": ["note"], "values": ["licence-code"]},
        "listen": {"public_url": "https://gate.example"},
        "search": {"semantic": False},
    }
    with (
        listening(receive) as url,
        running(tmp_path, config | {"webhooks": [{"url": url, "secret": SECRET}]}) as service,
    ):
        with pytest.raises(Unauthenticated):
            service.client("a-guess").execute("1")
        monkeypatch.setenv("SANDGATE_CONFIG", str(service.config_path))
        with Client(service.grpc) as client:
            run = client.execute(SCRIPT)
        [approval] = run.approvals
        [event] = eventually(lambda: received)

    assert (tmp_path / "refunds").read_text() == '"small-1"\n'
    assert "at most 1 a run" in run.stdout
    assert run.stdout.endswith("[masked]\n")
    assert approval.arguments == {"order": "large", "note": "[masked]"}
    assert event["data"]["url"] == f"https://gate.example/runs/{run.id}"
    assert event["data"]["approvals"][0]["id"] == approval.id
    assert "in confidence" not in f"{event} {service.log()}"
