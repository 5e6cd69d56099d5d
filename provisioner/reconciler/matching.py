"""Matches queued jobs to workers, one each. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from provisioner.ci.queue import Demand, Job
from provisioner.contract.ledger import Parallelism, RefusedJob, UnmatchedJob
from provisioner.reconciler.choice import Chooser
from provisioner.reconciler.model import World
from provisioner.reconciler.parallel import ParallelLimiter
from provisioner.reconciler.planner import BOOTING, UNCONFIGURED, PoolPlanner
from provisioner.reconciler.unclaimed_jobs import UnclaimedJobs

# Of each kind, for `fleet status`.
LISTED_JOBS = 100

Labels = frozenset[str]


@dataclass(frozen=True)
class Matched:
    unmatched: list[UnmatchedJob]
    refused: list[tuple[Job, RefusedJob]]
    parallelism: dict[str, Parallelism]
    notices: list[str]
    wishes: list["Wish"]


@dataclass(eq=False)
class Wish:
    """A job that pools offer. Compared by identity, since jobs can be alike."""

    job: Job
    # The best first, each with the labels that its runner needs to take the job.
    choices: dict[PoolPlanner, Labels]
    planner: PoolPlanner  # the pool that it waits in
    worker: str | None = None  # one that is ready, and registered so that it can be given the job
    counts_on: Literal["worker", "launch"] | None = None
    is_ready: bool = False  # the worker that it counts on asks for a job


def match(
    world: World, demand: Demand, chooser: Chooser, planners: Sequence[PoolPlanner], unclaimed: UnclaimedJobs
) -> Matched:
    """Has each job count on a worker or a launch."""
    by_name = {planner.pool.name: planner for planner in planners}
    ranks = {planner.pool.name: planner.preference for planner in planners}
    offered = [job for job in demand.jobs if chooser.choose(job.labels, job.origin).pools]
    limiter = ParallelLimiter(world, demand, offered, _take_starting(offered, demand, planners))
    wishes = {}
    for job in offered:
        names = sorted(chooser.choose(job.labels, job.origin).pools, key=ranks.__getitem__)
        choices = {by_name[name]: chooser.runner_labels(name, job.labels) for name in names}
        wishes[id(job)] = Wish(job, choices, by_name[names[0]])
        for planner, labels in choices.items():
            planner.asked_for.add(labels)
    held = {wishes[id(job)] for job in limiter.held(lambda job: wishes[id(job)].planner.history.longest_boot)}
    for wish in held:
        for planner in wish.choices:
            planner.has_too_many |= limiter.was_just_held(wish.job)
    due = [wish for wish in wishes.values() if wish not in held and unclaimed.admits(wish.job)]
    notices = [*_keep_apart(due)]
    due = [wish for wish in due if wish.choices]
    # The job with the fewest pools chooses first, unless this order decides which jobs start: then the queue's stands.
    if not world.limits.binds_jobs:
        due.sort(key=lambda wish: len(wish.choices))
    for wish in _take_registered(due, planners):
        _place(wish)
    for wish in wishes.values():
        wish.planner.queued += 1
    if world.can_ask:
        _watch_ready_workers(due, unclaimed, limiter)
    unmatched = [job for job in demand.jobs if not (chooser.choose(job.labels).pools or job.is_hosted)]
    refused = [
        (job, RefusedJob(job.repository, sorted(job.labels), job.url, reason))
        for job in demand.jobs
        if (reason := chooser.choose(job.labels, job.origin).refusal)
    ]
    listed = _listed(unmatched[:LISTED_JOBS], chooser)
    return Matched(listed, refused, limiter.remembered(), notices[:1], [*wishes.values()])


def _take_starting(jobs: list[Job], demand: Demand, planners: Sequence[PoolPlanner]) -> list[Job]:
    """Takes out of `jobs` one for each worker that has a job of which no event has told yet."""
    starting = []
    for planner in planners:
        for id, runner in planner.runners.items():
            if runner.busy_since is None or id in demand.running or id in demand.finished:
                continue
            labels = planner.labels_of(id)
            for index, job in enumerate(jobs):
                if job.scope == runner.scope and job.labels <= labels and job.seen < runner.busy_since:
                    starting.append(jobs.pop(index))
                    break
    return starting


def _keep_apart(wishes: Sequence[Wish]) -> Iterator[str]:
    """Takes from each job the pools whose runner would be given an older job that belongs elsewhere.

    The CI system gives a runner the oldest job whose labels it has. Gives a notice for each job that has to wait.
    """
    # Each kind of older job, under one of its labels.
    older: dict[tuple[str, str], dict[tuple[Labels, frozenset[PoolPlanner]], Job]] = defaultdict(dict)
    for wish in wishes:
        job, pools, ahead = wish.job, frozenset(wish.choices), None
        for planner, labels in list(wish.choices.items()):
            kinds = (kind for label in labels for kind in older.get((job.scope, label), {}).items())
            if found := next(
                (each for (its, own), each in kinds if its <= labels and planner not in own), None
            ):
                ahead = found
                del wish.choices[planner]
        older[job.scope, max(job.labels)].setdefault((job.labels, pools), job)
        if ahead and not wish.choices:
            yield (
                f"{job.url} waits for {ahead.url} to start, which belongs in another pool and would be given its "
                "runner. To spare such waits, have jobs name their pools."
            )


def _take_registered(wishes: Sequence[Wish], planners: Sequence[PoolPlanner]) -> list[Wish]:
    """Gives jobs the workers that are registered just as they need. Returns the jobs that got none."""
    registered: dict[tuple[PoolPlanner, str, Labels], list[str]] = defaultdict(list)
    for planner in planners:
        for scope in planner.free.keys() - {UNCONFIGURED, BOOTING}:
            for id in planner.free[scope]:
                registered[planner, scope, planner.labels_of(id)].append(id)
    rest = []
    for wish in wishes:
        fitting = (
            (each, registered.get((each, wish.job.scope, labels))) for each, labels in wish.choices.items()
        )
        if found := next(((each, ids) for each, ids in fitting if ids), None):
            planner, id = found[0], found[1].pop()
            _count_on(wish, planner, id)
            wish.worker = id if wish.is_ready else None
        else:
            rest.append(wish)
    for planner in planners:
        for ids in planner.free.values():
            ids[:] = [id for id in ids if id not in planner.wanted]
    return rest


def _place(wish: Wish) -> None:
    """Gives the job a free worker, which is then registered for it, or else a launch."""
    for scope in (UNCONFIGURED, wish.job.scope, BOOTING):
        for planner in wish.choices:
            if planner.free[scope]:
                return _count_on(wish, planner, planner.free[scope].pop())
    for planner in sorted(wish.choices, key=lambda each: not each.has_paid_place):
        if planner.has_room:
            planner.launches += 1
            wish.planner, wish.counts_on = planner, "launch"
            return None
    for planner in wish.choices:
        planner.is_blocked = True
    return None


def _count_on(wish: Wish, planner: PoolPlanner, id: str) -> None:
    wish.planner, wish.counts_on, wish.is_ready = planner, "worker", bool(planner.members[id].job)
    planner.wanted[id], planner.needed_labels[id] = wish.job.scope, wish.choices[planner]


def _watch_ready_workers(wishes: Sequence[Wish], unclaimed: UnclaimedJobs, limiter: ParallelLimiter) -> None:
    """Notes the jobs that a worker listens for, and replaces a worker that is to blame for not getting its job."""
    passed_over = []
    for wish in wishes:
        if worker := wish.worker:
            unclaimed.offer(wish.job, wish.planner.runners[worker].state)
            if wish.planner.is_passed_over(worker) and limiter.pass_over(wish.job):
                passed_over.append((wish, worker))
    for wish, worker in passed_over:
        if limiter.blames_worker(wish.job):
            wish.planner.drain_passed_over(worker)


def _listed(jobs: Sequence[Job], chooser: Chooser) -> list[UnmatchedJob]:
    nearest = {labels: chooser.nearest(labels) for labels in {job.labels for job in jobs}}
    return [UnmatchedJob(job.repository, sorted(job.labels), job.url, *nearest[job.labels]) for job in jobs]
