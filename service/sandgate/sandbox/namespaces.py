"""The `local` backend's launcher: builds a container from namespaces and runs the relay in it.

It is a program of its own, run with a JSON plan, since only a single thread may enter a new user
namespace. It imports nothing of the service, so that it starts quickly.
"""

# Importing pathlib would take a third of this program's time.
# ruff: noqa: PTH103, PTH112, PTH120, PTH123, PTH211

import ctypes
import json
import os
import resource
import struct
import sys
from typing import Any, NoReturn

# clone3(2): mount, cgroup, host name, IPC, user, pid and network namespaces
_NAMESPACES = 0x7E020000
_CLONE_PARENT = 0x8000
# These calls have the same numbers on every architecture.
_SYS_CLONE3, _SYS_MOUNT_SETATTR = 435, 442
_MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND, _MS_REC, _MS_PRIVATE = (
    2,
    4,
    8,
    1 << 12,
    1 << 14,
    1 << 18,
)
_MOUNT_ATTR_RDONLY_NOSUID = 3
_AT_FDCWD, _AT_RECURSIVE, _MNT_DETACH = -100, 0x8000, 2
_TIOCNOTTY = 0x5422
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS, _SIGKILL = 1, 38, 9

# /dev/full reads as zeros too, but cannot be mapped as memory that no limit counts.
_DEVICES = {"null": "null", "zero": "full", "random": "urandom", "urandom": "urandom"}
_DESCRIPTOR_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}

_ADVICE = (
    "The local backend needs Linux 5.12 or later, with user namespaces open to this user. Ubuntu "
    "closes them with the sysctl kernel.apparmor_restrict_unprivileged_userns, and most containers "
    "close them too. Open them, or start Docker and run `sandgate image build`."
)

_libc = ctypes.PyDLL(None, use_errno=True)


def _call(name: str, *arguments: int | str | bytes | None) -> int:
    words = [
        ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in arguments
    ]
    result: int = getattr(_libc, name)(*words)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments[:2]}: {os.strerror(number)}")
    return result


def launch(plan: dict[str, Any]) -> None:
    """Starts process 1 as a child of the service, so that no launcher has to stay to watch it."""
    _leave_terminal()
    is_root = os.geteuid() == 0
    mapped, say_mapped = os.pipe()
    arguments = struct.pack("8Q", _NAMESPACES | _CLONE_PARENT, 0, 0, 0, 0, 0, 0, 0)
    pid = _call("syscall", _SYS_CLONE3, arguments, len(arguments))
    if pid:
        _map_users(pid, plan["user"], is_root)
        os.write(say_mapped, b"!")
        return
    os.close(say_mapped)
    if os.read(mapped, 1):
        _build_root(plan["mounts"], plan["files"], plan["scratch"])
        _call("sethostname", "sandbox", len("sandbox"))
        _become_relay(plan, is_root)


def _leave_terminal() -> None:
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)
    except OSError:  # the service has none
        return
    _call("ioctl", terminal, _TIOCNOTTY)
    os.close(terminal)


def _map_users(pid: int, user: int, is_root: bool) -> None:
    """An ordinary user appears as `user`. Root keeps every id, to reach the files to be mounted."""
    settings = {} if is_root else {"setgroups": "deny"}
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        if is_root:
            with open(f"/proc/self/{name}") as ranges:
                settings[name] = "".join(f"{a} {a} {n}\n" for a, _, n in map(str.split, ranges))
        else:
            settings[name] = f"{user} {own} 1"
    for name, text in settings.items():
        with open(f"/proc/{pid}/{name}", "w") as file:
            file.write(text)


def _build_root(mounts: dict[str, str], files: dict[str, str], scratch_options: str) -> None:
    """Leaves a read-only root with only the given paths, a few devices, /proc and the scratch."""
    os.umask(0o022)
    _call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    mounts = mounts | {f"/dev/{name}": f"/dev/{source}" for name, source in _DEVICES.items()}
    # The new root is built over a directory that every system has and no source lies in.
    root = "/sys"
    _call("mount", "tmpfs", root, "tmpfs", _MS_NOSUID | _MS_NODEV, "mode=755")
    for inside, source in sorted(mounts.items()):
        target = root + inside
        if os.path.lexists(target):
            continue  # it came with a directory above it
        if os.path.isdir(source):
            os.makedirs(target)
        else:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.close(os.open(target, os.O_CREAT))
        _call("mount", source, target, None, _MS_BIND | _MS_REC, None)
    os.chdir(root)
    for name, suffix in _DESCRIPTOR_LINKS.items():
        os.symlink(f"/proc/self/fd{suffix}", f"dev/{name}")
    for directory in ("etc", "proc", "tmp"):
        os.makedirs(directory, exist_ok=True)
    for name, text in files.items():
        with open(root + name, "x") as file:
            file.write(text)
    _call("mount", "proc", "proc", "proc", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC, "subset=pid")
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY_NOSUID, 0, 0, 0)
    _call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, ".", _AT_RECURSIVE, attributes, len(attributes))
    _call("mount", "tmpfs", "tmp", "tmpfs", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC, scratch_options)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def _become_relay(plan: dict[str, Any], is_root: bool) -> NoReturn:
    """Running a program as a user other than root gives up the namespace's capabilities."""
    if is_root:
        os.setgroups([])
        os.setresgid(*[plan["user"]] * 3)
        os.setresuid(*[plan["user"]] * 3)
    for path in plan["mounts"]:
        if not os.access(path, os.R_OK):
            sys.exit(
                f"Scripts run as an unprivileged user, who cannot read {path}: chmod -R o+rX it."
            )
    # The kernel counts a user's tasks in each user namespace, so this is the sandbox's own limit.
    _, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    tasks = plan["tasks"] if hard == resource.RLIM_INFINITY else min(plan["tasks"], hard)
    resource.setrlimit(resource.RLIMIT_NPROC, (tasks, tasks))
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("prctl", _PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    os.execve(plan["command"][0], plan["command"], plan["environment"])


if __name__ == "__main__":
    try:
        launch(json.loads(sys.argv[1]))
    except OSError as error:
        sys.exit(f"{error}. {_ADVICE}")
