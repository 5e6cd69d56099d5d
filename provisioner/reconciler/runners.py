"""Follows one worker of a pool that takes queued jobs, from what it and its CI system report. Pure."""

import math
from dataclasses import replace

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
_RANKS: dict[str, int] = {state: rank for rank, state in enumerate(JOB_STATES)}


def follow(worker: Worker, pool: Pool, world: World) -> Runner | None:
    """Brings the ledger's record of a runner up to date. None for a worker with neither an order nor a job report."""
    demand, now = world.demand, world.now
    is_running = bool(demand and worker.id in demand.running)
    has_finished = bool(demand and worker.id in demand.finished)
    known = world.ledger.runner(worker.id)
    if not (worker.job or known or is_running or has_finished):
        return None
    known = known or Runner("waiting", now)
    # A job can overwrite the report, so the state never goes back, and one that is unreadable is busy.
    is_booting = not (known.has_reported or worker.has_unreadable_job)
    reported = worker.job or ("waiting" if is_booting else "busy")
    state = max(
        known.state, reported, "busy" if is_running or has_finished else "waiting", key=_RANKS.__getitem__
    )
    scope, registered_at, job_limit = known.scope, known.registered_at, known.job_limit
    if registered_at is None and state != "waiting":
        scope, registered_at = demand.only_scope if demand else None, now
    # A job whose limit is not known is left to its worker, which does know it.
    if job_limit is None and registered_at is not None and state in ("waiting", "idle"):
        job_limit = job_limit_of(pool)
    # One that was registered while it booted has only now begun to look for its order.
    ordered_at = now if known.ordered_at and worker.job and not known.has_reported else known.ordered_at
    ignores_drain = known.leaving and state != "busy" and worker.boot == "ready" and world.can_ask
    # The CI system forgets a finished job sooner than a wedged worker is given up.
    stays_due = known.due_since is not None and state == known.state == "busy"
    is_due = not is_running and (has_finished or ignores_drain or stays_due)
    return replace(
        known,
        state=state,
        has_reported=bool(worker.job) or state != "waiting",
        scope=scope,
        registered_at=registered_at,
        ordered_at=ordered_at if state == "waiting" else None,
        job_limit=job_limit,
        idle_since=(known.idle_since or now) if state == "idle" and world.can_ask else None,
        busy_since=(known.busy_since or now) if state == "busy" else None,
        due_since=(known.due_since or now) if is_due else None,
    )


def job_limit_of(pool: Pool) -> float:
    return 0 if math.isinf(pool.job_seconds) else pool.job_seconds


def is_passed_over(worker: Worker, world: World) -> bool:
    """Whether it has listened for a while, and a job has waited for it all that time."""
    runner = world.ledger.runner(worker.id)
    if not (runner and runner.wanted and runner.idle_since and worker.job == "idle"):
        return False
    return world.now - max(runner.idle_since, runner.since) >= PASSED_OVER_SECONDS


def why_overdue(worker: Worker, runner: Runner, world: World) -> str | None:
    """Why the worker has to end whatever it reports, if it has."""
    now, limit = world.now, runner.job_limit
    longest_life = world.limits.listening_seconds + world.limits.job_seconds + OVERRUN_SECONDS
    if runner.registered_at and now - runner.registered_at > longest_life:
        return "it has outlived the longest job"
    if limit and runner.busy_since and now - runner.busy_since > limit + _TIMEOUT_GRACE_SECONDS:
        return f"its job has passed the pool's job_timeout of {limit / 60:g} minutes"
    # Only while the CI system answers, since it would tell of a job that the worker could not.
    is_sure = world.can_ask and not worker.is_remembered
    if is_sure and runner.due_since and now - runner.due_since > _DONE_WITHIN_SECONDS:
        what = "its job ended" if runner.state == "busy" else "it was drained"
        return f"{what} {_DONE_WITHIN_SECONDS // 60} minutes ago, and it has not reported done"
    return None
