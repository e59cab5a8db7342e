"""Made-up jobs, run ahead so that a real one finds the way prepared.

A forked process pays for each page that it first touches, which is most of a short run's time.
"""

import asyncio
import logging
import os
import select
import socket
import sys
from typing import Any

from sandgate_bridge.frames import Decoder, encode
from sandgate_bridge.messages import Answer, Call, Ending, Job, Outcome
from sandgate_bridge.script import entropy
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.process import Process

_PLAIN = "print(end='')\nNone"
_CALLING = """
async def main():
    asyncio.get_running_loop().add_reader(host, answer_calls, host)
    for result in await asyncio.gather(*[tool(a=[n, 2.5, {"b": None}]) for n in range(3)]):
        json.dumps([result.data, json.loads(result), f"{len(result):>4}"])
await main()
print(end=asyncio.run(asyncio.sleep(0, "")))
"""
# Enough for the interpreter to specialize the code.
_WARM_UP_ROUNDS = 10
_MAX_FRAME_BYTES = 1 << 16
# A busy sandbox has no time to spare. Each rehearsal follows this many idle milliseconds.
_WHILE_IDLE = ((8, _PLAIN), (20, _CALLING))


class _ExitingHandler(logging.StreamHandler[Any]):
    """Exits after the first record: asyncio only logs a failed callback, and then waits forever."""

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        os._exit(1)


def warm_up() -> None:
    """In the template: fills the caches that every child would otherwise write to.

    Exits with the cause if a job fails, since every script would then fail in the same way.
    """
    logger, handler = logging.getLogger("asyncio"), _ExitingHandler()
    logger.addHandler(handler)
    for source in (_CALLING, _PLAIN) * _WARM_UP_ROUNDS:
        *_, ended = Decoder(_MAX_FRAME_BYTES).feed(_rehearse(source))
        if ended.ending != Ending.FINISHED:
            raise SystemExit(f"The warm-up script failed:\n{ended.body.decode()}")
    logger.removeHandler(handler)


def use_idle_time(channel: int) -> None:
    """In a child: touches the pages that its job will need, unless the job is there already."""
    for milliseconds, source in _WHILE_IDLE:
        if _job_comes(channel, milliseconds):
            return
        _rehearse(source)


def _job_comes(channel: int, milliseconds: int) -> bool:
    return bool(select.select([channel], [], [], milliseconds / 1000)[0])


def _rehearse(source: str) -> bytes:
    """Runs `source` as a job, and returns the frames that follow its last call."""
    host, script = socket.socketpair()
    main = sys.modules["__main__"]
    with host:
        host.sendall(encode(Job({"tool": ["a.b"]}, {}, "0" * 64, False, 1, 1, [], source.encode())))
        _job_comes(script.fileno(), 0)  # every child starts with this
        LINK.connect(script.detach())
        process = Process()
        process.variables.update(host=host, answer_calls=_answer_calls)
        process.serve_job()
        process.close()
        LINK.disconnect()
        frames = host.recv(_MAX_FRAME_BYTES)
    sys.modules["__main__"] = main
    entropy.STREAM.start("")
    asyncio.set_event_loop(None)
    return frames


def _answer_calls(host: socket.socket) -> None:
    for message in Decoder(4096).feed(host.recv(4096)):
        if isinstance(message, Call):
            host.sendall(encode(Answer(message.id, Outcome.RESULT, 0, message.body)))
