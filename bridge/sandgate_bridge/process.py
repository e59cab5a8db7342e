"""The relay's hold on the other processes: templates, and the script process that one forks."""

import faulthandler
import gc
import os
import resource
import signal
import socket
import struct
import sys
from contextlib import suppress
from typing import NamedTuple, NoReturn

from sandgate_bridge.settings import Settings

# The script process's descriptor for frames.
CHANNEL = 3
COMMAND = struct.Struct("Bi")
ANSWER = struct.Struct("i")

PAGE_BYTES = resource.getpagesize()
_NICENESS = 5
_STACK_BYTES = 8 << 20
# Below the time after which the host gives up on a silent sandbox, and so on its error output.
_START_TIMEOUT_SECONDS = 30
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Command:
    FORK_SCRIPT, FORK_LIBRARY_TEMPLATE, REAP, REAP_WITH_STATUS = range(4)


class Usage(NamedTuple):
    exited: bool
    cpu_seconds: float
    threads: int
    resident_bytes: int


def read_proc(pid: int, name: str) -> bytes:
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def set_resource_limit(kind: int, limit: int) -> int:
    """Sets the soft and the hard limit to `limit`, or to a lower hard limit. Returns that value."""
    _, hard = resource.getrlimit(kind)
    value = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (value, value))
    return value


def limit_stack() -> None:
    """Sets the limit for this process and its children, executing it again if that is lower.

    CPython reads the limit once, at start, to know when to raise RecursionError. With only a later
    and lower one, deep recursion in C code would end a script with SIGSEGV instead.
    """
    soft, _ = resource.getrlimit(resource.RLIMIT_STACK)
    limit = set_resource_limit(resource.RLIMIT_STACK, _STACK_BYTES)
    if soft == resource.RLIM_INFINITY or soft > limit:
        os.execv(sys.executable, sys.orig_argv)


def exit_with_error(error: BaseException) -> NoReturn:
    """Ends a forked process. It prints first, since the relay exits once a descriptor closes."""
    try:
        if isinstance(error, SystemExit):
            print(error, file=sys.stderr)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
        sys.stderr.flush()
    finally:
        os._exit(1)


def _become_template(settings: Settings, control: socket.socket) -> NoReturn:
    # A start that hangs prints its stack and dies of the alarm.
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(_START_TIMEOUT_SECONDS)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)
    # These are of no use to the relay, and TLS is of none to asyncio without a network.
    from sandgate_bridge.libraries import standing_in

    with standing_in("ssl", None):
        from sandgate_bridge.template import Template

    template = Template(settings)
    signal.alarm(0)
    faulthandler.unregister(signal.SIGALRM)
    template.serve(control)


class TemplateProcess:
    """A template, as the relay sees it."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        # What a script process starts with, which does not count against its limit.
        self.resident_bytes = self.data_bytes = 0

    @classmethod
    def start(cls, settings: Settings) -> TemplateProcess:
        """Forks the first template. The caller must not yet have seen a run or a secret."""
        ours, theirs = socket.socketpair()
        gc.freeze()  # or a collection in either process would copy the pages that they share
        if os.fork() == 0:
            try:
                ours.close()
                _become_template(settings, theirs)
            except BaseException as error:
                exit_with_error(error)
        theirs.close()
        return cls(ours)

    def fileno(self) -> int:
        return self._control.fileno()

    def wait_until_ready(self) -> None:
        pages = read_proc(self._answer(), "statm").split()
        self.resident_bytes = int(pages[1]) * PAGE_BYTES
        self.data_bytes = int(pages[5]) * PAGE_BYTES

    def with_libraries(self) -> TemplateProcess:
        """A second template, forked from this one, that has imported the preloaded libraries."""
        ours, theirs = socket.socketpair()
        with theirs:
            self.ask(Command.FORK_LIBRARY_TEMPLATE, descriptors=[theirs.fileno()] * 3)
        template = TemplateProcess(ours)
        template.wait_until_ready()
        return template

    def ask(self, command: int, pid: int = 0, descriptors: list[int] | None = None) -> int:
        request = COMMAND.pack(command, pid)
        if descriptors:
            socket.send_fds(self._control, [request], descriptors)
        else:
            self._control.send(request)
        return self._answer()

    def _answer(self) -> int:
        answer = self._control.recv(ANSWER.size)
        if not answer:
            raise SystemExit("The sandbox's template has ended.")
        return int(ANSWER.unpack(answer)[0])


class ScriptProcess:
    """One script process, with a channel and pipes that no other has had."""

    def __init__(self, template: TemplateProcess) -> None:
        self.template = template
        self.channel, theirs = socket.socketpair()
        (stdout, their_stdout), (stderr, their_stderr) = os.pipe(), os.pipe()
        descriptors = [theirs.detach(), their_stdout, their_stderr]
        self._pid = template.ask(Command.FORK_SCRIPT, descriptors=descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        self.channel.setblocking(False)
        # Each pipe that is still open, and the script's number for it.
        self.pipes = {stdout: 1, stderr: 2}

    def limit_memory(self, limit_bytes: int) -> None:
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        soft = self.template.data_bytes + limit_bytes
        if hard != resource.RLIM_INFINITY:
            soft = min(soft, hard)
        resource.prlimit(self._pid, resource.RLIMIT_DATA, (soft, hard))

    def usage(self) -> Usage:
        # proc_pid_stat(5), from the field after the command's name
        fields = read_proc(self._pid, "stat").rpartition(b")")[2].split()
        return Usage(
            exited=fields[0] == b"Z",
            cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND,
            threads=int(fields[17]),
            resident_bytes=int(fields[21]) * PAGE_BYTES - self.template.resident_bytes,
        )

    def give_way(self) -> None:
        """Lowers its priority for good. Beside a busy rival it still gets a quarter of a core."""
        with suppress(PermissionError):  # a runtime may forbid it, and no limit depends on it
            os.setpriority(os.PRIO_PROCESS, self._pid, os.nice(0) + _NICENESS)

    def signal(self, number: int) -> None:
        os.kill(self._pid, number)  # the id is ours until we have it reaped

    def kill(self, *, with_status: bool = False) -> int:
        """Returns once every thread is gone, with the wait status if that was asked for."""
        if not self._pid:
            return 0
        self.signal(signal.SIGKILL)
        pid, self._pid = self._pid, 0
        return self.template.ask(Command.REAP_WITH_STATUS if with_status else Command.REAP, pid)

    def close(self) -> None:
        self.kill()
        self.channel.close()
        for descriptor in self.pipes:
            os.close(descriptor)
