"""Makes one series of events out of several attachments to a run."""

from collections import Counter

from sandgate.client.replies import Call, Event, Output, Progress, Started
from sandgate.v1 import sandgate_pb2 as pb


class Feed:
    """Each attachment starts with all the output so far, of which only the new part is news."""

    def __init__(self) -> None:
        self._run_id = ""
        self._given = Counter[str]()
        self._received = Counter[str]()

    def news(self, reply: pb.ExecuteStreamResponse) -> Event | None:
        match reply.WhichOneof("event"):
            case "started":
                self._received.clear()
                # A new id means that the first run was lost before it was stored or sent a call.
                if reply.started != self._run_id:
                    self._run_id = reply.started
                    self._given.clear()
                    return Started(reply.started)
            case "stdout" | "stderr" as stream:
                text = getattr(reply, stream)
                new = text[self._given[stream] - self._received[stream] :]
                self._received[stream] += len(text)
                self._given[stream] += len(new)
                return Output(stream, new) if new else None
            case "call":
                return Call(reply.call)
            case "progress":
                return Progress(reply.progress)
        return None
