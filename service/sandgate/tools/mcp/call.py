"""One call, from the queue to its result: when it is sent, sent again, and given up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from sandgate.config.limits import MIB, Limits
from sandgate.tools.mcp import resources, results
from sandgate.tools.mcp.checking import Checker
from sandgate.tools.mcp.connection import Connection
from sandgate.tools.mcp.faults import Fate, Fault
from sandgate.tools.mcp.listing import every_page, lifetime_of
from sandgate.tools.mcp.tasks import follow_task
from sandgate.tools.mcp.throttle import Throttle
from sandgate.tools.tool import Result, Tool
from sandgate_bridge.messages import Outcome

if TYPE_CHECKING:
    from sandgate.tools.mcp.link import Link

RETRY_SECONDS = (0.05, 0.5, 1.5)
LONGEST_RETRY_AFTER_SECONDS = 60
MAX_ROUNDS = 20
MESSAGE_CHARACTERS = 4000

Objects = list[dict[str, Any]]


@dataclass(frozen=True, slots=True, kw_only=True)
class CallContext:
    tenant: str
    user: str = ""
    # The user's own credentials for this server.
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    # Awaited once, after all queueing, immediately before the request first leaves.
    before_send: Callable[[], Awaitable[None]] | None = None
    on_progress: Callable[[float, float | None, str | None], None] | None = None
    # Takes the server's message and the schema of the answer. None declines.
    on_question: Callable[[str, dict[str, Any]], Awaitable[dict[str, Any] | None]] | None = None


class Call:
    def __init__(
        self,
        tool: Tool,
        context: CallContext,
        connection: Connection,
        throttle: Throttle,
        checker: Checker,
        limits: Limits,
    ) -> None:
        self.tool = tool
        self.context = context
        self.connection = connection
        self.deadline = 0.0  # Set when the request first leaves.
        self._throttle = throttle
        self._checker = checker
        self._limits = limits
        self._clock = asyncio.timeout(None)
        self._sent = False
        self._ended = False
        self._questions: set[asyncio.Future[Any]] = set()
        self._paused_at = 0.0

    @property
    def timed_out(self) -> bool:
        return self._clock.expired()

    async def run(self, arguments: dict[str, Any]) -> Result:
        try:
            if self.tool.input_schema is resources.LIST_SCHEMA:
                return await self._resource(None)
            if self.tool.input_schema is resources.READ_SCHEMA:
                return await self._resource(str(arguments.get("uri")))
            params = {"name": self.tool.name, "arguments": arguments}
            async with self._throttle.slot, self._clock:
                reply = await self._request("tools/call", params)
                if reply.get("resultType") == "task":
                    reply = await follow_task(self, reply)
            return await self._result(reply)
        except Fault as fault:
            return self._failure(fault)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return self._failure(Fault(f"the answer has the wrong form: {error}", Fate.LOST))
        except TimeoutError:
            if not self.timed_out:
                raise
            message = f"no answer within {self._limits.call_timeout_seconds:g} s"
            result = self._failure(Fault(message, Fate.LOST if self._sent else Fate.UNSENT))
            return result._replace(outcome=Outcome.TIMEOUT) if self.tool.read_only else result
        finally:
            self._ended = True
            for question in self._questions:
                question.cancel()

    async def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The stateless generation asks its questions by ending the request, to be continued."""
        reply = await self._send(method, params)
        for _ in range(MAX_ROUNDS):
            if reply.get("resultType") != "input_required":
                return reply
            more = {}
            if (state := reply.get("requestState")) is not None:
                more["requestState"] = state
            if asked := reply.get("inputRequests"):
                questions = msgspec.convert(asked, dict[str, dict[str, Any]])
                more["inputResponses"] = await self.answer(questions)
            elif more:
                await asyncio.sleep(0.25)
            else:
                raise Fault("the server wants input but does not say which", Fate.LOST)
            reply = await self._send(method, params | more)
        raise Fault(f"the server still wants input after {MAX_ROUNDS} rounds", Fate.LOST)

    async def _send(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """Repeats a read after a passing fault, and a write only if it reached no tool."""
        delays = iter(RETRY_SECONDS)
        while True:
            try:
                return await self._send_once(await self.connection.link(), method, params)
            except Fault as fault:
                delay = next(delays, None)
                safe = self.tool.read_only or fault.fate is Fate.UNSENT
                if delay is None or not (fault.passing and safe):
                    raise
                delay = max(delay, fault.retry_after)
                too_late = self.deadline and time.monotonic() + delay >= self.deadline
                if too_late or delay > LONGEST_RETRY_AFTER_SECONDS:
                    raise
            await asyncio.sleep(delay)

    async def _send_once(self, link: Link, method: str, params: dict[str, Any]) -> dict[str, Any]:
        await self._throttle.turn()
        await self._begin()
        sent_before, self._sent = self._sent, True
        try:
            return await link.request(method, params, self)
        except Fault as fault:
            self._sent = sent_before or fault.fate is not Fate.UNSENT
            raise
        finally:
            if not self.tool.read_only:
                link.revision += 1

    async def _begin(self) -> None:
        if not self.deadline:
            if self.context.before_send:
                await self.context.before_send()
            self._allow(self._limits.call_timeout_seconds)

    def _allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self._clock.reschedule(asyncio.get_running_loop().time() + seconds)

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if self.context.on_progress and not self._ended:
            message = message and self.connection.scrubber.text(message)[:MESSAGE_CHARACTERS]
            self.context.on_progress(progress, total, message)

    async def answer(self, requests: dict[str, dict[str, Any]]) -> dict[str, Any]:
        answers = {}
        for key, request in requests.items():
            if (method := request.get("method")) != "elicitation/create":
                raise Fault(f"the server needs {method}, which is not offered", Fate.REFUSED)
            answers[key] = await self.ask(msgspec.convert(request.get("params"), dict[str, Any]))
        return answers

    async def ask(self, params: dict[str, Any]) -> dict[str, Any]:
        """Puts the server's question to the caller. The clock stops while a person thinks."""
        message = self.connection.scrubber.text(str(params.get("message", "")))
        schema = params.get("requestedSchema")
        if not (self.context.on_question and isinstance(schema, dict)) or self.timed_out:
            raise Fault(f"nobody can answer the server's question: {message}", Fate.REFUSED)
        if not self._questions:
            self._paused_at = time.monotonic()
            self._clock.reschedule(None)
        question = asyncio.ensure_future(self.context.on_question(message, schema))
        self._questions.add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            self._questions.discard(question)
            if not (self._questions or self._ended):
                self._allow(self.deadline - self._paused_at)
        if question.cancelled() or question.exception():
            return {"action": "cancel"}
        content = question.result()
        return (
            {"action": "decline"} if content is None else {"action": "accept", "content": content}
        )

    async def _resource(self, uri: str | None) -> Result:
        """Reads one resource or, without a URI, lists them all."""
        cache, user = self.connection.resources, self.context.user
        async with self._throttle.slot, self._clock:
            link = await self.connection.link()
            version = (link, link.revision)
            if result := cache.get(user, uri, version):
                await self._begin()
                return result
            if uri is None:
                lists = [await every_page(self._send, *pair) for pair in resources.LISTS.items()]
                seconds = min(lifetime for _, lifetime in lists)
                reply = {"structuredContent": [entry for found, _ in lists for entry in found]}
            else:
                read = await self._request("resources/read", {"uri": uri})
                seconds = 0 if self._paused_at else lifetime_of(read)  # An answer shaped it.
                reply = resources.as_tool_reply(msgspec.convert(read.pop("contents", 0), Objects))
        result = await self._result(reply)
        cache.put(user, uri, version, result, seconds)
        return result

    async def _result(self, reply: dict[str, Any]) -> Result:
        tool, scrub = self.tool, self.connection.scrubber.value
        blocks = msgspec.convert(reply.get("content") or [], Objects)
        data, failed = results.structured_json(reply), reply.get("isError")
        reply.clear()  # The SDK holds on to its last message.
        if failed:
            data = data and msgspec.json.encode(scrub(msgspec.json.decode(data)))
            result = results.failure(scrub(results.with_strings(blocks)), data)
        else:
            result = results.success(blocks, data, tool.output_schema)
        size, limit = max(result.extra, len(result.body) - result.extra), self._limits.result_mb
        if size > limit * MIB:
            excess = f"is {size / MIB:.1f} MiB, over the limit of {limit} MiB (limits.result_mb)"
            if failed or tool.read_only:
                kind = "error" if failed else "result"
                raise Fault(f"its {kind} {excess}. Ask for less.", Fate.REFUSED)
            text = f"{tool.wire_name} succeeded, but its result {excess}. Do not repeat the call."
            return Result(Outcome.RESULT, text.encode())
        if failed or not (data and tool.output_schema):
            return result
        if not tool.read_only:  # The write has happened, so its result waits for no check.
            self.connection.background.start(self._checker.warn_of_mismatch(tool, data))
        elif how := await self._checker.mismatch(tool, data):
            text = f"{tool.wire_name}: the result does not match its outputSchema: {how}"
            return results.pack(Outcome.ERROR, scrub(text).encode(), data)
        return result

    def _failure(self, fault: Fault) -> Result:
        scrubber = self.connection.scrubber
        text = f"{self.tool.wire_name}: {scrubber.text(fault.message)[:MESSAGE_CHARACTERS]}"
        outcome = Outcome.ERROR
        if not self._sent:
            text += "\nThe call was not sent."
        elif fault.fate is not Fate.REFUSED and not self.tool.read_only:
            outcome = Outcome.UNKNOWN
            text += "\nThe call was sent and may have taken effect. It was not sent again."
        data = None if fault.data is None else msgspec.json.encode(scrubber.value(fault.data))
        if data and len(data) > self._limits.result_mb * MIB:
            data = None
        return results.pack(outcome, text.encode(), data)._replace(sent=self._sent)
