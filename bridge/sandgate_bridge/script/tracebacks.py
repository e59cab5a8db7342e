"""An exception as the script's author should see it: the script's own frames, and a way out."""

import re
import sys
import threading
from collections.abc import Iterator
from functools import wraps
from traceback import StackSummary, TracebackException
from typing import Any

from sandgate_bridge.script import hints, source

_MAX_CHARACTERS = 8000
# Python 3.15 adds this to a failed import under `-S`, with which the local backend starts it.
_SITE_ADVICE = re.compile(r"\. Site initialization is disabled, did you forget [^?]*\?$")
_format_exception_only = TracebackException.format_exception_only


def render(error: BaseException) -> str:
    report = TracebackException.from_exception(error, lookup_lines=False)
    for part in _parts(report):
        part.stack = StackSummary.from_list([f for f in part.stack if source.is_own(f.filename)])
    advice = dict.fromkeys(hints.hint_for(leaf) for leaf in leaves(error))
    text = "".join(report.format()) + "".join(f"Hint: {hint}\n" for hint in advice if hint)
    if len(text) > _MAX_CHARACTERS:
        half = _MAX_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
    return text.rstrip("\n")


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The error, or those in its group."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from leaves(member)
    else:
        yield error


def _parts(report: TracebackException) -> Iterator[TracebackException]:
    remaining = [report]
    while remaining:
        part = remaining.pop()
        yield part
        remaining += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_value and failure.exc_type is not SystemExit:
        name = (failure.thread or threading.current_thread()).name
        print(f"Exception in thread {name}:\n{render(failure.exc_value)}", file=sys.stderr)


@wraps(_format_exception_only)
def _format_without_site_advice(self: TracebackException, **options: Any) -> Iterator[str]:
    return (_SITE_ADVICE.sub("", line) for line in _format_exception_only(self, **options))


def install() -> None:
    TracebackException.format_exception_only = _format_without_site_advice  # type: ignore[method-assign, assignment]
    threading.excepthook = _report_thread_error
    render(RuntimeError())  # Python 3.15 imports more at the first traceback, for about 15 ms
