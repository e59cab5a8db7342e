"""`sandgate approvals`, and how a call is shown to the person who decides it."""

from sandgate.cli.screen import Screen, count, err, out, relative, shortened
from sandgate.client import Approval, AsyncClient
from sandgate.errors import Conflict, NotFound


def show_calls(screen: Screen, approvals: list[Approval]) -> None:
    """Shows calls of one run, with their arguments whole."""
    from msgspec.json import format as indent

    first = approvals[0]
    if len(approvals) == 1:
        screen.line(f"{first.tool} needs approval", "bold yellow")
    else:
        screen.line(f"{len(approvals)} calls need approval", "bold yellow")
    reads = first.oldest_read_at
    screen.fields(
        description=shortened(" ".join(first.description.split()), 400)
        if all(other.tool == first.tool for other in approvals)
        else "",
        asked_by=first.caller,
        for_user=first.user,
        because="; ".join(dict.fromkeys(approval.rule for approval in approvals)),
        oldest_read=relative(reads) if reads else "the run has read nothing",
        expires=relative(first.expires_at),
        run=first.run_id,
    )
    if len(approvals) == 1:
        screen.block("Arguments", indent(first.arguments_json, indent=2))
    else:
        rows = ((n, one.tool, one.arguments_json) for n, one in enumerate(approvals, 1))
        screen.table(("#", "TOOL", "ARGUMENTS"), rows)


async def list_pending(client: AsyncClient, as_json: bool) -> None:
    pending = await client.approvals()
    if as_json:
        out.json([approval.as_dict() for approval in pending])
    elif not pending:
        err.line("No call waits for approval.")
    else:
        out.table(
            ("ID", "RUN", "ASKED", "USER", "TOOL", "ARGUMENTS"),
            (
                (
                    approval.id,
                    approval.run_id,
                    relative(approval.created_at),
                    approval.user or "-",
                    approval.tool,
                    shortened(approval.arguments_json, 80),
                )
                for approval in pending
            ),
        )


async def show(client: AsyncClient, wanted: str) -> None:
    approvals = [one for one in await client.approvals() if wanted in (one.id, one.run_id)]
    if not approvals:
        raise NotFound(f"nothing is pending under {wanted}; see `sandgate approvals`")
    out.block("Script", (await client.get(approvals[0].run_id)).code, numbered=True)
    show_calls(out, approvals)


def report(decided: list[Approval], wanted: str) -> None:
    if not decided:
        raise NotFound("that run has no pending approval")
    for approval in decided:
        by = f" by {approval.decided_by}" if approval.decided_by else ""
        out.line(f"{approval.id}  {approval.tool}  {approval.state}{by}")
    if late := sum(approval.state != wanted for approval in decided):
        raise Conflict(f"{count(late, 'call')} could not be {wanted}: the first decision stands")
