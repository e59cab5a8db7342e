"""The commands under `tools`, `runs` and `approvals`. Alone, each of the three lists."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, BadParameter, Context, Option, Typer

from sandgate.cli.options import ConfigFile, Fallback, Json, Server, Target, Token, User

if TYPE_CHECKING:
    from sandgate.client import AsyncClient
    from sandgate.client.overseeing import RunFilter

tools_app = Typer(description="List, search and describe tools.")
runs_app = Typer(description="List, show, cancel and export runs.")
approvals_app = Typer(description="List, show, approve and deny calls that wait.")

RunId = Annotated[str, Argument(metavar="RUN")]
State = Annotated[str | None, Option("--state", metavar="STATE", help="Only runs in this state.")]
ForUser = Annotated[str | None, Option("--user", metavar="NAME", help="Only this user's runs.")]
Caller = Annotated[str | None, Option(metavar="NAME", help="Only runs that this key started.")]
UsedTool = Annotated[str | None, Option(metavar="SERVER.NAME", help="Only runs that called it.")]
Since = Annotated[str | None, Option(metavar="TIME", help="From this time or age (30m, 12h, 7d).")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time or age.")]
Ids = Annotated[list[str] | None, Argument(metavar="[ID]...", help="Approvals to decide.")]
WholeRun = Annotated[
    str | None, Option("--run", metavar="RUN", help="Decide all that this run has pending.")
]
Reason = Annotated[str, Option(metavar="TEXT", help="Recorded; a denied script receives it.")]


def _lists(context: Context, target: Target) -> bool:
    """A group's own callback is also its `list`. Before any other command it keeps the options."""
    context.obj = target.within(context) if context.obj else target
    if (command := context.invoked_subcommand) is None:
        return True
    for option in context.command.params:
        if option.name not in Target._fields and context.params[str(option.name)] != option.default:
            raise BadParameter(f"put {option.opts[0]} after `{command}`")
    return False


def _catalog_of(target: Target) -> Fallback:
    """A file that is named is shown as it stands, whichever service has its port."""
    return "private" if target.config else "either"


@tools_app.callback(invoke_without_command=True)
@tools_app.command("list")
def list_tools(
    context: Context,
    user: User = "",
    as_json: Json = False,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """List each tool with its action, and the rule behind it."""
    if _lists(context, Target(config, server, token)):
        from sandgate.cli import tools

        target: Target = context.obj
        target.do(_catalog_of(target), lambda client: tools.list_tools(client, user, as_json))


@tools_app.command()
def search(
    context: Context,
    words: Annotated[list[str], Argument(metavar="WORD...")],
    limit: Annotated[int, Option(min=1, max=100, metavar="N", help="How many to show.")] = 5,
    regex: Annotated[bool, Option("--regex", help="Match a regular expression.")] = False,
    user: User = "",
    as_json: Json = False,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Find tools as a model would."""
    from sandgate.cli import tools

    target, query = Target(config, server, token).within(context), " ".join(words)
    target.do(_catalog_of(target), lambda c: tools.search(c, query, limit, regex, user, as_json))


@tools_app.command()
def describe(
    context: Context,
    names: Annotated[list[str], Argument(metavar="NAME...", help="Tools or servers.")],
    detail: Annotated[
        Literal["names", "signatures", "full"],
        Option(metavar="DEPTH", help="Show names, signatures or full."),
    ] = "full",
    user: User = "",
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Print the Python stubs that a model sees."""
    from sandgate.cli import tools

    target = Target(config, server, token).within(context)
    target.do(_catalog_of(target), lambda client: tools.describe(client, names, detail, user))


def _filter(since: str | None, until: str | None, **others: Any) -> RunFilter:
    from sandgate.cli.runs import moment

    return cast("RunFilter", {"since": moment(since), "until": moment(until), **others})


@runs_app.callback(invoke_without_command=True)
@runs_app.command("list")
def list_runs(
    context: Context,
    state: State = None,
    user: ForUser = None,
    caller: Caller = None,
    tool: UsedTool = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="Runs on a page.")] = 20,
    page: Annotated[str, Option(metavar="TOKEN", help="Go on where a page ended.")] = "",
    as_json: Json = False,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """List runs, newest first."""
    if _lists(context, Target(config, server, token)):
        from sandgate.cli import runs

        which = _filter(since, until, state=state, user=user, caller=caller, tool=tool)
        context.obj.do("either", lambda client: runs.list_runs(client, which, limit, page, as_json))


@runs_app.command("show")
def show_run(
    context: Context,
    run_id: RunId,
    as_json: Json = False,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Show a run's script, output and calls."""
    from sandgate.cli import runs

    target = Target(config, server, token).within(context)
    target.do("either", lambda client: runs.show(client, run_id, as_json))


@runs_app.command("file")
def print_file(
    context: Context,
    run_id: RunId,
    name: Annotated[str, Argument(metavar="NAME", help="A file's name, /stdout or /stderr.")],
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Print a file that a run wrote, or all of its output."""
    from sandgate.cli import runs

    target = Target(config, server, token).within(context)
    target.do("either", lambda client: runs.print_file(client, run_id, name))


@runs_app.command()
def cancel(
    context: Context,
    run_id: RunId,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Stop a run and its calls in flight."""
    from sandgate.cli import runs

    target = Target(config, server, token).within(context)
    target.do("either", lambda client: runs.cancel(client, run_id))


@runs_app.command()
def export(
    context: Context,
    state: State = None,
    user: ForUser = None,
    caller: Caller = None,
    tool: UsedTool = None,
    since: Since = None,
    until: Until = None,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Print JSON Lines: each run with its caller, user, script, calls, results and approvers."""
    from sandgate.cli import runs

    which = _filter(since, until, state=state, user=user, caller=caller, tool=tool)
    Target(config, server, token).within(context).do("either", lambda c: runs.export(c, which))


@approvals_app.callback(invoke_without_command=True)
@approvals_app.command("list")
def list_approvals(
    context: Context,
    as_json: Json = False,
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """List the calls that wait, oldest first."""
    if _lists(context, Target(config, server, token)):
        from sandgate.cli import approvals

        context.obj.do("either", lambda client: approvals.list_pending(client, as_json))


@approvals_app.command("show")
def show_approval(
    context: Context,
    wanted: Annotated[str, Argument(metavar="ID", help="An approval, or a run.")],
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Show the exact arguments, the script, the user and the age of the run's reads."""
    from sandgate.cli import approvals

    target = Target(config, server, token).within(context)
    target.do("either", lambda client: approvals.show(client, wanted))


@approvals_app.command()
def approve(
    context: Context,
    ids: Ids = None,
    run: WholeRun = None,
    allow_next: Annotated[
        int, Option(min=0, max=10**9, metavar="N", help="Also allow the tool's next N calls.")
    ] = 0,
    reason: Reason = "",
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Let calls be sent."""
    target = Target(config, server, token).within(context)
    _decide(target, "approved", ids or [], run, reason=reason, allow_next=allow_next)


@approvals_app.command()
def deny(
    context: Context,
    ids: Ids = None,
    run: WholeRun = None,
    reason: Reason = "",
    config: ConfigFile = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Refuse calls."""
    _decide(Target(config, server, token).within(context), "denied", ids or [], run, reason=reason)


def _decide(target: Target, wanted: str, ids: list[str], run: str | None, **how: Any) -> None:
    from sandgate.cli import approvals

    if bool(ids) == bool(run):
        raise BadParameter("give either approval ids or --run")

    async def work(client: AsyncClient) -> None:
        if run:
            whole_run = client.approve_all if wanted == "approved" else client.deny_all
            approvals.report(await whole_run(run, **how), wanted)
        else:
            some = client.approve if wanted == "approved" else client.deny
            approvals.report(await some(*ids, **how), wanted)

    target.do("either", work)
