"""The files that a script may read and write, on kernels that have Landlock."""

import os
import struct
import sys
from collections.abc import Callable

from sandgate_bridge import kernel
from sandgate_bridge.settings import SCRATCH

READABLE = """
    /usr /lib /lib64 /opt /proc /sys/devices/system/cpu /dev/random /dev/urandom /dev/zero
    /etc/fonts /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/ssl/openssl.cnf
    /etc/group /etc/nsswitch.conf /etc/passwd
""".split()  # noqa: SIM905

# These calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIRECTORY = 1, 2, 4, 8
# How many rights each version of Landlock knows. Later ones are left to seccomp.
_RIGHTS = {1: 13, 2: 14, 3: 15}


def version() -> int:
    """The kernel's version of Landlock, or 0 without it."""
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def prepare() -> Callable[[], object]:
    """Builds the rules, and gives the function that puts the calling process under them."""
    known = min(version(), max(_RIGHTS))
    if not known:
        return lambda: None
    everything = (1 << _RIGHTS[known]) - 1
    ruleset = kernel.call("syscall", _CREATE_RULESET, struct.pack("Q", everything), 8, 0)
    for path in [*READABLE, f"{sys.base_prefix}/lib", *sys.path]:
        _grant(ruleset, path, _READ_FILE)
    _grant(ruleset, "/", _READ_DIRECTORY)
    _grant(ruleset, os.devnull, _READ_FILE | _WRITE_FILE)
    _grant(ruleset, SCRATCH, everything & ~_EXECUTE)
    return kernel.prepare("syscall", _RESTRICT_SELF, ruleset, 0)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except FileNotFoundError, PermissionError:
        return
    try:
        kernel.call(
            "syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0
        )
    finally:
        os.close(descriptor)
