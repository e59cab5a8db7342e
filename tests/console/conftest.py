import pytest

from tests.console.setting import CONFIG, Visitor, token
from tests.harness import running


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("console"), CONFIG) as service:
        yield service


@pytest.fixture
def client(service):
    """Leaves the inbox empty for the next test."""
    with service.client(token("owner")) as client:
        yield client
        for run_id in {approval.run_id for approval in client.approvals()}:
            client.cancel(run_id)


@pytest.fixture
def visit(service):
    visitors = []

    def visit(name):
        visitors.append(Visitor(service, name))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.close()
