"""Matches queued jobs to workers, one each. Pure."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from provisioner.ci.queue import Demand, Job
from provisioner.contract.ledger import UnmatchedJob
from provisioner.reconciler.planner import BOOTING, UNCONFIGURED, PoolPlanner
from provisioner.reconciler.refusals import RefusalCounter

# Of each kind, for `fleet status`.
LISTED_JOBS = 100


def match(demand: Demand, planners: Sequence[PoolPlanner], refusals: RefusalCounter) -> list[UnmatchedJob]:
    """Has each job count on a worker or a launch, and gives the jobs that no pool offers."""
    ranked = sorted(planners, key=lambda planner: planner.preference)
    candidates = {
        labels: [planner for planner in ranked if labels and labels <= planner.pool.labels]
        for labels in {job.labels for job in demand.jobs}
    }
    offered = _still_queued([job for job in demand.jobs if candidates[job.labels]], demand, planners)
    # The job with the fewest pools to choose from chooses first.
    for job in sorted(offered, key=lambda job: len(candidates[job.labels])):
        choices = candidates[job.labels]
        planner = _place(job, choices, refusals) if refusals.admits(job) else choices[0]
        planner.queued += 1
    unmatched = [job for job in demand.jobs if not (candidates[job.labels] or job.is_hosted)][:LISTED_JOBS]
    nearest = {labels: _nearest(labels, ranked) for labels in {job.labels for job in unmatched}}
    return [
        UnmatchedJob(job.repository, sorted(job.labels), job.url, *nearest[job.labels]) for job in unmatched
    ]


def _still_queued(jobs: list[Job], demand: Demand, planners: Sequence[PoolPlanner]) -> list[Job]:
    """Leaves out a job for each worker that has taken one of which no event has told yet."""
    for planner in planners:
        for id, progress in planner.progress.items():
            if progress.busy_since is None or id in demand.running or id in demand.finished:
                continue
            for index, job in enumerate(jobs):
                is_its_own = job.scope == progress.runner.scope and job.labels <= planner.pool.labels
                if is_its_own and job.seen < progress.busy_since:
                    del jobs[index]
                    break
    return jobs


def _place(job: Job, planners: Sequence[PoolPlanner], refusals: RefusalCounter) -> PoolPlanner:
    """Gives the job a free worker, or else a launch. Returns the pool that it waits in."""
    for scope in (job.scope, UNCONFIGURED, BOOTING):
        for planner in planners:
            if planner.free[scope]:
                id = planner.free[scope].pop()
                planner.wanted[id] = job.scope
                if scope == job.scope and planner.members[id].job:
                    refusals.offer(job, planner.runners[id].state)
                return planner
    for planner in planners:
        if planner.has_room:
            planner.launches += 1
            return planner
    for planner in planners:
        planner.is_blocked = True
    return planners[0]


def _nearest(labels: frozenset[str], planners: Sequence[PoolPlanner]) -> tuple[str | None, list[str]]:
    """The pool whose labels are most like these, a mistyped one too, and the labels that it lacks."""

    def likeness(planner: PoolPlanner) -> float:
        offered = planner.pool.labels
        return sum(max(SequenceMatcher(None, label, each).ratio() for each in offered) for label in labels)

    best = max(planners, key=likeness, default=None) if labels else None
    return (best.pool.name, sorted(labels - best.pool.labels)) if best else (None, [])
