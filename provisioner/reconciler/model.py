"""What a pass sees, and what it may do. Times are Unix seconds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from provisioner.ci.queue import Demand, Limits
from provisioner.contract.ledger import Ledger, Runner
from provisioner.contract.offers import Offer
from provisioner.workers.inventory import Instance
from provisioner.workers.lifecycle import Worker
from provisioner.workers.zone_walk import Attempt, Route

IDLE_SECONDS = 10 * 60


@dataclass(frozen=True)
class Market:
    """One of the two groups of a pool that prefers spot."""

    desired: int
    members: int  # also those that EC2 does not list yet

    @property
    def reach(self) -> int:
        """How many instances it can come to have without being resized."""
        return max(self.desired, self.members)


@dataclass(frozen=True)
class Markets:
    spot: Market
    on_demand: Market
    headroom: int  # how many on-demand workers fit beside the spot ones that AWS launches for `min`
    is_spot_paused: bool = False


@dataclass(frozen=True)
class Pool:
    name: str
    min: int
    max: int
    desired: int
    bundle: str
    launching: bool  # false while its group's launches are suspended
    boot_seconds: float
    workers: Sequence[Worker]
    labels: frozenset[str] = frozenset()  # in lower case; none unless it takes jobs from a queue
    hourly: float = 0  # on demand
    spot_share: float = 0
    markets: Markets | None = None  # with `spot: prefer`
    spare: int = 0
    idle_seconds: float = IDLE_SECONDS
    job_seconds: float = math.inf
    image: str = ""  # that it launches, if its group tells
    is_baked: bool = False
    is_suspended_by_aws: bool = False
    warm: Sequence[Worker] = ()  # not among `workers`
    gone_in_hook: Sequence[str] = ()  # terminated instances, for which its boot hook still waits
    described: Offer = field(default_factory=Offer)  # as the last apply stored it
    types: Sequence[str] = ()
    unlisted: int = 0  # instances that its groups have, and that EC2 does not list yet
    launches_at_once: bool = False  # AWS then tells at once whether it has room
    reserved: Mapping[str, int] = field(default_factory=dict)  # the free places of its reservations, by zone

    @property
    def offer(self) -> Offer:
        """Its group's tags have the last word, since an apply can fail between the two."""
        return replace(self.described, name=self.name, labels=sorted(self.labels), hourly=self.hourly)

    @property
    def machines(self) -> tuple[Worker, ...]:
        """Its workers in service, and then its warm ones."""
        return (*self.workers, *self.warm)


@dataclass(frozen=True)
class World:
    """All that a decision goes by."""

    now: float
    pools: Sequence[Pool]
    expiries: Mapping[str, float]  # of hosts and builders, by instance
    ledger: Ledger
    demand: Demand | None = None  # None without a job queue, and while it does not answer
    limits: Limits = field(default_factory=Limits)
    interrupted: Collection[str] = ()  # workers that AWS has taken back since the last pass
    instances: Mapping[str, Instance] = field(default_factory=dict)  # all that the fleet has
    # Whether idle workers still have their registrations. It is asked seldom, unless a job passes one over.
    registered: Mapping[str, bool] = field(default_factory=dict)
    # What groups have failed to launch by themselves: by pool, and whether its on-demand group is meant.
    failed_launches: Mapping[tuple[str, bool], Attempt] = field(default_factory=dict)

    @property
    def can_ask(self) -> bool:
        """Whether the CI system takes calls."""
        return self.demand is not None and not self.demand.is_paused

    @property
    def gone(self) -> dict[str, Runner]:
        """The ledger's runners whose workers have left their groups."""
        members = {worker.id for pool in self.pools for worker in pool.workers}
        return {id: runner for id, runner in self.ledger.runners.items() if id not in members}


Verb = Literal[
    "expire",  # terminate a host
    "stop",  # a host whose own timer has not
    "keep",  # start the day for which a stopped host's disk stays
    "replace",  # terminate a failed worker
    "end",  # terminate a worker that has no job, or whose job is past its limit
    "discard",  # terminate a worker in the warm pool
    "abandon",  # the same, for one that the boot hook holds
    "halt",  # suspend a pool's launches
    "resume",
    "reinstate",  # lift a suspension that AWS has made
    "pause-spot",  # suspend the launches of a pool's spot group alone
    "resume-spot",
    "resize",
    "drain",  # remove a worker's registration, and then ask it to leave
    "configure",  # register a worker and send it its order, unless it has one
    "renew",  # the same, in place of the order that it has
    "relabel",  # the same, once its runner's registration is removed
    "deregister",
    "release",  # let Auto Scaling put a worker in service, or stop a warm one
    "extend",  # have Auto Scaling wait longer for a warm worker's boot
    "rerun",  # run the job again that a worker has lost
    "cancel",  # end a run whose jobs are refused
    # For the jobs of a BindingQueue. The subject is the job's scope.
    "reserve",
    "refuse",
    "tell",  # show `why` on its page
]


@dataclass(frozen=True)
class Action:
    """One step of a pass. Each is safe to do twice, since a pass can be cut short after any of them."""

    verb: Verb
    pool: str
    subject: str
    why: str
    size: int | None = None
    scope: str | None = None
    labels: list[str] | None = None  # to register with, unless those are all of the pool's
    is_fallback: bool = False  # it resizes the pool's on-demand group
    route: Route | None = None  # for a resize that may launch at once
    unless_ordered: bool = False  # if the worker has an order that the ledger has lost, it is drained instead
    leaves_note: bool = False  # `why` and the worker's console output are kept for `fleet logs`
    deadline: datetime | None = None  # of a host whose disk is kept

    def __str__(self) -> str:
        return f"{self.verb} {self.subject}{'' if self.size is None else f' to {self.size}'}: {self.why}"
