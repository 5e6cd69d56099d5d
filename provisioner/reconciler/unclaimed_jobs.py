"""Stops launching for queued jobs that pass over the workers that are ready for them. Pure.

A CI system does not say why it gives a job to no runner. The jobs of one run that have the same labels share
their fate, so they are counted together.
"""

from collections import Counter
from dataclasses import replace

from provisioner.ci.queue import Job
from provisioner.contract.ledger import UnclaimedJobBackoff, UnservedJob
from provisioner.reconciler.model import World

# Shorter than a planner's PICKUP_TIMEOUT, so that each worker which that replaces has been counted.
_UNCLAIMED_AFTER_SECONDS = 10 * 60
# The first can be the worker's own fault.
_WAITS_TO_BACK_OFF = 2
_FIRST_RETRY_SECONDS = 30 * 60
_LONGEST_RETRY_SECONDS = 4 * 3600
_WHY = {
    "idle": "{} gives it to none of the workers that listen for it. The runner group may leave its repository "
    "out, as it does public ones by default; or the job asks for another group, or waits for others of its run",
    "waiting": "No worker could be registered with {} for it. `fleet doctor` checks the credentials",
}


class UnclaimedJobs:
    def __init__(self, world: World) -> None:
        self.unserved: list[UnservedJob] = []
        self._world = world
        self._backoffs: dict[str, UnclaimedJobBackoff] = {}
        self._admitted: Counter[str] = Counter()
        self._offered: dict[str, str] = {}  # to the state of the worker

    def admits(self, job: Job) -> bool:
        """Whether the job is to have a worker. Call it once for each job that a pool offers."""
        key = _key(job)
        backoff = self._backoffs[key] = self._backoffs.get(key) or self._continued(key, job.progress)
        self._admitted[key] += 1
        allowed = backoff.allowed + (self._world.now >= backoff.retry_at)
        if backoff.count < _WAITS_TO_BACK_OFF or self._admitted[key] <= allowed:
            return True
        self.unserved.append(
            UnservedJob(job.repository, sorted(job.labels), job.url, backoff.why, backoff.retry_at)
        )
        return False

    def offer(self, job: Job, state: str) -> None:
        """Notes that a worker is there for the job: `idle`, or `waiting` though it should have its order."""
        self._offered[_key(job)] = state

    def remembered(self) -> dict[str, UnclaimedJobBackoff]:
        counted = {key: self._counted(each, self._offered.get(key)) for key, each in self._backoffs.items()}
        return {key: each for key, each in counted.items() if each.count or each.offered_since}

    def _continued(self, key: str, progress: int) -> UnclaimedJobBackoff:
        before = self._world.ledger.backoffs.get(key)
        if before is None or before.progress == progress:
            return before or UnclaimedJobBackoff(progress)
        if before.count < _WAITS_TO_BACK_OFF:
            return UnclaimedJobBackoff(progress)
        # Each job of the run that starts or ends may have made way for another.
        allowed = before.allowed + max(1, progress - before.progress)
        return replace(before, progress=progress, offered_since=None, allowed=allowed)

    def _counted(self, backoff: UnclaimedJobBackoff, state: str | None) -> UnclaimedJobBackoff:
        now = self._world.now
        if state is None or backoff.offered_since is None:
            return replace(backoff, offered_since=now if state else None)
        if now - backoff.offered_since < _UNCLAIMED_AFTER_SECONDS:
            return backoff
        count = backoff.count + 1
        wait = min(_LONGEST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(count - _WAITS_TO_BACK_OFF, 10))
        return UnclaimedJobBackoff(
            backoff.progress, None, count, now + wait, 0, _WHY[state].format(self._world.limits.system)
        )


def _key(job: Job) -> str:
    return " ".join([job.repository or job.scope, job.run, *sorted(job.labels)])
