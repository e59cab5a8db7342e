"""Skips tests whose engine is missing, by name. In CI a skip is a failure."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

# Read when gRPC loads. Its fork handlers crash children that tests start beside a live channel.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import pytest
from hypothesis import settings

from tests.bank import open_bank
from tests.postgres import open_postgres

IN_CI = bool(os.environ.get("CI"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST_MODULES = {"test_crashes", "test_load", "test_limits", "test_quick", "test_containment"}

NEEDS = {
    "docker": (
        lambda: "BASE_IMAGE" in os.environ,
        'no Docker engine: run eval "$(.ci/docker-engine up)"',
    ),
    "kubernetes": (
        lambda: "SANDGATE_TEST_CLUSTER" in os.environ,
        "no Kubernetes cluster: run .ci/kube-cluster up and set SANDGATE_TEST_CLUSTER=1",
    ),
    "postgres": (
        lambda: any(Path("/usr/lib/postgresql").glob("*/bin/initdb")),
        "PostgreSQL is not installed",
    ),
    "browser": (lambda: shutil.which("chromium"), "Chromium is not installed"),
    "onnxruntime": (lambda: find_spec("onnxruntime"), "onnxruntime has no build for this Python"),
    "thorough": (lambda: IN_CI, "thorough tests run when CI is set"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a running service go to one worker, so that it is started once."""
    # The longest groups go first, or one worker would be left with them at the end.
    items.sort(key=lambda item: item.path.stem not in LONGEST_MODULES)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        group = parameters.get("setting") or f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_runtest_setup(item):
    for marker, (present, reason) in NEEDS.items():
        if item.get_closest_marker(marker) and not present():
            pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IN_CI and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a test may not skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def bank(tmp_path_factory):
    with open_bank(tmp_path_factory.mktemp("bank")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with open_postgres() as server:
        yield server


@pytest.fixture
def ref():
    """A prefix that tells this test's writes to the bank from every other's."""
    return os.urandom(6).hex()
