"""The programs that deployment tests run. `.ci/install.d/deploy.sh` installs them."""

import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests import harness

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/sandgate"
HELM = ROOT / ".tools/deploy/bin/helm"
COMPOSE = ROOT / ".tools/deploy/bin/docker-compose"


def run(*command, **options):
    """Returns what the command printed, or fails with all of it."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def eventually(probe, seconds=60):
    """Returns the first true value of `probe()`. Probes start programs, so it asks seldom."""
    return harness.eventually(lambda: probe() or time.sleep(0.25), seconds)


@contextmanager
def serving(host, port, *command, **options):
    """Runs a server for the length of the block, which begins once the server listens."""

    def listening():
        assert process.poll() is None, f"{command} ended"
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            eventually(listening)
            yield
        finally:
            process.terminate()
