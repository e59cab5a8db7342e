"""The two ways to wait: on an event loop, or by blocking. Nothing else differs between clients."""

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import AsyncGenerator, Collection, Coroutine
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypeVar

import grpc

from sandgate.client.endpoint import Endpoint
from sandgate.v1.sandgate_pb2_grpc import SandgateServiceStub

T = TypeVar("T")


class AsyncTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.closed = False

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        # Opened on first use, because it binds to the loop that is running.
        to = self.endpoint
        if to.credentials:
            return grpc.aio.secure_channel(to.address, to.credentials, to.options)
        return grpc.aio.insecure_channel(to.address, to.options)

    @cached_property
    def _stub(self) -> object:
        return SandgateServiceStub(self._channel)

    async def call(self, method: str, request: object) -> Any:
        return await getattr(self._stub, method)(request, metadata=self.endpoint.metadata)

    async def stream(self, method: str, request: object) -> AsyncGenerator[Any, None]:
        call = getattr(self._stub, method)(request, metadata=self.endpoint.metadata)
        try:
            while (reply := await call.read()) is not grpc.aio.EOF:
                yield reply
        finally:
            call.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, asyncio.get_running_loop())

    async def wait_for_one(self, work: Collection[Future[Any]], seconds: float | None) -> None:
        waiters = [asyncio.wrap_future(future) for future in work]
        await asyncio.wait(waiters, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)

    async def close(self) -> None:
        self.closed = True
        await self._channel.close()


class BlockingTransport:
    """Its coroutines block and never suspend, so they need no event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = to = endpoint
        self.closed = False
        self._channel = (
            grpc.secure_channel(to.address, to.credentials, to.options)
            if to.credentials
            else grpc.insecure_channel(to.address, to.options)
        )
        self._stub = SandgateServiceStub(self._channel)

    async def call(self, method: str, request: object) -> Any:
        return getattr(self._stub, method)(request, metadata=self.endpoint.metadata)

    async def stream(self, method: str, request: object) -> AsyncGenerator[Any, None]:
        call = getattr(self._stub, method)(request, metadata=self.endpoint.metadata)
        try:
            for reply in call:
                yield reply
        finally:
            call.cancel()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, _background_loop())

    async def wait_for_one(self, work: Collection[Future[Any]], seconds: float | None) -> None:
        concurrent.futures.wait(work, seconds, concurrent.futures.FIRST_COMPLETED)

    async def close(self) -> None:
        self.closed = True
        self._channel.close()


Transport = AsyncTransport | BlockingTransport

_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()


def _background_loop() -> asyncio.AbstractEventLoop:
    """One loop for the tools of all blocking clients, so that async tools can share connections."""
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="sandgate-tools", daemon=True).start()
        return _loop
