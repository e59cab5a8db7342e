"""The features through the command line, on a running service. Each pays for Python's start."""

import json
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from tests.harness import Service

SANDGATE = str(Path(sys.executable).with_name("sandgate"))


def output_of(*command: str | Path, stdin: str = "") -> bytes:
    # In a session of its own, so that it finds no terminal to ask at.
    done = subprocess.run(
        command, input=stdin.encode(), capture_output=True, timeout=120, start_new_session=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return done.stdout


class ThroughCli:
    def __init__(self, service: Service) -> None:
        self._service = service

    def _command(self, *words: str | Path, stdin: str = "") -> bytes:
        where = "--server", self._service.grpc, "--token", self._service.token
        return output_of(SANDGATE, *words, *where, stdin=stdin)

    async def run(self, code: str) -> str:
        return self._command("run", "-", stdin=code).decode()

    async def search(self, query: str) -> str:
        return self._command("tools", "search", query).decode()

    async def preview(self, code: str) -> str:
        return str(json.loads(self._command("run", "-", "--preview", "--json", stdin=code))["id"])

    async def approve(self, run_id: str, approval_ids: list[str]) -> None:
        self._command("approvals", "approve", "--run", run_id)

    async def convert(self, code: str, data: bytes) -> bytes:
        folder: Path = self._service.config_path.parent
        (folder / "in").write_bytes(data)
        (folder / "out").unlink(missing_ok=True)
        self._command("run", "-", "--file", folder / "in", "--output-dir", folder, stdin=code)
        return (folder / "out").read_bytes()

    async def download(self, run_id: str) -> bytes:
        return self._command("runs", "file", run_id, "out")

    async def newest_runs(self, user: str, most: int) -> int:
        listing = self._command("runs", "list", "--user", user, "--limit", str(most))
        return listing.count(b"succeeded")

    async def calls(self, run_id: str) -> int:
        return self._command("runs", "show", run_id).count(b"\nCall ")

    async def export(self, user: str) -> int:
        return len(self._command("runs", "export", "--user", user).splitlines())


@asynccontextmanager
async def connect(service: Service) -> AsyncIterator[ThroughCli]:
    yield ThroughCli(service)
