"""The client of Buildkite's Stacks API."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from provisioner.http_client import NoResponseError, request

_TIMEOUT_SECONDS = 10
# Of a page, and of the jobs in one request.
_BATCH = 1000
# The oldest come first, and a reserved job makes way for another.
_MOST_PAGES = 5
# Each endpoint's limit is by the second, so a pass waits it out.
_LONGEST_WAIT_SECONDS, _TRIES = 2, 3
_LONGEST_SILENCE_SECONDS = 300
_NOTICE_LENGTH, _DETAIL_BYTES = 256, 4000
_Result = TypeVar("_Result")


class BuildkiteError(Exception):
    def __init__(self, status: int, message: str, wait: float = 0) -> None:
        """The status is 0 if there was no answer that could be read."""
        super().__init__(message)
        self.status, self.wait = status, wait

    @property
    def is_outage(self) -> bool:
        return self.status in (0, 408, 429) or self.status >= 500


@dataclass(frozen=True)
class ScheduledJob:
    id: str
    priority: int
    scheduled: float
    pipeline: str
    build: str
    branch: str


@dataclass(frozen=True)
class Listing:
    jobs: list[ScheduledJob]
    is_paused: bool


class StacksApi:
    """Each method raises BuildkiteError."""

    def __init__(self, url: str, token: str, bucket: str) -> None:
        """The fleet's bucket names its stack, since no other fleet has the same."""
        self.key = re.sub(r"[^\w-]", "_", bucket)
        self._url, self._token, self._stack = url, token, f"/stacks/{self.key}"

    def check_token(self) -> None:
        self._call("GET", "/token")

    def register(self, queue: str) -> None:
        """A stack has to name one queue, and can then serve all of its cluster's."""
        stack = {"key": self.key, "type": "custom", "queue_key": queue, "metadata": {"manager": "fleet"}}
        self._call("POST", "/stacks/register", stack)

    def deregister(self) -> None:
        self._call("POST", f"{self._stack}/deregister")

    def scheduled_jobs(self, queue: str) -> Listing | None:
        """None if the stack is not registered, or the token has no such queue."""
        jobs: list[ScheduledJob] = []
        query = {"queue_key": queue, "limit": str(_BATCH)}
        for _ in range(_MOST_PAGES):
            try:
                page, cursor = self._read(
                    "GET", f"{self._stack}/scheduled-jobs?{urlencode(query)}", None, _page
                )
            except BuildkiteError as error:
                if error.status in (403, 404):
                    return None
                raise
            jobs += page.jobs
            if not cursor:
                break
            query["after"] = cursor
        return Listing(jobs, page.is_paused)

    def variables(self, job: str) -> dict[str, str] | None:
        """None if the job is gone."""
        try:
            return self._read("GET", f"{self._stack}/jobs/{quote(job)}", None, lambda got: _texts(got["env"]))
        except BuildkiteError as error:
            if error.status == 404:
                return None
            raise

    def states(self, jobs: Sequence[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for batch in _batches(jobs):
            path = f"{self._stack}/jobs/get-states"
            found |= self._read("POST", path, {"job_uuids": batch}, lambda got: _texts(got["states"]))
        return found

    def reserve(self, jobs: Sequence[str], seconds: int) -> set[str]:
        """Gives those that are now this stack's. It also renews."""
        reserved: set[str] = set()
        for batch in _batches(jobs):
            path, body = (
                f"{self._stack}/scheduled-jobs/batch-reserve",
                {"job_uuids": batch, "reservation_expiry_seconds": seconds},
            )
            reserved |= self._read("PUT", path, body, lambda got: set(got["reserved"] or ()))
        return reserved

    def acquisition_token(self, job: str) -> str | None:
        """Lets one agent take this job, until its reservation ends. None unless the job is reserved."""

        def token(got: Any) -> str | None:
            issued = got["job_acquisition_tokens"] or ()
            return next((each["job_acquisition_token"] for each in issued if each["job_uuid"] == job), None)

        return self._read("POST", f"{self._stack}/job-acquisition-tokens", {"job_uuids": [job]}, token)

    def fail(self, job: str, reason: str) -> None:
        detail = reason.encode()[:_DETAIL_BYTES].decode(errors="ignore")
        # Not the default of -1, on which pipelines retry.
        self._call("POST", f"{self._stack}/jobs/{quote(job)}/finish", {"exit_status": 1, "detail": detail})

    def notify(self, notices: Mapping[str, str]) -> None:
        """One that Buildkite refuses, as for a job that has ended, is lost."""
        for batch in _batches(list(notices)):
            listed = [{"job_uuid": job, "detail": notices[job][:_NOTICE_LENGTH]} for job in batch]
            self._call("POST", f"{self._stack}/notifications", {"notifications": listed})

    def _read(self, method: str, path: str, body: object, parse: Callable[[Any], _Result]) -> _Result:
        data = self._call(method, path, body)
        try:
            return parse(json.loads(data))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise BuildkiteError(0, "Buildkite's answer is not what its API describes.") from None

    def _call(self, method: str, path: str, body: object = None) -> bytes:
        for _ in range(_TRIES - 1):
            try:
                return self._send(method, path, body)
            except BuildkiteError as error:
                if error.status != 429 or error.wait > _LONGEST_WAIT_SECONDS:
                    raise
                time.sleep(error.wait)
        return self._send(method, path, body)

    def _send(self, method: str, path: str, body: object) -> bytes:
        # The HTTP client's own refusal would quote it.
        if not re.fullmatch(r"[!-~]+", self._token):
            raise BuildkiteError(401, "The token is empty, or holds more than one word.")
        headers = {"Authorization": f"Token {self._token}"}
        headers |= dict.fromkeys(("Accept", "Content-Type"), "application/json")
        sent = None if body is None else json.dumps(body).encode()
        try:
            with request(
                method, self._url + path, timeout=_TIMEOUT_SECONDS, headers=headers, body=sent
            ) as got:
                data = got.read()
        except NoResponseError as error:
            raise BuildkiteError(0, f"Buildkite does not answer: {error}") from None
        if not got.ok:
            message = f"Buildkite answered {got.status}. {_message(data)}".rstrip()
            raise BuildkiteError(got.status, message, _wait(got.status, got.headers))
        if got.headers.get("RateLimit-Remaining") == "0":
            time.sleep(min(_wait(429, got.headers), _LONGEST_WAIT_SECONDS))
        return data


def _page(got: Any) -> tuple[Listing, str | None]:
    """With the cursor of the next page, if there is one."""
    jobs = [
        ScheduledJob(
            each["id"],
            int(each.get("priority") or 0),
            datetime.fromisoformat(each["scheduled_at"]).timestamp(),
            each["pipeline"]["uuid"] or "",
            each["build"]["uuid"] or "",
            each["build"]["branch"] or "",
        )
        for each in got["jobs"] or ()
    ]
    queue, more = got["cluster_queue"], got["page_info"]
    # The documents have the first name, and Buildkite's own client the second.
    is_paused = bool(queue.get("dispatch_paused") or queue.get("paused"))
    return Listing(jobs, is_paused), more["end_cursor"] if more["has_next_page"] else None


def _texts(found: Any) -> dict[str, str]:
    return {name: value for name, value in (found or {}).items() if isinstance(value, str)}


def _batches(jobs: Sequence[str]) -> Iterator[Sequence[str]]:
    return (jobs[start : start + _BATCH] for start in range(0, len(jobs), _BATCH))


def _message(data: bytes) -> str:
    """A proxy's error is no JSON."""
    with suppress(ValueError, LookupError, TypeError):
        return " ".join(str(json.loads(data)["message"]).split())[:200]
    return ""


def _wait(status: int, headers: Mapping[str, str]) -> float:
    """The seconds for which Buildkite asks to be left alone. Every answer has RateLimit-Reset."""
    said = headers.get("Retry-After") or (headers.get("RateLimit-Reset") if status == 429 else None) or ""
    return min(int(said), _LONGEST_SILENCE_SECONDS) if said.isdecimal() else int(status == 429)
