"""The first process of a runner pod: waits for the service to connect, then runs the relay.

A pod's spec is no secret, so it holds only the service's certificate. The pod accepts the TCP
connection but is the *client* in TLS, which needs no key. It proves itself with a random token
whose digest it has printed to its log, where the service reads it through the Kubernetes API.
"""

import os
import socket
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl

PORT = 7422
TOKEN_BYTES = 32
ANNOUNCEMENT = "listening; token digest "
PATIENCE_SECONDS = 60
HANDSHAKE_SECONDS = 5


def accept(listener: socket.socket, certificate: str, patience: float) -> ssl.SSLSocket:
    """Returns the first connection from the holder of the certificate's key, or exits."""
    # Only now, after the template has been forked, so that it holds neither OpenSSL nor a secret.
    import hashlib
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # One certificate is trusted, and it signs no other.
    context.load_verify_locations(cadata=certificate)
    token = os.urandom(TOKEN_BYTES)
    print(ANNOUNCEMENT + hashlib.sha256(token).hexdigest(), flush=True)

    deadline = time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0:
        try:
            listener.settimeout(left)
            connection, _ = listener.accept()
            connection.settimeout(HANDSHAKE_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream = context.wrap_socket(connection)
            stream.sendall(token)
        except OSError:
            continue  # A stranger or a port scan must not cost the service its pod.
        return stream
    sys.exit(f"the service did not connect within {patience:g} s")


def connect(certificate: str) -> ssl.SSLSocket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", PORT), family=family, dualstack_ipv6=both) as listener:
        stream = accept(listener, certificate, PATIENCE_SECONDS)
    stream.setblocking(False)
    return stream


def main(settings: str, certificate: str) -> None:
    # The service imports this module's constants, also where the relay's libraries are missing.
    from sandgate_bridge.relay import Relay
    from sandgate_bridge.settings import Settings

    relay = Relay(Settings.parse(settings))  # This forks the template.
    import ssl

    relay.serve(connect(certificate), retry_on=(ssl.SSLWantReadError, ssl.SSLWantWriteError))


if __name__ == "__main__":
    main(*sys.argv[1:])
