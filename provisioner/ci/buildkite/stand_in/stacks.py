"""Buildkite's Stacks API, from its documents, with any clock. It has no lock of its own."""

import base64
import re
import secrets
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

Record = dict[str, Any]

# The list is eventually consistent: it shows a job this late, and a reserved one this much longer.
LAG_SECONDS = 1
_MOST_JOBS, _LONGEST_SECONDS, _DEFAULT_SECONDS = 1000, 3600, 900


class Answer(NamedTuple):
    status: int
    body: Record
    headers: dict[str, str]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Job:
    id: str
    queue: str
    env: dict[str, str]
    branch: str  # the build's, which `env` can contradict
    pipeline: str
    build: str
    priority: int
    scheduled: float
    number: int
    state: str = "scheduled"  # never `reserved`, which lapses by itself
    stack: str = ""
    reserved: tuple[float, float] = (0, 0)  # from, and until
    notices: list[str] = field(default_factory=list)
    exit_status: int | None = None
    detail: str = ""


class Stacks:
    def __init__(self, token: str, now: Callable[[], float]) -> None:
        self.token, self._now = token, now
        self.queues: dict[str, bool] = {}  # whether each is paused
        self.stacks: set[str] = set()
        self.jobs: dict[str, Job] = {}
        self.waiting: dict[str, Job] = {}  # scheduled or reserved, the oldest first
        self.largest_page = _MOST_JOBS
        self.on_finish: Callable[[Job], None] = lambda _: None  # when a stack ends a job
        self._tokens: dict[str, tuple[str, float]] = {}  # each with its job and its end
        self._calls: dict[tuple[str, str], deque[float]] = defaultdict(deque)
        # With the requests that each takes in a second.
        self._routes: list[tuple[str, Callable[..., tuple[int, Record]], int]] = [
            ("POST deregister", self._deregister, 10),
            ("GET scheduled-jobs", self._list, 10),
            ("PUT scheduled-jobs/batch-reserve", self._reserve, 10),
            ("POST job-acquisition-tokens", self._issue, 10),
            ("POST jobs/get-states", self._states, 20),
            ("GET jobs/([^/]+)", self._show, 1000),
            ("POST jobs/([^/]+)/finish", self._finish, 100),
            ("POST notifications", self._notify, 200),
        ]

    def schedule(
        self, queue: str, env: Mapping[str, str], *, branch: str, pipeline: str, build: str, priority: int = 0
    ) -> Job:
        number = len(self.jobs)
        id = str(uuid.UUID(int=number + 1))
        own = {**env, "BUILDKITE_JOB_ID": id, "BUILDKITE_BUILD_ID": build}
        job = Job(id, queue, own, branch, pipeline, build, priority, self._now(), number)
        self.jobs[id] = self.waiting[id] = job
        return job

    def state(self, job: Job) -> str:
        return "reserved" if job.state == "scheduled" and self._now() < job.reserved[1] else job.state

    def cancel(self, job: Job) -> None:
        job.state = {"scheduled": "canceled", "running": "canceling"}.get(job.state, job.state)
        self.waiting.pop(job.id, None)

    def acquire(self, token: str, id: str) -> Job:
        """What an agent's registration and its call to acquire come to."""
        owned, until = self._tokens.get(token, ("", 0))
        if self._now() >= until:
            raise ApiError(401, "Invalid token")
        if owned != id or id not in self.waiting:
            raise ApiError(422, "Job is not in a state that can be acquired")
        job = self.waiting.pop(id)
        job.state = "running"
        return job

    def end(self, job: Job, exit_status: int) -> None:
        job.state, job.exit_status = "canceled" if job.state == "canceling" else "finished", exit_status
        self.waiting.pop(job.id, None)

    def answer(self, method: str, target: str, authorization: str, body: Any) -> Answer:
        """`target` is what follows /v3."""
        address, headers = urlsplit(target), dict[str, str]()
        try:
            if authorization != f"Token {self.token}":
                raise ApiError(401, "Invalid token")
            return Answer(
                *self._route(method, address.path, body or dict(parse_qsl(address.query)), headers), headers
            )
        except ApiError as error:
            return Answer(error.status, {"message": str(error)}, headers)

    def _route(self, method: str, path: str, given: Record, headers: dict[str, str]) -> tuple[int, Record]:
        if (method, path) == ("GET", "/token"):
            return 200, {"token_type": "cluster"}
        if (method, path) == ("POST", "/stacks/register"):
            return self._register(given)
        stack, _, rest = path.removeprefix("/stacks/").partition("/")
        for pattern, view, limit in self._routes if stack in self.stacks else ():
            if match := re.fullmatch(pattern, f"{method} {rest}"):
                calls = self._calls[stack, pattern]
                while calls and calls[0] <= self._now() - 1:
                    calls.popleft()
                headers |= {
                    "RateLimit-Remaining": str(max(0, limit - len(calls) - 1)),
                    "RateLimit-Reset": "1",
                }
                if len(calls) >= limit:
                    raise ApiError(429, "You have exceeded your API rate limit.")
                calls.append(self._now())
                return view(stack, given, *match.groups())
        raise ApiError(404, "Not Found")

    def _register(self, given: Record) -> tuple[int, Record]:
        is_whole = given.get("type") == "custom" and isinstance(given.get("metadata"), dict)
        if not (is_whole and re.fullmatch(r"[A-Za-z0-9_-]{1,80}", key := given.get("key", ""))):
            raise ApiError(422, "Validation failed")
        self._queue(given)
        status = 200 if key in self.stacks else 201
        self.stacks.add(key)
        return status, {"key": key, "cluster_queue_key": given["queue_key"], "state": "connected"}

    def _deregister(self, stack: str, _: Record) -> tuple[int, Record]:
        self.stacks.remove(stack)
        return 204, {}

    def _list(self, _: str, given: Record) -> tuple[int, Record]:
        """A paused queue lists its jobs all the same, and no job need name the default queue in its rules."""
        queue, now = self._queue(given), self._now()
        after = int(base64.b64decode(given["after"])) if "after" in given else -1
        found = [
            job
            for job in self.waiting.values()
            if job.queue == queue
            and job.number > after
            and job.scheduled + LAG_SECONDS <= now
            and not job.reserved[0] + LAG_SECONDS <= now < job.reserved[1]
        ]
        page = found[: min(int(given.get("limit", 100)), self.largest_page)]
        cursor = base64.b64encode(str(page[-1].number).encode()).decode() if page else None
        return 200, {
            "jobs": [*map(_listed, page)],
            "page_info": {"has_next_page": len(found) > len(page), "end_cursor": cursor},
            "cluster_queue": {"id": queue, "dispatch_paused": self.queues[queue]},
        }

    def _reserve(self, stack: str, given: Record) -> tuple[int, Record]:
        now, seconds, reserved = self._now(), _seconds(given, "reservation_expiry_seconds"), []
        for job in (self.waiting[id] for id in _ids(given) if id in self.waiting):
            is_renewal = self.state(job) == "reserved"
            if job.stack == stack or not is_renewal:
                job.stack, job.reserved = stack, (job.reserved[0] if is_renewal else now, now + seconds)
                reserved.append(job.id)
        return 200, {"reserved": reserved, "not_reserved": sorted({*_ids(given)} - {*reserved})}

    def _issue(self, stack: str, given: Record) -> tuple[int, Record]:
        issued, until = {}, self._now() + _seconds(given, "token_lifetime_seconds")
        for job in (self.waiting[id] for id in _ids(given) if id in self.waiting):
            if job.stack == stack and self.state(job) == "reserved":
                issued[job.id] = token = f"bkjat_{secrets.token_urlsafe(32)}"
                self._tokens[token] = job.id, min(until, job.reserved[1])
        tokens = [{"job_uuid": id, "job_acquisition_token": token} for id, token in issued.items()]
        return 201, {"job_acquisition_tokens": tokens, "not_issued": sorted({*_ids(given)} - {*issued})}

    def _states(self, _: str, given: Record) -> tuple[int, Record]:
        return 200, {"states": {id: self.state(self.jobs[id]) for id in _ids(given) if id in self.jobs}}

    def _show(self, _: str, __: Record, id: str) -> tuple[int, Record]:
        if id not in self.jobs:
            raise ApiError(404, "Job not found")
        return 200, {
            "id": id,
            "env": self.jobs[id].env,
            "command": self.jobs[id].env.get("BUILDKITE_COMMAND"),
        }

    def _finish(self, _: str, given: Record, id: str) -> tuple[int, Record]:
        if id not in self.waiting or not 0 < len(given.get("detail", "").encode()) <= 4096:
            raise ApiError(422, "Job cannot be finished")
        job = self.jobs[id]
        job.detail = given["detail"]
        self.end(job, given.get("exit_status", -1))
        self.on_finish(job)
        return 200, {}

    def _notify(self, _: str, given: Record) -> tuple[int, Record]:
        refused = []
        for index, each in enumerate(_ids(given, "notifications")):
            job = self.jobs.get(each["job_uuid"])
            if job and len(job.notices) < 100 and 0 < len(each["detail"]) <= 256:
                job.notices.append(each["detail"])
            else:
                refused.append(index)
        return 200, {"errors": [{"error": "invalid", "indexes": refused}] if refused else []}

    def _queue(self, given: Record) -> str:
        if given.get("queue_key") not in self.queues:
            raise ApiError(404, "Cluster queue not found")
        return str(given["queue_key"])


def _ids(given: Record, name: str = "job_uuids") -> list[Any]:
    if not isinstance(found := given.get(name), list) or not 0 < len(found) <= _MOST_JOBS:
        raise ApiError(400, f"{name} must be an array of 1 to {_MOST_JOBS}")
    return found


def _seconds(given: Record, name: str) -> int:
    if (
        not isinstance(seconds := given.get(name, _DEFAULT_SECONDS), int)
        or not 0 < seconds <= _LONGEST_SECONDS
    ):
        raise ApiError(400, f"{name} must be an integer from 1 to {_LONGEST_SECONDS}")
    return seconds


def _listed(job: Job) -> Record:
    scheduled = datetime.fromtimestamp(job.scheduled, UTC).isoformat(timespec="milliseconds")
    return {
        "id": job.id,
        "priority": job.priority,
        "agent_query_rules": [] if job.queue == "default" else [f"queue={job.queue}"],
        "scheduled_at": scheduled.replace("+00:00", "Z"),
        "pipeline": {"slug": job.env.get("BUILDKITE_PIPELINE_SLUG"), "uuid": job.pipeline},
        "build": {"number": job.number, "branch": job.branch, "uuid": job.build},
        "step": {"key": None},
    }
