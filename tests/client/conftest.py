import asyncio
import inspect
import os

import pytest

from sandgate import AsyncClient, Client
from sandgate.demo import expenses


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SANDGATE_SERVER", "SANDGATE_TOKEN", "SANDGATE_TLS")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    from tests.harness import running

    config = {
        "mcpServers": {"expenses": {**expenses.SERVER, "direct": ["get_budget"]}},
        "sandbox": {"backend": "local"},
    }
    with running(tmp_path_factory.mktemp("service"), config) as started:
        yield started


class Awaiting:
    """Lets one test drive `AsyncClient` as it drives `Client`."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return self._each(result) if inspect.isasyncgen(result) else self._runner.run(result)

        return call

    def _each(self, items):
        async def following():
            return await anext(items, None)

        while (item := self._runner.run(following())) is not None:
            yield item


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request):
    opened = []
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:

        def open_client(*args, **kwargs):
            if request.param == "Client":
                opened.append(Client(*args, **kwargs))
            else:
                opened.append(Awaiting(AsyncClient(*args, **kwargs), runner))
            return opened[-1]

        yield open_client
        for client in opened:
            client.close()


@pytest.fixture
def client(connect, service):
    return connect(service.grpc, token=service.token)
