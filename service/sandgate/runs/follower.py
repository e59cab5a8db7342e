"""Follows a live run for one reader."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from copy import copy

from sandgate.journal.queries import Report
from sandgate.journal.records import CallRecord
from sandgate.journal.states import RunState
from sandgate.runs.output import STREAMS
from sandgate.runs.passage import Progress
from sandgate.runs.run import Event, Run
from sandgate_bridge.messages import Output

News = Output | CallRecord | Progress | Report


class Follower:
    """Gathers a run's events for one reader. A slow reader gets only the latest of each kind."""

    def __init__(self, wants_events: bool) -> None:
        self._woken = asyncio.Event()
        self._wants_events = wants_events
        self._events: dict[tuple[bool, int], CallRecord | Progress] = {}
        self._sent = dict.fromkeys(STREAMS, 0)

    async def follow(self, run: Run, sit_out: frozenset[RunState]) -> AsyncIterator[News]:
        """Ends without a report if the run is parked."""
        run.listeners.add(self._hear)
        try:
            while True:
                self._woken.clear()
                news, parked = self.take(run.capture.streams), run.parked
                reached = run.record.state not in sit_out and not (run.stopping and sit_out)
                arrived = reached and not parked
                if arrived:
                    news.append(run.report())
                    await run.entry.flush()
                elif news or parked:
                    await run.store()
                for each in news:
                    yield each
                if arrived or parked:
                    return
                await self._woken.wait()
        finally:
            run.listeners.discard(self._hear)

    def _hear(self, event: Event) -> None:
        if event is None:
            self._woken.set()
        elif self._wants_events:
            is_call = isinstance(event, CallRecord)
            self._events[is_call, event.number] = event
            self._woken.set()

    def take(self, streams: Mapping[int, bytes | bytearray]) -> list[News]:
        news: list[News] = [copy(event) for event in self._events.values()]
        self._events.clear()
        for descriptor, data in streams.items() if self._wants_events else ():
            if len(data) > self._sent[descriptor]:
                news.append(Output(descriptor, bytes(data[self._sent[descriptor] :])))
                self._sent[descriptor] = len(data)
        return news
