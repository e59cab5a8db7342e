"""A rule's `when`: a CEL expression, checked as far as can be before any call arrives."""

import difflib
import re
from collections.abc import Callable, Collection
from typing import Any

import cel

from sandgate.nesting import is_value_too_deep

VARIABLES = ("args", "tool", "tenant", "user")
# The library converts values by recursion, and a stack overflow there would end the process.
MAX_DEPTH = 200

_TYPES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
_FUNCTIONS = _TYPES - {"bool", "list", "map", "null_type"} | {
    *("size", "contains", "startsWith", "endsWith", "matches", "timestamp", "duration", "dyn"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
}
_LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(\w+)")
_ARGUMENT = re.compile(r"\bargs\b(?:\.(\w++)(?!\s*\())?")

_STRING = r"""(?s:\"\"\".*?\"\"\"|'''.*?''')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PATH = rf"(?<![\w.])[A-Za-z_]\w*+(?:\.\w++|\[(?:\w+|{_STRING})\])*+(?!\s*[(.\[])"
_EQUALITY_WITH_NUMBER = re.compile(
    rf"{_STRING}"
    rf"|(?P<left>{_PATH})(?=\s*(?:[=!]=|in\s*\[)\s*-?\.?\d)"
    rf"|(?P<number>(?<![\w.])\d[\w.]*\s*[=!]=\s*)(?P<right>{_PATH})"
)


def _guard_number(found: re.Match[str]) -> str:
    path = found["left"] or found["right"]
    if not path:
        return found[0]
    # Dividing by zero is how an expression fails on purpose.
    return f"{found['number'] or ''}(type({path}) in [string, bool] ? 1 / 0 : {path})"


_ADDED: dict[str, Callable[..., Any]] = {
    "lowerAscii": lambda text: text.encode().lower().decode(),
    "upperAscii": lambda text: text.encode().upper().decode(),
}


class Condition:
    def __init__(self, source: str) -> None:
        """Raises ValueError if the expression could never be evaluated."""
        try:
            written = cel.compile(source)
        except ValueError as error:
            place = re.search(r"<input>:\d+:(\d+)", str(error))
            raise ValueError(
                f"is not valid CEL{f' at character {place[1]}' if place else ''}; "
                "it is written like `args.amount < 50 && args.count > 0`"
            ) from None
        loop_variables = _LOOP_VARIABLE.findall(source)
        for name in written.variables():
            if name not in {*VARIABLES, *_TYPES, *loop_variables}:
                raise _unknown("name", name, VARIABLES, f"an argument is written `args.{name}`")
        for name in written.functions():
            if name[0].isalpha() and name not in _FUNCTIONS and name not in _ADDED:
                raise _unknown("function", name, _FUNCTIONS, "docs/policy.md lists the functions")
        # CEL refuses `"10" < 50` but holds `"10" != 10` true, which would let text slip past a
        # rule about a number, to a server that then reads it as one.
        self._program = cel.compile(_EQUALITY_WITH_NUMBER.sub(_guard_number, source))
        self._functions = {n: f for n, f in _ADDED.items() if n in self._program.functions()}
        # CEL copies whatever it is given, and arguments can be megabytes. A "" here stands for a
        # use of `args` as a whole.
        self._reads = set(_ARGUMENT.findall(source))

    def evaluate(self, arguments: dict[str, Any], tool: str, tenant: str, user: str) -> bool | str:
        """Returns the answer, or why there is none, in words that hold no argument's value."""
        if "" not in self._reads:
            arguments = {name: arguments[name] for name in self._reads if name in arguments}
        if is_value_too_deep(arguments, MAX_DEPTH):
            return f"an argument is nested more than {MAX_DEPTH} deep"
        variables = {"args": arguments, "tool": tool, "tenant": tenant, "user": user}
        try:
            answer = self._program.execute(cel.Context(variables, self._functions))
        except KeyError:
            return "an argument that it reads is missing"
        except Exception:
            return "an argument has the wrong type or is out of range"
        return answer if isinstance(answer, bool) else "it is neither true nor false"


def _unknown(kind: str, name: str, known: Collection[str], otherwise: str) -> ValueError:
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    fix = f"did you mean `{close[0]}`?" if close else otherwise
    return ValueError(f"uses the unknown {kind} `{name}`; {fix}")
