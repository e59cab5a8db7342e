"""The client for asyncio. `Client` runs the same code without an event loop."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, Unpack

from sandgate.client.connection import Connection
from sandgate.client.endpoint import Endpoint, Tls
from sandgate.client.model_turn import Approver, ModelTurn
from sandgate.client.models import ModelCall, Prompt
from sandgate.client.overseeing import Overseeing
from sandgate.client.own_tools import OwnTool, ToolDefinition, definitions
from sandgate.client.replies import Server, Tool
from sandgate.client.requests import RunOptions, enum_value
from sandgate.client.transport import AsyncTransport, Transport
from sandgate.v1 import sandgate_pb2 as pb


class AsyncClient(Overseeing):
    """Talks to a Sandgate service. One client serves any number of tasks.

    `address` defaults to $SANDGATE_SERVER, then 127.0.0.1:7420. `token` defaults to
    $SANDGATE_TOKEN, then, for a service on this machine, the token that it wrote. While the
    service is away a request is repeated for `retry_seconds`; a repeat never runs a script twice.
    """

    _transport: type[Transport] = AsyncTransport

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | bool | None = None,
        retry_seconds: float = 30,
    ) -> None:
        super().__init__(Connection(self._transport(Endpoint(address, token, tls)), retry_seconds))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connection. Runs go on."""
        await self._connection.transport.close()

    async def list_tools(self, *, user: str = "") -> list[Tool]:
        """Lists the tools, each with the policy that applies to it."""
        reply = await self._connection.call("ListTools", pb.ListToolsRequest(user=user))
        return [Tool(tool) for tool in reply.tools]

    async def servers(self) -> list[Server]:
        """Returns the state of each MCP server."""
        reply = await self._connection.call("ListTools", pb.ListToolsRequest(limit=1))
        return [Server(server) for server in reply.servers]

    async def search_tools(
        self, query: str, limit: int = 5, *, regex: bool = False, user: str = ""
    ) -> list[Tool]:
        """Finds tools that the caller may use, best first."""
        request = pb.SearchToolsRequest(query=query, limit=limit, regex=regex, user=user)
        return [Tool(tool) for tool in (await self._connection.call("SearchTools", request)).tools]

    async def describe_tools(
        self,
        names: str | Sequence[str],
        detail: Literal["names", "signatures", "full"] = "full",
        *,
        user: str = "",
    ) -> str:
        """Returns Python stubs for the named tools or servers."""
        request = pb.DescribeToolsRequest(
            names=[names] if isinstance(names, str) else names,
            detail=enum_value(pb.Detail, "DETAIL_", detail),
            user=user,
        )
        text: str = (await self._connection.call("DescribeTools", request)).text
        return text

    async def save_script(
        self,
        name: str,
        code: str,
        *,
        description: str = "",
        parameters: Mapping[str, Any] | None = None,
    ) -> str:
        """Makes a script a tool, and returns its wire name. `parameters` is a JSON Schema."""
        request = pb.SaveScriptRequest(
            name=name,
            code=code,
            description=description,
            input_schema_json=json.dumps(dict(parameters)) if parameters else "",
        )
        tool: str = (await self._connection.call("SaveScript", request)).tool
        return tool

    async def delete_script(self, name: str) -> None:
        """Removes a saved script."""
        request = pb.DeleteScriptRequest(name=name.removeprefix("saved."))
        await self._connection.call("DeleteScript", request)

    async def prompt(self, *, user: str = "", tools: Sequence[OwnTool] = ()) -> Prompt:
        """Returns the instructions and tools to give a model."""
        own = definitions(tools)
        request = pb.GetPromptRequest(user=user, tools=[tool.message() for tool in own])
        reply = await self._connection.call("GetPrompt", request)
        offered = [
            ToolDefinition(t.name, t.description, json.loads(t.input_schema_json), t.read_only)
            for t in reply.tools
        ]
        return Prompt(reply.instructions, offered, dict(reply.direct), user, own)

    async def tool_results(
        self,
        prompt: Prompt,
        items: Iterable[object] | None,
        *,
        approve: Approver | None = None,
        **options: Unpack[RunOptions],
    ) -> list[Any]:
        """Carries out the tool calls among `items` in order, and returns their results.

        `items` is Anthropic's `content`, or OpenAI's `output` or `tool_calls`. A malformed call
        gets an error result. `approve` decides each gated call; without it, this waits until
        someone else does. The other keywords are those of `execute`.
        """
        turn = ModelTurn(self, self._connection.transport, prompt, approve, options)
        return [await turn.result(call) for call in map(ModelCall.read, items or ()) if call]
