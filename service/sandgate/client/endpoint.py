"""Where a client connects, and how it proves who it is."""

import ipaddress
import os
from pathlib import Path
from typing import NamedTuple, Self

import grpc

from sandgate.errors import SetupError, Unauthenticated
from sandgate.message_size import MESSAGE_OPTIONS

DEFAULT_ADDRESS = "127.0.0.1:7420"

_OPTIONS: dict[str, int | str] = {
    **dict(MESSAGE_OPTIONS),
    # A wait may be silent for hours. The service accepts a ping every 10 s.
    "grpc.keepalive_time_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # Spread over the replicas behind a name, and find a restarted one quickly.
    "grpc.lb_policy_name": "round_robin",
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}


class Tls(NamedTuple):
    """PEM files: the authority to trust (else the public ones), and a mutual TLS identity."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None

    @classmethod
    def from_environment(cls) -> Self | None:
        tls = cls(*(os.environ.get(f"SANDGATE_TLS_{part.upper()}") for part in cls._fields))
        wanted = os.environ.get("SANDGATE_TLS", "").lower() not in ("", "0", "false")
        return tls if wanted or any(tls) else None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise SetupError("mutual TLS needs both a certificate and its key")
        try:
            ca, cert, key = (
                Path(file).expanduser().read_bytes() if file else None for file in self
            )
        except OSError as error:
            raise SetupError(f"cannot read {error.filename}: {error.strerror}") from None
        return grpc.ssl_channel_credentials(ca, key, cert)


class Endpoint:
    def __init__(self, address: str | None, token: str | None, tls: Tls | bool | None) -> None:
        self.address = (address or os.environ.get("SANDGATE_SERVER") or DEFAULT_ADDRESS).strip()
        if self.address.startswith(("http://", "https://")):
            raise SetupError(
                f"{self.address} is a URL: give the gRPC address as HOST:PORT, "
                f"such as {DEFAULT_ADDRESS}"
            )
        local = is_this_machine(self.address)
        self.metadata = (("authorization", f"Bearer {_token(token, local)}"),)
        # A proxy from the environment is another machine, and must not see this machine's token.
        self.options = [*_OPTIONS.items(), ("grpc.enable_http_proxy", int(not local))]
        if tls is None:
            tls = Tls.from_environment()
        elif tls is True:
            tls = Tls()
        self.credentials = tls.credentials() if tls else None


def is_this_machine(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    if address.startswith("unix:") or host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _token(given: str | None, local: bool) -> str:
    if given is None and local:
        from sandgate.local_token import find_token

        given = find_token()
    elif given is None:
        given = os.environ.get("SANDGATE_TOKEN")
    token = (given or "").strip()
    if not token:
        first_start = ", or start `sandgate serve` here, which writes one" if local else ""
        raise Unauthenticated(f"no token: set SANDGATE_TOKEN or pass one{first_start}")
    if not (token.isascii() and token.isprintable()):
        raise Unauthenticated("the token holds a character that is not printable ASCII")
    return token
