"""What runs inside the script process: the script, its tool functions and its view of the world.

The template calls `preload` once. Each child that it forks calls `serve`.
"""

import importlib
import io
import os
import sys
from typing import NoReturn

from sandgate_bridge.frames import encode
from sandgate_bridge.messages import Ended, Ending
from sandgate_bridge.script import (
    charts,
    clock,
    entropy,
    hints,
    loops,
    rehearsal,
    tools,
    tracebacks,
)
from sandgate_bridge.script.link import LINK
from sandgate_bridge.script.process import Process
from sandgate_bridge.settings import WORK_DIRECTORY, Settings

# Scripts often want these, and each would take longer to import than a short script takes to run.
_COMMON_MODULES = (
    *("_strptime", "concurrent.futures.thread", "csv", "pathlib", "pprint", "statistics"),
    *("textwrap", "urllib.parse"),
)
# What a frame holds beside its body, at most.
_FIELDS_BYTES = 1 << 20
_OUT_OF_MEMORY = encode(Ended(Ending.OUT_OF_MEMORY, body=b"The script ran out of memory."))


def preload(settings: Settings) -> None:
    """Does all that is the same for every run, so that no child has to."""
    for name in _COMMON_MODULES:
        importlib.import_module(name)
    for part in (charts, clock, entropy, loops, tools, tracebacks):
        part.install()
    _open_standard_streams()
    sys.argv = ["<script>"]
    hints.install(settings.threads)
    LINK.max_body_bytes = settings.frame_bytes - _FIELDS_BYTES
    rehearsal.warm_up()


def serve(channel: int) -> NoReturn:
    """Runs the job that arrives on the stream socket `channel`, or a session's jobs, and exits."""
    try:
        sys.path.insert(0, WORK_DIRECTORY)  # never in a template, which would import from it
        rehearsal.use_idle_time(channel)
        LINK.connect(channel)
        process = Process()
        while process.serve_job():
            pass
        os.read(channel, 1)  # exiting takes longer than a short script, so the reply goes first
    except MemoryError:
        os.write(channel, _OUT_OF_MEMORY)
    except BaseException as error:
        cause = f"The script left its interpreter unusable: {error!r}"
        os.write(channel, encode(Ended(Ending.CRASHED, body=cause.encode(errors="replace"))))
    finally:
        # The relay has had `Ended` by now. If not, it must not take this for success.
        os._exit(1)


def _open_standard_streams() -> None:
    """UTF-8 whatever the locale, and unbuffered, so that output survives any ending."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        raw = io.FileIO(descriptor, "w" if descriptor else "r", closefd=False)
        raw.name = f"<{name}>"
        buffer = raw if descriptor else io.BufferedReader(raw)
        stream = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", write_through=True)
        vars(sys).update({name: stream, f"__{name}__": stream})
