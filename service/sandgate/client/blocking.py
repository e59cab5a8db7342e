"""The blocking client: `AsyncClient`'s logic over plain gRPC calls."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from sandgate.client.asynchronous import AsyncClient
from sandgate.client.endpoint import Tls
from sandgate.client.replies import Session
from sandgate.client.transport import BlockingTransport

P = ParamSpec("P")
T = TypeVar("T")


class _Logic(AsyncClient):
    _transport = BlockingTransport


def _finish(work: Awaitable[T]) -> T:
    """Runs a coroutine that never suspends, as none does over the blocking transport."""
    try:
        next(work.__await__())
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("the blocking client awaited something that needs an event loop")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._logic, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @wraps(method)
    def iterate(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._logic, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return iterate


class Client:
    """Talks to a Sandgate service. One client serves any number of threads.

    `address` defaults to $SANDGATE_SERVER, then 127.0.0.1:7420. `token` defaults to
    $SANDGATE_TOKEN, then, for a service on this machine, the token that it wrote. While the
    service is away a request is repeated for `retry_seconds`; a repeat never runs a script twice.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self._logic = _Logic(address, token=token, tls=tls, retry_seconds=retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def session(self, *, user: str = "") -> Generator[Session, None, None]:
        """Opens a session, and closes it at the end of the block."""
        session = self.open_session(user=user)
        try:
            yield session
        finally:
            self.close_session(session)

    close = _blocking(AsyncClient.close)

    execute = _blocking(AsyncClient.execute)
    stream = _iterating(AsyncClient.stream)
    call_tool = _blocking(AsyncClient.call_tool)
    wait = _blocking(AsyncClient.wait)
    answer = _blocking(AsyncClient.answer)
    get = _blocking(AsyncClient.get)
    cancel = _blocking(AsyncClient.cancel)
    calls = _blocking(AsyncClient.calls)
    read_file = _blocking(AsyncClient.read_file)
    output = _blocking(AsyncClient.output)
    open_session = _blocking(AsyncClient.open_session)
    close_session = _blocking(AsyncClient.close_session)

    approve = _blocking(AsyncClient.approve)
    deny = _blocking(AsyncClient.deny)
    approve_all = _blocking(AsyncClient.approve_all)
    deny_all = _blocking(AsyncClient.deny_all)
    approvals = _blocking(AsyncClient.approvals)
    watch_approvals = _iterating(AsyncClient.watch_approvals)
    runs = _blocking(AsyncClient.runs)
    audit = _iterating(AsyncClient.audit)
    record = _blocking(AsyncClient.record)

    list_tools = _blocking(AsyncClient.list_tools)
    servers = _blocking(AsyncClient.servers)
    search_tools = _blocking(AsyncClient.search_tools)
    describe_tools = _blocking(AsyncClient.describe_tools)
    save_script = _blocking(AsyncClient.save_script)
    delete_script = _blocking(AsyncClient.delete_script)
    prompt = _blocking(AsyncClient.prompt)
    tool_results = _blocking(AsyncClient.tool_results)
