"""The service under load and all that it depends on, each started here so that it can be broken."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import docker
import psutil

from sandgate.sandbox.docker.backend import OWNER_LABEL
from tests.harness import Service, free_port
from tests.postgres import open_postgres

HERE = Path(__file__).parent
TENANTS = ("ash", "birch", "cedar")
# `near` is a process for each tenant, on stdio. `far` is one process for all, on HTTP.
SERVERS = ("near", "far")
DISK_MB = 256


def token_of(tenant):
    return f"token-of-the-tenant-{tenant}"


class Engine:
    """A second Docker engine, so that restarting it disturbs nobody else."""

    def __init__(self, folder):
        self.address = f"unix://{folder}/docker.sock"
        self._folder = folder

    def start(self):
        self._do("start_engine")

    def stop(self):
        self._do("stop_engine")

    def copy(self, image):
        pipe = 'docker save "$0" | docker --host "$1" load'
        subprocess.run(["sh", "-c", pipe, image, self.address], check=True, capture_output=True)

    def _do(self, function):
        # `up` would also build a base image, and `down` does nothing to a stopped engine.
        script = HERE.parents[1] / ".ci/docker-engine"
        environment = os.environ | {"DOCKER_ENGINE_STATE": self._folder}
        command = "bash", "-c", f'source "$0" down && {function}', script
        subprocess.run(command, check=True, env=environment)


@contextmanager
def open_engine():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        engine = Engine(folder)
        try:
            engine.start()
            yield engine
        finally:
            engine.stop()
            for mount in reversed(psutil.disk_partitions(all=True)):
                if mount.mountpoint.startswith(f"{folder}/"):
                    subprocess.run(["umount", mount.mountpoint], check=True)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.receipts = folder / "receipts"
        self.port = free_port()
        self.service = self.far = self.postgres = self.engine = self.docker = None
        self._counter = [sys.executable, "-I", str(HERE / "counter.py"), str(folder)]

    def config(self):
        near = {"command": self._counter[0], "args": self._counter[1:]}
        roles = ["run", "approve", "audit"]
        return {
            "mcpServers": {
                "near": near,
                "far": {"url": f"http://127.0.0.1:{self.port}/mcp"},
                "private": near | {"tenants": [TENANTS[0]]},
            },
            "policy": [{"tool": "*.note", "action": "allow"}],
            "keys": [
                {"name": t, "token": token_of(t), "tenant": t, "roles": roles} for t in TENANTS
            ],
            "shutdown_seconds": 2,
        }

    def start_service(self):
        self.service.start(self.engine and {"DOCKER_HOST": self.engine.address})

    def start_far(self):
        self.far = psutil.Popen([*self._counter, str(self.port)], stdout=subprocess.PIPE)
        with self.far.stdout as output:
            assert output.readline() == b"listening\n"

    def stop_far(self):
        with suppress(psutil.NoSuchProcess):
            self.far.kill()
        self.far.wait()

    def open_gate(self, name):
        (self.folder / name).touch()

    def process(self):
        return psutil.Process(self.service.process.pid)

    def servers(self):
        return [self.far, *self._descendants(self._counter[2])]

    def sandboxes(self):
        """The first process of each sandbox. A container that has none is there as None."""
        if not self.docker:
            return self._descendants("sandgate_bridge", recursive=False)
        found = []
        for each in self.docker.containers(all=True, filters={"label": OWNER_LABEL}):
            if each["Labels"][OWNER_LABEL].split()[2] == str(self.service.process.pid):
                with suppress(docker.errors.NotFound, psutil.NoSuchProcess):
                    pid = self.docker.inspect_container(each["Id"])["State"]["Pid"]
                    found.append(psutil.Process(pid) if pid else None)
        return found

    def journal_bytes(self):
        if not self.postgres:
            return sum(path.stat().st_size for path in self.data.glob("journal.db*"))
        import psycopg

        with psycopg.connect(self.service.config["database_url"]) as connection:
            return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]

    def _descendants(self, argument, recursive=True):
        found = []
        for child in self.process().children(recursive):
            with suppress(psutil.NoSuchProcess):
                if argument in child.cmdline():
                    found.append(child)
        return found


@contextmanager
def open_rig(settings, backend="local", database="sqlite", own_engine=False, own_disk=False):
    with ExitStack() as stack:
        rig = Rig(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sandgate-load-"))))
        config = rig.config() | settings
        rig.start_far()
        stack.callback(rig.stop_far)
        if own_disk:
            stack.enter_context(small_disk(rig.data))
        if database == "postgres":
            rig.postgres = stack.enter_context(open_postgres())
            config["database_url"] = rig.postgres.new_database()
        if backend == "docker":
            from tests.sandbox.engines import runner_image

            docker_settings = {"backend": "docker", "image": runner_image()}
            config["sandbox"] = config.get("sandbox", {}) | docker_settings
            address = os.environ["DOCKER_HOST"]
            if own_engine:
                rig.engine = stack.enter_context(open_engine())
                rig.engine.copy(config["sandbox"]["image"])
                address = rig.engine.address
            rig.docker = stack.enter_context(docker.APIClient(address))
        rig.service = Service(rig.folder, config, (sys.executable, "-P", HERE / "watched.py"))
        stack.callback(rig.service.stop)
        rig.start_service()
        yield rig
