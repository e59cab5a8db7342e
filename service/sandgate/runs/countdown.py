"""A timer that can be paused."""

import asyncio
import time
from collections.abc import Callable


class Countdown:
    def __init__(self, seconds: float, expire: Callable[[], object]) -> None:
        self.spent = 0.0
        self._seconds = seconds
        self._expire = expire
        self._since = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def run(self, running: bool) -> None:
        if running and self._timer is None:
            self._since = time.monotonic()
            left = self._seconds - self.spent
            self._timer = asyncio.get_running_loop().call_later(left, self._expire)
        elif not running and self._timer is not None:
            self.spent += time.monotonic() - self._since
            self._timer.cancel()
            self._timer = None

    def end(self) -> None:
        self.run(False)
        self._expire = lambda: None
