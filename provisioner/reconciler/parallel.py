"""Learns how many jobs of a run may go at once, and keeps workers for no more than that. Pure.

GitHub queues a whole matrix at once, and does not tell of its `max-parallel`. That shows only when jobs of a run that
is under way pass over workers that listen for them. From then on a job that ends makes way for one more, and now and
then one further worker tries whether the limit still holds.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from provisioner.ci.queue import Demand, Job, JobTimes
from provisioner.contract.ledger import Parallelism
from provisioner.reconciler.model import World
from provisioner.reconciler.runners import PASSED_OVER_SECONDS

# One can be the worker's own fault.
_WORKERS_TO_HOLD = 2
_FIRST_TRIAL_SECONDS = 10 * 60
_LONGEST_TRIAL_SECONDS = 3600
# For each job that starts beyond the limit, so that a limit which was none is soon left behind.
_GROWTH = 4
# Long enough for a full pass to come.
_SHEDDING_SECONDS = 90


class ParallelLimiter:
    def __init__(self, world: World, demand: Demand, jobs: Sequence[Job], starting: Sequence[Job]) -> None:
        """`starting` are jobs that workers seem to have taken, though no event has told of it."""
        self._now = world.now
        self._queued: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            self._queued[_key(job)].append(job)
        self._taken: dict[str, list[JobTimes]] = defaultdict(list)  # by run
        for each in demand.taken.values():
            self._taken[each.run].append(each)
        # Both by key and by run.
        running = (each for id, each in demand.taken.items() if id in demand.running)
        self._running = Counter(name for each in running for name in (_key(each), each.run))
        self._starting = Counter(name for job in starting for name in (_key(job), job.run))
        known = world.ledger.parallelism
        self._known = {key: self._observed(key, known.get(key) or Parallelism()) for key in self._queued}
        self._passed_over: Counter[str] = Counter()

    def held(self, boot_seconds: Callable[[Job], float]) -> list[Job]:
        """The jobs that are to have no worker yet."""
        waiting: dict[str, list[Job]] = {}
        given = self._running + self._starting
        for key, known in self._known.items():
            if known.held_before is not None:
                jobs = [job for job in self._queued[key] if (job.queued or 0) <= known.held_before]
                places = min(len(jobs), max(0, self._allowed(known) - given[key]))
                given[self._queued[key][0].run] += places
                waiting[key] = jobs[places:]
        held = []
        for key, jobs in waiting.items():
            if jobs:
                # A matrix's limit also counts its jobs with other labels.
                places = min(len(jobs), max(0, self._known[key].most_of_run - given[jobs[0].run]))
                given[jobs[0].run] += places
                held += jobs[places + self._ahead(key, boot_seconds(jobs[0])) :]
        return held

    def was_just_held(self, job: Job) -> bool:
        """Whether workers that were launched for it may be left over."""
        return self._now - self._known[_key(job)].judged < _SHEDDING_SECONDS

    def pass_over(self, job: Job) -> bool:
        """Notes that a worker has listened for the job for a while, in vain. Says whether that tells anything."""
        key, known = _key(job), self._known[_key(job)]
        is_under_way = self._running[job.run] or job.progress or known.held_before is not None
        # While more and more of them run, the limit has not been reached.
        counts = bool(is_under_way) and self._now - max(known.rose, job.queued or 0) >= PASSED_OVER_SECONDS
        self._passed_over[key] += counts
        return counts

    def blames_worker(self, job: Job) -> bool:
        """Whether the job has passed over just one worker, which another should replace."""
        key, known = _key(job), self._known[_key(job)]
        return known.held_before is None and self._passed_over[key] == 1 and not known.passed_over

    def remembered(self) -> dict[str, Parallelism]:
        judged = {key: self._judged(key, known) for key, known in self._known.items()}
        return {
            key: each for key, each in judged.items() if each.most_of_run or each.passed_over or each.judged
        }

    def _observed(self, key: str, known: Parallelism) -> Parallelism:
        jobs, most = self._queued[key], max(known.most, self._running[key])
        return replace(
            known,
            most=most,
            most_of_run=max(known.most_of_run, self._running[jobs[0].run]),
            rose=self._now if most > known.most else known.rose,
            limit=known.limit if self._now >= known.trial_at else most,
            queued=len(jobs),
            passed_over=0 if len(jobs) < known.queued else known.passed_over,
        )

    def _allowed(self, known: Parallelism) -> int:
        if self._now < known.trial_at:
            return known.most
        return known.limit + 1 + _GROWTH * (known.most - known.limit)

    def _ahead(self, key: str, boot_seconds: float) -> int:
        """Workers to boot ahead of their turn, for jobs that are shorter than a boot."""
        taken = [each for each in self._taken[self._queued[key][0].run] if _key(each) == key]
        seconds = sum((each.ended or self._now) - each.started for each in taken if each.started)
        ended = sum(bool(each.started and each.ended) for each in taken)
        return self._known[key].most * int(boot_seconds * ended / seconds) if seconds > 0 else 0

    def _judged(self, key: str, known: Parallelism) -> Parallelism:
        now, count, run = self._now, self._passed_over[key], self._queued[key][0].run
        if not count:
            return known
        if known.held_before is None and known.passed_over + count < _WORKERS_TO_HOLD:
            return replace(known, passed_over=known.passed_over + count)
        # A job that has just ended may have left a place that is about to be taken.
        is_steady = all(now - (each.ended or 0) >= PASSED_OVER_SECONDS for each in self._taken[run])
        if known.held_before is not None and is_steady:
            most, most_of_run = known.most - count, known.most_of_run - count
            known = replace(
                known, most=max(most, self._running[key]), most_of_run=max(most_of_run, self._running[run])
            )
        # With none of the run's jobs on a worker, no end would tell when to go on. So the trial stays.
        if known.most_of_run == 0:
            known = replace(known, trial_at=now)
        elif now >= known.trial_at:
            wait = min(_LONGEST_TRIAL_SECONDS, _FIRST_TRIAL_SECONDS * 2 ** min(known.trials, 10))
            known = replace(known, trial_at=now + wait, trials=known.trials + 1)
        return replace(known, limit=known.most, held_before=now - PASSED_OVER_SECONDS, judged=now)


def _key(job: Job | JobTimes) -> str:
    return " ".join([job.run, *sorted(job.labels)])
