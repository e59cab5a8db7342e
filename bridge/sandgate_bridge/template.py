"""The template: a warm interpreter that forks script processes, at the relay's request.

Every script inherits its memory, so it must never hold anything of a run. The relay sends it only
fixed commands, process ids and new descriptors.
"""

import ctypes
import gc
import os
import resource
import socket
import struct
from collections.abc import Callable
from typing import NoReturn

from sandgate_bridge import kernel, landlock, libraries, script, seccomp
from sandgate_bridge.process import (
    ANSWER,
    CHANNEL,
    COMMAND,
    Command,
    exit_with_error,
    set_resource_limit,
)
from sandgate_bridge.settings import WORK_DIRECTORY, Settings

MIB = 1 << 20
_DESCRIPTORS = struct.Struct("3i")
_ANCILLARY_BYTES = socket.CMSG_SPACE(_DESCRIPTORS.size)
_MAX_DESCRIPTORS = 256
_POOL_BYTES, _POOL_HEADER_BYTES, _MOST_GAPS = 16_384, 48, 1000


class Template:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # What os.fork adds touches a third as many pages as a whole short run, to mend locks and
        # threads that this template does not have. Each job seeds `random` for itself.
        self._fork_process: Callable[[], int] = kernel.libc.fork
        libraries.prepare_interpreter()
        inherited_filter, self._script_filter = seccomp.compile_filters(
            ignore_chmod=_seal_relay_if_exposed()
        )
        self._confine_files = landlock.prepare()
        _limit_resources(settings)
        script.preload(settings)
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        inherited_filter.load()

    def serve(self, control: socket.socket) -> NoReturn:
        """Answers each command with one number, after a first that says that it is ready."""
        gc.collect()
        gc.freeze()  # or the collector would touch, and so copy, every page in each child
        _fill_gaps_between_objects()
        answer = os.getpid()
        while True:
            try:
                control.send(ANSWER.pack(answer))
                request, ancillary, _, _ = control.recvmsg(COMMAND.size, _ANCILLARY_BYTES)
            except ConnectionError:
                request = b""
            if not request:
                os._exit(0)
            command, pid = COMMAND.unpack(request)
            if command == Command.REAP:
                # Without the status: a script chooses it, and the next would inherit it.
                answer = kernel.libc.waitpid(pid, None, 0)
            elif command == Command.REAP_WITH_STATUS:
                answer = os.waitpid(pid, 0)[1]
            else:
                answer = self._fork(command, _DESCRIPTORS.unpack(ancillary[0][2]), control)

    def _fork(self, command: int, descriptors: tuple[int, ...], control: socket.socket) -> int:
        pid = self._fork_process()
        if pid < 0:
            raise SystemExit("The sandbox could not fork a process.")
        if pid:
            for descriptor in descriptors:
                os.close(descriptor)
            return pid
        try:
            if command == Command.FORK_SCRIPT:
                control.detach()
                self._become_script(*descriptors)
            control.close()
            self._become_library_template(*descriptors)
        except BaseException as error:
            exit_with_error(error)

    def _become_script(self, channel: int, stdout: int, stderr: int) -> NoReturn:
        """The lock-down, in order. A failure at any step ends the process before it has a job."""
        os.dup2(os.open(b"/dev/null", os.O_RDONLY), 0)  # an inherited one would share its flags
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        self._confine_files()
        os.dup2(channel, CHANNEL)
        os.closerange(CHANNEL + 1, _MAX_DESCRIPTORS)
        os.chdir(WORK_DIRECTORY)
        self._script_filter.load()
        script.serve(CHANNEL)

    def _become_library_template(self, control: int, *unused: int) -> NoReturn:
        for descriptor in unused:
            os.close(descriptor)
        libraries.preload(self._settings.preload)
        self._fork_process = os.fork  # libraries may rely on its hooks
        self.serve(socket.socket(fileno=control))


def _fill_gaps_between_objects() -> None:
    """A child's new objects then lie together, and do not each cost the copy of an old page."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(("PyObject_Malloc", kernel.libc))
    for size in range(16, 513, 16):  # CPython keeps a pool for each of these
        for _ in range(_MOST_GAPS):
            if allocate(size) % _POOL_BYTES == _POOL_HEADER_BYTES:
                break


def _seal_relay_if_exposed() -> bool:
    """Linux hides the descriptors of a process that is not dumpable. Some gVisor releases do not.

    There the relay's stream loses its permissions, and scripts must be unable to give them back.
    """
    try:
        os.readlink("/proc/1/fd/0")  # noqa: PTH115
    except PermissionError:
        return False
    for descriptor in (0, 1, 2):
        os.chmod(f"/proc/1/fd/{descriptor}", 0)  # noqa: PTH101
    return True


def _limit_resources(settings: Settings) -> None:
    """Sets the limits that are the same for every job. Only the relay's watchdog is exact."""
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: _MAX_DESCRIPTORS,
        resource.RLIMIT_FSIZE: settings.scratch_mb * MIB,
        # Bounds page tables, with room for allocators that reserve far more than they use.
        resource.RLIMIT_AS: (2 * settings.memory_mb + 16_384) * MIB,
    }
    for kind, limit in limits.items():
        set_resource_limit(kind, limit)
