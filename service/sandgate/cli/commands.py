"""The top-level commands. Each imports its work when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Exit, Option, Typer

from sandgate.cli.groups import approvals_app, runs_app, tools_app
from sandgate.cli.options import ConfigFile, Json, Server, Target, Token, User

if TYPE_CHECKING:
    from sandgate.client.requests import RunOptions

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
image_app = Typer(description="Build the image that sandboxes run.", no_args_is_help=True)
app.add_typer(tools_app, name="tools")
app.add_typer(runs_app, name="runs")
app.add_typer(approvals_app, name="approvals")
app.add_typer(image_app, name="image")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sandgate {version('sandgate')}")
        raise Exit


@app.callback()
def sandgate(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Lets an agent write code instead of making tool calls one by one."""


@app.command()
def demo(
    console: Annotated[
        bool, Option("--console", help="Open the console on a plan that waits for approval.")
    ] = False,
    backend: Annotated[
        Literal["auto", "local", "docker"],
        Option(metavar="NAME", help="What isolates the scripts: auto, local or docker."),
    ] = "auto",
) -> None:
    """Answer a question with and without a script, and compare."""
    if console and backend != "auto":
        raise BadParameter("--console chooses the backend itself")
    if console:
        from sandgate.demo.warehouse_console import main

        main()
        return
    from sandgate.cli.connect import run_loop
    from sandgate.cli.demo import demonstrate

    raise Exit(0 if run_loop(demonstrate(backend)) else 1)


@app.command()
def run(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A Python file, or - for stdin.")],
    as_json: Json = False,
    file: Annotated[
        list[Path] | None,
        Option("--file", "-f", metavar="FILE", help="Give the script this file. Repeatable."),
    ] = None,
    output_dir: Annotated[
        Path | None,
        Option("--output-dir", "-o", metavar="DIR", help="Save the script's output files here."),
    ] = None,
    preview: Annotated[
        bool, Option("--preview", help="Collect the writes into one plan before any is sent.")
    ] = False,
    wait: Annotated[
        bool, Option("--wait", help="Wait for someone else to approve. Needs a running service.")
    ] = False,
    retry_of: Annotated[
        str | None, Option(metavar="RUN", help="Skip the writes that this run finished.")
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Limit wall time.")] = None,
    cpu: Annotated[float | None, Option(metavar="SECONDS", help="Limit CPU time.")] = None,
    memory: Annotated[int | None, Option(metavar="MB", help="Limit memory.")] = None,
    user: User = "",
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Run a script, here or on a service."""
    from sandgate.cli.connect import named_server
    from sandgate.cli.run import Follower, read_script

    target, code = Target(config, server, token), read_script(script)
    private = not (wait or named_server(target))
    options: RunOptions = {
        "user": user,
        "files": file,
        "preview": preview,
        "retry_of": retry_of,
        "timeout_seconds": timeout,
        "cpu_seconds": cpu,
        "memory_mb": memory,
    }
    raise Exit(
        target.do(
            "sandboxed" if private else "running",
            lambda c: Follower(c, code, options, as_json, output_dir, wait, private).follow(),
        )
    )


@app.command()
def serve(config: ConfigFile = None) -> None:
    """Run the service: gRPC, the console and the MCP endpoint."""
    from sandgate.app import serve
    from sandgate.cli.connect import run_loop
    from sandgate.config.load import load_config
    from sandgate.logs import configure_logs

    settings = load_config(config)
    configure_logs(settings.log_level, json=not sys.stderr.isatty())
    run_loop(serve(settings))


@app.command()
def mcp(config: ConfigFile = None) -> None:
    """Be an MCP server on stdin and stdout."""
    from sandgate.cli.connect import run_loop
    from sandgate.cli.mcp import serve_mcp

    run_loop(serve_mcp(config))


@app.command()
def doctor(config: ConfigFile = None, server: Server = None, token: Token = None) -> None:
    """Check the configuration, sandbox, journal and MCP servers."""
    from sandgate.cli.connect import run_loop
    from sandgate.cli.doctor import examine

    raise Exit(0 if run_loop(examine(Target(config, server, token))) else 1)


@image_app.command()
def build(
    tag: Annotated[
        str | None,
        Option("--tag", "-t", metavar="NAME", help="Default: the configuration's `sandbox.image`."),
    ] = None,
    base_image: Annotated[
        str | None, Option(metavar="IMAGE", help="Start from this image, not a slim Python one.")
    ] = None,
    package: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also install this with pip. Repeatable.")
    ] = None,
    network: Annotated[
        str | None, Option(metavar="MODE", help="Docker's network for the build, such as host.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Build the runner image with the Docker engine."""
    from sandgate.cli.screen import err, out
    from sandgate.config.load import load_config
    from sandgate.sandbox.image import build_image

    tag = tag or load_config(config).sandbox.image
    build_image(tag, base_image, package or (), network, lambda line: err.line(line, "dim"))
    out.line(f"Built {tag}")
