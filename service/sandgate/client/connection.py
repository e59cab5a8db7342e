"""Sends requests, repeats them while the service is away, and turns statuses into errors."""

import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import grpc

from sandgate.client.transport import Transport
from sandgate.errors import InvalidRequest, SandgateError, Unavailable
from sandgate.message_size import MESSAGE_MIB

_ERRORS = {error.status: error for error in SandgateError.__subclasses__()} | {
    "UNKNOWN": SandgateError,
    # What a server that is stopping answers to a request that it has not yet taken up.
    "CANCELLED": Unavailable,
}
# How gRPC itself says that it found nobody to send the request to.
_NO_CONNECTION = ("failed to connect", "connections to all backends", "errors resolving", "DNS ")
_FIRST_CONTACT_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 1.0
_ENDLESS = ("WaitRun", "WatchApprovals")


class Connection:
    def __init__(self, transport: Transport, retry_seconds: float) -> None:
        self.transport = transport
        self.retry_seconds = retry_seconds
        self.reached = False

    async def call(self, method: str, request: object, *, repeatable: bool = True) -> Any:
        retries = Retries(self, method)
        while True:
            try:
                reply = await self.transport.call(method, request)
            except grpc.RpcError as failure:
                error = self._error(failure)
            else:
                self.reached = True
                return reply
            if not repeatable:
                raise error
            await retries.pause_or_raise(error)

    async def stream(self, method: str, request: object) -> AsyncGenerator[Any, None]:
        """One attempt. How to go on after a break depends on what the stream carries."""
        try:
            async with aclosing(self.transport.stream(method, request)) as replies:
                async for reply in replies:
                    self.reached = True
                    yield reply
        except grpc.RpcError as failure:
            raise self._error(failure) from None

    async def pages(self, method: str, request: Any, part: Any = None) -> AsyncGenerator[Any, None]:
        """`part` is the message within the request that takes the page token, if it is nested."""
        while True:
            page = await self.call(method, request)
            yield page
            if not page.next_page_token:
                return
            (part or request).page_token = page.next_page_token

    def _error(self, failure: grpc.RpcError) -> SandgateError:
        status, details = failure.code().name, failure.details() or ""
        if self.transport.closed:
            return SandgateError("the client was closed")
        if status == "UNAVAILABLE" and details.startswith(_NO_CONNECTION):
            return Unavailable(
                f"cannot reach Sandgate at {self.transport.endpoint.address}. Check that "
                f"`sandgate serve` runs there, and that both or neither use TLS ({details})"
            )
        self.reached = True
        if status == "RESOURCE_EXHAUSTED" and "larger than max" in details:
            return InvalidRequest(f"a message may hold at most {MESSAGE_MIB} MiB ({details})")
        if status in _ERRORS:
            return _ERRORS[status](details)
        return SandgateError(f"{status}: {details}")


class Retries:
    """The patience left for one request."""

    def __init__(self, connection: Connection, method: str) -> None:
        self._connection = connection
        self._endless = method in _ENDLESS
        self._spent = 0.0
        self._attempt_began = time.monotonic()

    async def pause_or_raise(self, error: SandgateError) -> None:
        budget = self._connection.retry_seconds
        if not self._connection.reached:  # more likely a wrong address than an upgrade
            budget = min(budget, _FIRST_CONTACT_SECONDS)
        lasted = time.monotonic() - self._attempt_began
        if self._endless and lasted > budget:
            self._spent = 0.0
        elif self._spent:
            # A long attempt was at work for most of its time, so only a part counts as outage.
            self._spent += min(lasted, budget / 5)
        if not isinstance(error, Unavailable) or self._spent >= budget:
            raise error from None
        pause = min(0.05 + self._spent / 2, _LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
        await self._connection.transport.sleep(pause)
        self._spent += pause
        self._attempt_began = time.monotonic()
