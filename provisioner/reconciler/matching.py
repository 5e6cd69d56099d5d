"""Matches queued jobs to workers, one each. Pure."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from provisioner.ci.queue import Demand, Job
from provisioner.contract.ledger import Parallelism, UnmatchedJob
from provisioner.reconciler.model import World
from provisioner.reconciler.parallel import ParallelLimiter
from provisioner.reconciler.planner import BOOTING, UNCONFIGURED, PoolPlanner
from provisioner.reconciler.unclaimed_jobs import UnclaimedJobs

# Of each kind, for `fleet status`.
LISTED_JOBS = 100


def match(
    world: World, demand: Demand, planners: Sequence[PoolPlanner], unclaimed: UnclaimedJobs
) -> tuple[list[UnmatchedJob], dict[str, Parallelism]]:
    """Has each job count on a worker or a launch. Gives the jobs that no pool offers, and the limits of runs."""
    ranked = sorted(planners, key=lambda planner: planner.preference)
    candidates = {
        labels: [planner for planner in ranked if labels and labels <= planner.pool.labels]
        for labels in {job.labels for job in demand.jobs}
    }
    offered = [job for job in demand.jobs if candidates[job.labels]]
    limiter = ParallelLimiter(world, demand, offered, _take_starting(offered, demand, planners))
    # By identity, since jobs can be alike.
    held = {*map(id, limiter.held(lambda job: candidates[job.labels][0].history.longest_boot))}
    passed_over = []
    # The job with the fewest pools to choose from chooses first.
    for job in sorted(offered, key=lambda job: len(candidates[job.labels])):
        choices = candidates[job.labels]
        planner, worker = choices[0], None
        if id(job) in held:
            for each in choices:
                each.has_too_many |= limiter.was_just_held(job)
        elif unclaimed.admits(job):
            planner, worker = _place(job, choices)
        planner.queued += 1
        if worker and world.can_ask:
            unclaimed.offer(job, planner.runners[worker].state)
            if planner.is_passed_over(worker) and limiter.pass_over(job):
                passed_over.append((job, planner, worker))
    for job, planner, worker in passed_over:
        if limiter.blames_worker(job):
            planner.drain_passed_over(worker)
    unmatched = [job for job in demand.jobs if not (candidates[job.labels] or job.is_hosted)][:LISTED_JOBS]
    nearest = {labels: _nearest(labels, ranked) for labels in {job.labels for job in unmatched}}
    listed = [
        UnmatchedJob(job.repository, sorted(job.labels), job.url, *nearest[job.labels]) for job in unmatched
    ]
    return listed, limiter.remembered()


def _take_starting(jobs: list[Job], demand: Demand, planners: Sequence[PoolPlanner]) -> list[Job]:
    """Takes out of `jobs` one for each worker that has a job of which no event has told yet."""
    starting = []
    for planner in planners:
        for id, runner in planner.runners.items():
            if runner.busy_since is None or id in demand.running or id in demand.finished:
                continue
            for index, job in enumerate(jobs):
                is_its_own = job.scope == runner.scope and job.labels <= planner.pool.labels
                if is_its_own and job.seen < runner.busy_since:
                    starting.append(jobs.pop(index))
                    break
    return starting


def _place(job: Job, planners: Sequence[PoolPlanner]) -> tuple[PoolPlanner, str | None]:
    """Gives the job a free worker, or else a launch. Returns the pool that it waits in, and a worker that is ready."""
    for scope in (job.scope, UNCONFIGURED, BOOTING):
        for planner in planners:
            if planner.free[scope]:
                id = planner.free[scope].pop()
                planner.wanted[id] = job.scope
                return planner, id if scope == job.scope and planner.members[id].job else None
    for planner in planners:
        if planner.has_room:
            planner.launches += 1
            return planner, None
    for planner in planners:
        planner.is_blocked = True
    return planners[0], None


def _nearest(labels: frozenset[str], planners: Sequence[PoolPlanner]) -> tuple[str | None, list[str]]:
    """The pool whose labels are most like these, a mistyped one too, and the labels that it lacks."""

    def likeness(planner: PoolPlanner) -> float:
        offered = planner.pool.labels
        return sum(max(SequenceMatcher(None, label, each).ratio() for each in offered) for label in labels)

    best = max(planners, key=likeness, default=None) if labels else None
    return (best.pool.name, sorted(labels - best.pool.labels)) if best else (None, [])
