"""Randomness as a script sees it: all drawn from the job's seed, so that a replay repeats it."""

import itertools
import operator
import os
import random
import sys
import uuid
from _blake2 import blake2b
from collections.abc import Iterator
from typing import Any

from sandgate_bridge.script import imports

try:  # hashlib would load OpenSSL
    from _sha3 import shake_256  # type: ignore[import-not-found]
except ImportError:  # some builds of Python have only OpenSSL's
    from hashlib import shake_256

_system_urandom = os.urandom
_seed_generator = random.Random.seed


class Stream:
    """SHAKE-256 of the seed and a counter. Without a seed, as in the template, the system's."""

    def __init__(self) -> None:
        self.start("")

    def __reduce__(self) -> str:
        return "STREAM"

    def start(self, seed: str) -> None:
        self._key = seed
        self._draws: dict[str, Iterator[int]] = {}

    def urandom(self, size: int, /) -> bytes:
        size = operator.index(size)
        if not self._key or size <= 0:
            return _system_urandom(size)
        # An import counts its draws apart, since a replay may find that module loaded already.
        drawer = imports.library_being_imported()
        number = next(self._draws.setdefault(drawer, itertools.count()))
        return bytes(shake_256(f"{self._key}:{drawer}:{number}".encode()).digest(size))

    def seed_for(self, generator: str) -> bytes:
        """A hash: a generator's output gives its seed away, and that must not give the key away."""
        return blake2b(f"{self._key}:{generator}".encode(), digest_size=32).digest()

    def getrandom(self, size: int, flags: int = 0) -> bytes:
        return self.urandom(size)


STREAM = Stream()


def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    _seed_generator(self, int.from_bytes(STREAM.urandom(32)) if a is None else a, version)


def install() -> None:
    """`secrets`, `uuid4`, `tempfile` and numpy's `default_rng` all draw through these."""
    vars(os).update(urandom=STREAM.urandom, getrandom=STREAM.getrandom)
    random.Random.seed = seed  # type: ignore[method-assign]
    vars(random).update(_urandom=STREAM.urandom, seed=vars(random)["_inst"].seed)
    # Without libuuid's generator, `uuid1` and `getnode` use the recorded clock and this stream.
    vars(uuid)["_generate_time_safe"] = None
    imports.after_import("numpy.random", _seed_numpy)


def seed_shared_generators() -> None:
    """Seeds the generators that the template made."""
    random.seed(int.from_bytes(STREAM.seed_for("random")))
    if numpy_random := sys.modules.get("numpy.random"):
        _seed_numpy(numpy_random)


def _seed_numpy(numpy_random: Any) -> None:
    numpy_random.seed(memoryview(STREAM.seed_for("numpy")).cast("I"))
