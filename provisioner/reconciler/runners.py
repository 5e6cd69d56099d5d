"""Follows one worker of a pool that takes queued jobs, from its reports and its CI system's word. Pure."""

import math
from dataclasses import dataclass, replace

from provisioner.contract.ledger import Runner
from provisioner.contract.messages import JOB_STATES
from provisioner.reconciler.model import Pool, World
from provisioner.workers.lifecycle import Worker

# Beyond the longest wait and the longest job, before a worker is taken to hang.
OVERRUN_SECONDS = 3600
# Beyond job_timeout, in which the worker's agent ends the job and has it say why.
_TIMEOUT_GRACE_SECONDS = 10 * 60
# For a worker to report done, once its job has ended or, having none, it was drained.
_DONE_WITHIN_SECONDS = 20 * 60
# A runner that listens is given a job that waits for it within seconds.
PASSED_OVER_SECONDS = 60


@dataclass(frozen=True)
class Progress:
    runner: Runner
    busy_since: float | None
    due_since: float | None  # since when it should have reported done
    idle_since: float | None  # since when it has listened, with the CI system answering
    # The job_timeout in its order, or 0 for none. None if it has no order, or if that has been forgotten.
    job_limit: float | None


def follow(worker: Worker, pool: Pool, world: World) -> Progress | None:
    """None for a worker that has neither an order nor a job report."""
    ledger, demand, now = world.ledger, world.demand, world.now
    is_running = bool(demand and worker.id in demand.running)
    has_finished = bool(demand and worker.id in demand.finished)
    known = ledger.runner(worker.id)
    if not (worker.job or known or is_running or has_finished):
        return None
    known = known or Runner("waiting", now)
    # A job can overwrite the report, so the state never goes back, and one that is unreadable is busy.
    is_booting = worker.id not in ledger.runners and not worker.has_unreadable_job
    states = [known.state, worker.job or ("waiting" if is_booting else "busy")]
    state = max([*states, "busy"] if is_running or has_finished else states, key=_rank)
    runner = replace(known, state=state)
    if runner.configured is None and state != "waiting":
        runner = replace(runner, configured=now, scope=demand.only_scope if demand else None)
    job_limit = ledger.supplement.job_limits.get(worker.id)
    # A job whose limit is not known is left to its worker, which does know it.
    if job_limit is None and runner.configured is not None and state in ("waiting", "idle"):
        job_limit = job_limit_of(pool)
    due_since = ledger.supplement.due_since.get(worker.id)
    is_unheeded = runner.leaving and state != "busy" and worker.boot == "ready" and world.can_ask
    # The CI system forgets a finished job sooner than a wedged worker is given up.
    stays_due = due_since is not None and state == known.state == "busy"
    is_due = not is_running and (has_finished or is_unheeded or stays_due)
    return Progress(
        runner,
        busy_since=ledger.supplement.busy_since.get(worker.id, now) if state == "busy" else None,
        due_since=(due_since or now) if is_due else None,
        idle_since=ledger.supplement.idle_since.get(worker.id, now)
        if state == "idle" and world.can_ask
        else None,
        job_limit=job_limit,
    )


def job_limit_of(pool: Pool) -> float:
    return 0 if math.isinf(pool.job_seconds) else pool.job_seconds


def is_passed_over(worker: Worker, world: World) -> bool:
    """Whether it has listened for a while, and a job has waited for it all that time."""
    runner, idle_since = world.ledger.runner(worker.id), world.ledger.supplement.idle_since.get(worker.id)
    if not (runner and runner.wanted and idle_since and worker.job == "idle"):
        return False
    return world.now - max(idle_since, runner.since) >= PASSED_OVER_SECONDS


def why_overdue(worker: Worker, progress: Progress, world: World) -> str | None:
    """Why the worker has to end whatever it reports, if it has."""
    now, limits, runner = world.now, world.limits, progress.runner
    if (
        runner.configured
        and now - runner.configured > limits.listening_seconds + limits.job_seconds + OVERRUN_SECONDS
    ):
        return "it has outlived the longest job"
    limit = progress.job_limit
    if limit and progress.busy_since and now - progress.busy_since > limit + _TIMEOUT_GRACE_SECONDS:
        return f"its job has passed the pool's job_timeout of {limit / 60:g} minutes"
    # Only while the CI system answers, since it would tell of a job that the worker could not.
    is_sure = world.can_ask and not worker.is_remembered
    if is_sure and progress.due_since and now - progress.due_since > _DONE_WITHIN_SECONDS:
        what = "its job ended" if runner.state == "busy" else "it was drained"
        return f"{what} {_DONE_WITHIN_SECONDS // 60} minutes ago, and it has not reported done"
    return None


def _rank(state: str) -> int:
    return [*map(str, JOB_STATES)].index(state)
