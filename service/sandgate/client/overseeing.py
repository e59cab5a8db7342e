"""The client's methods for those who approve and audit."""

from collections import OrderedDict
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack

from sandgate.client.connection import Retries
from sandgate.client.replies import Approval, Call, Page, Run, RunState
from sandgate.client.requests import enum_value
from sandgate.client.running import Running
from sandgate.errors import NotFound, SandgateError
from sandgate.v1 import sandgate_pb2 as pb

# A new watch begins with all that is pending, so ids are kept to tell what is news.
_MOST_REMEMBERED = 100_000


class RunFilter(TypedDict, total=False):
    """Which runs to list. A time without a zone is local time."""

    state: RunState | None
    user: str | None
    caller: str | None
    # The wire name of a tool that the run called.
    tool: str | None
    since: datetime | None
    until: datetime | None


class Overseeing(Running):
    async def approve(self, *ids: str, reason: str = "", allow_next: int = 0) -> list[Approval]:
        """Lets calls be sent, and with `allow_next` that many more of that tool in that run.

        The first decision stands, so read `state` in what comes back.
        """
        request = pb.ApproveRequest(approval_ids=ids, reason=reason, allow_next=allow_next)
        return await self._decide("Approve", request) if ids else []

    async def deny(self, *ids: str, reason: str = "") -> list[Approval]:
        """Refuses calls. The script gets `ToolDenied` with the reason."""
        request = pb.DenyRequest(approval_ids=ids, reason=reason)
        return await self._decide("Deny", request) if ids else []

    async def approve_all(
        self, run_id: str, *, reason: str = "", allow_next: int = 0
    ) -> list[Approval]:
        """Approves all that a run has pending now, such as a preview's plan."""
        request = pb.ApproveRequest(run_id=run_id, reason=reason, allow_next=allow_next)
        return await self._decide("Approve", request)

    async def deny_all(self, run_id: str, *, reason: str = "") -> list[Approval]:
        """Denies all that a run has pending now."""
        return await self._decide("Deny", pb.DenyRequest(run_id=run_id, reason=reason))

    async def approvals(self) -> list[Approval]:
        """Lists the pending approvals, oldest first."""
        pages = self._connection.pages("ListApprovals", pb.ListApprovalsRequest())
        return [Approval(approval) async for page in pages for approval in page.approvals]

    async def watch_approvals(self) -> AsyncGenerator[Approval, None]:
        """Yields each pending approval, then each new one, once, also across a restart."""
        retries = Retries(self._connection, "WatchApprovals")
        seen = OrderedDict[str, None]()
        while True:
            replies = self._connection.stream("WatchApprovals", pb.WatchApprovalsRequest())
            try:
                async with aclosing(replies):
                    async for reply in replies:
                        if reply.approval.id not in seen:
                            seen[reply.approval.id] = None
                            if len(seen) > _MOST_REMEMBERED:
                                seen.popitem(last=False)
                            yield Approval(reply.approval)
                await self._connection.transport.sleep(0.1)  # the service is stopping
            except SandgateError as error:
                await retries.pause_or_raise(error)

    async def runs(
        self, *, page_size: int = 0, page_token: str = "", **which: Unpack[RunFilter]
    ) -> Page[Run]:
        """Lists one page of runs, newest first, without their scripts and output."""
        request = _list_runs_request(which, page_size, page_token)
        reply = await self._connection.call("ListRuns", request)
        page = Page(map(Run, reply.runs))
        page.next_page_token = reply.next_page_token
        return page

    async def audit(self, **which: Unpack[RunFilter]) -> AsyncGenerator[dict[str, Any], None]:
        """Yields the `record` of every matching run, newest first."""
        request = pb.ListRecordsRequest(runs=_list_runs_request(which, 200, ""))
        async with aclosing(self._connection.pages("ListRecords", request, request.runs)) as pages:
            async for page in pages:
                for each in page.records:
                    with suppress(NotFound):  # retention removed it since the page was listed
                        yield _record(Run(each.run), await self._calls_of(each))

    async def record(self, run_id: str) -> dict[str, Any]:
        """Joins a run, its script and its `calls` with their results and approvers, for JSON."""
        run = await self.get(run_id)
        return _record(run, await self.calls(run_id) if run.call_count or not run.ended else [])

    async def _calls_of(self, record: pb.Record) -> Iterable[Call]:
        return await self.calls(record.run.id) if record.calls_left_out else map(Call, record.calls)

    async def _decide(
        self, method: str, request: pb.ApproveRequest | pb.DenyRequest
    ) -> list[Approval]:
        # Repeated for a whole run, a decision could cover calls that arose since the first try.
        reply = await self._connection.call(method, request, repeatable=not request.run_id)
        return [Approval(approval) for approval in reply.approvals]


def _record(run: Run, calls: Iterable[Call]) -> dict[str, Any]:
    return {**run.as_dict(), "calls": [call.as_dict() for call in calls]}


def _list_runs_request(which: RunFilter, page_size: int, page_token: str) -> pb.ListRunsRequest:
    fields: dict[str, Any] = {
        name: value.astimezone() if isinstance(value, datetime) else value
        for name, value in which.items()
    }
    if state := which.get("state"):
        fields["state"] = enum_value(pb.RunState, "RUN_STATE_", state)
    return pb.ListRunsRequest(page_size=page_size, page_token=page_token, **fields)
