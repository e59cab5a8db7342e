"""Signing in and out, and refusing forms that another site sent.

The cookie is the person's token, encrypted with a secret that all replicas share. The token is
checked again on every request, so a session never outlasts its key or keeps a role that it lost.
"""

import base64
import hmac
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from sandgate.api.auth import Authenticator
from sandgate.api.console.rendering import redirect, render
from sandgate.api.console.visit import Visit
from sandgate.errors import Forbidden, Unauthenticated
from sandgate.identity import Caller

SESSION_SECONDS = 12 * 3600
LONGEST_TOKEN = 2900  # Sealed, this many bytes still fit the 4,096 that browsers allow a cookie.
OWN_PAGE = re.compile(r"(runs|tools|try)([/?][\w%+=&?/.~-]*)?", re.ASCII)


class Session(NamedTuple):
    caller: Caller
    csrf: str


class SignIn:
    def __init__(self, authenticator: Authenticator, secret: bytes, public_url: str | None) -> None:
        self._authenticator = authenticator
        self._secret = secret
        self._public_url = public_url or ""
        self._seal = Fernet(base64.urlsafe_b64encode(self._derive("cookie")))
        # Cookies ignore ports, so two services on one host would sign each other's users out.
        self._cookie = "sandgate-" + self._derive("name")[:4].hex()

    async def session(self, request: Request) -> Session:
        sealed = request.cookies.get(self._cookie, "")
        try:
            token = self._seal.decrypt(sealed.encode(), SESSION_SECONDS).decode()
        except InvalidToken:
            raise Unauthenticated("You are signed out. Reload the page to sign in.") from None
        caller = await self._authenticator.authenticate(token)
        return Session(caller, self._derive(f"form {sealed}").hex())

    def check_form(self, request: Request, session: Session, csrf: str) -> None:
        self._check_origin(request)
        if not hmac.compare_digest(csrf.encode(), session.csrf.encode()):
            raise Forbidden("This page is from an earlier sign-in. Reload it and try again.")

    async def page(self, request: Request) -> Response:
        try:
            await self.session(request)
        except Unauthenticated:
            return await render(request, "sign_in.html")
        return _onward(request)

    async def enter(self, request: Request) -> Response:
        self._check_origin(request)
        token = str((await request.form(max_files=0)).get("token", "")).strip()
        try:
            if len(token.encode()) > LONGEST_TOKEN:
                raise Unauthenticated(f"The console takes tokens of up to {LONGEST_TOKEN:,} bytes.")
            await self._authenticator.authenticate(token)
        except Unauthenticated as error:
            return await render(request, "sign_in.html", 401, problem=str(error))
        # Behind a proxy that ends TLS, only the browser's Origin says how the page was served.
        origin = request.headers.get("origin", self._public_url)
        response = _onward(request)
        response.set_cookie(
            self._cookie,
            self._seal.encrypt(token.encode()).decode(),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",  # "strict" would ask for the key again after each link from a chat.
            secure=request.url.scheme == "https" or origin.startswith("https:"),
        )
        return response

    async def leave(self, visit: Visit) -> Response:
        response = redirect(visit.request, "sign-in")
        response.delete_cookie(self._cookie)
        return response

    def _check_origin(self, request: Request) -> None:
        # Browsers send Sec-Fetch-Site only over HTTPS and to loopback, and Origin everywhere.
        if site := request.headers.get("sec-fetch-site"):
            ours = site in ("same-origin", "none")
        elif origin := request.headers.get("origin"):
            hosts = request.url.netloc, urlsplit(self._public_url).netloc or None
            ours = origin.partition("://")[2] in hosts
        else:
            ours = True
        if not ours:
            raise Forbidden("This form was sent from another site, so nothing was done.")

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, f"console {purpose}".encode(), "sha256")


def _onward(request: Request) -> Response:
    wanted = request.query_params.get("next", "")
    return redirect(request, wanted if OWN_PAGE.fullmatch(wanted) else "")
