"""The wall clock as a script sees it: recorded, so that a replay reads the same times.

The monotonic clocks stay live, and with them asyncio's timers.
"""

import ctypes
import gc
import threading
import time
from datetime import UTC, date, datetime, tzinfo
from typing import Any
from warnings import warn

from sandgate_bridge.script.imports import library_being_imported

_live_ns = time.time_ns
_localtime, _gmtime, _ctime = time.localtime, time.gmtime, time.ctime
_asctime, _strftime = time.asctime, time.strftime
_clock_gettime, _clock_gettime_ns = time.clock_gettime, time.clock_gettime_ns

# Between two calls, the clock is exact for this many entries of the record. Each time as many
# again are added its tick doubles, so the record grows with the logarithm of the time spent.
_ENTRIES_PER_TICK = 1024
_FIRST_TICK_NS = 100_000


class Clock:
    """In a record, a positive entry is a reading in nanoseconds. An entry of -N stands for N more
    readings within one tick, each a nanosecond after the one before."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.start([])

    def __reduce__(self) -> str:
        # `time.time` is one of its methods, and scripts copy and pickle that.
        return "CLOCK"

    def start(self, recorded: list[int]) -> None:
        self._to_repeat = recorded[::-1]
        self._record: list[int] = []
        self._last = 0

    def take_record(self) -> list[int]:
        with self._lock:
            record, self._record = self._record, []
            return record

    def time_ns(self) -> int:
        if library_being_imported():
            return _live_ns()
        with self._lock:
            self._last = reading = self._repeat() if self._to_repeat else self._read()
            return reading

    def _repeat(self) -> int:
        entry = self._to_repeat.pop()
        if entry < -1:
            self._to_repeat.append(entry + 1)
        return entry if entry >= 0 else self._last + 1

    def _read(self) -> int:
        now, record = _live_ns(), self._record
        doublings = len(record) // _ENTRIES_PER_TICK
        if not doublings or now - self._last >= _FIRST_TICK_NS << doublings:
            record.append(now)
            return now
        if record[-1] < 0:
            record[-1] -= 1
        else:
            record.append(-1)
        return self._last + 1

    # These are methods because, like the built-ins that they replace, bound methods do not bind
    # again when a class keeps one, as `logging.Formatter.converter` does.

    def time(self) -> float:
        return self.time_ns() / 1e9

    def clock_gettime(self, clock_id: int, /) -> float:
        return self.time() if clock_id == time.CLOCK_REALTIME else _clock_gettime(clock_id)

    def clock_gettime_ns(self, clock_id: int, /) -> int:
        return self.time_ns() if clock_id == time.CLOCK_REALTIME else _clock_gettime_ns(clock_id)

    def localtime(self, seconds: float | None = None, /) -> Any:
        return _localtime(self.time() if seconds is None else seconds)

    def gmtime(self, seconds: float | None = None, /) -> Any:
        return _gmtime(self.time() if seconds is None else seconds)

    def ctime(self, seconds: float | None = None, /) -> str:
        return _ctime(self.time() if seconds is None else seconds)

    def asctime(self, /, *moment: Any) -> str:
        return _asctime(*moment or [self.localtime()])

    def strftime(self, pattern: str, /, *moment: Any) -> str:
        return _strftime(pattern, *moment or [self.localtime()])


CLOCK = Clock()


def now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(CLOCK.time_ns() // 1000 / 1e6, tz)


def utcnow(cls: type[datetime]) -> datetime:
    warn("datetime.utcnow() is deprecated: use datetime.now(UTC)", DeprecationWarning, 2)
    moment = now(datetime, UTC)
    return cls.combine(moment.date(), moment.time())


def today(cls: type[date]) -> date:
    return cls.fromtimestamp(time.time())


def install() -> None:
    for name in (
        *("time", "time_ns", "clock_gettime", "clock_gettime_ns"),
        *("localtime", "gmtime", "ctime", "asctime", "strftime"),
    ):
        setattr(time, name, getattr(CLOCK, name))
    # These methods read the clock in C. A subclass in place of `datetime` would break
    # `type(x) is datetime`, pickles and C extensions, so the classes themselves are changed.
    for cls, method in ((date, today), (datetime, now), (datetime, utcnow)):
        [attributes] = gc.get_referents(cls.__dict__)
        attributes[method.__name__] = classmethod(method)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
