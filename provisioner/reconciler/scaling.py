"""Plans all the pools that take queued jobs. Pure. A worker ends on its own word, never on the CI system's alone."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from provisioner.ci.queue import Demand
from provisioner.contract.ledger import Ledger
from provisioner.reconciler.matching import LISTED_JOBS, match
from provisioner.reconciler.model import Action, World
from provisioner.reconciler.planner import PoolPlanner
from provisioner.reconciler.unclaimed_jobs import RefusalCounter

# Each takes a round trip, during which new events wait.
_WRITES_A_PASS = 60


def scale(world: World, failed: Collection[str]) -> tuple[list[Action], Ledger]:
    planners = [PoolPlanner(pool, world, failed) for pool in world.pools if pool.labels]
    ledger, demand = world.ledger, world.demand
    resizes: list[Action] = []
    writes: list[Action] = []
    # While the queue does not answer, every size stays, and a worker that is done is replaced.
    if demand:
        for planner in planners if world.can_ask else ():
            planner.drain_unfit()
        refusals = RefusalCounter(world)
        unmatched, parallelism = match(world, demand, planners, refusals)
        for planner in planners:
            planner.drain_unneeded()
            resizes += planner.resize()
        if world.can_ask:
            writes, ledger = _writes(world, demand, planners)
        ledger = ledger.supplemented(
            refusals=refusals.remembered(),
            parallelism=parallelism,
            unmatched=unmatched,
            unserved=refusals.unserved[:LISTED_JOBS],
            notices=list(demand.notices),
        )
    else:
        ledger = ledger.supplemented(unmatched=[], unserved=[], notices=[])
    terminations = [action for planner in planners for action in planner.terminations()]
    queued = {planner.pool.name: planner.queued for planner in planners} if demand else {}
    return [*resizes, *terminations, *writes], _remember(replace(ledger, queued=queued), planners)


def has_left_registration(world: World) -> bool:
    """Whether a worker is gone whose registration may not be. A CI system removes a runner that has done its job."""
    ledger = world.ledger
    members = {worker.id for pool in world.pools for worker in pool.workers}
    return any(
        runner.scope and id not in members and (runner.leaving or runner.state != "done")
        for id, runner in (ledger.runners | ledger.supplement.booting_runners).items()
    )


def _remember(ledger: Ledger, planners: Sequence[PoolPlanner]) -> Ledger:
    runners = {id: runner for planner in planners for id, runner in planner.runners.items()}
    booting = {
        id: runner
        for planner in planners
        for id, runner in planner.runners.items()
        if runner.state == "waiting" and not planner.members[id].job
    }
    progress = {id: each for planner in planners for id, each in planner.progress.items()}
    return replace(
        ledger,
        runners={id: runner for id, runner in runners.items() if id not in booting},
        short_since={each.pool.name: each.short_since for each in planners if each.short_since is not None},
    ).supplemented(
        pools=ledger.supplement.pools | {planner.pool.name: planner.history for planner in planners},
        booting_runners=booting,
        ordered={id: sent for planner in planners for id, sent in planner.ordered.items()},
        drained={id: sent for planner in planners for id, sent in planner.drained.items()},
        job_limits={id: limit for planner in planners for id, limit in planner.job_limits.items()},
        idle_since={id: each.idle_since for id, each in progress.items() if each.idle_since},
        busy_since={id: each.busy_since for id, each in progress.items() if each.busy_since},
        due_since={id: each.due_since for id, each in progress.items() if each.due_since},
    )


def _writes(world: World, demand: Demand, planners: Sequence[PoolPlanner]) -> tuple[list[Action], Ledger]:
    """Drains and registers workers, and removes left-over registrations, at the CI system's rate of writes."""
    limits, ledger = world.limits, world.ledger
    recent = [each for each in ledger.supplement.writes if world.now - each[0] < limits.write_window_seconds]
    left = limits.writes_a_second * limits.write_window_seconds - sum(count for _, count in recent)
    allowed = max(0, min(_WRITES_A_PASS, round(left)))
    due = [
        (planner, id, scope) for planner in planners for id, scope in planner.unconfigured(demand.only_scope)
    ]
    due.sort(key=lambda each: _urgency(*each[:2]))
    # Neither kind may starve the other.
    leaving = [(planner, id) for planner in planners for id in planner.undrained()]
    actions = [planner.drain(id) for planner, id in leaving[: max(allowed // 2, allowed - len(due))]]
    actions += [planner.configure(id, scope) for planner, id, scope in due[: allowed - len(actions)]]
    swept = 0 if has_left_registration(world) else ledger.swept
    if demand.registrations is not None:
        left_over = [
            Action("deregister", "", str(each.id), f"{each.instance} is gone", scope=each.scope)
            for each in demand.registrations
            if each.instance not in world.alive
        ]
        is_whole = len(actions) + len(left_over) <= allowed
        swept = world.now if is_whole else 0
        actions += left_over[: allowed - len(actions)]
    if actions:
        # `writes_until` is what the first release goes by.
        ledger = replace(ledger, writes_until=world.now).supplemented(
            writes=[*recent, [world.now, len(actions)]]
        )
    return actions, replace(ledger, swept=swept)


def _urgency(planner: PoolPlanner, id: str) -> tuple[bool, bool, float, float]:
    """First the workers that a job counts on, and among them the ready ones that have waited longest."""
    worker = planner.members[id]
    return id not in planner.wanted, worker.job is None, planner.ordered.get(id, 0), worker.launched
