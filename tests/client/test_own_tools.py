import asyncio
import dataclasses
import datetime
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

import pytest

from sandgate import Answer, Output, ToolDefinition, errors, tool

if TYPE_CHECKING:
    from decimal import Decimal


@dataclasses.dataclass
class Delivery:
    sku: str
    day: datetime.date


@tool(read_only=True)
def postpone(delivery: Delivery, days: int = 1, by: Literal["road", "air"] = "road") -> Delivery:
    """Moves a delivery."""
    return Delivery(delivery.sku, delivery.day + datetime.timedelta(days))


def test_the_signature_and_docstring_describe_it():
    definition = postpone.definition
    assert (definition.name, definition.description) == ("postpone", "Moves a delivery.")
    assert definition.input_schema["required"] == ["delivery"]
    assert definition.input_schema["properties"]["by"]["enum"] == ["road", "air"]
    assert postpone(Delivery("a", datetime.date(2026, 1, 31))).day.month == 2


def test_a_parameter_that_json_cannot_carry_is_named():
    def notify(event: threading.Event): ...

    with pytest.raises(errors.InvalidRequest, match=r"notify.*Event"):
        _ = tool(notify).definition


def test_a_return_type_that_only_type_checkers_see_is_ignored(client):
    def get_total(delivery: Delivery, count: int = 2) -> Decimal:
        return delivery.day.day * count

    async def get_price(sku: "str") -> "list[Decimal]":  # noqa: UP037
        return [len(sku)]

    def set_price(price: Decimal) -> None: ...

    code = """print(await get_total(delivery={'sku': 'a', 'day': '2026-01-31'}),
        await get_price(sku='abc'))"""
    tools = [tool(function, read_only=True) for function in (get_total, get_price)]
    assert client.execute(code, tools=tools).stdout == "62 [3]\n"
    with pytest.raises(errors.InvalidRequest, match=r"set_price.*Decimal"):
        _ = tool(set_price).definition


def test_arguments_and_results_take_their_types(client):
    code = "print((await postpone(delivery={'sku': 'a', 'day': '2026-01-31'})).data)"
    run = client.execute(code, tools=[postpone])
    assert run.stdout == "{'sku': 'a', 'day': '2026-02-01'}\n"
    assert client.calls(run.id)[0].tool == "caller.postpone"


def test_a_method_is_a_tool(client):
    class Shelf:
        units = 7

        @tool(read_only=True)
        async def count(self) -> int:
            return self.units

    assert client.execute("print(await count())", tools=[Shelf().count]).stdout == "7\n"


def test_calls_made_together_run_together(client):
    threads, tasks = threading.Barrier(8, timeout=30), asyncio.Barrier(8)

    @tool(read_only=True)
    def blocking(n: int) -> int:
        threads.wait()
        return n

    @tool(read_only=True)
    async def awaiting(n: int) -> int:
        await asyncio.wait_for(tasks.wait(), 30)
        return n

    code = "print(*await asyncio.gather(*(f(n=n) for f in (blocking, awaiting) for n in range(8))))"
    assert client.execute(code, tools=[blocking, awaiting]).stdout.split() == [*"01234567" * 2]


def test_a_slow_call_holds_up_neither_others_nor_the_end(client):
    released = threading.Event()
    slow = ToolDefinition("slow", read_only=True, handler=lambda _: released.wait(60))
    quick = ToolDefinition("quick", read_only=True, handler=lambda arguments: arguments["n"])
    code = "task = asyncio.ensure_future(slow()); print(await quick(n=1), await quick(n=2))"
    try:
        assert client.execute(code, tools=[slow, quick]).stdout == "1 2\n"
    finally:
        released.set()


def test_a_stream_has_the_output_from_before_and_after_a_call(client):
    echo = ToolDefinition("echo", read_only=True, handler=lambda arguments: arguments["n"])
    *events, run = client.stream("for n in range(3): print(n, await echo(n=n))", tools=[echo])
    streamed = "".join(event.text for event in events if isinstance(event, Output))
    assert streamed == run.stdout == "0 0\n1 1\n2 2\n"


def test_an_exception_reaches_the_script(client):
    @tool(read_only=True)
    def lookup(sku: str) -> str:
        raise KeyError(sku)

    code = "try: await lookup(sku='x')\nexcept ToolError as error: print(error)"
    assert "KeyError: 'x'" in client.execute(code, tools=[lookup]).stdout


def test_a_write_runs_after_approval_and_once_whoever_waits(service):
    sent = []

    @tool
    def send(text: str) -> None:
        sent.append(text)

    with service.client() as client, ThreadPoolExecutor() as threads:
        run = client.execute("await send(text='hello')", tools=[send])
        assert (run.state, sent) == ("awaiting_approval", [])
        client.approve_all(run.id)
        ends = list(threads.map(client.wait, [run.id] * 4))
    assert ({end.state for end in ends}, sent) == ({"succeeded"}, ["hello"])


def test_another_client_takes_a_run_over(connect, service, client):
    run = client.execute("print(await ask())", tools=[{"name": "ask", "read_only": True}])
    assert run.state == "awaiting_tool_results"
    handled = ToolDefinition("ask", handler=lambda _: "taken over")
    other = connect(service.grpc, token=service.token)
    assert other.wait(run.id, tools=[handled]).stdout == "taken over\n"


def test_answering_by_hand(client):
    code = "print(*await asyncio.gather(ask(n=1), ask(n=2), return_exceptions=True))"
    run = client.execute(code, tools=[ToolDefinition("ask", read_only=True)])
    first, second = run.tool_requests
    assert (first.name, second.arguments) == ("ask", {"n": 2})
    run = client.answer(run.id, Answer(first.id, [1]), Answer(second.id, "no", is_error=True))
    assert run.stdout.startswith("[1] ")
    assert [call.state for call in client.calls(run.id)] == ["succeeded", "failed"]


def test_a_configured_tool_cannot_be_shadowed(client):
    with pytest.raises(errors.InvalidRequest, match="get_budget"):
        client.execute("1", tools=[ToolDefinition("get_budget")])
