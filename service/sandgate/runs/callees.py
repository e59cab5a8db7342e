"""A guess at what a script calls, for deciding whether it should wait for servers to connect.

The host never parses a script, since the parser is not built for hostile input.
"""

import keyword
import re

from sandgate.tools.names import BUILTINS

_CALLED = re.compile(r"(?<![\w.])([^\W\d]\w*+)\s*+\(")
_DEFINED = re.compile(r"\b(?:def|class|as)\s++(\w++)|\bimport\b([^\n]*+)")
_KNOWN = {*BUILTINS, "__import__", *keyword.kwlist}


def strangers(source: str) -> set[str]:
    """The bare names that it calls, and neither defines nor imports."""
    defined = re.findall(r"\w+", " ".join(map(" ".join, _DEFINED.findall(source))))
    return set(_CALLED.findall(source)).difference(_KNOWN, defined)


def may_use_tools(source: str) -> bool:
    return any(sign in source for sign in ("await", "async", "tools")) or bool(strangers(source))
