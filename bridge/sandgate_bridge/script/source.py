"""Compiles a script as it was sent, keeping the value of its last expression."""

import ast
import io
import linecache
import re
from inspect import CO_COROUTINE
from types import CodeType
from typing import Any

from sandgate_bridge.settings import WORK_DIRECTORY

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# No identifier, so that no variable of a script can clash with it.
_LAST_VALUE = "<last value>"
# A call with nothing after its closing bracket, and with brackets at most four deep inside.
_ONE_CALL = re.compile("print" + r"\((?:[^()]++|" * 4 + r"\([^()]*+\)" + r")*+\)" * 4)
_OWN_MODULES = f"{WORK_DIRECTORY}/"
_filenames: set[str] = set()


def compile_script(body: bytes, filename: str) -> Any:
    """Gives a code object, which leaves its last value for `take_last_value`."""
    text = body.decode(errors="replace").removeprefix("\ufeff")
    # Unlike `splitlines`, this breaks lines only where the compiler does.
    lines = io.StringIO(text, newline=None).readlines()
    linecache.cache[filename] = (len(text), None, lines, filename)
    _filenames.add(filename)

    try:
        if _ends_by_printing(text):
            return _compile(text, filename)
        return _compile_keeping_last_value(text, filename)
    except SyntaxError as error:
        # For errors found after parsing, Python looks for the line in a file.
        error.text = error.text or linecache.getline(filename, error.lineno or 0) or None
        raise
    except RecursionError:
        # Source text may nest more deeply than a tree of objects can.
        return _compile(text, filename)


def _ends_by_printing(text: str) -> bool:
    """Most scripts do, and then have no value to show. That saves half of the compiling."""
    return bool(_ONE_CALL.fullmatch(text.rstrip().rpartition("\n")[2].lstrip()))


def _compile(script: str | ast.Module, filename: str, flags: int = 0) -> Any:
    return compile(script, filename, "exec", _FLAGS | flags, dont_inherit=True)


def _compile_keeping_last_value(text: str, filename: str) -> Any:
    tree = _compile(text, filename, ast.PyCF_ONLY_AST)
    # As in a notebook, a closing semicolon hides the value.
    if tree.body and type(last := tree.body[-1]) is ast.Expr and not text.rstrip().endswith(";"):
        place: dict[str, Any] = {name: getattr(last, name) for name in last._attributes}
        target = ast.Name(_LAST_VALUE, ast.Store(), **place)
        tree.body[-1] = ast.Assign([target], last.value, **place)
    return _compile(tree, filename)


def awaits(code: CodeType) -> bool:
    """Whether evaluating the code gives a coroutine, because it awaits at its top level."""
    return bool(code.co_flags & CO_COROUTINE)


def take_last_value(namespace: dict[str, Any]) -> Any:
    return namespace.pop(_LAST_VALUE, None)


def is_own(filename: str) -> bool:
    """Whether it names a script, or a module in the working folder."""
    return filename in _filenames or filename.startswith(_OWN_MODULES)
