"""Options that several commands share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Context, Option

if TYPE_CHECKING:
    from sandgate.client import AsyncClient


ConfigFile = Annotated[
    Path | None,
    Option(
        "--config",
        "-c",
        metavar="FILE",
        help="The configuration. Default: $SANDGATE_CONFIG, then ./sandgate.yaml.",
    ),
]
Server = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Use the service at HOST:PORT. Default: $SANDGATE_SERVER."),
]
Token = Annotated[
    str | None,
    Option("--token", metavar="TOKEN", help="The service's token. Default: $SANDGATE_TOKEN."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
User = Annotated[str, Option(metavar="NAME", help="Act on behalf of this user.")]

# With no service named: use the one that runs here, start a private one, or whichever is possible.
# Of private ones, only a "sandboxed" one can run scripts.
Fallback = Literal["running", "private", "either", "sandboxed"]


class Target(NamedTuple):
    """Which service a command is for."""

    config: Path | None
    server: str | None
    token: str | None

    def within(self, context: Context) -> Target:
        """Adds what was given before the subcommand's name."""
        config, server, token = context.obj
        return Target(self.config or config, self.server or server, self.token or token)

    def do[T](self, fallback: Fallback, work: Callable[[AsyncClient], Awaitable[T]]) -> T:
        from sandgate.cli.connect import connect, run_loop

        async def connected() -> T:
            async with connect(self, fallback) as client:
                return await work(client)

        return run_loop(connected())
