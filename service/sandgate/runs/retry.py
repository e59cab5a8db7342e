"""What a corrected script inherits from the runs that it retries."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from sandgate.errors import NotFound
from sandgate.journal import queries
from sandgate.journal.records import CallRecord
from sandgate.journal.states import CallState
from sandgate.runs.replay import Identity, identity

_DRAWS_BY_CHANCE = re.compile(rb"uuid|random|secrets|saved")


class Inheritance(NamedTuple):
    # The writes that are done, by key, in the order in which they were made.
    finished: Mapping[str, list[CallRecord]] = {}
    # The keys of writes whose outcome is unknown.
    unknown: frozenset[str] = frozenset()
    # The keys of all earlier writes, whatever became of them.
    tried: frozenset[str] = frozenset()
    # Arguments may hold times or random values, so the same write could come back under a new key.
    may_drift: bool = False
    # What keeps it from doing so: the same clock readings, and answers in the same order.
    clock: Sequence[int] = ()
    order: Sequence[Identity] = ()

    def skips(self, call: CallRecord) -> CallRecord | None:
        done = self.finished.get(call.key, ())
        return done[call.occurrence] if call.occurrence < len(done) else None


def inherit(connection: Connection, tenant: str, run_id: str) -> Inheritance:
    """Follows the whole chain, since a retry may have failed before it came to every write."""
    finished: dict[str, list[CallRecord]] = {}
    writes: list[CallRecord] = []
    furthest, may_drift = Inheritance(), False
    most_sent = 0
    with suppress(NotFound):  # the chain's far end may be past retention
        while run_id:
            run = queries.run(connection, tenant, run_id)
            calls = queries.all_calls(connection, run_id)
            writes += (own := [call for call in calls if call.write and not call.stale])
            done = defaultdict(list)
            for call in own:
                if call.state is CallState.SUCCEEDED:
                    done[call.key].append(call)
            for key, alike in done.items():
                finished[key] = max(finished.get(key, []), alike, key=len)
            sent = [call for call in own if call.state in (CallState.SUCCEEDED, CallState.UNKNOWN)]
            if len(sent) > most_sent:
                most_sent, furthest = len(sent), _course(run.spec.clock, calls[: sent[-1].number])
                may_drift |= bool(furthest.clock or _DRAWS_BY_CHANCE.search(run.code))
            run_id = run.retry_of
    return Inheritance(
        finished,
        frozenset(call.key for call in writes if call.state is CallState.UNKNOWN),
        frozenset(call.key for call in writes),
        may_drift,
        furthest.clock,
        furthest.order if may_drift else (),
    )


def _course(inherited: list[int], calls: list[CallRecord]) -> Inheritance:
    answered = sorted((call for call in calls if call.turn > 0), key=lambda call: call.turn)
    clock = [*inherited, *(reading for call in calls for reading in call.clock)]
    return Inheritance(clock=clock, order=list(map(identity, answered)))
