"""The service's end of the connection to a pod. `sandgate_bridge.listen` explains the handshake."""

import asyncio
import hashlib
import secrets
import socket
import ssl
import tempfile
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
)

from sandgate_bridge.listen import TOKEN_BYTES

READ_AHEAD_BYTES = 1024 * 1024


class Dialer:
    """Holds a key that lasts as long as this process, so no other can connect to its pods."""

    def __init__(self) -> None:
        key = Ed25519PrivateKey.generate()
        name = x509.Name.from_rfc4514_string("CN=sandgate")
        certificate = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            # Always valid, whatever a node's clock says.
            not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
            not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
        ).sign(key, None)
        self.certificate = certificate.public_bytes(Encoding.PEM).decode()

        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.minimum_version = ssl.TLSVersion.TLSv1_3
        self._context.num_tickets = 0
        # `ssl` loads keys only from files. The password keeps this one off the disk in effect.
        password = secrets.token_hex().encode()
        encryption = BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile() as file:
            file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption))
            file.write(self.certificate.encode())
            file.flush()
            self._context.load_cert_chain(file.name, password=password)

    async def dial(
        self, address: str, port: int, digest: str
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connects to the pod that announced `digest`. Raises OSError if another peer answers."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(READ_AHEAD_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await loop.sock_connect(connection, (address, port))
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol, connection, ssl=self._context
            )
        except BaseException:
            connection.close()
            raise
        try:
            token = await reader.readexactly(TOKEN_BYTES)
            if hashlib.sha256(token).hexdigest() != digest:
                raise ConnectionError("the peer is not the pod that the API names")
        except BaseException as error:
            transport.abort()
            if isinstance(error, asyncio.IncompleteReadError):
                raise ConnectionError("the peer closed the connection") from error
            raise
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)
