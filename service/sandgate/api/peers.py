"""Forwards a request to the replica that holds its session, which checks the token again."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

import grpc
from google.protobuf.message import Message

from sandgate.config.root import Tls
from sandgate.message_size import MESSAGE_OPTIONS
from sandgate.runs.sessions import Elsewhere

# An address that a dead replica left may now be another's, which must not forward in turn.
_FORWARDED = "sandgate-forwarded"


class Peers:
    def __init__(self, tls: Tls | None) -> None:
        self._tls = tls
        self._channels: dict[str, grpc.aio.Channel] = {}

    async def call(
        self, there: Elsewhere, path: str, request: Message, headers: Mapping[str, str], reply: Any
    ) -> Message:
        method = self._channel(there).unary_unary(path, _serialize, reply.FromString)
        answer: Message = await method(request, metadata=_passed_on(there, headers))
        return answer

    async def stream(
        self, there: Elsewhere, path: str, request: Message, headers: Mapping[str, str], reply: Any
    ) -> AsyncGenerator[Message]:
        method = self._channel(there).unary_stream(path, _serialize, reply.FromString)
        async for answer in method(request, metadata=_passed_on(there, headers)):
            yield answer

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    def _channel(self, there: Elsewhere) -> grpc.aio.Channel:
        if there.address not in self._channels:
            self._channels[there.address] = self._connect(there.address)
        return self._channels[there.address]

    def _connect(self, address: str) -> grpc.aio.Channel:
        options: list[tuple[str, Any]] = [
            *MESSAGE_OPTIONS,
            ("grpc.enable_http_proxy", 0),
            ("grpc.keepalive_time_ms", 10_000),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        if (tls := self._tls) is None:
            return grpc.aio.insecure_channel(address, options)
        from cryptography import x509

        # Replicas share one certificate, which names the service and not a replica's address.
        chain = tls.cert.read_bytes()
        extensions = x509.load_pem_x509_certificate(chain).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        options.append(("grpc.ssl_target_name_override", str(names[0].value).replace("*", "any")))
        credentials = grpc.ssl_channel_credentials(chain, tls.key.read_bytes(), chain)
        return grpc.aio.secure_channel(address, credentials, options)


def _serialize(message: Message) -> bytes:
    return message.SerializeToString()


def _passed_on(there: Elsewhere, headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    if _FORWARDED in headers:
        raise there
    kept = (name for name in ("authorization", "traceparent", "tracestate") if name in headers)
    return ((_FORWARDED, "1"), *((name, headers[name]) for name in kept))
