"""Tells whether the process that left a mark, in the journal or on a container, still lives."""

import os
import socket
from pathlib import Path

_BOOT = Path("/proc/sys/kernel/random/boot_id")
_NAMESPACE = Path("/proc/self/ns/pid")


def place() -> str:
    """Two words, equal for two processes only if each can look up the other by its id."""
    # Clones of a running machine share a boot id, and /proc may hide the processes of other users.
    host, user = socket.gethostname(), os.getuid()
    if not (_BOOT.exists() and _NAMESPACE.exists()):
        return f"{host} {user}"
    return f"{host}:{_BOOT.read_text().strip()} {_NAMESPACE.readlink()}:{user}"


def start_of(pid: int) -> int | None:
    """None unless it lives. On Linux the number tells it from a later process with its id."""
    try:
        os.kill(pid, 0)
        if not _BOOT.exists():
            return 0
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except ProcessLookupError, FileNotFoundError, PermissionError:  # or another user has its id
        return None
    return None if state == b"Z" else int(fields[18])
