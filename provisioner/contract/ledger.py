"""What the reconciler remembers from one pass to the next. Times are Unix seconds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from provisioner.contract.fields import from_known_keys, of_known_format
from provisioner.contract.messages import JOB_STATES

# Format 1 is written without a `format` key: the first release's reconciler refuses any key that it does not know,
# and can be deployed while a newer `fleet reconcile` writes the ledger.
FORMAT = 1

FAILED_BOOTS_TO_SUSPEND = 3


@dataclass(frozen=True)
class FailureStreak:
    """The boots of one bundle that have failed in a row."""

    bundle: str
    workers: list[str]
    last: str  # which worker failed last, and how
    in_runner: bool = False  # the last one booted, and then could not start its CI runner

    @property
    def suspends_launches(self) -> bool:
        return len(self.workers) >= FAILED_BOOTS_TO_SUSPEND


@dataclass(frozen=True)
class Runner:
    """What is remembered of a worker that the reconciler gives jobs to."""

    state: str  # the furthest job state that it has reported
    since: float  # when `wanted` last changed
    wanted: bool = False  # a queued job counts on it
    scope: str | None = None  # where it is registered
    configured: float | None = None  # when it was first sent an order
    leaving: bool = False  # it is being drained

    def __post_init__(self) -> None:
        if self.state not in JOB_STATES:
            raise ValueError(f"{self.state} is not a job state.")


@dataclass(frozen=True)
class PoolHistory:
    # The latest launch of a worker that has passed its self-test, and of one that has taken a job.
    booted: float = 0
    worked: float = 0
    longest_boot: float = (
        0  # the seconds that a good one has taken at most, with the bundle and image of `timed`
    )
    timed: str = ""
    suspended_at: float = 0
    retry_at: float | None = None  # when its suspended launches are tried again
    retries: int = 0  # how often they have been suspended since a worker last passed
    spot_short_since: float | None = None  # since when it has waited for a spot instance
    on_demand_until: float = 0
    droughts: int = 0  # how often in a row it has fallen back on demand
    pauses_spot: bool = False  # a suspension of its spot group alone is the reconciler's
    unlaunched_since: float | None = None  # since when it has lacked workers and got none
    version: str = ""  # its bundle, image and labels
    stale: list[str] = field(default_factory=list)  # the workers of other versions that are to be replaced
    stale_at: float = 0  # when those were listed
    stale_rounds: int = 0  # how often new ones have turned up since the version changed


@dataclass(frozen=True)
class Parallelism:
    """How many of one run's jobs with the same labels go at once."""

    most: int = 0
    most_of_run: int = 0  # whatever their labels
    rose: float = 0  # when `most` last did
    queued: int = 0
    passed_over: int = 0  # workers, since one of these jobs last left the queue
    held_before: float | None = None  # the jobs that were queued by then wait for each other
    judged: float = 0  # when that last showed
    trial_at: float = 0  # from when more workers are tried
    trials: int = 0
    limit: int = 0  # `most`, as it was before this trial


@dataclass(frozen=True)
class UnclaimedJobBackoff:
    """How the queued jobs of one run, with the same labels, have passed workers over."""

    progress: int  # of the run, when last seen
    offered_since: float | None = None  # since when a worker has been ready for one of them
    count: int = 0
    retry_at: float = 0
    allowed: int = 0  # how many may have a worker before then, since the run has moved on
    why: str = ""


@dataclass(frozen=True)
class UnmatchedJob:
    """A queued job that no pool offers."""

    repository: str
    labels: list[str]
    url: str
    nearest: str | None = None  # the pool that comes closest
    missing: list[str] = field(default_factory=list)  # the labels that it lacks


@dataclass(frozen=True)
class UnservedJob:
    """A queued job for which no more workers are launched."""

    repository: str
    labels: list[str]
    url: str
    why: str
    retry_at: float


@dataclass(frozen=True)
class WorkerFault:
    """Why a worker left CI after it had been ready."""

    pool: str
    reason: str
    at: float


@dataclass(frozen=True)
class Supplement:
    """The part of the ledger that the first release does not know, and so is stored beside it.

    A fleet loses no job without it: timers start again.
    """

    polled: float = 0  # when the last full pass began
    pools: dict[str, PoolHistory] = field(default_factory=dict)
    # Workers that have an order, and no job report yet. The first release would take them for busy.
    booting_runners: dict[str, Runner] = field(default_factory=dict)
    # By instance.
    ordered: dict[str, float] = field(default_factory=dict)  # when its order was last sent; 0 if that failed
    silent_since: dict[str, float] = field(default_factory=dict)
    busy_since: dict[str, float] = field(default_factory=dict)
    due_since: dict[str, float] = field(default_factory=dict)  # since when it should have reported done
    idle_since: dict[str, float] = field(default_factory=dict)
    drained: dict[str, float] = field(default_factory=dict)  # when that was last tried
    job_limits: dict[str, float] = field(default_factory=dict)  # the job_timeout in its order; 0 for none
    writes: list[list[float]] = field(default_factory=list)  # to the CI system, lately: when, and how many
    refusals: dict[str, UnclaimedJobBackoff] = field(default_factory=dict)
    parallelism: dict[str, Parallelism] = field(default_factory=dict)
    # For `fleet status`.
    unmatched: list[UnmatchedJob] = field(default_factory=list)
    unserved: list[UnservedJob] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    faults: dict[str, WorkerFault] = field(default_factory=dict)  # by instance
    damaged: dict[str, float] = field(default_factory=dict)  # notices of damaged objects, and when

    def __post_init__(self) -> None:
        if any(len(each) != len(("when", "count")) for each in self.writes):
            raise ValueError("Each of `writes` is a time and a count.")

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, default=vars)


@dataclass(frozen=True)
class Ledger:
    # Workers that have reported ready. The reconciler does not read that again: by now a job could have written it.
    ready: list[str] = field(default_factory=list)
    streaks: dict[str, FailureStreak] = field(default_factory=dict)  # by pool
    runners: dict[str, Runner] = field(default_factory=dict)  # by instance
    short_since: dict[str, float] = field(default_factory=dict)  # since when a pool has waited for a launch
    queued: dict[str, int] = field(default_factory=dict)  # jobs, by pool
    writes_until: float = 0  # up to when the CI system's allowance of writes is used
    swept: float = 0  # when registrations were last cleared
    problems: list[str] = field(default_factory=list)  # of the last pass, for `fleet status`
    supplement: Supplement = field(default_factory=Supplement)

    def runner(self, instance: str) -> Runner | None:
        return self.runners.get(instance) or self.supplement.booting_runners.get(instance)

    def history(self, pool: str) -> PoolHistory:
        return self.supplement.pools.get(pool) or PoolHistory()

    def supplemented(self, **changes: Any) -> Self:
        return replace(self, supplement=replace(self.supplement, **changes))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return from_known_keys(cls, of_known_format(stored))

    def as_json(self) -> str:
        """Without the supplement."""
        return json.dumps(
            {key: value for key, value in vars(self).items() if key != "supplement"}, default=vars
        )
