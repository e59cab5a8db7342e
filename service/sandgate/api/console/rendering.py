"""Templates, and the filters through which untrusted text reaches a page."""

import asyncio
from datetime import UTC
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import jinja2
import pygments
from google.protobuf.timestamp_pb2 import Timestamp
from jinja2.filters import do_filesizeformat
from markupsafe import Markup
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from sandgate.api.console import arguments
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

# The lexer is slow, so longer scripts are shown without colour.
LONGEST_HIGHLIGHTED = 30_000

# Each state's name for a person, and the stylesheet's class for its colour.
RUN_STATES = {
    pb.RUN_STATE_RUNNING: ("Running", "busy"),
    pb.RUN_STATE_AWAITING_APPROVAL: ("Needs approval", "warn"),
    pb.RUN_STATE_AWAITING_TOOL_RESULTS: ("Waiting for caller", "busy"),
    pb.RUN_STATE_SUCCEEDED: ("Succeeded", "good"),
    pb.RUN_STATE_FAILED: ("Failed", "bad"),
    pb.RUN_STATE_TIMED_OUT: ("Timed out", "bad"),
    pb.RUN_STATE_OUT_OF_MEMORY: ("Out of memory", "bad"),
    pb.RUN_STATE_CANCELLED: ("Cancelled", "plain"),
    pb.RUN_STATE_INTERRUPTED: ("Interrupted", "bad"),
    pb.RUN_STATE_DIVERGED: ("Diverged", "bad"),
}
CALL_STATES = {
    pb.CALL_STATE_PENDING: ("Waiting", "warn"),
    pb.CALL_STATE_SENDING: ("Sending", "busy"),
    pb.CALL_STATE_SUCCEEDED: ("Done", "good"),
    pb.CALL_STATE_FAILED: ("Failed", "bad"),
    pb.CALL_STATE_DENIED: ("Denied", "bad"),
    pb.CALL_STATE_NOT_SENT: ("Not sent", "plain"),
    pb.CALL_STATE_UNKNOWN: ("Unknown", "alarm"),
}


async def render(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    return HTMLResponse(await render_text(request, template, **context), status)


async def render_text(request: Request, template: str, **context: Any) -> str:
    def link(**changes: object) -> str:
        """This page, with some of its query changed."""
        query = {**request.query_params, **changes}
        return "?" + urlencode({name: value for name, value in query.items() if value})

    context.update(
        root=_root(request),
        link=link,
        query=request.query_params,
        session=getattr(request.state, "session", None),
    )
    # A plan of thousands of calls takes too long to render on the event loop.
    return await asyncio.to_thread(lambda: _templates.get_template(template).render(context))


def redirect(request: Request, page: str) -> Response:
    return RedirectResponse(_root(request) + page, 303)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _root(request: Request) -> str:
    """Every address is relative, so a proxy can serve the console below any path."""
    depth: int = request.scope["raw_path"].count(b"/") - 1
    return "../" * depth or "./"


def _as_text(value: object) -> object:
    untrusted = isinstance(value, str) and not isinstance(value, Markup)
    return visible(str(value), keep_newlines=True) if untrusted else value


def _python(source: str) -> Markup:
    # Python ends a line at a lone carriage return: what follows one is no part of a comment.
    source = source.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
    source = visible(source, keep_newlines=True)
    return _highlight(source) if len(source) <= LONGEST_HIGHLIGHTED else Markup.escape(source)


@lru_cache(maxsize=128)
def _highlight(source: str) -> Markup:
    html = pygments.highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return Markup("".join(f'<span class="line">{line}\n</span>' for line in html.split("\n")[:-1]))


def _moment(time: Timestamp) -> Markup:
    """The page's script rewrites it in the reader's own time."""
    return Markup('<time datetime="{0:%Y-%m-%dT%H:%M:%SZ}">{0:%d %b %H:%M} UTC</time>').format(
        time.ToDatetime(UTC)
    )


def _duration(start: Timestamp, end: Timestamp) -> str:
    if not (start.seconds and end.seconds):
        return ""
    seconds = (end.ToNanoseconds() - start.ToNanoseconds()) / 1e9
    for unit, length in ("h", 3600), ("min", 60), ("s", 1):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{max(seconds * 1000, 1):.0f} ms"


def _size(size: int) -> str:
    return count(size, "byte") if size < 1000 else do_filesizeformat(size)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    # Applied to every value, so that no template can forget it.
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    python=_python,
    moment=_moment,
    duration=_duration,
    size=_size,
    counted=count,
    readable=arguments.readable,
)
_templates.globals.update(pb=pb, RUN_STATES=RUN_STATES, CALL_STATES=CALL_STATES)
