"""Runs the real service in a process of its own."""

import itertools
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from sandgate import Client

TOKEN = "token-of-the-tester"

# Below the ephemeral range, and a block for each xdist worker, so that no other socket takes a port
# between its selection and the server's start. The offset separates a worker's own subprocesses.
_PORTS_PER_WORKER = 2000
_WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 10
_FIRST_PORT = 11_000 + _WORKER_INDEX * _PORTS_PER_WORKER
_port_offsets = itertools.count(secrets.randbelow(_PORTS_PER_WORKER))


def free_port(host="127.0.0.1"):
    for offset in itertools.islice(_port_offsets, _PORTS_PER_WORKER):
        port = _FIRST_PORT + offset % _PORTS_PER_WORKER
        with suppress(OSError), socket.create_server((host, port)):
            return port
    raise OSError(f"no port from {_FIRST_PORT} can be bound on {host}")


def eventually(check, seconds=30):
    """Returns the first true value of `check`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


class Service:
    def __init__(self, folder, config, command=(sys.executable, "-m", "sandgate")):
        folder.mkdir(parents=True, exist_ok=True)
        tester = {"name": "tester", "token": TOKEN, "roles": ["run", "approve", "audit"]}
        self.config = {"keys": [tester], "data_dir": str(folder / "data"), **config}
        self.config["sandbox"] = {"backend": "local", **config.get("sandbox", {})}
        ports = {"grpc": f"127.0.0.1:{free_port()}", "http": f"127.0.0.1:{free_port()}"}
        listen = self.config["listen"] = ports | config.get("listen", {})
        self.grpc = listen["grpc"]
        self.http = f"{'https' if config.get('tls') else 'http'}://{listen['http']}"
        self.token = next((key["token"] for key in self.config["keys"]), None)
        self.config_path = folder / "sandgate.json"
        self.process = None
        self._command = command
        self._log = folder / "service.log"
        self._clients = []

    def start(self, env=None):
        self.config_path.write_text(json.dumps(self.config))
        with self._log.open("ab") as log:
            begun = log.tell()
            self.process = subprocess.Popen(
                [*self._command, "serve", "--config", self.config_path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )

        def ready():
            assert self.process.poll() is None, self.log()
            return re.search(
                rb"\bready\b.*backend|backend.*\bready\b", self._log.read_bytes()[begun:]
            )

        eventually(ready, 90)

    def client(self, token=None):
        self._clients.append(Client(self.grpc, token=token or self.token))
        return self._clients[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        for client in self._clients:
            client.close()
        self._clients.clear()
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            try:
                self.process.wait(40)
            finally:
                self.kill()

    def log(self):
        return self._log.read_text(errors="replace")


@contextmanager
def running(folder, config, **options):
    """Unless `config` says otherwise: the local backend, and one key with every role."""
    service = Service(folder, {"shutdown_seconds": 2, **config}, **options)
    try:
        service.start()
        yield service
    finally:
        service.stop()


def run_sandgate(directory, config, *arguments, script="", **environment):
    """Runs a command on `config` with no service, and returns its stdout and stderr."""
    config = {"data_dir": "data", "sandbox": {"backend": "local", "warm": 0}, **config}
    (directory / "sandgate.yaml").write_text(json.dumps(config))
    return subprocess.run(
        [sys.executable, "-m", "sandgate", *arguments],
        cwd=directory,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        input=script,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
