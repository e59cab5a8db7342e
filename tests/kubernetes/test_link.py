"""The handshake between the service and a pod, on loopback."""

import asyncio
import hashlib
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import pytest

from sandgate.sandbox.kubernetes.link import Dialer
from sandgate_bridge.listen import ANNOUNCEMENT

POD = """
import socket, sys
from sandgate_bridge.listen import accept
assert "ssl" not in sys.modules and "_ssl" not in sys.modules
listener = socket.socket(fileno=int(sys.argv[1]))
stream = accept(listener, sys.argv[2], float(sys.argv[3]))
stream.sendall(stream.recv(100).upper())
"""


@pytest.fixture
def start_pod():
    processes = []

    def start(dialer, patience=60):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            arguments = [str(listener.fileno()), dialer.certificate, str(patience)]
            process = subprocess.Popen(
                [sys.executable, "-c", POD, *arguments],
                pass_fds=[listener.fileno()],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            processes.append(process)
            digest = process.stdout.readline().strip().removeprefix(ANNOUNCEMENT)
            return process, listener.getsockname()[1], digest

    yield start
    for process in processes:
        process.kill()
        process.communicate()


async def shout(dialer, port, digest):
    reader, writer = await dialer.dial("127.0.0.1", port, digest)
    writer.write(b"a private script")
    reply = await reader.read(100)
    writer.close()
    return reply


async def test_a_pod_turns_strangers_away_and_still_takes_its_service(start_pod):
    service = Dialer()
    _, port, digest = start_pod(service)

    with pytest.raises(OSError):
        await Dialer().dial("127.0.0.1", port, digest)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    await reader.read(1)
    writer.close()

    assert await shout(service, port, digest) == b"A PRIVATE SCRIPT"


async def test_the_service_refuses_a_peer_that_is_not_the_pod(start_pod):
    service = Dialer()
    _, port, digest = start_pod(service)
    _, impostors_port, _ = start_pod(service)

    with pytest.raises(ConnectionError, match="not the pod"):
        await service.dial("127.0.0.1", impostors_port, digest)
    assert await shout(service, port, digest) == b"A PRIVATE SCRIPT"


async def test_nothing_readable_crosses_the_network(start_pod):
    service = Dialer()
    _, port, digest = start_pod(service)
    seen = bytearray()

    async def copy(reader, writer):
        with closing(writer):  # also after a reset, since the server waits for its connections
            while data := await reader.read(65536):
                seen.extend(data)
                writer.write(data)

    async def tap(reader, writer):
        from_pod, to_pod = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, to_pod), copy(from_pod, writer), return_exceptions=True)

    async with await asyncio.start_server(tap, "127.0.0.1", 0) as server:
        reply = await shout(service, server.sockets[0].getsockname()[1], digest)

    assert reply == b"A PRIVATE SCRIPT"
    assert seen and b"private" not in seen.lower()
    windows = (seen[start : start + 32] for start in range(len(seen)))
    assert digest not in {hashlib.sha256(window).hexdigest() for window in windows}


def test_a_pod_that_nobody_claims_exits(start_pod):
    process, _, _ = start_pod(Dialer(), patience=0.1)
    assert process.wait() == 1
    assert "the service did not connect" in process.stderr.read()


def test_what_a_pod_is_given_holds_no_key():
    certificate = Dialer().certificate
    assert certificate.count("BEGIN") == 1
    assert ssl.PEM_cert_to_DER_cert(certificate)
