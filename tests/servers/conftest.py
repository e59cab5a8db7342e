import tempfile
from pathlib import Path

import pytest

from tests.servers.support import Puppet


@pytest.fixture
def puppet(tmp_path):
    """Makes misbehaving servers, and stops them afterwards."""
    made = []

    def make(transport="stdio", **settings):
        made.append(Puppet(Path(tempfile.mkdtemp(dir=tmp_path)), transport, **settings))
        return made[-1]

    yield make
    for each in made:
        each.stop()


@pytest.fixture(params=["stdio", "http"])
def transport(request):
    return request.param


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("sandgate.tools.mcp.call.RETRY_SECONDS", (0.01, 0.01, 0.01))
