"""compose.yaml on the test engine."""

import json
import os
import secrets
from pathlib import Path

import pytest
import yaml

from sandgate.demo import expenses
from tests.kubernetes.programs import COMPOSE, ROOT, run

pytestmark = [pytest.mark.docker, pytest.mark.thorough, pytest.mark.timeout(400)]

# The test engine has no bridge and no registry.
OVERRIDE = """
services:
  sandgate:
    image: {project}
    build: {{network: host, args: [BASE_IMAGE]}}
    network_mode: none
    ports: !reset []
    volumes: ["{config}:/etc/sandgate/sandgate.yaml:ro"]
"""


@pytest.fixture
def compose(tmp_path):
    project = f"sandgate-test-{secrets.token_hex(3)}"
    settings = yaml.safe_load((ROOT / "service_image/sandgate.yaml").read_text())
    # Under its usual name the image would change which backend `auto` picks in other tests.
    settings["sandbox"]["image"] = f"{project}-runner"
    config, override = tmp_path / "sandgate.yaml", tmp_path / "override.yaml"
    config.write_text(yaml.safe_dump(settings))
    override.write_text(OVERRIDE.format(project=project, config=config))
    socket = Path(os.environ["DOCKER_HOST"].removeprefix("unix://"))
    environment = {"DOCKER_SOCKET": str(socket), "DOCKER_GID": str(socket.stat().st_gid)}

    def compose(*arguments, **options):
        files = f"--file={ROOT / 'compose.yaml'}", f"--file={override}"
        command = COMPOSE, f"--project-name={project}", *files, *arguments
        return run(*command, env=os.environ | environment, **options)

    yield compose
    print(compose("logs"))
    compose("down", "--volumes")
    run("docker", "rmi", "--no-prune", project, f"{project}-runner")


def test_it_runs_the_task_in_docker_and_keeps_its_journal_when_recreated(compose):
    def sandgate(*arguments, **options):
        return compose("exec", "--no-tty", "sandgate", "sandgate", *arguments, **options)

    building = f"--base-image={os.environ['BASE_IMAGE']}", "--network=host"
    compose("run", "--rm", "sandgate", "image", "build", *building)
    compose("up", "--wait")
    reply = sandgate("run", "-", "--json", "--server=127.0.0.1:7420", input=expenses.SCRIPT)
    task = json.loads(reply)
    assert task["stdout"] == expenses.direct_answer()

    compose("up", "--wait", "--force-recreate")
    assert task["id"] in sandgate("runs", "--json", "--server=127.0.0.1:7420")
