"""The tools that the conformance scenarios call. Sandgate offers them as direct tools."""

import asyncio
import json

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


def form(**properties):
    return {"type": "object", "properties": properties}


TEXT = {"type": "string"}
CHOICES = ["option1", "option2", "option3"]
# The forms that each tool has the user fill in, one after another.
FORMS = {
    "test_simple_text": [],
    "test_error_handling": [],
    "json_schema_2020_12_tool": [],
    "test_logging_tool": [],
    "test_streaming_elicitation": [form(name=TEXT)],
    "test_elicitation": [form(username=TEXT, email=TEXT)],
    "test_elicitation_sep1034_defaults": [
        form(
            name=TEXT | {"default": "John Doe"},
            age={"type": "integer", "default": 30},
            score={"type": "number", "default": 95.5},
            status=TEXT | {"enum": ["active", "inactive", "pending"], "default": "active"},
            verified={"type": "boolean", "default": True},
        )
    ],
    "test_elicitation_sep1330_enums": [
        form(
            untitledSingle=TEXT | {"enum": CHOICES},
            titledSingle=TEXT | {"oneOf": titled(*CHOICES)},
            legacyEnum=TEXT | {"enum": CHOICES, "enumNames": ["One", "Two", "Three"]},
            untitledMulti={"type": "array", "items": TEXT | {"enum": CHOICES}},
            titledMulti={"type": "array", "items": {"anyOf": titled(*CHOICES)}},
        )
    ],
    "test_input_required_result_elicitation": [form(name=TEXT)],
    "test_input_required_result_request_state": [form(ok={"type": "boolean"})],
    "test_input_required_result_multi_round": [form(name=TEXT), form(color=TEXT)],
    "test_input_required_result_tampered_state": [form(ok={"type": "boolean"})],
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", **form(street=TEXT, city=TEXT)}},
    "properties": {
        "name": TEXT,
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": TEXT | {"enum": ["phone", "email"]},
        "phone": TEXT,
        "email": TEXT,
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


async def list_tools(_context, _params):
    schemas = {"json_schema_2020_12_tool": RICH_SCHEMA, "test_elicitation": form(message=TEXT)}
    tools = [
        types.Tool(name=name, description=name, input_schema=schemas.get(name, form()))
        for name in FORMS
    ]
    return types.ListToolsResult(tools=tools)


async def call_tool(_context, params):
    step = int(params.request_state or 0)
    if step < len(FORMS[params.name]):
        asked = types.ElicitRequestFormParams(
            message="Fill this in", requested_schema=FORMS[params.name][step]
        )
        return types.InputRequiredResult(
            input_requests={"answer": types.ElicitRequest(params=asked)},
            request_state=str(step + 1),
        )
    answers = [answer.content for answer in (params.input_responses or {}).values()]
    return types.CallToolResult(
        content=[types.TextContent(text=f"state-ok {json.dumps(answers)}")],
        is_error=params.name == "test_error_handling",
    )


async def main():
    server = Server("conformance", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
