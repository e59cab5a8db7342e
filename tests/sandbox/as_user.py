"""Runs a command as an ordinary user who can reach this interpreter and checkout. Needs root.

Where those lie in a folder that is closed to others, such as /root, an open one that holds only
them takes its place, in a mount namespace of the command's own.
"""

import ctypes
import os
import sys
from pathlib import Path

USER_ID = 54321
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 1 << 12, 1 << 14, 1 << 18
libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind, flags):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


assert libc.unshare(CLONE_NEWNS) == 0
mount("none", "/", None, MS_REC | MS_PRIVATE)
needed = sorted({Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[2]})
for path, descriptor in [(path, os.open(path, os.O_PATH)) for path in needed]:
    for parent in reversed(path.parents):
        if parent.exists() and not parent.stat().st_mode & 0o001:
            mount("tmpfs", parent, b"tmpfs", 0)
    if not path.exists():
        path.mkdir(parents=True)
        mount(f"/proc/self/fd/{descriptor}", path, None, MS_BIND | MS_REC)
os.setgroups([])
os.setgid(USER_ID)
os.setuid(USER_ID)
os.execv(sys.argv[1], sys.argv[1:])
