"""The endpoint on stdio and over streamable HTTP."""

import contextlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware, TransportSecuritySettings
from mcp.types import INVALID_REQUEST
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandgate.api.auth import Authenticator
from sandgate.api.mcp.call import Asker, Context
from sandgate.api.mcp.server import create_server
from sandgate.api.operations import Operations
from sandgate.config.limits import KIB, MIB
from sandgate.config.root import Config
from sandgate.errors import Unauthenticated, Unavailable
from sandgate.identity import Caller

USER_HEADER = "sandgate-user"


async def serve_stdio(operations: Operations, caller: Caller) -> None:
    """Serves one client until it closes standard input."""
    server = create_server(operations, lambda _: Asker(caller, "", None))
    # Not sys.stdin, whose lock the interpreter needs on its way out.
    stdin = _Interruptible(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: ASYNC230, SIM115
    async with stdio_server(stdin) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Interruptible(anyio.AsyncFile[str]):
    """The SDK's own reader holds up a cancellation, and so SIGTERM, until the next line."""

    async def readline(self) -> str:
        return await anyio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)


@contextlib.asynccontextmanager
async def mcp_endpoint(
    operations: Operations, authenticator: Authenticator, config: Config
) -> AsyncIterator[ASGIApp]:
    endpoint = _HttpEndpoint(operations, authenticator, config)
    async with endpoint.with_sessions.run(), endpoint.sessionless.run():
        yield endpoint


class _HttpEndpoint:
    def __init__(
        self, operations: Operations, authenticator: Authenticator, config: Config
    ) -> None:
        self._authenticator = authenticator
        self._public_url = config.listen.public_url
        # Before 2026-07-28 a client has a session, which lives on one replica. When there is no
        # room for it (503) or it is elsewhere (404), all but elicitation works without one.
        self._sessionless_after = {404, 503} if config.database_url else {503}

        server = create_server(operations, self._asker)
        security = _allowed_origins(config)
        largest = config.limits.arguments_mb * MIB + config.limits.script_kb * KIB
        self.with_sessions, self.sessionless = (
            StreamableHTTPSessionManager(
                server,
                stateless=stateless,
                security_settings=security,
                max_request_body_size=largest,
            )
            for stateless in (False, True)
        )
        self._serve_within_limit = RequestBodyLimitMiddleware(self._serve, largest)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Request(scope).headers.get("authorization", "").partition(" ")
        try:
            token = token.strip() if scheme.lower() == "bearer" else ""
            caller = await self._authenticator.authenticate(token)
        except Unauthenticated as error:
            await _refusal(401, error, {"www-authenticate": "Bearer"})(scope, receive, send)
        except Unavailable as error:
            await _refusal(503, error, {})(scope, receive, send)
        else:
            # The SDK lets only this user into the sessions that it opens.
            owner = AccessToken(token="", client_id=caller.tenant, subject=caller.name, scopes=[])
            scope = {**scope, "user": AuthenticatedUser(owner), "auth": caller}
            await self._serve_within_limit(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = await receive()  # whole, since the limit has gathered it
        may_retry = scope["method"] == "POST"
        turned_away = False

        async def send_unless_turned_away(message: Message) -> None:
            nonlocal turned_away
            if may_retry and message["type"] == "http.response.start":
                turned_away = message["status"] in self._sessionless_after
            if not turned_away:
                await send(message)

        await self.with_sessions.handle_request(
            scope, _starting_with(body, receive), send_unless_turned_away
        )
        if turned_away:
            await self.sessionless.handle_request(scope, _starting_with(body, receive), send)

    def _asker(self, context: Context) -> Asker:
        request = context.request
        assert request is not None
        # Starlette reads headers as Latin-1, but a name outside ASCII arrives in UTF-8.
        user = request.headers.get(USER_HEADER, "").encode("latin-1").decode(errors="replace")
        return Asker(request.auth, user, self._public_url or str(request.base_url).rstrip("/"))


def _starting_with(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def _allowed_origins(config: Config) -> TransportSecuritySettings:
    hosts = ("127.0.0.1", "localhost", "[::1]")
    origins = [f"{scheme}://{host}:*" for scheme in ("http", "https") for host in hosts]
    if config.listen.public_url:
        public = urlsplit(config.listen.public_url)
        origins.append(f"{public.scheme}://{public.netloc}")
    # Any Host will do: proxies rewrite it, and a page that rebinds a name has no token.
    return TransportSecuritySettings(validate_host=False, allowed_origins=origins)


def _refusal(status: int, error: Exception, headers: dict[str, str]) -> JSONResponse:
    problem = {"code": INVALID_REQUEST, "message": str(error)}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": problem}, status, headers)
