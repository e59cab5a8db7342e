import pytest
from anyio.from_thread import start_blocking_portal

from sandgate.config.limits import Limits
from tests.sandbox.support import pool_on
from tests.script.host import job_for, play

IN_DOCKER = pytest.param("runc", marks=[pytest.mark.docker, pytest.mark.thorough])


@pytest.fixture(scope="module", params=["local", IN_DOCKER])
def sandboxes(request):
    """A pool, and the function that runs a coroutine on its loop."""
    with start_blocking_portal() as portal:
        opening = pool_on(request.param, Limits(), warm=1)
        with portal.wrap_async_context_manager(opening) as pool:
            yield pool, portal.call


@pytest.fixture
def run(sandboxes):
    """Runs a script in a fresh process. Other keywords are fields of its `Job`."""
    pool, call = sandboxes

    async def run(source, files, tools, on_message, fields):
        sandbox = await pool.acquire("tests", "")
        try:
            return await play(sandbox, job_for(source, **fields), files, tools, on_message)
        finally:
            pool.release(sandbox)

    return lambda source, files=None, tools=None, on_message=None, **fields: call(
        run, source, files, tools, on_message, fields
    )


@pytest.fixture
def cell(sandboxes):
    """Like `run`, with all of a test's scripts in one session."""
    pool, call = sandboxes
    sandbox = call(pool.acquire, "tests", "")
    yield lambda source, files=None, tools=None, on_message=None, **fields: call(
        play, sandbox, job_for(source, session=True, **fields), files, tools, on_message
    )
    call(pool.release, sandbox)
