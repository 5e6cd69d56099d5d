"""What `fleet status` finds: the fields of its JSON, and of the Python API's result."""

from dataclasses import dataclass, field
from typing import Any

from provisioner.contract.ledger import RefusedJob, UnmatchedJob, UnservedJob
from provisioner.text import counted
from provisioner.workers.lifecycle import Phase


@dataclass(frozen=True)
class WorkerStatus:
    id: str
    state: str  # booting, ready or failed; EC2's own state until it has reported, and once it is not running
    stale: bool  # it runs another bundle than its pool now launches
    type: str
    zone: str
    launched: str
    step: str | None
    error: list[str]
    job: str | None  # waiting, idle, busy or done, where the worker or its CI system tells
    held: bool  # the CI system gives it nothing new
    phase: Phase = Phase.BOOTING
    fault: str | None = None  # a lost GPU or a full disk


@dataclass(frozen=True)
class HeldWorker:
    """A worker that `fleet hold` has made a host."""

    id: str
    name: str
    owner: str
    expires: str


@dataclass(frozen=True)
class EmptyZones:
    """Where AWS has refused a type in the last minutes."""

    type: str
    market: str
    zones: list[str]  # none, if AWS did not name them
    seen: str


@dataclass(frozen=True)
class PoolStatus:
    """The counts of jobs are None where no CI system tells."""

    min: int
    max: int
    desired: int
    group: str
    problem: str | None
    idle: int | None
    busy: int | None
    queued: int | None
    workers: list[WorkerStatus]
    role: str | None = None  # the ARN of the role that its jobs have
    warm: list[WorkerStatus] = field(default_factory=list)  # in its warm pool, and not among `workers`
    notice: str | None = None  # what it does for now, with no need to act
    # Among `workers` only until they have left the group.
    held_workers: list[HeldWorker] = field(default_factory=list)
    shortage: str | None = None  # drought or quota, while it gets no worker in any zone
    empty: list[EmptyZones] = field(default_factory=list)


@dataclass(frozen=True)
class FleetStatus:
    pools: dict[str, PoolStatus]
    problems: list[str]  # of the reconciler's last pass
    fleet: str = ""
    location: str = ""  # the account and the region
    webhook_url: str | None = None
    unmatched: list[UnmatchedJob] = field(default_factory=list)
    unserved: list[UnservedJob] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    last_pass: str | None = None  # of the reconciler
    ci_problem: str | None = None  # why the CI system could not be asked about its nodes
    hosts: list[dict[str, Any]] = field(default_factory=list)  # as `fleet hosts` gives them
    awaits_first_pass: bool = False  # the fleet has pools, and the reconciler has never run
    # The queued ones, and then those that workers have ended in the last day, the latest first.
    refused: list[RefusedJob] = field(default_factory=list)

    def concerns(self) -> list[str]:
        """Name, in a few words each, what someone has to look at. `status --check` fails on any."""
        failed = sum(w.state == "failed" for pool in self.pools.values() for w in (*pool.workers, *pool.warm))
        faulty = sum(bool(w.fault) for pool in self.pools.values() for w in pool.workers)
        stuck = len(self.unmatched) + len(self.unserved)
        found = {
            "the fleet has no pools": not self.pools,
            "the reconciler has a problem": self.problems,
            "the reconciler has never made a pass (`fleet reconcile` makes one)": self.awaits_first_pass,
            "the CI system could not be asked": self.ci_problem,
            f"{counted(stuck, 'job')} cannot be served": stuck,
            f"{counted(failed, 'worker')} failed": failed,
            f"{counted(faulty, 'worker')} with a fault": faulty,
            **{f"pool {name} has a problem": pool.problem for name, pool in self.pools.items()},
        }
        return [concern for concern, holds in found.items() if holds]
