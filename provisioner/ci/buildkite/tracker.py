"""What passes remember of Buildkite's jobs, since its lists leave out those that are reserved or running. Pure."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from provisioner.ci.buildkite.api import Listing, ScheduledJob
from provisioner.ci.buildkite.origins import job_url, origin_of, voucher
from provisioner.ci.queue import Demand, Job, JobTimes
from provisioner.contract.admission import Origin
from provisioner.contract.fields import from_known_keys
from provisioner.contract.ledger import RefusedJob

# Short, since nothing releases a reservation, and it hides the job from all others.
RESERVATION_SECONDS = 10 * 60
# A job's token ends with its reservation, and has to outlast the download of the agent.
RENEW_AFTER_SECONDS = 3 * 60
_RUNNING = ("assigned", "accepted", "running", "canceling", "timing_out")
_ENDED = ("finished", "passed", "failed", "canceled", "timed_out", "expired", "skipped", "broken")
_ENDED_KEPT_SECONDS = 3 * 60
_REFUSED_KEPT_SECONDS, _REFUSED_KEPT = 24 * 3600, 50
# By number and not by age, since a trigger step can wait days for someone to unblock it.
_BUILDS_KEPT = 2000
# A worker takes its job within seconds of its order, or is in trouble.
_SEEKING_SECONDS = 20


@dataclass
class TrackedJob:
    listed: ScheduledJob
    queue: str
    origin: Origin | None = None  # until its variables are read
    url: str = ""
    held_until: float = 0  # a reservation before then may be ours
    renew_at: float = 0
    notices: list[str] = field(default_factory=list)
    worker: str = ""  # the last that was given a token for it
    ordered: float = 0
    started: float | None = None
    ended: float | None = None

    @property
    def is_waiting(self) -> bool:
        return self.started is None and self.ended is None

    @property
    def labels(self) -> frozenset[str]:
        return frozenset([self.queue.lower()])


@dataclass(frozen=True)
class Refusal:
    job: RefusedJob
    at: float


@dataclass
class Tracker:
    jobs: dict[str, TrackedJob] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # queues, which only a full pass asks for again
    paused: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    silent_until: float = 0
    token_refused: float = 0  # when the cluster's token last got no token for a job
    checksums: dict[str, str] = field(default_factory=dict)  # of the agent, by file
    published: dict[str, float] = field(default_factory=dict)  # when each key last named the agent
    builds: dict[str, str] = field(default_factory=dict)  # each one's `voucher`, the latest last

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Tracker":
        return from_known_keys(cls, stored)

    def as_json(self) -> str:
        return json.dumps({"format": 1, **vars(self)}, default=vars)

    def note_listings(self, listings: Mapping[str, Listing]) -> list[str]:
        """Gives the jobs whose states have to be asked for. A list can lag, so it is not believed of a given job."""
        self.paused = sorted(queue for queue, listing in listings.items() if listing.is_paused)
        listed = {job.id: (job, queue) for queue, listing in listings.items() for job in listing.jobs}
        for id, (job, queue) in listed.items():
            self.jobs.setdefault(id, TrackedJob(job, queue))
        self.jobs = {id: job for id, job in self.jobs.items() if job.worker or job.queue in listings}
        return [id for id, job in self.jobs.items() if not job.ended and (job.held_until or id not in listed)]

    def note_states(self, asked: Collection[str], states: Mapping[str, str], now: float) -> None:
        for id in asked:
            job, state = self.jobs[id], states.get(id)
            if state == "scheduled" or (state == "reserved" and now < job.held_until):
                job.started = None
                job.renew_at = job.renew_at if state == "reserved" else 0
            elif job.worker and state in _RUNNING:
                job.started = job.started or now
            elif job.worker and state in _ENDED:
                job.started = job.started or (job.ordered if state == "finished" else None)
                job.ended = now
            else:
                # Someone else has it, it was cancelled, or its state is one that must end no worker.
                del self.jobs[id]

    def note_variables(self, job: TrackedJob, variables: Mapping[str, str]) -> None:
        listed = job.listed
        job.origin = origin_of(variables, listed.branch, listed.pipeline, self.builds)
        job.url = job_url(variables)
        if listed.build:
            self.builds[listed.build] = voucher(job.origin, self.builds.pop(listed.build, None))
        if len(self.builds) > _BUILDS_KEPT:
            del self.builds[next(iter(self.builds))]

    def note_order(self, id: str, instance: str, now: float) -> None:
        for other in self.jobs.values():
            other.worker = "" if other.worker == instance else other.worker
        self.jobs[id].worker, self.jobs[id].ordered = instance, now

    def note_refusal(self, id: str, reason: str, now: float) -> None:
        job = self.jobs.pop(id)
        refused = RefusedJob((job.origin or Origin()).repository, sorted(job.labels), job.url, reason)
        self.refusals = [*self.refusals, Refusal(refused, now)][-_REFUSED_KEPT:]

    def forget_old(self, now: float) -> None:
        self.jobs = {
            id: job for id, job in self.jobs.items() if now - (job.ended or now) < _ENDED_KEPT_SECONDS
        }
        self.refusals = [each for each in self.refusals if now - each.at < _REFUSED_KEPT_SECONDS]

    def waiting(self) -> list[TrackedJob]:
        """Those that may start, in Buildkite's own order."""
        found = (job for job in self.jobs.values() if job.is_waiting and job.queue not in self.paused)
        return sorted(found, key=lambda job: (-job.listed.priority, job.listed.scheduled))

    def demand(self, now: float) -> Demand:
        given = {job.worker: job for job in self.jobs.values() if job.worker and not job.is_waiting}
        progress = Counter(job.listed.build for job in given.values())
        waiting = self.waiting()
        return Demand(
            [_queued(job, job.origin, progress[job.listed.build], now) for job in waiting if job.origin],
            only_scope=None,
            running={id for id, job in given.items() if not job.ended},
            finished={id for id, job in given.items() if job.ended},
            taken={id: _times(job) for id, job in given.items()},
            seeks_jobs=any(not job.origin or now - job.ordered < _SEEKING_SECONDS for job in waiting),
            has_new_start=any(job.started == now for job in given.values()),
            scopes=set(self.jobs),
            refused=[each.job for each in self.refusals],
        )


def _queued(job: TrackedJob, origin: Origin, progress: int, now: float) -> Job:
    return Job(
        job.listed.id,
        job.labels,
        origin.repository,
        job.url,
        job.listed.build,
        progress,
        # From then on its worker may know of its start before Buildkite's answers do.
        seen=job.ordered or now,
        queued=job.listed.scheduled,
        origin=origin,
        is_reserved=now < job.renew_at,
        notices=job.notices,
    )


def _times(job: TrackedJob) -> JobTimes:
    return JobTimes(
        job.listed.scheduled, job.started, job.ended, job.listed.build, job.labels, job.origin or Origin()
    )
