"""A PostgreSQL server of the test's own, on loopback or on the test cluster's node."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.harness import free_port

_AS_POSTGRES = "setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups"


class Postgres:
    def __init__(self, folder, host):
        self.host, self.port = host, free_port(host)
        self._folder = folder
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self._names = (f"journal{number}" for number in itertools.count())
        # The server refuses to run as root. Popen's `user` would fork beside gRPC's threads.
        self._account = _AS_POSTGRES if os.geteuid() == 0 else ()
        if self._account:
            shutil.chown(folder, "postgres")
        self.run("initdb", "--no-sync", "--encoding=UTF8", "--auth=trust", "-U", "postgres", folder)
        # Pods count as well. Nothing outside the cluster has a route to its node.
        Path(folder, "pg_hba.conf").write_text("host all all all trust\n")

    def run(self, program, *arguments):
        command = *self._account, self._programs / program, *arguments
        done = subprocess.run(command, capture_output=True, cwd=self._folder)
        assert done.returncode == 0, done

    def start(self):
        options = f"-h {self.host} -p {self.port} -k ''"
        self.run("pg_ctl", "start", "-D", self._folder, "-o", options, "-l", "server.log")

    def stop(self, mode="fast"):
        self.run("pg_ctl", "stop", "-D", self._folder, "-m", mode)

    def new_database(self):
        """Returns its URL."""
        name = next(self._names)
        self.run("createdb", "-h", self.host, "-p", str(self.port), "-U", "postgres", name)
        return f"postgresql://postgres@{self.host}:{self.port}/{name}"


@contextmanager
def open_postgres(host="127.0.0.1"):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder, host)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
