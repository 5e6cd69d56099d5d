"""Reads GitHub's lists within its rate limits. What cannot be afforded now comes from an earlier pass."""

import math
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from provisioner.github_api import GitHubClient, GitHubError

# Of GitHub's 900 points a minute, reads get 300 and writes, at 5 points each, 500. Two passes can fall into one
# minute, so reads also give way while there are many writes.
_CREDIT = 300
_CREDIT_A_SECOND = 5
# GitHub also allows only 90 s of response time a minute. So a slower read costs more, and reads get 54 s.
SECONDS_OF_A_READ = 0.18
_READS_OF_ANY_STEP = 5
# While the hourly limit is going too fast, a read that counts against it costs this much: 1,200 an hour.
_COST_WHEN_BEHIND = 15
_READING_SECONDS = 25


@dataclass
class Page:
    items: list[Any]
    etag: str | None
    next_query: str | None
    read: float
    is_refused: bool = False


@dataclass
class ResponseCache:
    """What earlier passes read, and how much this one may. Times are Unix seconds."""

    pages: dict[str, Page] = field(default_factory=dict)
    credit: float = _CREDIT
    counted: float = 0  # when the credit was last topped up


class ListReader:
    """Several threads may read through one."""

    def __init__(self, github: GitHubClient, cache: ResponseCache, now: float, *, written: float = 0) -> None:
        """`written` is the seconds that writes have taken since the last pass that read."""
        self._github, self._cache, self._now = github, cache, now
        self._deadline = time.monotonic() + _READING_SECONDS
        self._used: set[str] = set()
        self._fresh: set[str] = set()
        self._moved: set[str] = set()
        self._lock, self._cost, self._free_reads = threading.Lock(), 1.0, 0
        earned = _CREDIT_A_SECOND * max(0, now - cache.counted)
        cache.credit = max(0, min(_CREDIT, max(0, cache.credit) + earned) - written / SECONDS_OF_A_READ)
        cache.counted, self._first_credit = now, cache.credit

    def start_step(self) -> None:
        """Allows a few reads whatever the credit, so that no step of a pass is starved by the others."""
        self._free_reads = _READS_OF_ANY_STEP

    def last_read(self, path: str) -> Page | None:
        """A list's first page, as it was cached."""
        return self._cache.pages.get(path)

    def is_fresh(self, path: str) -> bool:
        """Whether all of a list's pages have been read in this pass."""
        return path in self._fresh

    def has_moved(self, path: str) -> bool:
        return path in self._moved

    def items(
        self,
        path: str,
        reduce: Callable[[Any], Iterable[Any]],
        *,
        paged: bool = True,
        reserve: float = 0,
        max_age: float = 0,
    ) -> list[Any]:
        """Reads a list. `reduce` picks what is cached of a page. `reserve` is the share of credit to leave.

        With `max_age` it is read once in each such stretch of time, and as cached in between.
        """
        found: list[Any] = []
        following: str | None = path
        is_fresh = True
        while following:
            page, was_read = self._page(following, reduce, reserve, max_age)
            found += page.items if page else []
            is_fresh &= was_read
            following = (
                f"{path.partition('?')[0]}?{page.next_query}" if page and paged and page.next_query else None
            )
        if is_fresh:
            self._fresh.add(path)
        return found

    def cached(self, path: str) -> list[Any]:
        """A list as it was last read."""
        return self.items(path, list, max_age=math.inf) if path in self._cache.pages else []

    def _page(
        self, path: str, reduce: Callable[[Any], Iterable[Any]], reserve: float, max_age: float
    ) -> tuple[Page | None, bool]:
        self._used.add(path)
        known = self._cache.pages.get(path)
        is_recent = max_age == math.inf or (known and not _is_due(path, known.read, self._now, max_age))
        if is_recent or not (paid := self._pay(reserve)):
            return known, False
        try:
            answer = self._github.get(path, known.etag if known else None)
        except GitHubError as error:
            if not error.is_outage and error.status != 401:
                # Or it would be first in line in every pass, and go on showing what it last held.
                self._cache.pages[path] = Page([], None, None, self._now, is_refused=True)
            raise
        cost = max(1, answer.seconds / SECONDS_OF_A_READ)
        if known and answer.is_unchanged:
            page = Page(known.items, known.etag, known.next_query, self._now)
        else:
            page = Page(list(reduce(answer.body)), answer.etag, answer.next_query, self._now)
            cost = self._cost = max(cost, _COST_WHEN_BEHIND * answer.is_behind)
        if answer.has_moved:
            self._moved.add(path)
        with self._lock:
            self._cache.credit += paid - cost - answer.has_moved
        self._cache.pages[path] = page
        return page, True

    def _pay(self, reserve: float) -> float:
        """Takes what a read may cost from the credit. 0 if it cannot be afforded."""
        with self._lock:
            time_left = self._deadline - time.monotonic()
            is_affordable = (
                self._cache.credit > reserve * self._first_credit and time_left > reserve * _READING_SECONDS
            )
            if not (is_affordable or (self._free_reads > 0 and time_left > 0)):
                return 0
            self._free_reads -= 1
            self._cache.credit -= self._cost
            return self._cost

    def drop_unused_pages(self) -> None:
        self._cache.pages = {path: page for path, page in self._cache.pages.items() if path in self._used}


def _is_due(path: str, read: float, now: float, max_age: float) -> bool:
    """Each list's stretches start at a time of its own, so that they do not all fall due in one pass."""
    offset = zlib.crc32(path.partition("?")[0].encode())
    return not max_age or (read + offset) // max_age != (now + offset) // max_age
