"""The vendors' formats for tool definitions, tool calls and tool results."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sandgate.client.own_tools import ToolDefinition
from sandgate.errors import InvalidRequest
from sandgate.nesting import MAX_ARGUMENT_DEPTH, check_json_depth

Api = Literal["anthropic", "openai-responses", "openai-chat"]

# `strict` is on by default in Responses, and would make every optional argument required.
_DEFINITIONS: dict[Api, Callable[[dict[str, Any], object], dict[str, Any]]] = {
    "anthropic": lambda named, schema: {**named, "input_schema": schema},
    "openai-responses": lambda named, schema: {
        "type": "function",
        **named,
        "parameters": schema,
        "strict": False,
    },
    "openai-chat": lambda named, schema: {
        "type": "function",
        "function": {**named, "parameters": schema},
    },
}


@dataclass(frozen=True)
class Prompt:
    """What a model needs: `instructions` for its system prompt, and tools."""

    instructions: str
    tools: list[ToolDefinition]
    # The wire name of each direct tool, by the name that the model sees.
    direct: dict[str, str]
    # Whom and what it was made for. The model's calls run with the same.
    user: str
    own_tools: list[ToolDefinition]

    def tools_for(self, api: Api) -> list[Any]:
        """The value of `tools` in a request to that API."""
        if api not in _DEFINITIONS:
            raise InvalidRequest(f"{api!r} is not one of {', '.join(_DEFINITIONS)}")
        return [
            _DEFINITIONS[api]({"name": t.name, "description": t.description}, t.input_schema)
            for t in self.tools
        ]


class ModelCall(NamedTuple):
    """A model's call to a tool."""

    api: Api
    id: str
    name: str
    # As the model wrote them: JSON text, or its value.
    raw_arguments: object

    @classmethod
    def read(cls, item: object) -> "ModelCall | None":
        """Takes an SDK's object or a dict. Text, reasoning and the like give None."""
        match _get(item, "type"):
            case "tool_use":
                return cls("anthropic", *(_get(item, key) for key in ("id", "name", "input")))
            case "function_call":
                keys = ("call_id", "name", "arguments")
                return cls("openai-responses", *(_get(item, key) for key in keys))
            case _ if function := _get(item, "function"):
                named = (_get(function, key) for key in ("name", "arguments"))
                return cls("openai-chat", _get(item, "id"), *named)
        return None

    def arguments(self) -> dict[str, Any]:
        arguments = self.raw_arguments
        if isinstance(arguments, str):
            try:
                check_json_depth(arguments, MAX_ARGUMENT_DEPTH)
                arguments = json.loads(arguments.strip() or "{}")
            except ValueError as error:
                raise InvalidRequest(f"the arguments are not valid JSON: {error}") from None
        if not isinstance(arguments, dict):
            raise InvalidRequest("the arguments must be a JSON object")
        return arguments

    def result(self, text: str, is_error: bool) -> dict[str, Any]:
        if self.api == "anthropic":
            block = {"type": "tool_result", "tool_use_id": self.id, "content": text}
            return {**block, "is_error": is_error}
        if is_error:  # OpenAI's formats have no flag for it
            text = f"Error: {text}"
        if self.api == "openai-responses":
            return {"type": "function_call_output", "call_id": self.id, "output": text}
        return {"role": "tool", "tool_call_id": self.id, "content": text}


def _get(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
