"""A stdio server's process, which ends with the service however the service ends."""

import asyncio
import contextlib
import os
import re
import select
import signal
import subprocess
from collections.abc import AsyncIterator

from sandgate.config.servers import ServerConfig
from sandgate.tools.mcp.background import poll_at_most, wait_at_most
from sandgate.tools.mcp.faults import Fate, Fault

INHERITED_VARIABLES = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER")
GRACE_SECONDS = 1
TAIL_BYTES = 16_384
TAIL_LINES = 8
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Its input closes when the service dies, even of SIGKILL. Unlike PR_SET_PDEATHSIG, this also
# reaches what the server started, such as the node process behind npx.
WATCHDOG = f'read _; kill -s TERM -- "-$1" && sleep {GRACE_SECONDS} && kill -s KILL -- "-$1"'


class Tail(asyncio.Protocol):
    """The end of what the server said outside the protocol."""

    def __init__(self) -> None:
        self._bytes = b""
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self._bytes = (self._bytes + data)[-TAIL_BYTES:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def __str__(self) -> str:
        text = TERMINAL_CODES.sub("", self._bytes.decode(errors="replace"))
        return "\n".join(text.strip().split("\n")[-TAIL_LINES:])


class Process:
    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        self._stdin: asyncio.WriteTransport
        self._stdin_poll = select.poll()
        self.stdout = asyncio.StreamReader()
        self.tail = Tail()

    async def attach(self, stack: contextlib.AsyncExitStack) -> None:
        loop, child = asyncio.get_running_loop(), self._child
        assert child.stdin
        reading = asyncio.StreamReaderProtocol(self.stdout)
        stdout, _ = await loop.connect_read_pipe(lambda: reading, child.stdout)
        stack.callback(stdout.close)
        stderr, _ = await loop.connect_read_pipe(lambda: self.tail, child.stderr)
        stack.callback(stderr.close)
        self._stdin_poll.register(child.stdin, 0)  # Errors are reported without being asked for.
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.stdin)
        stack.push_async_callback(self._stop)

    def write(self, line: bytes) -> bool:
        """False if nobody reads the pipe any more, which proves that the line was not received."""
        if self._stdin.is_closing() or self._stdin_poll.poll(0):
            return False
        self._stdin.write(line)
        return True

    async def explain(self, reason: str) -> str:
        """Adds the exit status and last words to the reason why the connection ended."""
        if await wait_at_most(0.1, self.tail.ended):
            await poll_at_most(0.1, self._exited)
        if (status := self._child.poll()) is not None:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            reason = f"the process {ending}"
        return f"{reason}; its last output:\n{tail}" if (tail := str(self.tail)) else reason

    def _exited(self) -> bool:
        return self._child.poll() is not None

    async def _stop(self) -> None:
        if not self._stdin.is_closing():
            self._stdin.abort()
        await poll_at_most(GRACE_SECONDS, self._exited)
        _signal_group(self._child, signal.SIGTERM)
        await poll_at_most(GRACE_SECONDS, self._exited)


@contextlib.asynccontextmanager
async def open_process(config: ServerConfig) -> AsyncIterator[Process]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            child = _start(config, stack)
        except (OSError, ValueError) as error:
            raise Fault(f"cannot start {config.command}: {error}", Fate.UNSENT) from None
        process = Process(child)
        await process.attach(stack)
        yield process


def _start(config: ServerConfig, stack: contextlib.AsyncExitStack) -> subprocess.Popen[bytes]:
    # Popen rather than the loop's own spawning: it uses vfork, which is safe beside gRPC's threads.
    assert config.command
    inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    child = subprocess.Popen(
        [os.path.expanduser(config.command), *config.args],  # noqa: PTH111 (Path drops "./")
        env=inherited | config.environment(),
        cwd=config.cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    stack.callback(_kill, child)
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG, "sandgate-watchdog", str(child.pid)],
        env={"PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    stack.enter_context(watchdog)
    stack.callback(watchdog.kill)
    return child


def _kill(child: subprocess.Popen[bytes]) -> None:
    _signal_group(child, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(0.05)


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
