"""Finds the Docker engine as the `docker` command does, and attaches to its containers."""

import asyncio
import contextlib
import ssl
import struct
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils import kwargs_from_env

from sandgate.errors import Unavailable
from sandgate.sandbox.backend import MAX_ERROR_BYTES

_GREETING_SECONDS = 10
_TIMEOUT_SECONDS = 60
# Which of the container's descriptors the next bytes come from, and how many they are.
_CHUNK_HEADER = struct.Struct("!BxxxI")
_STDOUT = 1


class ContainerOutput(asyncio.StreamReader):
    """Reads as the container's standard output, and keeps the end of its standard error aside."""

    def __init__(self) -> None:
        super().__init__(limit=1 << 18)
        self.attached = False
        self.errors = b""
        self._unparsed = bytearray()

    def feed_data(self, data: Any) -> None:
        if not self.attached:  # the HTTP response
            super().feed_data(data)
            return
        unparsed = self._unparsed
        unparsed += data
        while len(unparsed) >= _CHUNK_HEADER.size:
            descriptor, size = _CHUNK_HEADER.unpack_from(unparsed)
            end = _CHUNK_HEADER.size + size
            if len(unparsed) < end:
                return
            chunk = unparsed[_CHUNK_HEADER.size : end]
            del unparsed[:end]
            if descriptor == _STDOUT:
                super().feed_data(chunk)
            else:
                self.errors = (self.errors + chunk)[-MAX_ERROR_BYTES:]


class Engine:
    def __init__(self) -> None:
        """Blocks while it asks the engine for its version. Raises `Unavailable`."""
        self.address = "its default address"
        with self.translating_errors():
            options: dict[str, Any] = dict(kwargs_from_env())
            if "base_url" not in options and (context := ContextAPI.get_current_context()):
                options = {"base_url": context.Host, "tls": context.TLSConfig}
            self.address = options.get("base_url", self.address)
            if self.address.startswith("ssh:"):
                raise Unavailable(
                    f"Docker at {self.address} cannot be used over ssh. Forward its socket, and "
                    "name that in DOCKER_HOST."
                )
            self.api = docker.APIClient(**options, version="auto", timeout=_GREETING_SECONDS)
            self.api.timeout = _TIMEOUT_SECONDS

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise Unavailable(f"Docker refused: {error.explanation}") from error
        except (DockerException, OSError, EOFError) as error:
            raise Unavailable(f"Docker does not answer at {self.address}: {error}") from error

    async def call[T](self, method: Callable[..., T], *arguments: Any, **options: Any) -> T:
        with self.translating_errors():
            return await asyncio.to_thread(method, *arguments, **options)

    async def attach(self, container: str) -> tuple[ContainerOutput, asyncio.StreamWriter]:
        """The stdio of a container that has not started. The SDK's own stream would block."""
        loop, reader = asyncio.get_running_loop(), ContainerOutput()
        protocol = asyncio.StreamReaderProtocol(reader)
        address = urlsplit(self.api.base_url)
        with self.translating_errors():
            if address.scheme == "http+docker":
                adapter: Any = self.api.get_adapter(self.api.base_url)
                transport, _ = await loop.create_unix_connection(
                    lambda: protocol, adapter.socket_path
                )
            else:
                tls = self._tls() if address.scheme == "https" else None
                transport, _ = await loop.create_connection(
                    lambda: protocol, address.hostname or "", address.port or 0, ssl=tls
                )
            writer = asyncio.StreamWriter(transport, protocol, reader, loop)
            writer.write(
                f"POST /v{self.api.api_version}/containers/{container}/attach"
                "?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
                "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n".encode()
            )
            response = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _TIMEOUT_SECONDS)
        if not response.startswith(b"HTTP/1.1 101"):
            transport.close()
            raise Unavailable(f"Docker refused to attach: {response.splitlines()[0].decode()}")
        reader.attached = True
        return reader, writer

    def _tls(self) -> ssl.SSLContext:
        """The same certificates as the SDK's own requests use."""
        verify, certificate = self.api.verify, self.api.cert
        context = ssl.create_default_context(cafile=verify if isinstance(verify, str) else None)
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if isinstance(certificate, tuple):
            context.load_cert_chain(*certificate)
        return context
