"""The SDK's two HTTP transports, over a client that keeps what the SDK would throw away.

Left alone, the SDK reports a 401, a 429 and a refused connection as one nameless error.
"""

import asyncio
import contextlib
import email.utils
import functools
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

import httpx2
import msgspec
from mcp.client.oauth import ClientCredentialsAuth, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from sandgate.config.servers import ServerConfig
from sandgate.tools.mcp import wire
from sandgate.tools.mcp.faults import TOO_DEEP, TOO_LARGE, Fate, Fault

CONNECT_SECONDS = 10
GOODBYE_SECONDS = 1
DRAIN_SECONDS = 0.1
# Below the 5 s after which uvicorn and Node hang up: a write must not cross with that.
KEEP_ALIVE_SECONDS = 3
NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# MCP prescribes 404 for a forgotten session, but many servers answer 400 with such words.
NO_SESSION = re.compile(r"session|not initialized", re.I)
JSON_RPC_ERROR = re.compile(r'(?=.*"jsonrpc")(?=.*"error")(?=.*"code")', re.S)

# Where a request's result goes past the SDK, which gets an empty one. See `wire` for why.
inbox: ContextVar[list[dict[str, Any]] | None] = ContextVar("inbox", default=None)

_tls_context = functools.cache(httpx2.create_ssl_context)


class Carrier(OAuthError):
    """Takes a fault to the caller: this is the one public error that the transports pass on."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


def open_http(
    config: ServerConfig, kind: str, personal: Mapping[str, str], max_bytes: int
) -> contextlib.AbstractAsyncContextManager[Any]:
    assert config.url
    url, auth = httpx2.URL(config.url), None
    headers = httpx2.Headers(config.headers)
    headers.update(personal)
    if "authorization" in httpx2.Headers(personal):
        url = url.copy_with(userinfo=b"")  # It would replace the user's header.
    elif oauth := config.oauth:
        auth = ClientCredentialsAuth(
            str(url),
            issuer=oauth.issuer,
            client_id=oauth.client_id,
            client_secret=oauth.client_secret.get_secret_value(),
            scopes=oauth.scopes,
        )
    client = _Client(headers, auth, kind, max_bytes)
    if kind == "sse":
        return sse_client(
            str(url),
            httpx_client_factory=lambda *_, **__: client,
            max_sse_event_size=max_bytes,
        )
    return _streamable(str(url), client, max_bytes)


@contextlib.asynccontextmanager
async def _streamable(url: str, client: httpx2.AsyncClient, max_bytes: int) -> AsyncIterator[Any]:
    transport = streamable_http_client(
        url, http_client=client, max_sse_event_size=max_bytes, keep_open_on_network_error=True
    )
    async with client, transport as streams:
        yield streams


class _Client(httpx2.AsyncClient):
    def __init__(
        self, headers: httpx2.Headers, auth: httpx2.Auth | None, kind: str, max_bytes: int
    ) -> None:
        super().__init__(
            headers=headers,
            auth=auth,
            verify=_tls_context(),
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(
                max_connections=None,
                max_keepalive_connections=64,
                keepalive_expiry=KEEP_ALIVE_SECONDS,
            ),
        )
        self._kind = kind
        self._max_bytes = max_bytes

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "DELETE":
            async with asyncio.timeout(GOODBYE_SECONDS):
                return await super().send(request, **options)
        if request.method == "GET" and self._kind == "http":
            return await super().send(request, **options)  # Optional, and the SDK's to retry.
        try:
            response = await super().send(request, **options)
            if self._kind == "http" and not response.is_redirect:
                headers = response.headers.copy()
                headers.pop("content-encoding", None)  # The body is passed on decoded.
                body = _Body(response, self._max_bytes)
                response = httpx2.Response(
                    response.status_code, headers=headers, stream=body, request=request
                )
            if response.is_error:
                await response.aread()
        except httpx2.RequestError as error:
            raise Carrier(_network_fault(error, request.url)) from None
        if response.is_error and (fault := self._status_fault(response)):
            raise Carrier(fault)
        return response

    def _status_fault(self, response: httpx2.Response) -> Fault | None:
        status, body = response.status_code, response.content[:4096].decode(errors="replace")
        name = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        request = response.request
        in_session = "mcp-session-id" in request.headers or (
            self._kind == "sse" and request.method == "POST"
        )
        if in_session and (status == 404 or (status == 400 and NO_SESSION.search(body))):
            return Fault(f"the session has ended ({name})", Fate.UNSENT, passing=True, broken=True)
        passing = status in (408, 429, 500, 502, 503, 504)
        is_mcp = self._kind == "http" and JSON_RPC_ERROR.match(body)
        if is_mcp and status not in (401, 403, 429, 502, 503, 504):
            return None  # The SDK reads the error in the body.
        if retry_after := _retry_after(response.headers.get("retry-after", "")):
            name += f" (retry after {retry_after:.0f} s)"
        if body.strip() and "html" not in response.headers.get("content-type", ""):
            name += f": {' '.join(body.split())}"
        # A proxy answers 5xx also when the server behind it failed halfway through the work.
        fate = Fate.LOST if status >= 500 else Fate.REFUSED
        return Fault(name, fate, passing=passing, retry_after=retry_after, code=status)


class _Body(httpx2.AsyncByteStream):
    """The reply to a POST, bounded, with the result taken out and put in the inbox."""

    def __init__(self, response: httpx2.Response, max_bytes: int) -> None:
        self._response = response
        self._chunks = response.aiter_bytes()
        self._max_bytes = max_bytes
        self._is_events = "text/event-stream" in response.headers.get("content-type", "")
        self._inbox = inbox.get()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._is_events:
            async for line in wire.lines(self._chunks, self._max_bytes, self._event_line):
                yield line
            return
        body = wire.Message(self._max_bytes)
        async for chunk in self._chunks:
            body.feed(chunk)
            if not body.whole:
                await self._response.aclose()
                raise Carrier(Fault(TOO_LARGE, Fate.LOST))
        if body.is_too_deep():
            raise Carrier(Fault(TOO_DEEP, Fate.LOST))
        yield self._take_result(body) or bytes(body)

    def _event_line(self, line: wire.Message) -> bytes:
        if not line.whole:
            raise httpx2.SSEError(TOO_LARGE)
        if line.is_too_deep():
            raise httpx2.SSEError(TOO_DEEP)
        if line.rest.startswith(b"data:") and (rest := self._take_result(line, start=5)):
            return b"data: %b\n" % rest
        return bytes(line) + b"\n"

    def _take_result(self, message: wire.Message, start: int = 0) -> bytes | None:
        if self._inbox is None or self._inbox or not (answer := message.answer(start)):
            return None
        self._inbox.append(answer[1])
        return msgspec.json.encode({"jsonrpc": "2.0", "id": answer[0], "result": {}})

    async def aclose(self) -> None:
        """The SDK hangs up as soon as it has the answer, which would cost a connection a call."""
        try:
            if self._is_events:
                with contextlib.suppress(TimeoutError, httpx2.RequestError):
                    async with asyncio.timeout(DRAIN_SECONDS):
                        async for _ in self._chunks:
                            pass
        finally:
            await self._response.aclose()


def _network_fault(error: httpx2.RequestError, url: httpx2.URL) -> Fault:
    cause = str(error) or type(error).__name__
    if isinstance(error, NEVER_CONNECTED):
        message = f"cannot connect to {url.netloc.decode()}: {cause}"
        return Fault(message, Fate.UNSENT, passing=True, broken=True)
    return Fault(f"the connection broke: {cause}", Fate.LOST, passing=True)


def _retry_after(header: str) -> float:
    """Seconds to wait, from either form of the header."""
    if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
        return float(header)
    date = email.utils.parsedate_tz(header)
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0
