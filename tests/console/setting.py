"""The service that the console's tests share, and a signed-in visitor without a browser."""

import re
import sys
from pathlib import Path

import httpx2

from sandgate.demo import warehouse

DESK = {"command": sys.executable, "args": [str(Path(__file__).with_name("desk.py"))]}
# Keeps Chromium from calling home.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ROLES = {
    "owner": ["run", "approve", "audit"],
    "agent": ["run"],
    "supervisor": ["approve"],
    "auditor": ["audit"],
}


def token(name):
    return f"token-of-the-{name}"


KEYS = [
    *({"name": n, "token": token(n), "tenant": "acme", "roles": ROLES[n]} for n in ROLES),
    {"name": "stranger", "token": token("stranger"), "tenant": "other", "roles": ROLES["owner"]},
]
CONFIG = {
    "mcpServers": {
        "warehouse": {**warehouse.SERVER, "tenants": ["acme"]},
        "desk": {**DESK, "tenants": ["acme"]},
    },
    "policy": [{"tool": "warehouse.cancel_task", "action": "deny"}],
    "keys": KEYS,
}


class Visitor(httpx2.Client):
    def __init__(self, service, name):
        super().__init__(base_url=service.http, trust_env=False, timeout=60)
        assert self.post("/sign-in", data={"token": token(name)}).status_code == 303
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/runs/none").text)[1]

    def submit(self, path, headers=None, **fields):
        return self.post(path, data={"csrf": self.csrf, **fields}, headers=headers)

    def approve(self, run, **fields):
        ids = [approval.id for approval in run.approvals]
        return self.submit("/decide", id=ids, decision="approve", **fields)
