"""The records of what a fleet has used. The reconciler writes them, and `fleet usage` reads them.

Times are Unix seconds, days are in UTC, and money is in USD.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from provisioner.contract.fields import from_known_keys, of_known_format
from provisioner.contract.job_report import Use

FORMAT = 1
DAY_SECONDS = 24 * 3600
# Passes that are further apart than this leave a gap, in which machines can come and go unseen.
GAP_SECONDS = 5 * 60

# In the place of a count of GPUs, for the jobs that lack samples.
PARTIAL = "?"

_EXACT_WAIT_SECONDS = 60
_WAIT_BUCKET_RATIO = 1.02


def date_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def wait_bucket(seconds: float) -> int:
    """Rounds a wait: to the second up to a minute, and by about 1% above, so that a day's record stays small."""
    if seconds <= _EXACT_WAIT_SECONDS:
        return round(seconds)
    return round(math.pow(_WAIT_BUCKET_RATIO, round(math.log(seconds, _WAIT_BUCKET_RATIO))))


@dataclass
class Totals:
    """What one pool has used. Every number can be added to another day's."""

    # Machine-seconds.
    running: float = 0
    spot: float = 0  # the part of `running` on spot instances
    stopped: float = 0
    unpriced: float = 0  # the part of `running` whose instances are not in `cost`
    # The parts of `running`, where the reconciler reads the job queue.
    booting: float = 0
    busy: float = 0
    idle: float = 0

    cost: float = 0
    jobs: int = 0
    cold_jobs: int = 0  # they waited for a new worker's boot
    wakes: int = 0  # of warm workers
    failures: int = 0  # workers that were ended for a fault
    waits: dict[str, int] = field(default_factory=dict)  # how many jobs waited each `wait_bucket`

    # How long any job was queued, and that time weighted by the number of jobs.
    queue_seconds: float = 0
    queue_job_seconds: float = 0
    # The parts of `queue_job_seconds` in which AWS refused the job's worker: in every zone, or for a quota.
    drought_job_seconds: float = 0
    quota_job_seconds: float = 0
    # The same for the jobs that had no worker because the pool was at its max.
    full_seconds: float = 0
    full_job_seconds: float = 0

    # What jobs have reported, by their instance type and then by how many of its GPUs they used.
    use: dict[str, dict[str, Use]] = field(default_factory=dict)

    @property
    def all_use(self) -> Use:
        return sum((each for by_gpus in self.use.values() for each in by_gpus.values()), Use())

    def add_use(self, instance_type: str, gpus: str, use: Use) -> None:
        by_gpus = self.use.setdefault(instance_type, {})
        by_gpus[gpus] = by_gpus[gpus] + use if gpus in by_gpus else use

    def add(self, other: "Totals") -> None:
        for name, amount in vars(other).items():
            if name not in ("waits", "use"):
                setattr(self, name, getattr(self, name) + amount)
        for bucket, count in other.waits.items():
            self.waits[bucket] = self.waits.get(bucket, 0) + count
        for instance_type, by_gpus in other.use.items():
            for gpus, use in by_gpus.items():
                self.add_use(instance_type, gpus, use)


@dataclass(frozen=True)
class Capacity:
    """A pool's settings, as its spec has them."""

    min: int = 0
    max: int = 0
    spare: int = 0
    warm: int = 0
    is_spot: bool = False
    has_job_queue: bool = False


@dataclass
class Day:
    date: str
    seconds: float = 0  # how much of it the records cover, gaps included
    gap_seconds: float = 0
    totals: dict[str, Totals] = field(default_factory=dict)  # by pool, HOSTS and CONTROLLER
    capacity: dict[str, Capacity] = field(default_factory=dict)  # by pool, as last seen
    resized: list[str] = field(default_factory=list)  # the pools whose capacity changed during it
    prices: list[str] = field(default_factory=list)  # where its prices came from
    price_problems: list[str] = field(default_factory=list)
    # By pool, the types that it had during all of its droughts.
    scarce_types: dict[str, list[str]] = field(default_factory=dict)

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.totals.values())

    def of(self, row: str) -> Totals:
        return self.totals.get(row) or self.totals.setdefault(row, Totals())

    def note_drought(self, pool: str, types: Sequence[str]) -> None:
        self.scarce_types[pool] = [each for each in self.scarce_types.get(pool, types) if each in types]

    def add(self, later: "Day") -> None:
        """Takes in a later part of the same day."""
        self.seconds += later.seconds
        self.gap_seconds += later.gap_seconds
        for row, totals in later.totals.items():
            self.of(row).add(totals)
        changed = (pool for pool, each in later.capacity.items() if self.capacity.get(pool, each) != each)
        self.resized = sorted({*self.resized, *later.resized, *changed})
        self.capacity |= later.capacity
        self.prices = sorted({*self.prices, *later.prices})
        self.price_problems = sorted({*self.price_problems, *later.price_problems})
        for pool, types in later.scarce_types.items():
            self.note_drought(pool, types)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return from_known_keys(cls, of_known_format(stored, FORMAT))


@dataclass
class Machine:
    """How far one machine has been counted."""

    row: str = ""
    launched: float = 0  # a warm worker has a new launch time whenever it is started
    until: float = 0
    hourly: float | None = None  # its instance's price, if that is known
    disk_hourly: float = 0
    has_public_address: bool = False
    is_spot: bool = False
    is_stopped: bool = False
    is_gone: bool = False
    was_woken: bool = False
    has_failed: bool = False
    # Only a worker that takes one queued job has the rest.
    takes_job: bool = False
    ready: float | None = None
    job_started: float | None = None
    job_ended: float | None = None
    has_wait: bool = False  # its job's wait has been counted
    has_use: bool = False  # and what the job has used
    was_told: bool = False  # it has been sent its JobFacts


@dataclass
class PriceCache:
    read: float = 0
    instances: dict[str, float | None] = field(default_factory=dict)  # an hour, by type, OS and market
    disks: dict[str, float] = field(default_factory=dict)  # an hour, by pool
    source: str = ""
    problems: list[str] = field(default_factory=list)


@dataclass
class Meter:
    """The open day, and how far the count has come. One object holds both, so nothing is counted twice."""

    day: Day
    until: float
    month_cost: float = 0  # of this month's days before `day`
    machines: dict[str, Machine] = field(default_factory=dict)
    prices: PriceCache = field(default_factory=PriceCache)
    # By pool, what the next full pass has to publish as metrics.
    new_waits: dict[str, list[int]] = field(default_factory=dict)
    new_failures: dict[str, int] = field(default_factory=dict)

    @property
    def month_spend(self) -> float:
        return self.month_cost + self.day.cost

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return from_known_keys(cls, of_known_format(stored, FORMAT))


def as_json(record: Day | Meter) -> str:
    """Leaves out the fields that are at their default, which most are."""

    def fields(each: object) -> dict[str, Any]:
        default = vars(type(each)).get
        return {name: value for name, value in vars(each).items() if value != default(name, ())}

    return json.dumps({"format": FORMAT, **fields(record)}, default=fields, separators=(",", ":"))
