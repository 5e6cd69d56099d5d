"""A client of GitHub's REST API, for Actions and for pull requests. It pages and waits as GitHub asks."""

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from provisioner.http_client import NoResponseError, request

API_URL = "https://api.github.com"
PAGE_SIZE = 100
# GitHub times out on a full page of jobs that have many steps, however often it is asked.
SMALL_PAGE_SIZE = 30
_ATTEMPTS = 4
_TIMEOUT_SECONDS = 10
# What GitHub asks for after a secondary limit that names no time.
_DEFAULT_WAIT_SECONDS = 60
# How far ahead of the clock the hourly limit may be used.
_BURST_SECONDS = 300
# The share of it that reads leave alone. Once it is used up, GitHub may refuse registrations too.
_RESERVE = 0.15
# A token that has just been made can be refused for this long, until all of GitHub's servers know it.
_NEW_TOKEN_SECONDS = 5


class GitHubError(Exception):
    """`status` is 0 if no answer came. `wait` is set if a rate limit was met, to the seconds left of it."""

    def __init__(self, status: int, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait

    @property
    def is_outage(self) -> bool:
        return self.wait is not None or self.status == 0 or self.status >= 500


@dataclass(frozen=True)
class Answer:
    body: Any
    next_query: str | None
    etag: str | None
    is_unchanged: bool
    is_behind: bool  # the hourly limit is being used up faster than the hour passes
    has_moved: bool = False  # it came by a redirect, as for a renamed repository
    seconds: float = 0  # how long it took to come


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires: float = math.inf
    made: float = -math.inf  # by time.monotonic


class GitHubClient:
    def __init__(
        self,
        url: str,
        token: str | Token,
        *,
        patience: float = 120,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        """`patience` is the longest that one request waits before it is tried again."""
        self.write_seconds = 0.0  # how long its writes have taken
        self._url = url.rstrip("/")
        token = Token(token) if isinstance(token, str) else token
        self._token, self._new_until = token.value.strip(), token.made + _NEW_TOKEN_SECONDS
        self._patience = patience
        self._sleep = sleep

    def call(self, method: str, path: str, body: object = None) -> Any:
        answer = self._request(method, path, body)
        self.write_seconds += answer.seconds * (method != "GET")
        return answer.body

    def get(self, path: str, etag: str | None) -> Answer:
        """An answer that is unchanged has no body, and does not count against the hourly limit."""
        return self._request("GET", path, etag=etag)

    def items(self, path: str, key: str | None = None, *, page_size: int = PAGE_SIZE) -> Iterator[Any]:
        """Every item of a paged list. Only the query of a next link is used, so the token stays on this host."""
        route, _, given = path.partition("?")
        query: str | None = "&".join(filter(None, [given, f"per_page={page_size}"]))
        while query:
            answer = self._request("GET", f"{route}?{query}")
            yield from answer.body[key] if key else answer.body
            query = answer.next_query

    def _request(self, method: str, path: str, body: object = None, etag: str | None = None) -> Answer:
        for attempt in range(_ATTEMPTS - 1):
            try:
                return self._once(method, path, body, etag)
            except GitHubError as error:
                # A POST that met a fault may have gone through; one that met a limit has not.
                passing = method != "POST" and error.is_outage
                wait = error.wait if error.wait is not None else 2**attempt if passing else None
                if error.status == 401 and time.monotonic() < self._new_until:
                    wait = attempt + 1
                elif wait is None or wait > self._patience:
                    raise
                self._sleep(wait)
        return self._once(method, path, body, etag)

    def _once(self, method: str, path: str, body: object, etag: str | None) -> Answer:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "X-GitHub-Api-Version": "2022-11-28",
            **({"If-None-Match": etag} if etag else {}),
        }
        data = None if body is None else json.dumps(body).encode()
        url, start = self._url + path, time.monotonic()
        try:
            with request(method, url, headers=headers, body=data, timeout=_TIMEOUT_SECONDS) as response:
                is_unchanged = response.status == 304
                if not (response.ok or is_unchanged):
                    said = response.read(300).decode(errors="replace")
                    message = f"{method} {path} gave {response.status}: {' '.join(said.split())}"
                    wait = _rate_limit_wait(response.status, response.headers, said)
                    raise GitHubError(response.status, message, wait)
                return Answer(
                    json.loads(response.read() or "null"),
                    _next_query(response.headers),
                    response.headers.get("ETag"),
                    is_unchanged,
                    _is_behind(response.headers),
                    has_moved=response.url != url,
                    seconds=time.monotonic() - start,
                )
        except NoResponseError as error:
            raise GitHubError(0, f"{method} {path} got no answer from {self._url}: {error}") from None
        except ValueError:
            # Its text could quote the token.
            raise GitHubError(400, f"{self._url} is not a JSON API, or the token is malformed.") from None


def is_running_short(limit: float, left: float, seconds_to_reset: float) -> bool:
    """Whether the hourly limit is being used faster than the hour passes."""
    rest_of_hour = max(0, seconds_to_reset - _BURST_SECONDS) / 3600
    return left < limit * (_RESERVE + (1 - _RESERVE) * rest_of_hour)


def _next_query(headers: Mapping[str, str]) -> str | None:
    following = re.search(r'<([^>]*)>; *rel="next"', headers.get("Link", ""))
    return urlsplit(following[1]).query if following else None


def _is_behind(headers: Mapping[str, str]) -> bool:
    limit, left, reset = (
        float(headers.get(f"X-RateLimit-{name}", 0)) for name in ("Limit", "Remaining", "Reset")
    )
    return is_running_short(limit, left, reset - time.time())


def _rate_limit_wait(status: int, headers: Mapping[str, str], said: str) -> float | None:
    if status not in (403, 429):
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return float(after)
    if headers.get("X-RateLimit-Remaining") == "0":
        return max(1.0, float(headers.get("X-RateLimit-Reset", 0)) - time.time())
    return _DEFAULT_WAIT_SECONDS if status == 429 or "rate limit" in said.lower() else None
