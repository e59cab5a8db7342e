"""Says why something cannot work in the sandbox, or what the script probably meant."""

import _interpreters
import _posixsubprocess
import _thread
import errno
import os
import re
import socket
import subprocess
import sys
import threading
import warnings
from functools import wraps
from traceback import walk_tb
from typing import Any, NoReturn

from sandgate_bridge.script.imports import after_import
from sandgate_bridge.script.link import LINK

NO_NETWORK = "The sandbox has no network. Use a tool to reach anything outside."
NO_PROCESSES = "The sandbox cannot start processes. Use Python itself, threads or a tool."
_NO_SUBINTERPRETERS = "The sandbox cannot create subinterpreters. Use threads or asyncio.gather."
_THREADS = "The sandbox limits threads. Use a smaller pool, or asyncio.gather."
_NO_LOOP = "Await it in this script, or use it inside asyncio.run(main())."
_AWAIT = "A call must be awaited before its result is used: (await tool(...)).data"
_DATA = "A tool's result is a str. Its parsed value is result.data."
_FULL = "The sandbox's scratch space is full. Delete files, or write less."
_FOLDERS = "A script can write to its working folder. What it puts in output/ is returned."

_MAX_PACKAGES = 40
_POPULAR_PACKAGES = (
    *("numpy", "pandas", "matplotlib", "scipy", "sklearn", "polars", "pyarrow", "duckdb", "PIL"),
    *("openpyxl", "bs4", "lxml", "dateutil", "yaml", "jinja2", "pydantic", "sympy", "seaborn"),
)

_BY_ERRNO = {
    errno.ENOSPC: _FULL,
    errno.EFBIG: _FULL,
    errno.EROFS: _FOLDERS,
    errno.EACCES: _FOLDERS,
}
_BY_MESSAGE = {
    "^can't start new thread$": _THREADS,
    "coroutine' object|not coroutine|type 'coroutine'": _AWAIT,
    "ToolResult": _DATA,
    "event loop is already running|another loop is running": "Use await, or asyncio.run(...).",
    "no (running|current) event loop": _NO_LOOP,
    "EOF when reading a line": "A script has no standard input. Put the values in the script.",
}
# Habits of models that still do what they mean, such as the pattern "\d+" without an `r` prefix.
# A script runs once, so a warning about them would only cost its reader tokens.
_IGNORED_WARNINGS = {
    SyntaxWarning: r".* is an invalid (octal )?escape sequence|'\w+' in a 'finally' block",
    DeprecationWarning: r"(datetime\.)+utc\w+\(\) is deprecated|'asyncio\.\w+' is deprecated",
}


def hint_for(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return f"Packages cannot be installed here. Besides the standard library: {_packages()}."
    if isinstance(error, OSError):
        if NO_NETWORK in str(error) or NO_PROCESSES in str(error):
            return ""
        # multiprocessing fails on its locks before it comes to a process.
        modules = (frame.f_globals.get("__package__") for frame, _ in walk_tb(error.__traceback__))
        return NO_PROCESSES if "multiprocessing" in modules else _BY_ERRNO.get(error.errno or 0, "")
    if type(error) in (AttributeError, EOFError, RuntimeError, TypeError):
        if LINK.has_called and str(error).startswith("string indices must be integers"):
            return _DATA
        for pattern, hint in _BY_MESSAGE.items():
            if re.search(pattern, str(error)):
                return hint
    return ""


def missing_name(error: BaseException) -> str:
    """The name that the script did not find, where a tool may have been meant."""
    if isinstance(error, NameError):
        return error.name if isinstance(error.name, str) and error.name.isidentifier() else ""
    if type(error) in (AttributeError, ImportError, ModuleNotFoundError):
        found = re.match(
            r"module 'tools(?:\.\w+)?' has no attribute '(\w+)'"
            r"|cannot import name '(\w+)' from 'tools\b|No module named 'tools\.(\w+)",
            str(error),
        )
        return found[found.lastindex or 0] if found else ""
    return ""


def _packages() -> str:
    import pkgutil

    folders = [folder for folder in sys.path if folder.endswith("-packages")]
    names = {module.name for module in pkgutil.iter_modules(folders)}
    public = sorted(name for name in names if not name.startswith(("_", "sandgate", "pyseccomp")))
    if len(public) <= _MAX_PACKAGES:
        return ", ".join(public) or "nothing"
    # On the local backend, all of the service's own dependencies are among them.
    known = [name for name in _POPULAR_PACKAGES if name in names]
    rest = f"{len(public) - len(known)} others that pkgutil.iter_modules() lists"
    return ", ".join([*known, rest])


def _explain(owner: Any, name: str, reason: str) -> None:
    """Puts the reason into the error itself, since scripts often catch errors and print them."""
    function = getattr(owner, name)

    @wraps(function)
    def explaining(*positional: Any, **keywords: Any) -> Any:
        try:
            return function(*positional, **keywords)
        except OSError as error:
            raise type(error)(error.errno, f"{error.strerror}. {reason}") from None

    setattr(owner, name, explaining)


def _system(command: object) -> int:
    # The real one reports the refusal only in its return value, which few scripts read.
    raise PermissionError(errno.EPERM, NO_PROCESSES)


def _refuse_subinterpreter(*_: object, **__: object) -> NoReturn:
    """A subinterpreter would have a live clock, unseeded randomness and buffered output."""
    raise RuntimeError(_NO_SUBINTERPRETERS)


def _disable_interpreter_pool(module: Any) -> None:
    """The pool creates interpreters in its workers, and would only report itself as broken."""
    module.InterpreterPoolExecutor.__init__ = _refuse_subinterpreter


def _limit_threads(limit: int) -> None:
    """The relay would end the script a moment later, without a traceback."""
    start = threading.Thread.start

    @wraps(start)
    def start_within_limit(thread: threading.Thread) -> None:
        if _thread._count() + 1 >= limit:
            raise RuntimeError(f"can't start new thread, with {limit} running. {_THREADS}")
        start(thread)

    threading.Thread.start = start_within_limit  # type: ignore[method-assign, assignment]


def install(max_threads: int) -> None:
    _limit_threads(max_threads)
    for category, pattern in _IGNORED_WARNINGS.items():
        warnings.filterwarnings("ignore", pattern, category)
    _explain(socket.socket, "__init__", NO_NETWORK)
    for name in ("getaddrinfo", "gethostbyname"):
        _explain(socket, name, NO_NETWORK)
    for name in ("fork", "forkpty", "posix_spawn", "posix_spawnp", "execv", "execve"):
        _explain(os, name, NO_PROCESSES)
    _explain(subprocess, "_fork_exec", NO_PROCESSES)
    _explain(_posixsubprocess, "fork_exec", NO_PROCESSES)
    os.system = _system
    _interpreters.create = _refuse_subinterpreter
    after_import("concurrent.futures.interpreter", _disable_interpreter_pool)
