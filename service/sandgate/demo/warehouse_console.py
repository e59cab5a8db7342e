"""`sandgate demo --console`: a temporary service on the warehouse, with a plan waiting."""

import secrets
import threading
import webbrowser
from tempfile import TemporaryDirectory
from typing import get_args

import uvloop

from sandgate.app import App, serve
from sandgate.config.root import Config
from sandgate.demo import warehouse
from sandgate.errors import SetupError
from sandgate.identity import Caller, Role
from sandgate.logs import configure_logs
from sandgate.v1 import sandgate_pb2 as pb

AGENT = Caller("assistant", "demo", frozenset({"run"}))


def main() -> None:
    token = secrets.token_urlsafe(24)

    async def show_plan(app: App) -> None:
        request = pb.ExecuteRequest(code=warehouse.SCRIPT, user="shift-lead", preview=True)
        run = (await app.operations.execute(AGENT, request)).run
        if not run.approvals:
            raise SetupError(f"the demo's script made no plan: {run.text}")
        address = f"http://{app.http_address}/sign-in#token={token}"
        print(
            f'An assistant was asked: "{warehouse.REQUEST}."\n'
            f"Its plan of {len(run.approvals)} calls waits for you at\n\n  {address}\n\n"
            "Press Ctrl+C to stop. Nothing is kept.",
            flush=True,
        )
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    with TemporaryDirectory(prefix="sandgate-demo-") as data_dir:
        key = {
            "name": "supervisor",
            "token": token,
            "tenant": AGENT.tenant,
            "roles": get_args(Role),
        }
        config = Config.model_validate(
            {
                "mcpServers": {"warehouse": warehouse.SERVER},
                "policy": [{"tool": "warehouse.cancel_task", "action": "deny"}],
                "keys": [key],
                "listen": {"grpc": "127.0.0.1:0", "http": "127.0.0.1:0"},
                "data_dir": data_dir,
                "log_level": "warning",
            }
        )
        configure_logs(config.log_level, json=False)
        uvloop.run(serve(config, show_plan))
