"""The HTTP port: probes, metrics, the MCP endpoint and the console."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from sandgate.api.auth import Authenticator
from sandgate.api.console import create_console
from sandgate.api.mcp import mcp_endpoint
from sandgate.api.operations import Operations
from sandgate.config.root import Config, Tls
from sandgate.errors import SetupError


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The service handles signals itself, and keeps this port open while it drains."""
        yield


def listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        if address.startswith("unix:"):
            return socket.create_server(address.removeprefix("unix:"), family=socket.AF_UNIX)
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError as error:
        cause = error.strerror
        raise SetupError(f"cannot listen on {address}: {cause}. Change `listen.http`") from None


@asynccontextmanager
async def serve_http(
    listener: socket.socket,
    config: Config,
    operations: Operations,
    auth: Authenticator,
    why_unready: Callable[[], str | None],
) -> AsyncIterator[None]:
    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(request: Request) -> Response:
        reason = why_unready()
        return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    probes = [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]
    async with mcp_endpoint(operations, auth, config) as mcp:
        console = create_console(operations, auth, config)
        settings = uvicorn.Config(
            Starlette(routes=[*probes, Route("/mcp", mcp), Mount("/", console)]),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
            **_encryption(config.tls, probes),
        )
        server = _Server(settings)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving


def _encryption(tls: Tls | None, probes: list[Route]) -> dict[str, Any]:
    if tls is None:
        return {}
    options: dict[str, Any] = {"ssl_certfile": tls.cert, "ssl_keyfile": tls.key}
    if tls.client_ca is None:
        return options
    refusal = PlainTextResponse("a client certificate is required\n", 403)
    probes_only = Starlette(routes=[*probes, Mount("/", refusal)])

    class Mutual(H11Protocol):
        """A kubelet has no certificate, so a connection without one still reaches the probes."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            if not transport.get_extra_info("peercert"):
                self.app = probes_only

    mutual = {"ssl_ca_certs": tls.client_ca, "ssl_cert_reqs": ssl.CERT_OPTIONAL, "http": Mutual}
    return options | mutual
