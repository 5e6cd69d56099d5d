"""What the reconciler remembers from one pass to the next. Times are Unix seconds."""

import json
from dataclasses import dataclass, field

from provisioner.contract import keys
from provisioner.contract.messages import JOB_STATES

# infra/modules/reconciler gives the function the same number, in FLEET_LEDGER_FORMAT.
FORMAT = 2

FAILED_BOOTS_TO_SUSPEND = 3
# A machine with a GPU counts against its quota for minutes after it is terminated.
_QUOTA_RETURNS_SECONDS = 10 * 60


@dataclass(frozen=True)
class Runner:
    """A worker's part in the CI system, from its first order or job report on."""

    state: str  # the furthest job state that it has reported
    since: float  # when `wanted` last changed
    wanted: bool = False  # a queued job counts on it
    leaving: bool = False  # it is being drained
    has_reported: bool = False  # if not, it was sent its order while it booted
    scope: str | None = None  # where it is registered
    labels: list[str] | None = (
        None  # with which it is, unless those are all of its pool's; none if that failed
    )
    registered_at: float | None = None
    ordered_at: float | None = None  # when its order was last sent, while it waits; 0 if that failed
    drained_at: float = 0  # when that was last tried
    job_limit: float | None = None  # the job_timeout in its order, if that is known; 0 for no limit
    idle_since: float | None = None  # since when it has listened, with the CI system answering
    busy_since: float | None = None
    due_since: float | None = None  # since when it should have reported done

    def __post_init__(self) -> None:
        if self.state not in JOB_STATES:
            raise ValueError(f"{self.state} is not a job state.")


@dataclass(frozen=True)
class WorkerRecord:
    is_ready: bool = False  # its status is then not read again, since a job could have written it
    silent_since: float | None = None  # since when it has been seen without a report
    runner: Runner | None = None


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
class LaunchRefusal:
    """AWS has refused a type in a place. What it did not name is empty."""

    cause: str  # drought or quota
    type: str
    zone: str
    subnet: str
    at: float


@dataclass(frozen=True)
class Scarcity:
    """What AWS has lately refused one group."""

    refusals: list[LaunchRefusal] = field(default_factory=list)
    served: str = ""  # the subnet in which it last got a worker
    cause: str = ""  # drought or quota, while the group gets no worker anywhere
    at: float = 0  # when that was last seen
    since: float = 0
    owed: int = 0  # how much of the group's size AWS had then failed to launch by itself
    filled_at: float = 0  # when the fleet's own machines were last seen to use that quota

    def is_own_limit(self, now: float) -> bool:
        """Whether jobs only wait for the fleet's other jobs, as they do at a pool's `max`."""
        return self.cause == "quota" and now - self.filled_at < _QUOTA_RETURNS_SECONDS


@dataclass(frozen=True)
class PoolHistory:
    booted: float = 0  # the latest launch of a worker that has passed its self-test
    worked: float = 0  # the latest launch of one that has taken a job
    longest_boot: float = 0  # in seconds, of those that passed
    longest_boot_key: str = ""  # the bundle, baked or bare, for which that holds
    suspended_at: float = 0
    retry_at: float | None = None  # when its suspended launches are tried again
    retries: int = 0  # how often they have been suspended since a worker last passed
    spot_short_since: float | None = None  # since when it has waited for a spot instance
    on_demand_until: float = 0
    droughts: int = 0  # how often in a row it has fallen back on demand
    pauses_spot: bool = False  # the reconciler, and not a person, has suspended its spot group
    unlaunched_since: float | None = None  # since when it has lacked workers and got none
    version: str = ""  # its bundle, image and labels
    stale: list[str] = field(default_factory=list)  # the workers of other versions that are to be replaced
    stale_at: float = 0  # when those were listed
    stale_rounds: int = 0  # how often new ones have turned up since the version changed
    scarcity: Scarcity | None = None
    fallback_scarcity: Scarcity | None = None  # of its on-demand group

    def scarcity_of(self, is_fallback: bool) -> Scarcity | None:
        return self.fallback_scarcity if is_fallback else self.scarcity

    def scarcity_at(self, now: float) -> Scarcity | None:
        """That of the group in which it launches."""
        return self.scarcity_of(now < self.on_demand_until)


@dataclass(frozen=True)
class Parallelism:
    """How many of one run's jobs with the same labels run at once."""

    most: int = 0  # the most that have been seen to
    most_of_run: int = 0  # the same, whatever their labels
    rose: float = 0  # when `most` last rose
    queued: int = 0
    passed_over: int = 0  # the workers that got none of these jobs, since one last left the queue
    held_before: float | None = None  # the jobs that were queued by then wait for each other
    judged: float = 0  # when they were last seen to wait for each other
    trial_at: float = 0  # from when one more worker tests whether the limit holds
    trials: int = 0
    limit: int = 0  # `most`, as it was before this trial


@dataclass(frozen=True)
class UnclaimedJobBackoff:
    """Holds launches back for one run's jobs with the same labels, which no ready worker is given."""

    progress: int  # of the run, when last seen
    offered_since: float | None = None  # since when a worker has been ready for one of them
    count: int = 0  # how many workers have waited for them in vain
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
class RefusedJob:
    """A job that the pools which offer its labels do not admit."""

    repository: str
    labels: list[str]
    url: str
    reason: str


@dataclass(frozen=True)
class WorkerRefusal:
    """A worker was given such a job, and ended it before its first step."""

    job: RefusedJob
    at: float
    run: str = ""  # once the CI system has told it


@dataclass(frozen=True)
class WorkerFault:
    """Why a worker left CI after it had been ready."""

    pool: str
    reason: str
    at: float


_UNKNOWN_WORKER = WorkerRecord()


@dataclass(frozen=True)
class Ledger:
    workers: dict[str, WorkerRecord] = field(default_factory=dict)  # by instance
    # By pool.
    pools: dict[str, PoolHistory] = field(default_factory=dict)
    streaks: dict[str, FailureStreak] = field(default_factory=dict)
    short_since: dict[str, float] = field(default_factory=dict)  # since when it has waited for a launch
    queued: dict[str, int] = field(default_factory=dict)  # jobs
    # By run and labels.
    backoffs: dict[str, UnclaimedJobBackoff] = field(default_factory=dict)
    parallelism: dict[str, Parallelism] = field(default_factory=dict)
    # By quota: the minute in which a machine of the fleet's was last seen to use it.
    quotas_used: dict[str, float] = field(default_factory=dict)
    # Of the CI system.
    polled: float = 0  # when the last full pass began
    swept: float = 0  # when left-over registrations were last removed
    writes: list[list[float]] = field(default_factory=list)  # the recent ones: when, and how many
    # For `fleet status`.
    problems: list[str] = field(default_factory=list)  # of the last pass
    unmatched: list[UnmatchedJob] = field(default_factory=list)
    unserved: list[UnservedJob] = field(default_factory=list)
    refused: list[RefusedJob] = field(default_factory=list)  # queued
    worker_refusals: dict[str, WorkerRefusal] = field(
        default_factory=dict
    )  # by instance, also once it is gone
    notices: list[str] = field(default_factory=list)
    faults: dict[str, WorkerFault] = field(default_factory=dict)  # by instance, also once it is gone
    damaged: dict[str, float] = field(default_factory=dict)  # when an object was found damaged, by its key

    def __post_init__(self) -> None:
        if any(len(each) != len(("when", "count")) for each in self.writes):
            raise ValueError("Each of `writes` is a time and a count.")

    @property
    def runners(self) -> dict[str, Runner]:
        return {id: worker.runner for id, worker in self.workers.items() if worker.runner}

    def worker(self, instance: str) -> WorkerRecord:
        return self.workers.get(instance, _UNKNOWN_WORKER)

    def runner(self, instance: str) -> Runner | None:
        return self.worker(instance).runner

    def history(self, pool: str) -> PoolHistory:
        return self.pools.get(pool) or PoolHistory()

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, default=vars)


def damage_notice(key: str) -> str:
    return f"{key} was damaged. The reconciler rebuilds it, and keeps what it held under {keys.DAMAGED}."
