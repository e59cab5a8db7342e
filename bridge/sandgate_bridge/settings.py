"""What a sandbox is told when it starts, and the places that all of its parts agree on."""

import json
from typing import NamedTuple

SCRATCH = "/tmp"
WORK_DIRECTORY = "/tmp/work"
OUTPUT_DIRECTORY = f"{WORK_DIRECTORY}/output"
HEARTBEAT_SECONDS = 5

# What the interpreter and the C library read as they start, so a backend has to supply it.
START_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "LD_BIND_NOW": "1",  # or each script process would look up the same symbols again
    "MALLOC_ARENA_MAX": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
}


class Settings(NamedTuple):
    """The relay's one argument. Scripts can read it, so it holds nothing secret."""

    threads: int
    scratch_mb: int
    # The most that any job may ask for.
    memory_mb: int
    # The largest frame that a script may send.
    frame_bytes: int
    preload: list[str]

    @classmethod
    def parse(cls, argument: str) -> Settings:
        return cls(**json.loads(argument))

    def as_argument(self) -> str:
        return json.dumps(self._asdict())
