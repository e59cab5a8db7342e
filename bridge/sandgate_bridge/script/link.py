"""The script process's end of the channel to the host."""

import mmap
import os
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from sandgate_bridge.frames import HEADER, Splitter, decode, encode, encode_parts
from sandgate_bridge.messages import Abandon, Answer, Call, Ended, File, Job, Waiting
from sandgate_bridge.script.clock import CLOCK

# Below the size from which the C library would map each buffer anew.
_CHUNK_BYTES = 120 * 1024


class Link:
    """Numbers calls, batches frames and routes answers. Any thread may use it."""

    def __init__(self) -> None:
        # Re-entrant, because a collected coroutine abandons its call from anywhere.
        self._lock = threading.RLock()
        self._splitter = Splitter(max_bytes=1 << 33, piecemeal={Answer, File, Job})
        # The frame that is coming in pieces.
        self._large: mmap.mmap | None = None
        self._requests: deque[File | Job] = deque()
        self._outgoing: list[bytes] = []
        self._abandoned: list[int] = []
        self._receivers: dict[int, Callable[[Answer], None]] = {}
        self._last_id = 0
        self._last_id_of_earlier_jobs = 0
        self._answers = 0
        self._reported: Waiting | None = None
        self.in_job = False
        # The relay ends a script that sends more, without knowing what to tell it.
        self.max_body_bytes = 1 << 31

    @property
    def has_called(self) -> bool:
        return self._last_id > 0

    def connect(self, channel: int) -> None:
        self._socket = socket.SocketType(socket.AF_UNIX, socket.SOCK_STREAM, 0, channel)
        self.descriptor = channel

    def disconnect(self) -> None:
        self._socket.close()
        self._last_id = 0

    def next_job(self) -> tuple[Job, list[File]]:
        """Waits for a job and its input files."""
        files: list[File] = []
        # The lock keeps the event loops of a session's threads away from the channel meanwhile.
        with self._lock:
            while True:
                while not self._requests:
                    self._read(0)
                request = self._requests.popleft()
                if isinstance(request, Job):
                    self._last_id_of_earlier_jobs = self._last_id
                    self._answers = 0
                    self.in_job = True
                    return request, files
                files.append(request)

    def queue_call(
        self, tool: str, keywords: bool, body: bytes, receiver: Callable[[Answer], None]
    ) -> int:
        """Gives the call an id. It leaves with the next `flush`."""
        with self._lock:
            self._last_id += 1
            if self.in_job:
                self._queue_abandoned()
                self._receivers[self._last_id] = receiver
                call = Call(self._last_id, tool, keywords, CLOCK.take_record(), body)
                self._outgoing.append(encode(call))
                self._reported = None
            return self._last_id

    def abandon(self, call_id: int) -> None:
        """The host hears of it only if the script goes on to call or to wait.

        A failing script cancels its calls on its way out. The host would cut those writes short and
        not know what became of them, whereas after `Ended` it lets them finish.
        """
        with self._lock:
            if self._receivers.pop(call_id, None):
                self._abandoned.append(call_id)
                self._reported = None

    def flush(self) -> None:
        if self._outgoing:
            with self._lock:
                frames, self._outgoing = self._outgoing, []
                self._socket.sendall(b"".join(frames))

    def flush_and_wait(self, restless: bool) -> None:
        """Flushes, and in the same write tells the host that the script is about to block."""
        with self._lock:
            self._queue_abandoned()
            waiting = Waiting(self._answers, restless)
            if self._receivers and waiting != self._reported:
                self._reported = waiting
                self._outgoing.append(encode(waiting))
            self.flush()

    def receive(self) -> None:
        """Takes what has arrived, without blocking."""
        with self._lock:
            try:
                while self._read(socket.MSG_DONTWAIT) == _CHUNK_BYTES:
                    pass
            except BlockingIOError:
                pass

    def close_calls(self) -> None:
        """No call is made or answered from here on, whatever threads remain."""
        with self._lock:
            self.in_job = False
            self._receivers.clear()
            self._abandoned.clear()

    def send(self, message: File | Ended) -> None:
        with self._lock:
            start, body = encode_parts(message)
            self._outgoing.append(start)
            self.flush()
            if body:
                self._socket.sendall(body)  # apart, so that a large one is not copied

    def exit(self, ended: Ended) -> NoReturn:
        """Ends the job and the process at once: no more of the script runs."""
        with self._lock:
            self.send(ended)
            os._exit(0)

    def _queue_abandoned(self) -> None:
        while self._abandoned:
            self._outgoing.append(encode(Abandon(self._abandoned.pop())))

    def _read(self, flags: int) -> int:
        data = self._socket.recv(_CHUNK_BYTES, flags)
        if not data:
            os._exit(0)
        for _, piece in self._splitter.feed(data):
            message = self._assemble(piece)
            if type(message) is Answer:
                self._deliver(message)
            elif message:
                self._requests.append(message)
        return len(data)

    def _deliver(self, answer: Answer) -> None:
        if answer.id > self._last_id_of_earlier_jobs:
            self._answers += 1
            if receiver := self._receivers.pop(answer.id, None):
                receiver(answer)

    def _assemble(self, piece: bytes) -> Any:
        """Gives a message with its last piece. A file's or an answer's body is not copied."""
        if self._large is None:
            _, fields_size, body_size = HEADER.unpack_from(piece)
            size = HEADER.size + fields_size + body_size
            if len(piece) == size:
                return decode(piece)
            self._large = _buffer(size)
        frame = self._large
        frame.write(piece)
        if frame.tell() < len(frame):
            return None
        self._large = None
        middle = HEADER.size + HEADER.unpack_from(frame)[1]
        message = decode(frame[:middle])
        body = frame[middle:] if type(message) is Job else memoryview(frame)[middle:]
        return message._replace(body=body)


def _buffer(size: int) -> mmap.mmap:
    """Huge pages, where the kernel has them, save most of the time that filling it takes."""
    try:
        buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with suppress(OSError):
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


LINK = Link()
