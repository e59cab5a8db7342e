"""A run as the model sees it."""

import base64
import json

from mcp import types

from sandgate.api.operations import Operations
from sandgate.config.limits import MIB
from sandgate.identity import Caller
from sandgate.v1 import sandgate_pb2 as pb
from sandgate.visible import visible

# What the model vendors accept. Other files are only named in the run's text.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
IMAGE_BYTES = 3 * MIB
MOST_IMAGES = 8
MOST_NAMED = 10


def text_reply(text: str, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


async def final_reply(operations: Operations, caller: Caller, run: pb.Run) -> types.CallToolResult:
    reply = text_reply(run.text, is_error=run.state != pb.RUN_STATE_SUCCEEDED)
    room = IMAGE_BYTES
    for file in run.files:
        if (
            file.media_type in IMAGE_TYPES
            and file.size <= room
            and len(reply.content) <= MOST_IMAGES
        ):
            room -= file.size
            request = pb.ReadFileRequest(run_id=run.id, name=file.name)
            data = base64.b64encode((await operations.read_file(caller, request)).data).decode()
            reply.content.append(types.ImageContent(data=data, mime_type=file.media_type))
    return reply


def waiting_reply(run: pb.Run, console_url: str | None) -> types.CallToolResult:
    """Not an error: a model meets an error by trying again, which would repeat earlier writes."""
    lines = [run.text]
    if run.approvals:
        lines.append("These calls were not sent yet, and wait for a person's approval:")
        lines += [f"- {visible(a.tool)} (approval {a.id})" for a in run.approvals[:MOST_NAMED]]
        if len(run.approvals) > MOST_NAMED:
            lines.append(f"- and {len(run.approvals) - MOST_NAMED} more")
        lines.append(
            f"Ask the user to decide at {console_url}/runs/{run.id}"
            if console_url
            else "Ask the user to decide. They do so with `sandgate approvals`; you must not."
        )
    return text_reply("\n".join([*lines, how_to_collect(run.id)]))


def how_to_collect(run_id: str) -> str:
    return (
        f"To go on and collect the result, call run_python with {json.dumps({'run_id': run_id})} "
        "and no code. Do not send the script or the call again."
    )
