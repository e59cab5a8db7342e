"""The official MCP client, with a scripted person behind it."""

import contextlib
import json
import re
import sys
import uuid
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

YES = ElicitResult(action="accept", content={"approve": True})
KEYS = {
    "owner": ("acme", ["run", "approve", "audit"]),
    "agent": ("acme", ["run"]),
    "auditor": ("acme", ["audit"]),
    "stranger": ("zenith", ["run", "approve"]),
}


class Shop:
    def __init__(self, folder):
        self.ledger = folder / "refunds"
        self.ledger.touch()
        server = {
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("shop.py")), str(self.ledger)],
            "direct": ["price", "refund"],
            "tenants": ["acme", "default"],
        }
        self.config = {
            "mcpServers": {"shop": server},
            "policy": [
                {"tool": "shop.close_shop", "action": "deny"},
                {"tool": "shop.refund", "action": "allow", "user": "zoë"},
            ],
            "keys": [
                {"name": name, "token": token_of(name), "tenant": tenant, "roles": roles}
                for name, (tenant, roles) in KEYS.items()
            ],
            "sandbox": {"backend": "local"},
            "search": {"semantic": False},
        }

    def refunds(self, order):
        return self.ledger.read_text().splitlines().count(json.dumps(order))


class Person:
    """Gives the answers in turn, and then the last one for ever."""

    def __init__(self, *answers):
        self.answers, self.shown = list(answers), []

    async def __call__(self, _context, params):
        self.shown.append(params.message)
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]


def token_of(name):
    return f"token-of-{name}"


def new_order():
    return uuid.uuid4().hex


def text_of(reply):
    return reply.content[0].text


def waiting_run(reply):
    """The arguments with which the reply says to collect the result."""
    assert not reply.is_error, text_of(reply)
    return json.loads(re.search(r'\{"run_id": "[^"]+"\}', text_of(reply))[0])


@contextlib.asynccontextmanager
async def connect(url, mode="auto", key="owner", person=None, headers=(), **options):
    headers = {"authorization": f"Bearer {token_of(key)}", **dict(headers)}
    async with httpx2.AsyncClient(headers=headers, timeout=60, verify=False, **options) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=person) as client:
            yield client
