"""One request from a signed-in person."""

from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from sandgate.api.console.rendering import render
from sandgate.api.operations import Operations
from sandgate.errors import InvalidRequest
from sandgate.identity import Caller
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

LARGEST_NUMBER = 2**32 - 1


@dataclass(frozen=True, slots=True)
class Visit:
    request: Request
    caller: Caller
    form: FormData
    operations: Operations

    def text(self, name: str) -> str:
        """A value from the path, the form or the query. Empty if there is none."""
        request = self.request
        value = request.path_params.get(name, self.form.get(name) or request.query_params.get(name))
        return "" if value is None else str(value)

    def number(self, name: str) -> int:
        text = self.text(name).strip() or "0"
        if not (text.isdecimal() and len(text) <= 10 and int(text) <= LARGEST_NUMBER):
            raise InvalidRequest(f"{name} must be a whole number from 0 to {LARGEST_NUMBER:,}.")
        return int(text)

    async def run(self, run_id: str = "") -> pb.Run:
        """The run of that id, or else the one that the request names."""
        request = pb.GetRunRequest(run_id=run_id or self.text("run_id"))
        return (await self.operations.get_run(self.caller, request)).run

    async def render(self, template: str, **context: object) -> Response:
        return await render(self.request, template, 200, **context)


def attachment(name: str, data: bytes) -> Response:
    """A download that no browser renders, whatever it holds or is called."""
    name = quote(visible(name.rpartition("/")[2]), safe="")
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
    return Response(data, media_type="application/octet-stream", headers=headers)
