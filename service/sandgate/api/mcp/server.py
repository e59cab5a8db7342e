"""The MCP methods, on top of `Operations`."""

import json
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server

from sandgate.api.mcp.call import Asker, Context, ToolCall
from sandgate.api.mcp.replies import text_reply
from sandgate.api.operations import Operations
from sandgate.errors import SandgateError
from sandgate.v1 import sandgate_pb2 as pb

RUN_ID = {
    "type": "string",
    "description": "Only when a reply says so, in place of code: collects that run's result.",
}


def create_server(operations: Operations, identify: Callable[[Context], Asker]) -> Server[Any]:
    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        asker = identify(context)
        try:
            prompt = await operations.get_prompt(asker.caller, pb.GetPromptRequest(user=asker.user))
        except SandgateError as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None
        return types.ListToolsResult(tools=[_tool(t, prompt.instructions) for t in prompt.tools])

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            return await ToolCall(operations, identify(context), context, params).answer()
        except SandgateError as error:
            return text_reply(str(error), is_error=True)

    return Server(
        "sandgate",
        version=version("sandgate"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # No tool here mirrors arguments in headers. Saying so spares a listing for each call.
        get_tool_input_schema=lambda _: None,
    )


def _tool(definition: pb.ToolDefinition, instructions: str) -> types.Tool:
    schema = json.loads(definition.input_schema_json or "{}", object_hook=_without_header_mark)
    description = definition.description
    if definition.name == "run_python":
        # Many clients drop a server's `instructions`, but all show the model its descriptions.
        description += f"\n\n{instructions}"
        schema["properties"]["run_id"] = RUN_ID
        del schema["required"]
    return types.Tool(
        name=definition.name,
        description=description,
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=definition.read_only),
    )


def _without_header_mark(schema: dict[str, Any]) -> dict[str, Any]:
    """`x-mcp-header` concerns the hop to the tool's own server, not this one."""
    if isinstance(schema.get("x-mcp-header"), str):
        del schema["x-mcp-header"]
    return schema
