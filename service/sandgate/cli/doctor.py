"""`sandgate doctor`: tries each part for real, and says which one is at fault."""

from sandgate.cli.connect import connect, named_server, private_service
from sandgate.cli.options import Target
from sandgate.cli.screen import count, out
from sandgate.client import AsyncClient
from sandgate.config.document import default_path
from sandgate.config.load import load_config
from sandgate.errors import SandgateError
from sandgate.gate.policy import Policy
from sandgate.logs import configure_logs
from sandgate.sandbox.checks import run_checks


class Findings:
    faults = 0

    def add(self, name: str, ok: bool, detail: str) -> None:
        self.faults += not ok
        first, *rest = detail.strip().split("\n")
        out.line("ok    " if ok else "FAIL  ", "green" if ok else "bold red", end="")
        out.line(f"{name:<22}  {first}")
        for line in rest:
            out.line(f"{'':<30}{line}")


async def examine(target: Target) -> bool:
    """Returns whether all is well."""
    findings = Findings()
    await (_examine_service if named_server(target) else _examine_machine)(target, findings)
    out.line(
        f"Found {count(findings.faults, 'fault')}." if findings.faults else "All is well.", "bold"
    )
    return not findings.faults


async def _examine_service(target: Target, findings: Findings) -> None:
    try:
        async with connect(target, "running") as client:
            await _examine_servers(client, findings)
            findings.add("service", True, f"{named_server(target)} answers and accepts the token")
    except SandgateError as error:
        findings.add("service", False, str(error))


async def _examine_machine(target: Target, findings: Findings) -> None:
    try:
        config = load_config(target.config)
    except SandgateError as error:
        findings.add("configuration", False, str(error))
        return
    path = target.config or default_path()
    findings.add("configuration", True, str(path or "no sandgate.yaml here, so the defaults"))

    configure_logs("error", json=False)
    for check in await run_checks(config.sandbox, config.limits):
        findings.add(*check)

    try:
        async with private_service(config, scripts=False) as (client, _):
            await client.runs(page_size=1)
            where = "PostgreSQL" if config.database_url else f"SQLite in {config.data_dir}"
            findings.add("journal", True, where)
            examined = await _examine_servers(client, findings)
            names = [tool.tool for tool in await client.list_tools()]
    except SandgateError as error:
        findings.add("journal", False, str(error))
        return
    for name in sorted(config.servers.keys() - examined):
        out.line(f"Server {name} was not tried: use --server with a token of one of its tenants.")
    for rule in Policy(config.policy).unmatched(names):
        out.line(f"No tool matches the rule {rule}", "yellow")


async def _examine_servers(client: AsyncClient, findings: Findings) -> set[str]:
    servers = await client.servers()
    for server in servers:
        ready = server.state == "ready"
        detail = count(server.tool_count, "tool") if ready else server.state
        last_error = f"; last error: {server.last_error}" if server.last_error else ""
        findings.add(f"server {server.name}", ready, detail + last_error)
    return {server.name for server in servers}
