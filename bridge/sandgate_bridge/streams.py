"""Non-blocking byte streams, each with a buffer for what its peer has not yet taken."""

import os
import socket

CHUNK_BYTES = 1 << 16


class StandardStreams:
    """Descriptors 0 and 1, used as one socket."""

    def __init__(self) -> None:
        os.set_blocking(0, False)
        os.set_blocking(1, False)

    def recv(self, size: int) -> bytes:
        return os.read(0, size)

    def send(self, data: bytearray) -> int:
        return os.write(1, data)


class Stream:
    def __init__(
        self, peer: socket.socket | StandardStreams, retry_on: tuple[type[OSError], ...] = ()
    ) -> None:
        self._peer = peer
        self._retry_on: tuple[type[OSError], ...] = (BlockingIOError, *retry_on)
        self.reading, self.writing = (
            (0, 1) if isinstance(peer, StandardStreams) else (peer.fileno(), peer.fileno())
        )
        self.unsent = bytearray()
        # Nothing more will come from the peer.
        self.closed = False

    def read(self) -> bytes:
        """What has arrived, which may be nothing."""
        try:
            data = self._peer.recv(CHUNK_BYTES)
        except self._retry_on:
            return b""
        except OSError:
            data = b""
        self.closed = not data
        return data

    def flush(self) -> None:
        """Sends as much as the peer takes now."""
        try:
            while self.unsent:
                del self.unsent[: self._peer.send(self.unsent)]
        except self._retry_on:
            pass
        except OSError:
            self.unsent.clear()  # the peer is gone, which the next read reports
