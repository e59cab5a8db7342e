"""The gRPC server: every RPC of the proto file, passed on to the operation of the same name."""

import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sandgate import metrics, tracing
from sandgate.api.auth import Authenticator
from sandgate.api.operations import Operations
from sandgate.api.peers import Peers
from sandgate.config.root import Tls
from sandgate.errors import InvalidRequest, SandgateError, SetupError
from sandgate.identity import Caller
from sandgate.message_size import MESSAGE_OPTIONS
from sandgate.runs.sessions import Elsewhere
from sandgate.v1 import sandgate_pb2 as pb

log = structlog.get_logger()

_SERVICE = pb.DESCRIPTOR.services_by_name["SandgateService"]
_OPTIONS = [
    *MESSAGE_OPTIONS,
    ("grpc.so_reuseport", 0),
    # In a burst, gRPC would drop requests as CANCELLED before they could be told why.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    # Clients reconnect now and then, and so spread over new replicas. Calls under way finish.
    ("grpc.max_connection_age_ms", 60_000),
]

Context = grpc.aio.ServicerContext[Message, Message]


class _Method:
    def __init__(
        self, method: MethodDescriptor, operations: Operations, auth: Authenticator, peers: Peers
    ) -> None:
        self._name = method.name
        self._path = f"/{_SERVICE.full_name}/{method.name}"
        self._operation = getattr(operations, re.sub(r"\B(?=[A-Z])", "_", method.name).lower())
        self._auth = auth
        self._peers = peers
        self._reply = getattr(pb, method.output_type.name)
        self._succeeded = metrics.REQUESTS.labels(method.name, "OK")
        codecs = getattr(pb, method.input_type.name).FromString, self._reply.SerializeToString
        # Read as a stream, a request is not taken in before its token has been checked.
        self.handler: grpc.RpcMethodHandler[Any, Any] = (
            grpc.stream_stream_rpc_method_handler(self._stream, *codecs)
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler(self._unary, *codecs)
        )

    async def _unary(self, _: object, context: Context) -> Message | None:
        headers: dict[str, Any] = dict(context.invocation_metadata() or ())
        try:
            with tracing.span(self._name, headers):
                caller, request = await self._caller(headers), await _read(context)
                try:
                    reply: Message = await self._operation(caller, request)
                except Elsewhere as there:
                    reply = await self._peers.call(there, self._path, request, headers, self._reply)
        except Exception as error:
            self._refuse(context, error)
            return None
        self._succeeded.inc()
        return reply

    async def _stream(self, _: object, context: Context) -> None:
        headers: dict[str, Any] = dict(context.invocation_metadata() or ())
        try:
            with tracing.span(self._name, headers):
                caller, request = await self._caller(headers), await _read(context)
                try:
                    await _write(context, self._operation(caller, request))
                except Elsewhere as there:
                    replies = self._peers.stream(there, self._path, request, headers, self._reply)
                    await _write(context, replies)
        except Exception as error:
            self._refuse(context, error)
        else:
            self._succeeded.inc()

    async def _caller(self, headers: Mapping[str, str]) -> Caller:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return await self._auth.authenticate(token.strip() if scheme.lower() == "bearer" else "")

    def _refuse(self, context: Context, error: Exception) -> None:
        """`context.abort` would tie the request into a cycle, and so keep it in memory."""
        if isinstance(error, SandgateError):
            code, details = grpc.StatusCode[error.status], str(error)
        elif isinstance(error, grpc.aio.AioRpcError):
            code, details = error.code(), error.details() or ""
        elif isinstance(error, grpc.aio.InternalError):  # a write to a client that has gone
            code, details = grpc.StatusCode.CANCELLED, "the client went away"
        else:
            log.error("request failed", method=self._name, exc_info=error)
            code, details = grpc.StatusCode.INTERNAL, "the service failed; its log has the cause"
        metrics.REQUESTS.labels(self._name, code.name).inc()
        context.set_code(code)
        context.set_details(details[:2000])  # it travels in a header, whose size is capped


async def _read(context: Context) -> Message:
    with suppress(DecodeError):
        if isinstance(request := await context.read(), Message):
            return request
    raise InvalidRequest("the request holds no readable message")


async def _write(context: Context, replies: AsyncGenerator[Message]) -> None:
    async with aclosing(replies):
        async for reply in replies:
            await context.write(reply)


class GrpcServer:
    def __init__(self, address: str, tls: Tls | None) -> None:
        """Binds at once, so that a port in use is found before anything else starts."""
        self._server = grpc.aio.server(options=_OPTIONS)
        self._health = health.aio.HealthServicer()
        self._peers = Peers(tls)
        try:
            if tls is None:
                port = self._server.add_insecure_port(address)
            else:
                authority = tls.client_ca.read_bytes() if tls.client_ca else None
                pair = tls.key.read_bytes(), tls.cert.read_bytes()
                credentials = grpc.ssl_server_credentials([pair], authority, bool(authority))
                port = self._server.add_secure_port(address, credentials)
        except RuntimeError:
            raise SetupError(
                f"cannot listen on {address}: is it in use? Change `listen.grpc`"
            ) from None
        unix = address.startswith("unix:")
        self.address = address if unix else f"{address.rpartition(':')[0]}:{port}"

    async def start(self, operations: Operations, auth: Authenticator) -> None:
        handlers = {
            method.name: _Method(method, operations, auth, self._peers).handler
            for method in _SERVICE.methods
        }
        service = grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)
        self._server.add_generic_rpc_handlers([service])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        await self._health.set(_SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
        names = _SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, self._server)
        await self._server.start()

    async def stop(self, grace_seconds: float) -> None:
        """Sends clients elsewhere at once, and gives calls under way that long."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace_seconds)
        await self._peers.close()
