"""Plans one pool that takes queued jobs: which workers are free, which jobs count on them, and which ones go."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from provisioner.contract.ledger import Runner
from provisioner.reconciler.failed_boots import slow_boots, why_it_left
from provisioner.reconciler.markets import expected_hourly, needs_spot_paused, share_out, watch_spot
from provisioner.reconciler.model import Action, Markets, Pool, Verb, World
from provisioner.reconciler.runners import follow, is_passed_over, job_limit_of, why_overdue
from provisioner.reconciler.scarcity import is_refused, route
from provisioner.reconciler.staleness import why_stale
from provisioner.workers.lifecycle import WAKING, Worker, retirement

# A runner that leaves a job for it in the queue this long is taken to be broken.
PICKUP_TIMEOUT = 15 * 60
_RESEND_SECONDS = 50
# A registration that is not used lapses, by some reports within minutes.
_RENEW_SECONDS = 10 * 60
_TAKES_NO_JOB = "it does not take the job that waits for it"
_LAST_STEPS = ("selftest", "docker-images")
# A pool that has waited for a launch is tried last after the first time, and given another chance after the second.
_STARVED_AFTER_SECONDS = 3 * 60
_STARVED_UNTIL_SECONDS = 30 * 60
# EC2 can list an instance this long after its launch.
_LISTING_LAG_SECONDS = 30

# The keys in `free` of workers that are registered in no scope yet.
UNCONFIGURED, BOOTING = "unconfigured", "booting"


class PoolPlanner:
    def __init__(self, pool: Pool, world: World, failed: Collection[str], standing: frozenset[str]) -> None:
        """`failed` names the workers that this pass replaces, which count for nothing here.

        `standing` are the labels of a runner that waits for no job in particular.
        """
        self.pool, self._world, self._now, self._standing = pool, world, world.now, standing
        self.history = watch_spot(pool, world.ledger.history(pool.name), world.now)
        self.members = {worker.id: worker for worker in pool.workers if worker.id not in failed}
        self.runners: dict[str, Runner] = {}  # the ledger's next entries
        self.free: dict[str, list[str]] = defaultdict(list)  # workers without a job, by scope; the best last
        self.wanted: dict[str, str] = {}  # worker to the scope of the job that counts on it
        self.needed_labels: dict[str, frozenset[str]] = {}  # worker to those with which it can take that job
        self.asked_for: set[frozenset[str]] = (
            set()
        )  # the labels of runners for all the jobs that it could take
        self.launches = self.queued = 0
        self.is_blocked = False  # a job that it could take has no worker anywhere
        self.has_too_many = False  # it has workers for jobs that have turned out to wait for each other
        self.short_since = self._short_since(world.ledger.short_since.get(pool.name))
        self._retiring: dict[str, str] = {}  # worker to the reason
        self._overdue: set[str] = set()  # those of them that end whatever they report
        self._terminating: set[str] = set()  # those that end in this pass; the others are drained first
        self._slow = slow_boots(pool, self.history, world.now)
        for worker in sorted(self.members.values(), key=_readiness):
            # Until a held one has left its group it takes up a place there, and nothing more.
            if not worker.is_held:
                self._classify(worker)
        self._limit = min(pool.max, self.size + self._room_for_trial()) if self.history.retries else pool.max
        self.scarcity = self.history.scarcity_at(world.now)
        self._is_refused = is_refused(self.scarcity, world.now)

    @property
    def size(self) -> int:
        """How many workers the pool should have after this pass."""
        return len(self.members) - len(self._terminating) + self.launches

    @property
    def has_room(self) -> bool:
        return self._room > 0

    @property
    def has_paid_place(self) -> bool:
        """Whether its next worker is billed anyway: it has been launched already, or its place is reserved."""
        reserved = sum(self.pool.reserved.values()) if self.pool.launching and not self._is_refused else 0
        return self.has_room and self.launches < self.pool.unlisted + reserved

    @property
    def preference(self) -> tuple[bool, bool, bool, float, str]:
        """A sort key: the cheapest pool first, among those whose launches work."""
        is_starved = self.short_since is not None and self._now - self.short_since > _STARVED_AFTER_SECONDS
        hourly = expected_hourly(self.pool, self.history, self._now)
        return not self.pool.launching, self._is_refused, is_starved, hourly, self.pool.name

    def labels_of(self, id: str) -> frozenset[str]:
        """Those with which a worker's runner is registered."""
        labels = self.runners[id].labels
        return self.pool.labels if labels is None else frozenset(labels)

    def drain_unfit(self) -> None:
        """Drains the free workers that should get no job. Call it before matching."""
        listening_seconds = self._world.limits.listening_seconds
        scopes = self._world.demand.scopes if self._world.demand else None
        for scope, id, runner in self._free_runners():
            if why := why_stale(self.members[id], self.pool, self.history):
                self._drain(scope, id, why)
            elif scopes is not None and runner.scope and runner.scope not in scopes:
                self._drain(scope, id, f"the fleet has stopped serving {scope}")
            elif runner.job_limit not in (None, job_limit_of(self.pool)):
                self._drain(scope, id, "its pool's job_timeout has changed")
            elif self._world.registered.get(id) is False:
                self._drain(scope, id, "its runner has lost its registration")
            elif self._staying > self.pool.max:
                self._drain(scope, id, "its pool is over its max")
            elif self._age(runner) > listening_seconds:
                self._drain(scope, id, f"it has listened for {listening_seconds / 3600:.0f} hours")
            elif runner.wanted and min(self._age(runner), self._now - runner.since) > PICKUP_TIMEOUT:
                self._drain(scope, id, _TAKES_NO_JOB)

    def is_passed_over(self, id: str) -> bool:
        """Whether a job has left the worker waiting, though its runner has just been found registered."""
        return id in self._world.registered and is_passed_over(self.members[id], self._world)

    def drain_passed_over(self, id: str) -> None:
        """Drains a worker that a job counts on. The next pass finds the job another."""
        del self.wanted[id]
        self._update(id, leaving=True)
        self._retire(id, _TAKES_NO_JOB)

    def drain_unneeded(self) -> None:
        """Drains the idle workers that no queued job needs, and launches the spare ones. Call it after matching."""
        for id, runner in self.runners.items():
            if runner.wanted != (id in self.wanted):
                self._update(id, wanted=not runner.wanted, since=self._now)
        if self._world.can_ask:
            self._make_room_for_spot()
            self._drain_surplus()
        self.launches += max(0, min(-self._surplus, self._room))

    def unconfigured(self, only_scope: str | None) -> Iterator[tuple[str, str]]:
        """The workers that need an order, with their scopes."""
        for id, worker in self.members.items():
            runner = self.runners.get(id)
            scope = (runner and runner.scope) or self.wanted.get(id) or only_scope
            is_staying = id not in self._retiring and not worker.is_held
            if scope and is_staying and (self._needs_order(worker, runner) or self.has_wrong_labels(id)):
                yield id, scope

    def has_wrong_labels(self, id: str) -> bool:
        """Whether a free worker is registered with other labels than its job needs, or for a job that has gone."""
        runner = self.runners.get(id)
        if not (runner and runner.registered_at and runner.state in ("waiting", "idle")):
            return False
        if id in self.needed_labels:
            return self.labels_of(id) != self.needed_labels[id]
        return self.labels_of(id) != self._standing and self.labels_of(id) not in self.asked_for

    def configure(self, id: str, scope: str) -> Action:
        runner = self.runners.setdefault(id, Runner("waiting", self._now, wanted=id in self.wanted))
        is_renewal = self._is_lapsing(self.members[id], runner)
        verb: Verb = "relabel" if self.has_wrong_labels(id) else "renew" if is_renewal else "configure"
        if runner.registered_at is None or verb != "configure":
            self._update(id, scope=scope, registered_at=self._now, job_limit=job_limit_of(self.pool))
        if runner.registered_at is None or verb == "relabel":
            labels = self.needed_labels.get(id, self._standing)
            self._update(id, labels=None if labels == self.pool.labels else sorted(labels), idle_since=None)
        self._update(id, ordered_at=self._now)
        why = f"as a runner of {scope}"
        return Action(verb, self.pool.name, id, why, scope=scope, labels=self.runners[id].labels)

    def resize(self) -> Iterator[Action]:
        for action in self._resizes():
            scarcity = self.history.scarcity_of(action.is_fallback)
            may_launch = action.verb == "resize" and not is_refused(scarcity, self._now)
            yield replace(action, route=route(self.pool, scarcity)) if may_launch else action

    def _resizes(self) -> Iterator[Action]:
        # Workers are protected from scale-in, so a smaller size ends none of them.
        pool, size = self.pool, max(self.pool.min, min(self.pool.max, self.size - self._put_off))
        why = f"{self.queued} queued, {sum(runner.state == 'busy' for runner in self.runners.values())} busy"
        if self.history.pauses_spot and not pool.markets and self.history.retry_at is None:
            yield Action("resume-spot", pool.name, pool.name, "it has stopped preferring spot")
        if markets := pool.markets:
            on_demand = self._on_demand(size, markets)
            if pool.launching:
                is_paused = markets.is_spot_paused or needs_spot_paused(pool, markets, on_demand)
                self.history = replace(self.history, pauses_spot=is_paused)
            if not (self._has_unprotected_runner and size < pool.desired):
                yield from share_out(pool, markets, size, on_demand, why)
        elif size > pool.desired or (size < pool.desired and not self._has_unprotected_runner):
            yield Action("resize", pool.name, pool.name, why, size=size)

    def terminations(self) -> Iterator[Action]:
        """Terminates the workers that are to go, and are sure to have no job."""
        # A group that could not shrink would replace them.
        for id, why in () if self._has_unprotected_runner else self._retiring.items():
            if id in self._terminating:
                is_fault = id in self._overdue or self.members[id].has_left
                is_unused = id not in self._overdue and self.members[id].job != "done"
                yield Action("end", self.pool.name, id, why, unless_ordered=is_unused, leaves_note=is_fault)

    def undrained(self) -> list[str]:
        """The workers that are due a drain: they are to go, may still get a job, and have not just been told."""
        draining = (id for id in self._retiring if self._next_step(id) == "drain")
        return [id for id in draining if self._now - self.runners[id].drained_at > _RESEND_SECONDS]

    def drain(self, id: str) -> Action:
        self._update(id, drained_at=self._now)
        return Action("drain", self.pool.name, id, self._retiring[id], scope=self.runners[id].scope)

    def _drain_surplus(self) -> None:
        def is_spare_no_more() -> bool:
            return self._surplus > 0 and self._staying > self.pool.min

        why = "the job that it was launched for waits for others of its run"
        for id in list(self.free[BOOTING]) if self.has_too_many else ():
            if is_spare_no_more() and self.members[id].bundle == self.pool.bundle:
                self._drain(BOOTING, id, why)
        for scope, id, runner in self._free_runners():
            if self.is_blocked:
                self._drain(scope, id, "another repository's job needs its place")
            elif self.has_too_many and is_spare_no_more():
                self._drain(scope, id, why)
            elif self._now - runner.since >= self.pool.idle_seconds and is_spare_no_more():
                self._drain(scope, id, f"it has been idle for {self.pool.idle_seconds / 60:g} minutes")

    def _make_room_for_spot(self) -> None:
        markets = self.pool.markets
        if not (markets and markets.is_spot_paused and self._can_use_spot):
            return
        staying = sum(w.is_fallback and id not in self._retiring for id, w in self.members.items())
        free = [(scope, id) for scope, id, _ in self._free_runners() if self.members[id].is_fallback]
        for scope, id in free[: max(0, staying - markets.headroom)]:
            self._drain(scope, id, "spot is tried again")

    def _room_for_trial(self) -> int:
        """How many may be launched after a suspension: one at a time, to show that the pool works again."""
        return not any(
            worker.launched > self.history.suspended_at
            and worker.job in (None, "waiting")
            and id not in self._slow
            for id, worker in self.members.items()
        )

    def _on_demand(self, size: int, markets: Markets) -> int:
        """The size of the on-demand group. Its workers stay until they are done. In a drought, new ones join."""
        staying = [worker for id, worker in self.members.items() if id not in self._terminating]
        # After one, they are launched for jobs and no longer for `min`, so that they dwindle until spot has room.
        is_drought = self._now < self.history.on_demand_until
        wanted = size if is_drought else 0 if self._can_use_spot else min(size, self.size)
        leaving = sum(w.is_fallback for w in self.pool.workers) - sum(w.is_fallback for w in staying)
        joining = max(0, wanted - len(staying) - self.pool.unlisted)
        return min(self.pool.max, markets.on_demand.members - leaving + joining)

    @property
    def _can_use_spot(self) -> bool:
        """Whether no drought is on, and the on-demand workers that jobs need leave room for `min` on spot."""
        if not (markets := self.pool.markets) or self._now < self.history.on_demand_until:
            return False
        needed = [*self.wanted, *(id for id, runner in self.runners.items() if runner.state == "busy")]
        on_demand = sum(self.members[id].is_fallback for id in needed)
        return not markets.is_spot_paused or on_demand <= markets.headroom

    @property
    def _has_unprotected_runner(self) -> bool:
        """Whether a smaller size could end a job: scale-in protection starts only in service."""
        return any(
            self.members[id].is_entering and self.members[id].job
            for id, runner in self.runners.items()
            if runner.registered_at and runner.state != "done"
        )

    def _needs_order(self, worker: Worker, runner: Runner | None) -> bool:
        if runner is None:
            # Were it bound to a job now, a cancellation would waste it, and a failed boot delay that job.
            if self._world.limits.binds_jobs:
                return False
            # Its order then waits for it, and not the other way round.
            is_nearly_ready = self.pool.is_baked or worker.boot == WAKING or worker.step in _LAST_STEPS
            return is_nearly_ready and worker.bundle == self.pool.bundle
        if runner.state != "waiting" or runner.registered_at is None:
            return runner.state == "waiting"
        sent = runner.registered_at if runner.ordered_at is None else runner.ordered_at
        if worker.job:
            # It may have missed its order, if a pass was cut short.
            return self._now - sent > _RESEND_SECONDS
        return sent == 0 or self._is_lapsing(worker, runner)

    def _is_lapsing(self, worker: Worker, runner: Runner) -> bool:
        return worker.boot != "ready" and not worker.is_remembered and self._age(runner) > _RENEW_SECONDS

    def _next_step(self, id: str) -> str:
        if id in self._overdue or id not in self.runners:
            return "terminate"
        runner = self.runners[id]
        return retirement(runner.state, can_get_job=runner.registered_at is not None, single_use=True)

    def _short_since(self, since: float | None) -> float | None:
        if since is None:
            return self._now if self.pool.desired > len(self.pool.workers) else None
        has_launched = any(worker.launched > since - _LISTING_LAG_SECONDS for worker in self.pool.workers)
        return None if has_launched or self._now - since > _STARVED_UNTIL_SECONDS else since

    def _classify(self, worker: Worker) -> None:
        id = worker.id
        if not (runner := follow(worker, self.pool, self._world)):
            why = why_stale(worker, self.pool, self.history)
            if why and worker.boot in ("booting", WAKING) and not worker.is_remembered:
                self._retire(id, why)
            elif (worker.boot != "ready" or worker.bundle == self.pool.bundle) and id not in self._slow:
                self.free[BOOTING].append(id)
            return
        self.runners[id] = runner
        if runner.state == "done":
            self._retire(id, why_it_left(worker) if worker.has_left else "it is done")
        elif why := why_overdue(worker, runner, self._world):
            self._overdue.add(id)
            self._retire(id, why)
        elif runner.leaving:
            self._retire(id, "it was asked to leave")
        elif runner.state != "busy" and id not in self._slow:
            self.free[UNCONFIGURED if runner.registered_at is None else runner.scope or ""].append(id)

    def _age(self, runner: Runner) -> float:
        """Seconds since it was registered."""
        return 0 if runner.registered_at is None else self._now - runner.registered_at

    def _update(self, id: str, **changes: Any) -> None:
        self.runners[id] = replace(self.runners[id], **changes)

    def _drain(self, scope: str, id: str, why: str) -> None:
        self.free[scope].remove(id)
        if id in self.runners:
            self._update(id, leaving=True)
        self._retire(id, why)

    def _retire(self, id: str, why: str) -> None:
        self._retiring[id] = why
        if self._next_step(id) == "terminate":
            self._terminating.add(id)

    def _free_runners(self) -> list[tuple[str, str, Runner]]:
        scopes = [scope for scope in self.free if scope != BOOTING]
        return [(scope, id, self.runners[id]) for scope in scopes for id in self.free[scope]]

    @property
    def _room(self) -> int:
        """How many more it may launch. After a refusal, jobs count only on those that are on their way."""
        pool, coming = self.pool, math.inf
        # Any other group must keep its size, to go on trying by itself.
        if self.scarcity and self._is_refused and pool.launches_at_once:
            coming = max(pool.unlisted, pool.desired - self.scarcity.owed - len(pool.workers))
        return int(min(self._limit - self.size, coming - self.launches))

    @property
    def _put_off(self) -> int:
        """The launches that wait for the next pass, since the group would make them at its own pace and unseen."""
        pool = self.pool
        replaces = self._terminating and self.size <= pool.desired <= len(pool.workers) + pool.unlisted
        return max(0, self.launches - pool.unlisted) if replaces and pool.launches_at_once else 0

    @property
    def _surplus(self) -> int:
        return sum(map(len, self.free.values())) - self.pool.spare

    @property
    def _staying(self) -> int:
        return len(self.members) - len(self._retiring)


def _readiness(worker: Worker) -> tuple[bool, bool, bool]:
    """Jobs count on the readiest workers first, and the others are the first to go."""
    return worker.job == "idle", worker.boot == "ready", not worker.is_fallback
