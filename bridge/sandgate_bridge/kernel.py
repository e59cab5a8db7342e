"""The system calls that the standard library does not wrap."""

import ctypes
import os
from collections.abc import Callable

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_NO_NEW_PRIVS = 38

libc = ctypes.PyDLL(None, use_errno=True)


def prepare(name: str, *arguments: object) -> Callable[[], int]:
    """A call to the C library, set up ahead. It raises its failure as OSError."""
    function = getattr(libc, name)
    words = tuple(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)

    def make_call() -> int:
        result: int = function(*words)
        if result < 0:
            number = ctypes.get_errno()
            raise OSError(number, f"{name}: {os.strerror(number)}")
        return result

    return make_call


def call(name: str, *arguments: object) -> int:
    return prepare(name, *arguments)()


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
