"""The system calls that a script may make.

Loading a filter costs time in proportion to its length, so there are two. The template loads the
long allow-list once and its children inherit it. Each child adds a short filter that takes away
what only the template needs.
"""

import ctypes
import errno
import fcntl
import os
import resource
import socket
import struct
import termios
from types import SimpleNamespace
from typing import Any

from sandgate_bridge import kernel
from sandgate_bridge.libraries import standing_in

ALLOWED = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile
    copy_file_range open openat creat close close_range dup dup2 dup3 pipe pipe2 flock fsync
    fdatasync truncate ftruncate fallocate fadvise64 umask
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat
    renameat2 link linkat symlink symlinkat chmod fchmod fchmodat chown fchown lchown fchownat
    utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    brk munmap mremap mprotect msync membarrier
    select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 timerfd_create timerfd_settime timerfd_gettime
    sendto recvfrom recvmsg shutdown getsockname getpeername getsockopt
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity sched_getparam
    sched_getscheduler sched_get_priority_max sched_get_priority_min getcpu exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    restart_syscall pause alarm getitimer setitimer
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times
    getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgrp
    getpgid getsid getpriority getrlimit getrusage getrandom uname sysinfo wait4 waitid
""".split()  # noqa: SIM905

# Allowed to the template, and taken away or narrowed in the script process.
TEMPLATE_ONLY = ["sendmsg", "prctl", "landlock_restrict_self"]
OWN_PROCESS_ONLY = ["kill", "tgkill"]

# Anything unlisted gets ENOSYS, on which the C library tries an older call (clone for clone3).
# These are the ones that scripts run into, and "Operation not permitted" tells them more.
REFUSED = """
    socket connect bind listen accept accept4 fork vfork execve execveat ptrace mount chroot unshare
    setuid setgid setsid setpgid setpriority sched_setaffinity mknod mknodat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
""".split()  # noqa: SIM905

# Not among them: F_SETOWN and its twins, which send signals, leases, and larger pipes.
FCNTL_COMMANDS = """
    F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW F_GETPIPE_SZ
""".split()  # noqa: SIM905
IOCTL_REQUESTS = ["TCGETS", "TIOCGWINSZ", "FIONREAD", "FIONBIO", "FIOCLEX", "FIONCLEX"]

_CLONE_THREAD = 0x10000
_CLONE_NAMESPACES = 0x7E020000
_MAP_SHARED, _MAP_ANONYMOUS, _MAP_GROWSDOWN, _MAP_HUGETLB = 0x1, 0x20, 0x100, 0x40000
_MADV_COLD = 20
_FICLONE = 0x40049409  # `fcntl` lacks it in builds against old kernel headers
_SOCKET_TYPE = 0xF
# The kernel ignores the upper half of an int argument, so a rule that denies one value must too.
_INT = 0xFFFFFFFF
_MODE_FILTER = 2
_PID_PLACEHOLDER = 0x7E57AB1E


class Program:
    """A compiled filter, ready to load with one system call."""

    def __init__(self, rules: Any) -> None:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as source:
            with os.fdopen(writing, "wb") as sink:
                rules.export_bpf(sink)
            code = source.read()
        self._code = ctypes.create_string_buffer(code, len(code))
        header = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))
        self._load = kernel.prepare("prctl", kernel.PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0)
        self._words = memoryview(self._code).cast("B").cast("I")
        self._pid_places = [at for at, word in enumerate(self._words) if word == _PID_PLACEHOLDER]

    def load(self) -> None:
        for place in self._pid_places:
            self._words[place] = os.getpid()
        self._load()


def compile_filters(*, ignore_chmod: bool) -> tuple[Program, Program]:
    """The template's filter, and the one that each script process adds."""
    library = _import_pyseccomp()
    return Program(_template_rules(library)), Program(_script_rules(library, ignore_chmod))


def _import_pyseccomp() -> Any:
    # pyseccomp asks ldconfig or a compiler where its libraries are, and a sandbox has neither.
    finder = vars(ctypes)["util"] = SimpleNamespace(find_library={"seccomp": "libseccomp.so.2"}.get)
    try:
        with standing_in("ctypes.util", finder):
            import pyseccomp
    except OSError as error:
        raise SystemExit(
            f"libseccomp cannot be loaded ({error}). Install it: the package is libseccomp2 on "
            "Debian and Ubuntu, and libseccomp elsewhere."
        ) from error
    del vars(ctypes)["util"]
    return pyseccomp


def _template_rules(library: Any) -> Any:
    rules = library.SyscallFilter(library.ERRNO(errno.ENOSYS))
    rules.set_attr(library.Attr.CTL_OPTIMIZE, 2)  # a binary tree, where the kernel has no cache

    def allow(name: str, *conditions: tuple[int, int, int]) -> None:
        """Each condition is an argument's position, a mask, and what the masked value must be."""
        tests = [library.Arg(at, library.MASKED_EQ, mask, value) for at, mask, value in conditions]
        rules.add_rule(library.ALLOW, name, *tests)

    for name in ALLOWED + TEMPLATE_ONLY + OWN_PROCESS_ONLY:
        if library.resolve_syscall(library.Arch.NATIVE, name) != -1:  # newer than libseccomp
            allow(name)
    for name in REFUSED:
        rules.add_rule(library.ERRNO(errno.EPERM), name)
    for name in FCNTL_COMMANDS:
        allow("fcntl", (1, _INT, getattr(fcntl, name)))
    for name in IOCTL_REQUESTS:
        allow("ioctl", (1, _INT, getattr(termios, name)))
    # `Path.copy` tries a reflink first, and does not fall back to copying on ENOSYS.
    is_reflink = library.Arg(1, library.MASKED_EQ, _INT, _FICLONE)
    rules.add_rule(library.ERRNO(errno.EOPNOTSUPP), "ioctl", is_reflink)
    for advice in range(_MADV_COLD):  # from there on, advice could hide memory in swap
        allow("madvise", (2, _INT, advice))
    allow("clone", (0, _CLONE_NAMESPACES, 0))
    allow("prlimit64", (0, _INT, 0))
    allow("socketpair", (0, _INT, socket.AF_UNIX), (1, _SOCKET_TYPE, socket.SOCK_STREAM))
    # Shared anonymous memory, stacks and huge pages would all escape RLIMIT_DATA.
    allow("mmap", (3, _MAP_GROWSDOWN | _MAP_HUGETLB | _MAP_SHARED, 0))
    allow("mmap", (3, _MAP_GROWSDOWN | _MAP_HUGETLB | _MAP_ANONYMOUS, 0))
    shared = _MAP_SHARED | _MAP_ANONYMOUS
    rules.add_rule(
        library.ERRNO(errno.EPERM), "mmap", library.Arg(3, library.MASKED_EQ, shared, shared)
    )
    return rules


def _script_rules(library: Any, ignore_chmod: bool) -> Any:
    rules = library.SyscallFilter(library.ALLOW)
    refuse, argument = library.ERRNO(errno.EPERM), library.Arg
    rules.add_rule(refuse, "sendmsg")  # descriptors in flight are counted over all of a user
    rules.add_rule(refuse, "prctl")
    rules.add_rule(refuse, "clone", argument(0, library.MASKED_EQ, _CLONE_THREAD, 0))
    for name in OWN_PROCESS_ONLY:
        rules.add_rule(refuse, name, argument(0, library.NE, _PID_PLACEHOLDER))
    sets_memory_limit = (
        argument(1, library.MASKED_EQ, _INT, resource.RLIMIT_DATA),
        argument(2, library.NE, 0),
    )
    rules.add_rule(refuse, "prlimit64", *sets_memory_limit)
    if ignore_chmod:  # it seems to succeed, or shutil.copy would fail
        rules.add_rule(library.ERRNO(0), "chmod")
        rules.add_rule(library.ERRNO(0), "fchmodat")
    return rules
