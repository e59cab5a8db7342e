"""One set of end-to-end tests, on each backend and each database."""

import pytest

from tests.harness import running

POLICY = [
    {"tool": "bank.close", "action": "deny"},
    {"tool": "bank.echo", "user": "watched", "action": "ask"},
    {"tool": "bank.pay", "user": "petty", "when": "args.amount < 50", "action": "allow"},
    {"tool": "bank.note", "user": "capped", "action": "allow", "max_calls": 2},
]


@pytest.fixture(
    scope="session",
    params=[
        "local-sqlite",
        pytest.param("docker-sqlite", marks=pytest.mark.docker),
        pytest.param("local-postgres", marks=[pytest.mark.postgres, pytest.mark.thorough]),
    ],
)
def setting(request, bank):
    """Makes the configuration of a new service."""

    def make(**more):
        config = bank.config(policy=POLICY, **more)
        if "docker" in request.param:
            from tests.sandbox.engines import runner_image

            docker = {"backend": "docker", "image": runner_image()}
            config["sandbox"] = config.get("sandbox", {}) | docker
        if "postgres" in request.param:
            config["database_url"] = request.getfixturevalue("postgres").new_database()
        return config

    if "postgres" in request.param:
        request.getfixturevalue("postgres")
    return make


@pytest.fixture(scope="session")
def service(setting, tmp_path_factory):
    keys = [
        {"name": "backend", "token": "token-of-the-backend", "roles": ["run", "approve", "audit"]},
        {"name": "supervisor", "token": "token-of-the-supervisor", "roles": ["approve"]},
    ]
    limits = {"total_output_mb": 1, "run_results_mb": 4, "ceilings": {"timeout_seconds": 400}}
    config = setting(keys=keys, limits=limits, masking={"fields": ["pin"]})
    with running(tmp_path_factory.mktemp("service"), config) as service:
        yield service


@pytest.fixture(scope="session")
def client(service):
    return service.client()


@pytest.fixture(scope="session")
def parking(setting, tmp_path_factory):
    """A client of a service that parks every waiting run at once, so each decision replays it."""
    config = setting(limits={"park_after_seconds": 0.001}, sandbox={"max_sandboxes": 2})
    with running(tmp_path_factory.mktemp("parking"), config) as service:
        yield service.client()
