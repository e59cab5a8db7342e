import itertools

import pytest

from tests.endpoint.clients import YES, Person, connect, new_order, text_of, token_of, waiting_run
from tests.harness import running
from tests.postgres import open_postgres

pytestmark = [pytest.mark.postgres, pytest.mark.thorough]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, shop):
    with open_postgres() as postgres:
        config = shop.config | {"database_url": postgres.new_database()}
        with (
            running(tmp_path_factory.mktemp("first"), config) as first,
            running(tmp_path_factory.mktemp("second"), config) as second,
        ):
            yield first, second


def balanced(replicas):
    """Client options that send each request to the next of the replicas."""
    ports = (int(replica.http.rpartition(":")[2]) for replica in replicas)

    async def redirect(request):
        request.url = request.url.copy_with(port=next(ports))

    return {"event_hooks": {"request": [redirect]}}


async def test_any_replica_takes_the_answer_to_a_form(replicas, shop):
    order, person = new_order(), Person(YES)
    code = f"for _ in range(3): await refund(order={order!r})\nprint(await price(item='abc'))"
    options = balanced(itertools.cycle(replicas))
    async with connect(replicas[0].http, person=person, **options) as client:
        assert text_of(await client.call_tool("run_python", {"code": code})).startswith("3")
    assert (len(person.shown), shop.refunds(order)) == (3, 3)


async def test_an_older_client_is_served_away_from_its_session(replicas, shop):
    first, second = replicas
    order, person = new_order(), Person(YES)
    options = balanced(itertools.chain([first], itertools.repeat(second)))
    async with connect(first.http, "legacy", person=person, **options) as client:
        collect = waiting_run(await client.call_tool("refund", {"order": order}))
        assert (person.shown, shop.refunds(order)) == ([], 0)
        first.client(token_of("owner")).approve_all(collect["run_id"])
        assert f"refunded {order}" in text_of(await client.call_tool("run_python", collect))
    assert shop.refunds(order) == 1
