"""What callers were told, kept so that it can be held against what the servers received."""

import json
import time
from collections import Counter, defaultdict, deque

# How often a write in each state may have arrived. No server here answers a write with an error.
ARRIVALS = {"succeeded": {1}, "unknown": {0, 1}, "denied": {0}, "not_sent": {0}}
_REREAD = 300


class Books:
    """Each write carries a `ref` of its own."""

    def __init__(self):
        self.problems = []
        self.states = Counter()
        self.excused = Counter()
        self.writes = {}
        self.approved = {}
        self.told = deque(maxlen=_REREAD)

    def note_approval(self, approval):
        """Called before the decision is sent, so any earlier arrival broke through the gate."""
        self.approved[approval.arguments["ref"]] = approval.arguments, time.monotonic()

    def note_ending(self, client, run):
        self.states[run.state] += 1
        self.told.append((client, run))

    async def note_writes(self, client, run):
        for call in await client.calls(run.id, result_limit=1):
            if call.write and not call.tool.startswith("caller."):
                # A replay may list a write a second time, but only one of the two can have left.
                ref = call.arguments["ref"]
                if call.state != "not_sent" or ref not in self.writes:
                    self.writes[ref] = call.state, call.arguments

    async def reread(self):
        """The latest endings must be in the journal just as they were told."""
        while self.told:
            client, told = self.told.pop()
            stored = await client.get(told.id)
            for field in ("state", "stdout", "stderr", "error", "call_count"):
                if getattr(stored, field) != getattr(told, field):
                    self.problems.append(f"promise 4: told {told}, but stored {stored}")
                    break

    def audit(self, receipts):
        """Returns how many writes arrived."""
        arrived = defaultdict(list)
        for tool, arguments, when in map(json.loads, receipts.splitlines()):
            ref = arguments["ref"]
            arrived[ref].append(arguments)
            approved, since = self.approved.get(ref, (None, when))
            if tool == "pay" and (approved != arguments or when < since):
                self.problems.append(f"promise 2: {arguments} arrived without its approval")
            if ref not in self.writes or self.writes[ref][1] != arguments:
                self.problems.append(f"promise 3: {arguments} arrived, and is not in the journal")
        for ref, (state, _) in self.writes.items():
            if (times := len(arrived.get(ref, ()))) not in ARRIVALS.get(state, ()):
                self.problems.append(f"promise 3: {ref} is {state}, and arrived {times} times")
        return sum(map(len, arrived.values()))
