"""Announces pending approvals, signed as Standard Webhooks (standardwebhooks.com) specifies."""

import asyncio
import base64
import contextlib
import hmac
import json
import random
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import structlog

from sandgate.config.access import Webhook
from sandgate.config.root import Config

if TYPE_CHECKING:
    import httpx2

log = structlog.get_logger()

RETRY_AFTER_SECONDS: Sequence[float] = (1, 5, 30, 120, 600, 1800)
ATTEMPT_SECONDS = 15
FLUSH_SECONDS = 2
# For each receiver, so that one that is down holds up no other.
MOST_WAITING = 1000
MOST_AT_ONCE = 4
# A receiver is often a chat room, so it learns what waits but never with which arguments.
ANNOUNCED = ("id", "tool", "rule", "caller", "user", "expires_at")
MOST_LISTED = 100


class _Receiver:
    def __init__(self, index: int, config: Webhook, http: httpx2.AsyncClient) -> None:
        self.tenants = config.tenants
        self.deliveries: set[asyncio.Task[None]] = set()
        self._config = config
        self._http = http
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)
        self._log = log.bind(webhook=index)  # its URL may hold a secret

    def send(self, run_id: str, body: bytes) -> None:
        if len(self.deliveries) >= MOST_WAITING:
            self._log.warning("webhook dropped: too many are waiting", run_id=run_id)
            return
        delivery = asyncio.create_task(self._deliver(run_id, body))
        self.deliveries.add(delivery)
        delivery.add_done_callback(self.deliveries.discard)

    async def _deliver(self, run_id: str, body: bytes) -> None:
        message_id = f"msg_{uuid.uuid4().hex}"
        for pause in (0, *RETRY_AFTER_SECONDS):
            await asyncio.sleep(pause * random.uniform(0.8, 1.2))
            try:
                async with self._slots, asyncio.timeout(ATTEMPT_SECONDS):
                    status = await self._post(message_id, body)
            except Exception as error:
                self._log.warning("webhook failed", run_id=run_id, error=type(error).__name__)
                continue
            if 200 <= status < 300:
                return
            self._log.warning("webhook refused", run_id=run_id, status=status)
            if status == 410:  # the receiver wants no more
                break
        self._log.error("webhook given up", run_id=run_id)

    async def _post(self, message_id: str, body: bytes) -> int:
        now = int(time.time())
        signed = f"{message_id}.{now}.".encode() + body
        signature = base64.b64encode(hmac.digest(self._config.signing_key, signed, "sha256"))
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
            "webhook-signature": f"v1,{signature.decode()}",
        }
        # Streamed, so that the reply's body is never read.
        async with self._http.stream(
            "POST", self._config.url, content=body, headers=headers
        ) as reply:
            return reply.status_code


class Webhooks:
    def __init__(self, receivers: Sequence[_Receiver], public_url: str | None) -> None:
        self._receivers = receivers
        self._public_url = public_url

    def announce(self, tenant: str, run_id: str, approvals: Sequence[Mapping[str, Any]]) -> None:
        """Returns at once. Of each approval, only the `ANNOUNCED` keys are sent."""
        receivers = [r for r in self._receivers if r.tenants is None or tenant in r.tenants]
        if not receivers or not approvals:
            return
        event = {
            "type": "approval.requested",
            "timestamp": datetime.now(UTC).isoformat(),
            "data": {
                "tenant": tenant,
                "run_id": run_id,
                "url": self._public_url and f"{self._public_url}/runs/{run_id}",
                "count": len(approvals),
                "approvals": [
                    {key: approval[key] for key in ANNOUNCED if key in approval}
                    for approval in approvals[:MOST_LISTED]
                ],
            },
        }
        body = json.dumps(event, default=datetime.isoformat).encode()
        for receiver in receivers:
            receiver.send(run_id, body)


@contextlib.asynccontextmanager
async def open_webhooks(config: Config) -> AsyncIterator[Webhooks]:
    if not config.webhooks:
        yield Webhooks((), None)
        return

    import httpx2

    async with httpx2.AsyncClient(timeout=None) as http:
        receivers = [_Receiver(index, each, http) for index, each in enumerate(config.webhooks)]
        try:
            yield Webhooks(receivers, config.listen.public_url)
        finally:
            if deliveries := [task for receiver in receivers for task in receiver.deliveries]:
                _, late = await asyncio.wait(deliveries, timeout=FLUSH_SECONDS)
                for delivery in late:
                    delivery.cancel()
                await asyncio.gather(*late, return_exceptions=True)
