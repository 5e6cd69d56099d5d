"""Plans all the pools that take queued jobs. Pure.

The CI system's view alone never terminates a worker: its own report does, or a time limit.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from provisioner.ci.queue import Demand
from provisioner.contract.ledger import Ledger, Runner
from provisioner.reconciler.bound_jobs import answers
from provisioner.reconciler.choice import Chooser
from provisioner.reconciler.matching import LISTED_JOBS, match
from provisioner.reconciler.model import Action, World
from provisioner.reconciler.planner import PoolPlanner
from provisioner.reconciler.refusals import cancellations, worker_refusals
from provisioner.reconciler.unclaimed_jobs import UnclaimedJobs

# Each takes a round trip, during which new events wait.
_WRITES_A_PASS = 60


def scale(world: World, failed: Collection[str]) -> tuple[list[Action], dict[str, Runner], Ledger]:
    """The actions, the runners by instance, and the rest of the next ledger."""
    pools_of_queue = [pool for pool in world.pools if pool.labels]
    chooser = Chooser(pool.offer for pool in pools_of_queue)
    planners = [
        PoolPlanner(pool, world, failed, chooser.standing_labels(pool.name)) for pool in pools_of_queue
    ]
    resizes: list[Action] = []
    writes: list[Action] = []
    refusals = worker_refusals(world)
    # While the queue does not answer, every size stays, and a worker that is done is replaced.
    if demand := world.demand:
        for planner in planners if world.can_ask else ():
            planner.drain_unfit()
        unclaimed = UnclaimedJobs(world)
        matched = match(world, demand, chooser, planners, unclaimed)
        # Of pools that share a quota, the one that has waited longest for it asks first.
        for planner in sorted(
            planners, key=lambda each: (each.scarcity and each.scarcity.since) or world.now
        ):
            planner.drain_unneeded()
            resizes += planner.resize()
        writes, ledger = _writes(world, demand, planners) if world.can_ask else ([], world.ledger)
        if world.limits.binds_jobs:
            writes += answers(matched, ledger)
        else:
            writes += cancellations(world, refusals, (job for job, _ in matched.refused))
        ledger = replace(
            ledger,
            queued={planner.pool.name: planner.queued for planner in planners},
            backoffs=unclaimed.remembered(),
            parallelism=matched.parallelism,
            unmatched=matched.unmatched,
            refused=[*(listed for _, listed in matched.refused), *demand.refused][:LISTED_JOBS],
            unserved=unclaimed.unserved[:LISTED_JOBS],
            notices=[*demand.notices, *matched.notices],
        )
    else:
        ledger = replace(world.ledger, queued={}, unmatched=[], refused=[], unserved=[], notices=[])
    terminations = [action for planner in planners for action in planner.terminations()]
    runners = {id: runner for planner in planners for id, runner in planner.runners.items()}
    pools = ledger.pools | {planner.pool.name: planner.history for planner in planners}
    short_since = {each.pool.name: each.short_since for each in planners if each.short_since is not None}
    ledger = replace(ledger, pools=pools, short_since=short_since, worker_refusals=refusals)
    return [*resizes, *terminations, *writes], runners, ledger


def has_left_registration(world: World) -> bool:
    """Whether a worker is gone whose registration may not be. A CI system removes a runner that has done its job."""
    return any(runner.scope and (runner.leaving or runner.state != "done") for runner in world.gone.values())


def _writes(world: World, demand: Demand, planners: Sequence[PoolPlanner]) -> tuple[list[Action], Ledger]:
    """Drains and registers workers, and removes left-over registrations, at the CI system's rate of writes."""
    limits, ledger = world.limits, world.ledger
    recent = [each for each in ledger.writes if world.now - each[0] < limits.write_window_seconds]
    left = limits.writes_a_second * limits.write_window_seconds - sum(count for _, count in recent)
    allowed = max(0, min(_WRITES_A_PASS, round(left)))
    due = [
        (planner, id, scope) for planner in planners for id, scope in planner.unconfigured(demand.only_scope)
    ]
    due.sort(key=lambda each: _urgency(*each[:2]))
    if limits.binds_jobs:
        # An order starts that very job, so they go out as the queue stands, or newer jobs could overtake for ever.
        places = {job.scope: place for place, job in enumerate(demand.jobs)}
        due.sort(key=lambda each: places.get(each[2], len(places)))
    # Neither kind may starve the other.
    leaving = [(planner, id) for planner in planners for id in planner.undrained()]
    actions = [planner.drain(id) for planner, id in leaving[: max(allowed // 2, allowed - len(due))]]
    for planner, id, scope in due:
        # A new registration in place of another is two writes.
        if allowed < 1 + planner.has_wrong_labels(id) + len(actions):
            break
        allowed -= planner.has_wrong_labels(id)
        actions.append(planner.configure(id, scope))
    swept = 0 if has_left_registration(world) else ledger.swept
    if demand.registrations is not None:
        left_over = [
            Action("deregister", "", str(each.id), f"{each.instance} is gone", scope=each.scope)
            for each in demand.registrations
            if each.instance not in world.instances
        ]
        is_whole = len(actions) + len(left_over) <= allowed
        swept = world.now if is_whole else 0
        actions += left_over[: allowed - len(actions)]
    count = len(actions) + sum(action.verb == "relabel" for action in actions)
    writes = [*recent, [world.now, count]] if actions else ledger.writes
    return actions, replace(ledger, swept=swept, writes=writes)


def _urgency(planner: PoolPlanner, id: str) -> tuple[bool, bool, float, float]:
    """First the workers that a job counts on, and among them the ready ones that have waited longest."""
    worker, runner = planner.members[id], planner.runners.get(id)
    return id not in planner.wanted, worker.job is None, (runner and runner.ordered_at) or 0, worker.launched
