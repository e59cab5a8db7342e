"""One live MCP session, in either protocol generation.

The SDK negotiates, correlates, cancels and takes the server's requests. Ours go straight to its
dispatcher, because the layers above it send a call again after error -32020, reject a whole tool
list for one bad schema, and copy every result twice to validate it.
"""

import asyncio
import contextlib
import contextvars
import functools
import logging
import time
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import httpx2
import pydantic
import pydantic_core
from mcp import ClientSession, MCPError, types
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.client.subscriptions import listen
from mcp.shared import inbound
from mcp.shared._otel import SendSpan
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from opentelemetry.trace import INVALID_SPAN

from sandgate import tracing
from sandgate.tools.mcp.faults import TOO_DEEP, TOO_LARGE, Fate, Fault
from sandgate.tools.mcp.http import Carrier, inbox
from sandgate.tools.tool import Tool

if TYPE_CHECKING:
    from sandgate.tools.mcp.call import Call

CLIENT_INFO = {"name": "sandgate", "version": version("sandgate")}
EXTENSIONS: dict[str, dict[str, Any]] = {"io.modelcontextprotocol/tasks": {}}
CAPABILITIES = {"elicitation": {"form": {}}, "extensions": EXTENSIONS}
NAME_KEYS = {"tools/call": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)
NOT_MCP = "it does not speak MCP"
# Errors that look like a server's verdict, but are made up by a transport that has none.
NO_VERDICT = {
    "Connection closed": "the connection closed",
    "Failed to parse": f"the answer is unreadable, or {NOT_MCP}",
    "Unexpected content type": f"{NOT_MCP}: the answer is neither JSON nor an event stream",
    "server answered a request with 202": f"{NOT_MCP}: it gave no answer",
    f"SSE stream failed: {TOO_DEEP}": TOO_DEEP,
    "SSE stream failed": TOO_LARGE,
    TOO_LARGE: TOO_LARGE,
    TOO_DEEP: TOO_DEEP,
}

# These log URLs, session ids and pieces of payloads. What matters of it reaches `last_error`.
for _name in ("client", "mcp.client", "httpx2", "httpcore2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

_current_call: contextvars.ContextVar[Call | None] = contextvars.ContextVar("call", default=None)


class _Dispatcher(JSONRPCDispatcher[Any]):
    on_end: Callable[[], None]

    async def run(self, *arguments: Any, **options: Any) -> None:
        try:
            await super().run(*arguments, **options)
        finally:
            self.on_end()


class Link:
    def __init__(self, streams: tuple[Any, Any], kind: str) -> None:
        self._kind = kind
        self._dispatcher = _Dispatcher(*streams)
        self._dispatcher.on_end = lambda: self.retire("the connection closed")
        self._session = ClientSession(
            dispatcher=self._dispatcher,
            client_info=types.Implementation.model_validate(CLIENT_INFO),
            elicitation_callback=self._on_question,
            elicitation_capabilities=types.ElicitationCapability.model_validate({"form": {}}),
            extensions=EXTENSIONS,
            message_handler=self._on_notice,
        )
        self._meta: dict[str, Any] | None = None  # Only the stateless generation has it.
        self._calls: set[Call] = set()
        # For each user, until when the server may still be at work on a call that was given up.
        self._abandoned: dict[str, float] = {}
        self.capabilities = types.ServerCapabilities()
        self.reason = ""
        self.retired = asyncio.Event()  # It takes no new calls, for `reason`.
        self.doubted = asyncio.Event()  # A call went unanswered, so new ones await a sign of life.
        self.changed = asyncio.Event()  # The server's lists may have changed.
        self.revision = 0  # Goes up whenever a resource may have changed.

    @contextlib.asynccontextmanager
    async def open(self, *, probe: bool) -> AsyncIterator[None]:
        async with self._session:
            await self._negotiate(probe)
            self.capabilities = self._session.server_capabilities or self.capabilities
            if self._session.discover_result:
                self._meta = {
                    types.PROTOCOL_VERSION_META_KEY: self._session.protocol_version,
                    types.CLIENT_INFO_META_KEY: CLIENT_INFO,
                    types.CLIENT_CAPABILITIES_META_KEY: CAPABILITIES,
                }
            yield

    async def _negotiate(self, probe: bool) -> None:
        if probe:
            # Older servers refuse this in every imaginable way. A real fault will show again.
            with contextlib.suppress(MCPError, Carrier, pydantic.ValidationError, RuntimeError):
                await self._session.discover()
                return
        try:
            await self._session.initialize()
        except MCPError as error:
            if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
                raise
            await self._session.discover()  # It was only too slow to start for the first probe.

    @property
    def usable(self) -> bool:
        return not (self.retired.is_set() or self.doubted.is_set())

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    def abandoned_by(self) -> set[str]:
        now = time.monotonic()
        self._abandoned = {user: end for user, end in self._abandoned.items() if end > now}
        return set(self._abandoned)

    def retire(self, reason: str) -> None:
        self.reason = self.reason or reason
        self.retired.set()

    async def request(
        self, method: str, params: dict[str, Any], call: Call | None = None
    ) -> dict[str, Any]:
        """Sends the request once. Raises only `Fault`."""
        if self.retired.is_set():
            raise Fault(self.reason, Fate.UNSENT, passing=True)
        # The SDK would otherwise spend a tenth of a call's time on a span that nobody records.
        options: CallOptions = {} if tracing.is_on() else {"_span": SendSpan(INVALID_SPAN)}
        if self._kind != "stdio":
            options["headers"] = self._headers(method, params, call)
        if self._meta:
            params = {**params, "_meta": self._meta}
        if call:
            self._calls.add(call)
            if call.context.on_progress:
                options["on_progress"] = call.report
        results: list[dict[str, Any]] = []
        call_token, inbox_token = _current_call.set(call), inbox.set(results)
        try:
            result = await self._dispatcher.send_raw_request(method, params, options)
            return results.pop() if results else result
        except asyncio.CancelledError:
            if call and call.timed_out:
                self.doubted.set()
            if call:
                self._abandoned[call.context.user] = call.deadline
            raise
        except Exception as error:
            fault = as_fault(error)
            if fault.broken:
                self.retire(fault.message)
            elif fault.code in (types.HEADER_MISMATCH, types.INVALID_PARAMS) and call:
                self.changed.set()
            raise fault from None
        finally:
            _current_call.reset(call_token)
            inbox.reset(inbox_token)
            if call:
                self._calls.discard(call)

    def _headers(self, method: str, params: dict[str, Any], call: Call | None) -> dict[str, str]:
        try:
            pydantic_core.to_json(params)  # Inside the transport, this would end every call.
        except ValueError as error:
            raise as_fault(error) from None
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: str(self._session.protocol_version)}
        if self._meta:
            headers[inbound.MCP_METHOD_HEADER] = method
            if key := NAME_KEYS.get(method):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
            if call and method == "tools/call":
                headers |= inbound.mcp_param_headers(_header_map(call.tool), params["arguments"])
        return headers

    async def ping(self) -> None:
        """Returns on any answer, an error included."""
        with contextlib.suppress(Fault):
            await self.request("server/discover" if self._meta else "ping", {})

    async def listen(self) -> None:
        """Takes change notices, which the stateless generation sends only to a subscriber."""
        tools, resources = self.capabilities.tools, self.capabilities.resources
        for_tools = bool(tools and tools.list_changed)
        for_resources = bool(resources and resources.list_changed)
        delay = 0.5
        while self._meta and (for_tools or for_resources):
            began = time.monotonic()
            with contextlib.suppress(MCPError, OAuthError, Fault, RuntimeError):
                async with listen(
                    self._session,
                    tools_list_changed=for_tools,
                    resources_list_changed=for_resources,
                ) as notices:
                    self._note_change()  # Nothing from before the subscription is replayed.
                    async for _ in notices:
                        self._note_change()
            lasted = time.monotonic() - began
            delay = 1 if lasted > 10 else min(delay * 2, 60)
            await asyncio.sleep(delay)

    def _note_change(self) -> None:
        self.revision += 1
        self.changed.set()

    async def _on_notice(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.ResourceUpdatedNotification):
            self.revision += 1
        elif isinstance(
            message, types.ToolListChangedNotification | types.ResourceListChangedNotification
        ):
            self._note_change()

    async def _on_question(
        self, context: Any, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """The older generation asks in mid-call, and only HTTP tells for which call."""
        call = _current_call.get()
        if call is None and len(self._calls) == 1:
            (only,) = self._calls
            call = only if self.abandoned_by() <= {only.context.user} else None
        try:
            if call is None or call not in self._calls:
                raise Fault(
                    "Sandgate cannot tell which call the server's question belongs to. "
                    "Set concurrent_calls: 1 for this server.",
                    Fate.REFUSED,
                )
            answer = await call.ask(params.model_dump(by_alias=True, exclude_none=True))
        except Fault as fault:
            return types.ErrorData(code=types.INVALID_REQUEST, message=fault.message)
        return types.ElicitResult.model_validate(answer)


@functools.lru_cache(maxsize=1024)
def _header_map(tool: Tool) -> dict[tuple[str, ...], str]:
    if inbound.find_invalid_x_mcp_header(tool.input_schema):
        return {}
    return inbound.x_mcp_header_map(tool.input_schema)


def as_fault(error: BaseException) -> Fault:
    """Translates whatever the SDK raises. When in doubt, the request may have been carried out."""
    match error:
        case BaseExceptionGroup():
            return as_fault(error.exceptions[0])
        case Fault():
            return error
        case Carrier():
            return error.fault
        case OAuthError():
            detail = f" ({error.error_code})" if error.error_code else ""
            passing = isinstance(error, OAuthUnavailableError)
            message = f"OAuth gave no token, so HTTP 401 Unauthorized stands: {error}{detail}"
            return Fault(message, Fate.UNSENT, passing=passing)
        case ConnectionClosedError():
            return Fault("the connection closed", Fate.LOST, passing=True)
        case MCPError():
            for start, meaning in NO_VERDICT.items():
                if error.message.startswith(start):
                    return Fault(meaning, Fate.LOST, passing=start == "Connection closed")
            return Fault(
                f"{error.message} (MCP error {error.code})",
                Fate.REFUSED,
                broken=error.code == types.UNSUPPORTED_PROTOCOL_VERSION,
                code=error.code,
                data=error.data,
            )
        case pydantic_core.PydanticSerializationError():
            return Fault(f"the arguments cannot be sent as JSON: {error}", Fate.UNSENT)
        case pydantic.ValidationError() | httpx2.SSEError() | httpx2.HTTPStatusError():
            return Fault(f"{NOT_MCP}: the answer has the wrong form", Fate.LOST)
        case _:
            return Fault(f"{type(error).__name__}: {error}", Fate.LOST)
