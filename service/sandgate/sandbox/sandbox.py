"""One container, as a run sees it: a job goes in, and checked messages come out."""

import asyncio
import contextlib
import re
import time
from collections import deque
from collections.abc import Callable, Mapping

from sandgate.config.limits import KIB, Limits
from sandgate.config.sandbox import SandboxConfig
from sandgate.sandbox.backend import Container
from sandgate.sandbox.launch import frame_bytes
from sandgate.sandbox.untrusted import read_frame
from sandgate_bridge.frames import FrameError, Splitter, encode_parts
from sandgate_bridge.messages import (
    Abandon,
    Answer,
    Begin,
    Call,
    Ended,
    Ending,
    File,
    Heartbeat,
    Job,
    Output,
    Ready,
    Stop,
    Waiting,
)

Message = Output | Call | Abandon | Waiting | File | Ended

# How long the relay gets to obey `Stop` before its container is destroyed instead.
STOP_SECONDS = 2
# Heartbeats that may go unanswered. The relay is deaf while it has the libraries imported.
MISSED_HEARTBEATS = 8
_ENGINE_SECONDS = 5
_READ_BYTES = 256 * KIB
# Also how many small frames are read before other tasks get a turn.
_INBOX_MESSAGES = 128
_CLEAN_ENDINGS = frozenset({Ending.FINISHED, Ending.RAISED, Ending.USED_WITHHELD})


class Sandbox:
    def __init__(
        self,
        container: Container,
        config: SandboxConfig,
        limits: Limits,
        on_ready: Callable[[Sandbox], None],
    ) -> None:
        self._container = container
        self._on_ready = on_ready
        self._frames = Splitter(frame_bytes(limits))
        packages = {re.escape(name.partition(".")[0]) for name in config.preload}
        self._libraries = re.compile("|".join(packages).encode()) if packages else None
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[Message] = deque()
        self._inbox_bytes = 0
        self._arrived = asyncio.Event()
        self._drained = asyncio.Event()
        self._outbox: list[bytes] = []
        self._stop_timer: asyncio.TimerHandle | None = None
        self._missed_heartbeats = 0
        self._running = self._keeps_session = self._stop_is_clean = False
        self._death: Ended | None = None
        self._pump: asyncio.Task[None] | None = None

        self.created_at = time.monotonic()
        self.jobs = 0
        # Known once the sandbox has been ready.
        self.python_version = ""
        # A new process waits, and nothing is left of any run.
        self.ready = False
        # It has met a limit, a crash or a fault, so it gets no other run.
        self.spoiled = False

    def start(self, job: Job, files: Mapping[str, bytes]) -> None:
        self._inbox.clear()
        self._inbox_bytes = 0
        self._running, self.ready = True, False
        self.jobs += 1
        if self._death:
            self._end(self._death)
            return
        wants_libraries = bool(self._libraries and self._libraries.search(job.body))
        begin = Begin(job.cpu_seconds, job.memory_mb, job.session, wants_libraries)
        self._send(begin, *(File(name, content) for name, content in files.items()), job)

    async def receive(self) -> Message:
        """The job's next message. The last is always `Ended`, whatever becomes of the sandbox."""
        while not self._inbox:
            self._arrived.clear()
            await self._arrived.wait()
        message = self._inbox.popleft()
        if not self._inbox:
            self._inbox_bytes = 0
            self._drained.set()
        return message

    def answer(self, answer: Answer) -> None:
        if self._running:
            if not self._outbox:
                self._loop.call_soon(self._flush)  # answers that come together go in one write
            self._outbox += encode_parts(answer)

    def stop(self, reusable: bool = False) -> None:
        """Kills the script. `reusable` says that it did no wrong, so its container may be reset."""
        if self._running and not self._stop_timer:
            self._stop_is_clean = reusable
            self._stop_timer = self._loop.call_later(
                STOP_SECONDS, self.abandon, Ended(Ending.STOPPED)
            )
            self._send(Stop())

    # The rest is for the pool.

    async def serve(self) -> Ended:
        """Reads from the container until it dies or is abandoned, and says how that came."""
        if not self._death:
            self._pump = asyncio.create_task(self._read())
            try:
                await asyncio.wait([self._pump])
            finally:
                self.abandon(_lost("The sandbox was shut down."))
        assert self._death
        return self._death

    def abandon(self, ended: Ended) -> None:
        """Gives the container up. A job that runs in it ends with `ended`."""
        if self._death:
            return
        self._death, self.spoiled, self.ready = ended, True, False
        if self._pump:
            self._pump.cancel()
        if self._running:
            self._end(ended)

    def finish(self) -> None:
        """Ends what the holder left alive. `ready` follows, unless the sandbox is spoiled."""
        self._inbox.clear()
        self._drained.set()
        if self._running:
            self.abandon(Ended(Ending.STOPPED))
        elif self._keeps_session:
            self._keeps_session = False
            self._send(Stop())

    def beat(self) -> None:
        if not self._inbox:  # otherwise the silence may be ours, for not reading
            self._missed_heartbeats += 1
        if self._missed_heartbeats > MISSED_HEARTBEATS:
            self.abandon(_lost("The sandbox stopped answering."))
        else:
            self._send(Heartbeat())

    def _send(self, *messages: Begin | File | Job | Stop | Heartbeat) -> None:
        for message in messages:
            self._outbox += encode_parts(message)
        self._flush()

    def _flush(self) -> None:
        parts, self._outbox = [part for part in self._outbox if part], []
        writer = self._container.writer
        if parts and not self._death and not writer.is_closing():
            writer.writelines(parts)

    async def _read(self) -> None:
        try:
            with contextlib.suppress(OSError):
                while data := await self._container.reader.read(_READ_BYTES):
                    self._missed_heartbeats = 0
                    for kind, frame in self._frames.feed(data):
                        self._take(read_frame(kind, frame))
                        self._inbox_bytes += len(frame)
                        if self._inbox_is_full():
                            self._drained.clear()
                            await self._drained.wait()
        except FrameError as error:
            self.abandon(Ended(Ending.CRASHED, body=f"The script sent {error}.".encode()))
            return
        self.spoiled, self.ready = True, False
        self.abandon(await self._cause_of_death())

    def _inbox_is_full(self) -> bool:
        count = len(self._inbox)
        return count >= _INBOX_MESSAGES or (count > 0 and self._inbox_bytes >= _READ_BYTES)

    def _take(self, message: Message | Ready | Heartbeat) -> None:
        if isinstance(message, Heartbeat):
            return
        if isinstance(message, Ready):
            if not self._running:
                self.ready = True
                self.python_version = message.body.decode(errors="replace")
                self._on_ready(self)
        elif not self._running:
            raise FrameError("a frame after its end")
        elif isinstance(message, Ended):
            self._end(message)
        else:
            self._inbox.append(message)
            self._arrived.set()

    def _end(self, ended: Ended) -> None:
        if self._stop_timer:
            self._stop_timer.cancel()
            self._stop_timer = None
            ended = ended._replace(session_kept=False)  # `Stop` is on its way to that process
        self._running = False
        self._keeps_session = ended.session_kept
        stopped_cleanly = ended.ending == Ending.STOPPED and self._stop_is_clean
        self._stop_is_clean = False
        self.spoiled |= ended.ending not in _CLEAN_ENDINGS and not stopped_cleanly
        self._inbox.append(ended)
        self._arrived.set()

    async def _cause_of_death(self) -> Ended:
        try:
            async with asyncio.timeout(_ENGINE_SECONDS):
                out_of_memory, account = await self._container.cause_of_death()
        except TimeoutError:
            return _lost("The sandbox ended, and its engine did not say why.")
        if out_of_memory:
            return Ended(Ending.OUT_OF_MEMORY, body=b"The script used up the sandbox's memory.")
        return _lost(f"The sandbox ended: {account}")


def _lost(cause: str) -> Ended:
    return Ended(Ending.LOST, body=cause.encode(errors="replace"))
