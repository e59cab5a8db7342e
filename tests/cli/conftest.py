import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from pexpect.fdpexpect import fdspawn

from sandgate.demo import expenses

SERVERS = {"expenses": expenses.SERVER}
LOCAL = {"backend": "local"}


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    from tests.harness import running

    config = {
        "mcpServers": SERVERS,
        "sandbox": LOCAL,
        "policy": [{"tool": "expenses.get_budget", "action": "deny"}],
        "keys": [
            {"name": "tester", "token": "a" * 32, "roles": ["run", "approve", "audit"]},
            {"name": "agent", "token": "b" * 32, "roles": ["run"]},
        ],
    }
    with running(tmp_path_factory.mktemp("service"), config) as started:
        yield started


@pytest.fixture
def client(service):
    with service.client("a" * 32) as client:
        yield client


class Shell:
    """Runs the real command in a folder of its own."""

    def __init__(self, folder, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("SANDGATE_")}
        self.folder = folder
        self.environment = {**inherited, "XDG_DATA_HOME": str(folder), **environment}

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "sandgate", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, script="", code=0):
        with self.start(*arguments) as process:
            out, err = process.communicate(script)
        assert process.returncode == code, out + err
        return subprocess.CompletedProcess(arguments, code, out, err)

    @contextmanager
    def at_terminal(self, script, options=""):
        """Under a real pty, with the script on stdin.

        pexpect.spawn would fork this process, which gRPC's threads may not survive.
        """
        (self.folder / "script.py").write_text(script)
        ours, theirs = os.openpty()
        # The first terminal that a new session opens becomes its controlling one.
        command = f"{sys.executable} -m sandgate run - {options} 1<>{os.ttyname(theirs)} 2>&1"
        process = subprocess.Popen(
            ["sh", "-c", f"exec {command} <script.py"],
            cwd=self.folder,
            env={**self.environment, "TERM": "dumb"},
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)
        with process, fdspawn(ours, encoding="utf-8", timeout=60) as terminal:
            terminal.wait = process.wait
            try:
                yield terminal
            finally:
                process.kill()


@pytest.fixture
def remote(service, tmp_path):
    return Shell(tmp_path, SANDGATE_SERVER=service.grpc, SANDGATE_TOKEN="a" * 32)


@pytest.fixture
def alone(tmp_path):
    """A folder with a sandgate.yaml, whose port no service has."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        listen = {"grpc": f"127.0.0.1:{reserved.getsockname()[1]}"}
        config = {"mcpServers": SERVERS, "sandbox": LOCAL, "listen": listen}
        (tmp_path / "sandgate.yaml").write_text(json.dumps(config))
        yield Shell(tmp_path)
