"""Time, and work that goes on beside the agent's rounds."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Clock:
    def now(self) -> float:
        """Unix seconds, for deadlines and reports."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never go back, for intervals."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def in_background(self, work: Callable[[], None]) -> Future[None]:
        return ThreadPoolExecutor(1).submit(work)


class Timer:
    """An interval. A new one is due at once, unless it is told otherwise."""

    def __init__(self, clock: Clock, seconds: float, is_due: bool = True) -> None:
        self._clock, self._seconds = clock, seconds
        self._due = clock.monotonic() + (0 if is_due else seconds)

    def is_due(self) -> bool:
        return self._clock.monotonic() >= self._due

    def restart(self) -> None:
        self._due = self._clock.monotonic() + self._seconds

    def take(self) -> bool:
        """Returns whether it is due, and restarts it if so."""
        if is_due := self.is_due():
            self.restart()
        return is_due
