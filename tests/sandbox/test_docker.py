"""The docker backend and the runner image, on a real engine."""

import asyncio
import contextlib
import os
import ssl
import uuid

import pytest

from sandgate.config.sandbox import SandboxConfig
from sandgate.errors import SetupError, Unavailable
from sandgate.sandbox.docker.backend import OWNER_LABEL
from sandgate.sandbox.docker.engine import Engine
from sandgate.sandbox.image import build_image
from sandgate.sandbox.pool import open_pool
from sandgate_bridge.messages import Ending
from tests.certificates import create_certificates
from tests.harness import run_sandgate
from tests.sandbox.engines import runner_image
from tests.sandbox.support import LIMITS, held, job, killed_service, pool_on, run, run_in, until

pytestmark = pytest.mark.docker


@pytest.fixture
def api():
    runner_image()
    with Engine().api as api:
        yield api


def containers_of(api, pid):
    found = api.containers(all=True, filters={"label": OWNER_LABEL})
    return [each for each in found if each["Labels"][OWNER_LABEL].split()[2:3] == [str(pid)]]


class Doorway:
    """A way to the engine that a test can shut, which to its users is an engine that stopped."""

    def __init__(self):
        self.engine = os.environ["DOCKER_HOST"].removeprefix("unix://")
        self.writers = []
        self.port = 0

    async def open(self, tls=None):
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", self.port, ssl=tls)
        self.port = self.server.sockets[0].getsockname()[1]

    def shut(self):
        self.server.close()
        for writer in self.writers:
            writer.transport.abort()

    async def serve(self, reader, writer):
        engine_reader, engine_writer = await asyncio.open_unix_connection(self.engine)
        self.writers += [writer, engine_writer]
        await asyncio.gather(self.copy(reader, engine_writer), self.copy(engine_reader, writer))

    async def copy(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)


async def test_auto_takes_docker_and_confines_the_container(api):
    async with open_pool(SandboxConfig(image=runner_image(), warm=0), LIMITS) as pool:
        assert pool.backend_name == "docker"
        [container] = containers_of(api, os.getpid())
        details = api.inspect_container(container)
    host = details["HostConfig"]
    assert (host["NetworkMode"], host["CapDrop"], host["ReadonlyRootfs"]) == ("none", ["ALL"], True)
    assert (host["LogConfig"]["Type"], details["Mounts"]) == ("none", [])
    assert containers_of(api, os.getpid()) == []


async def test_a_missing_image_or_runtime_is_explained(api):
    async with open_pool(SandboxConfig(image="sandgate-absent:1", warm=0), LIMITS) as pool:
        assert pool.backend_name == "local"
    for settings, words in [
        ({"image": "sandgate-absent:1"}, "sandgate image build"),
        ({"image": runner_image(), "runtime": "absent"}, "(?i)runtime.*absent"),
    ]:
        with pytest.raises(SetupError, match=words):
            async with open_pool(SandboxConfig(backend="docker", **settings), LIMITS):
                pass


async def test_a_killed_service_is_cleaned_up_after_and_a_live_one_is_spared(api):
    async with pool_on("runc") as pool, held(pool) as sandbox:
        with killed_service("runc") as service:
            assert [c["State"] for c in containers_of(api, service.pid)] == ["running"] * 2
        await until(lambda: all(c["State"] != "running" for c in containers_of(api, service.pid)))
        async with pool_on("runc"):
            await until(lambda: not containers_of(api, service.pid))
        assert (await run_in(sandbox, "print('spared')")).text == "spared"


async def test_a_removed_warm_container_is_replaced_unseen(api):
    async with pool_on("runc", warm=1, max_sandboxes=1) as pool:
        starts = []
        pool.on_started = lambda seconds, ok: starts.append(ok)
        api.remove_container(containers_of(api, os.getpid())[0], force=True)
        await until(lambda: starts == [True])
        assert (await run(pool, "print(1)")).text == "1"


async def test_a_kill_by_the_kernel_is_out_of_memory(api):
    async with pool_on("runc") as pool:
        [container] = containers_of(api, os.getpid())
        api.update_container(container, mem_limit="64m", memswap_limit="64m")
        result = await run(pool, "held = b'x' * (200 << 20)")
    assert result.ended.ending == Ending.OUT_OF_MEMORY


async def test_the_pool_outlasts_its_engine(api, monkeypatch):
    doorway = Doorway()
    await doorway.open()
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{doorway.port}")
    async with pool_on("runc") as pool:
        async with held(pool) as sandbox:
            sandbox.start(job("import time; time.sleep(60)"), {})
            doorway.shut()
            assert (await sandbox.receive()).ending == Ending.LOST
        with pytest.raises(Unavailable, match="Docker does not answer"):
            await run(pool, "1")
        await doorway.open()
        assert (await run(pool, "print(1)")).text == "1"
    doorway.shut()
    assert containers_of(api, os.getpid()) == []


async def test_an_engine_behind_tls(api, monkeypatch, tmp_path):
    tls = create_certificates(tmp_path)
    tls.verify_mode = ssl.CERT_REQUIRED
    doorway = Doorway()
    await doorway.open(tls)
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{doorway.port}")
    for overriding in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(overriding, raising=False)
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
    config = {"sandbox": {"backend": "docker", "image": runner_image(), "warm": 0}}
    assert (
        await asyncio.to_thread(run_sandgate, tmp_path, config, "run", "-", script="print(1)")
        == "1\n"
    )
    doorway.shut()


@pytest.mark.thorough
async def test_an_operator_adds_and_preloads_a_package(api):
    tag = f"sandgate-test/custom:{uuid.uuid4().hex[:8]}"
    build_image(tag, os.environ["BASE_IMAGE"], ["tabulate >= 0.9, < 1"], network="host")
    try:
        config = SandboxConfig(backend="docker", image=tag, warm=0, preload=["tabulate"])
        async with open_pool(config, LIMITS) as pool:
            assert (await run(pool, "import sys; 'tabulate' in sys.modules")).text == "True"
    finally:
        api.remove_image(tag, noprune=True)


def test_a_failed_build_says_why(api):
    log = []
    with pytest.raises(SetupError, match="could not be built"):
        build_image("unused", os.environ["BASE_IMAGE"], ["not a requirement"], "none", log.append)
    assert any("Invalid requirement" in line for line in log)
