import pytest

from tests.endpoint.clients import Shop
from tests.harness import running


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def service(tmp_path_factory, shop):
    with running(tmp_path_factory.mktemp("endpoint"), shop.config) as service:
        yield service


@pytest.fixture(params=["legacy", "auto"], ids=["2025-11-25", "2026-07-28"])
def mode(request):
    return request.param
