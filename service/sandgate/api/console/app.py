"""The console's routes, and the checks that every request passes."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandgate import errors
from sandgate.api.auth import Authenticator
from sandgate.api.console import inbox, runs, tools, trial
from sandgate.api.console.rendering import redirect, render
from sandgate.api.console.sign_in import SignIn
from sandgate.api.console.visit import Visit
from sandgate.api.operations import Operations
from sandgate.config.limits import KIB, MIB
from sandgate.config.root import Config

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

REFUSALS = {
    errors.InvalidRequest.status: (400, "That did not work"),
    errors.Unauthenticated.status: (401, "Please sign in"),
    errors.Forbidden.status: (403, "Not allowed"),
    errors.NotFound.status: (404, "Not found"),
    errors.Conflict.status: (409, "That is no longer possible"),
    errors.Busy.status: (429, "The service is busy"),
    errors.Unavailable.status: (503, "The service is unavailable"),
}


def create_console(
    operations: Operations, authenticator: Authenticator, config: Config
) -> Starlette:
    sign_in = SignIn(authenticator, operations.secret, config.listen.public_url)
    # A form holds a script, at up to three bytes for each of its own, or the ids of a run's calls.
    calls = int(config.limits.ceiling("calls"))
    largest_form = max(3 * config.limits.script_kb * KIB, 100 * calls) + MIB

    def route(method: str, path: str, page: Callable[[Visit], Awaitable[Response]]) -> Route:
        async def endpoint(request: Request) -> Response:
            request.state.session = session = await sign_in.session(request)
            form = await request.form(max_files=0, max_fields=2 * calls, max_part_size=largest_form)
            if request.method == "POST":
                sign_in.check_form(request, session, str(form.get("csrf", "")))
            return await page(Visit(request, session.caller, form, operations))

        return Route(path, endpoint, methods=[method])

    return Starlette(
        routes=[
            Route("/sign-in", sign_in.page),
            Route("/sign-in", sign_in.enter, methods=["POST"], max_body_size=64 * KIB),
            route("POST", "/sign-out", sign_in.leave),
            route("GET", "/", inbox.page),
            route("POST", "/", inbox.changes),
            route("POST", "/decide", inbox.decide),
            route("GET", "/runs", runs.listing),
            route("GET", "/runs/{run_id}", runs.page),
            route("POST", "/runs/{run_id}", inbox.changes),
            route("GET", "/runs/{run_id}/pending", inbox.download),
            route("GET", "/runs/{run_id}/file", runs.download_file),
            route("GET", "/runs/{run_id}/calls/{number:int}", runs.call_page),
            route("GET", "/runs/{run_id}/calls/{number:int}/{part}", runs.download_call),
            route("GET", "/tools", tools.page),
            route("GET", "/try", trial.page),
            route("POST", "/try", trial.execute),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(_with_headers)],
        exception_handlers={errors.SandgateError: _refuse, HTTPException: _refuse},
        max_body_size=largest_form,
    )


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await app(scope, receive, send_guarded)

    return guarded


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, errors.Unauthenticated) and request.method != "POST":
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return redirect(request, "sign-in?" + urlencode({"next": wanted.lstrip("/")}))
    if isinstance(error, HTTPException):
        status, title, message = error.status_code, error.detail.capitalize(), ""
    else:
        assert isinstance(error, errors.SandgateError)
        status, title = REFUSALS.get(error.status, (500, "Something went wrong"))
        message = str(error)
    return await render(request, "refusal.html", status, title=title, message=message)
