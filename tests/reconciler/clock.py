"""Simulated time. Each call to a simulated service takes some, and the world goes on meanwhile."""

import heapq
import itertools
import random
import time
from collections import Counter

START = 1_800_000_000


class Killed(BaseException):
    """The function's process has ended in the middle of a pass."""


class Clock:
    """It also stands in for the module `time`."""

    strftime, gmtime = staticmethod(time.strftime), staticmethod(time.gmtime)

    def __init__(self, seed):
        self.now, self.random, self.counts, self.serial = (
            START,
            random.Random(seed),
            Counter(),
            itertools.count(1),
        )
        self.calls_to_live = None
        self.faults = None  # if given, these always happen, and no others
        self._due, self._is_advancing = [], False

    def time(self):
        return self.now

    monotonic = time

    def after(self, low, high, action, *arguments):
        heapq.heappush(
            self._due, (self.now + self.random.uniform(low, high), next(self.serial), action, arguments)
        )

    def chance(self, share, name):
        happens = self.random.random() < share if self.faults is None else name in self.faults
        self.counts[name] += happens
        return happens

    def sleep(self, seconds):
        end, self._is_advancing = self.now + seconds, True
        while self._due and self._due[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._due)
            action(*arguments)
        self.now, self._is_advancing = end, False

    def seconds_to_next_event(self):
        return self._due[0][0] - self.now

    def call(self, seconds):
        """A call by the pass. Those of the webhook, which runs in a process of its own, are free."""
        if self._is_advancing:
            return
        if self.calls_to_live is not None:
            self.calls_to_live -= 1
            if self.calls_to_live < 0:
                raise Killed
        self.sleep(seconds)

    def text(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now))
