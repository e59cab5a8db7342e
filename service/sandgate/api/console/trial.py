"""Type a script and watch it run."""

import json
from collections.abc import AsyncIterator

from starlette.responses import Response, StreamingResponse

from sandgate.api.console.rendering import CALL_STATES, RUN_STATES
from sandgate.api.console.visit import Visit
from sandgate.errors import Forbidden, SandgateError
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

LIVE_OUTPUT = 200_000  # characters


async def page(visit: Visit) -> Response:
    if "run" not in visit.caller.roles:
        raise Forbidden("Running a script needs the role 'run', which your key does not have.")
    return await visit.render("try.html")


async def execute(visit: Visit) -> Response:
    """Streams the run's events, one JSON object a line."""
    request = pb.ExecuteRequest(code=visit.text("code"), preview=bool(visit.text("preview")))
    events = visit.operations.execute_stream(visit.caller, pb.ExecuteStreamRequest(request=request))
    # A refusal comes before the first event, while it can still be an HTTP error.
    run_id = (await anext(events)).started

    async def updates() -> AsyncIterator[dict[str, object]]:
        yield {"run": run_id}
        room = LIVE_OUTPUT
        async for event in events:
            if (text := event.stdout or event.stderr) and room >= 0:
                yield {
                    "output": visible(text[:room], keep_newlines=True),
                    "cut": len(text) > room,
                }
                room -= len(text)
            elif event.HasField("call"):
                call = event.call
                yield {
                    "call": call.number,
                    "tool": visible(call.tool),
                    "state": CALL_STATES[call.state],
                }
            elif event.HasField("run"):
                yield {
                    "end": RUN_STATES[event.run.state],
                    "error": visible(event.run.error, keep_newlines=True),
                }

    async def lines() -> AsyncIterator[str]:
        try:
            async for update in updates():
                yield json.dumps(update) + "\n"
        except SandgateError as error:
            yield json.dumps({"error": visible(str(error))}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")
