"""Suspends the launches of a pool whose boots keep failing, and tries them again at growing intervals. Pure."""

from collections.abc import Mapping
from dataclasses import replace

from provisioner.contract.ledger import FAILED_BOOTS_TO_SUSPEND, FailureStreak, Ledger, PoolHistory
from provisioner.reconciler.model import Action, Pool, World
from provisioner.reconciler.staleness import watch_changes
from provisioner.workers.lifecycle import Worker

_FIRST_RETRY_SECONDS = 5 * 60
_LONGEST_RETRY_SECONDS = 2 * 3600
_UNLAUNCHED_SECONDS = 10 * 60
# Launches this close together are one batch.
_BATCH_SECONDS = 5
# A streak of this bundle is over, and is kept only until the pool is seen to launch again.
_ENDED = ""


def judge_launches(
    world: World, failed: Mapping[str, Mapping[str, str]]
) -> tuple[list[Action], list[Action], Ledger]:
    """The pools to halt, those to resume, and the ledger with their streaks. `failed` is by pool."""
    ledger, actions, streaks, histories = world.ledger, [], {}, {}
    for pool in world.pools:
        booted, worked = _passing(pool, ledger)
        history = _with_launches(pool, ledger.history(pool.name), booted, worked, world.now)
        history = watch_changes(pool, history, world.now)
        streak = ledger.streaks.get(pool.name)
        # The ledger has been lost, and only what is stored apart tells that the suspension is not a person's.
        if not (streak or pool.launching) and history.retry_at is not None:
            streak = FailureStreak(_ENDED, [], "")
        elif streak and (streak.bundle != pool.bundle or (worked if streak.in_runner else booted)):
            is_halted = (streak.suspends_launches or streak.bundle == _ENDED) and not pool.launching
            streak = replace(streak, bundle=_ENDED) if is_halted else None
        action, streak, histories[pool.name] = _judge(pool, streak, history, failed[pool.name], world.now)
        actions += [action] if action else []
        if streak:
            streaks[pool.name] = streak
    halts, resumes = ([each for each in actions if each.verb == verb] for verb in ("halt", "resume"))
    return halts, resumes, replace(ledger, streaks=streaks, pools=histories)


def why_stopped(pool: Pool, history: PoolHistory, now: float) -> str | None:
    """Why the pool gets no working workers, if that is so. A trial after failed boots does not end it."""
    if history.retries:
        return "its boots keep failing"
    if not pool.launching:
        return "its launches are suspended"
    scarcity, since = history.scarcity_at(now), history.unlaunched_since
    if scarcity and scarcity.cause:
        since = None if scarcity.is_own_limit(now) else min(scarcity.since, since or now)
    if since is not None and now - since >= _UNLAUNCHED_SECONDS:
        return "AWS launches none of the workers that it lacks"
    return None


def _unlaunched_since(pool: Pool, history: PoolHistory, now: float) -> float | None:
    # While on-demand workers stand in for `min`, the spot group goes on asking for as many.
    markets = pool.markets
    covered = min(pool.min, markets.on_demand.desired) if markets and not markets.is_spot_paused else 0
    if len(pool.workers) >= pool.desired - covered:
        return None
    since = history.unlaunched_since
    is_new = since is None or any(worker.launched > since for worker in pool.workers)
    return now if is_new else since


def _passing(pool: Pool, ledger: Ledger) -> tuple[list[Worker], list[Worker]]:
    """The workers that have passed their self-test since the last pass, and those that have taken a job."""
    read = (w for w in pool.machines if w.bundle == pool.bundle and not w.is_remembered)
    current = [worker for worker in read if not (worker.job_error or worker.fault)]
    at_work = {w.id for w in current if (known := ledger.runner(w.id)) and known.state in ("busy", "done")}
    return (
        [worker for worker in current if worker.boot == "ready" and not ledger.worker(worker.id).is_ready],
        [w for w in current if w.job in ("busy", "done") and not w.draining and w.id not in at_work],
    )


def _with_launches(
    pool: Pool, history: PoolHistory, booted: list[Worker], worked: list[Worker], now: float
) -> PoolHistory:
    key = f"{pool.bundle} {'baked' if pool.is_baked else 'bare'}"
    # An older one was ready before the ledger knew it.
    boots = [now - worker.launched for worker in booted if now - worker.launched < pool.boot_seconds]
    return replace(
        history,
        booted=max([history.booted, *(worker.launched for worker in booted)]),
        worked=max([history.worked, *(worker.launched for worker in worked)]),
        longest_boot=max([history.longest_boot if history.longest_boot_key == key else 0, *boots]),
        longest_boot_key=key,
        unlaunched_since=_unlaunched_since(pool, history, now),
    )


def _judge(
    pool: Pool, streak: FailureStreak | None, history: PoolHistory, failed: Mapping[str, str], now: float
) -> tuple[Action | None, FailureStreak | None, PoolHistory]:
    if history.retries and (streak is None or streak.bundle == _ENDED):
        history = replace(history, retry_at=None, retries=0)
    if streak and streak.bundle == _ENDED:
        why = "it has changed, or a worker has passed"
        return Action("resume", pool.name, pool.name, why), streak, history
    if streak and history.retry_at is not None and history.retry_at <= now:
        if not pool.launching:
            return Action("resume", pool.name, pool.name, "it is time to try again"), streak, history
        # The trial has begun, and one more failure ends it.
        streak = replace(streak, workers=streak.workers[1 - FAILED_BOOTS_TO_SUSPEND :])
        history = replace(history, retry_at=None)
    streak = _with_new_failures(pool, streak, history, failed)
    if not (streak and streak.suspends_launches):
        return None, streak, history
    if history.retry_at is None:
        wait = min(_LONGEST_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(history.retries, 10))
        history = replace(history, suspended_at=now, retry_at=now + wait, retries=history.retries + 1)
    why = f"{len(streak.workers)} boots failed; {streak.last}"
    return Action("halt", pool.name, pool.name, why) if pool.launching else None, streak, history


def _with_new_failures(
    pool: Pool, streak: FailureStreak | None, history: PoolHistory, failed: Mapping[str, str]
) -> FailureStreak | None:
    for worker in pool.machines:
        counted, in_runner = streak.workers if streak else [], worker.boot == "ready"
        # A failure says nothing of the pool if a worker that was launched with it, or after it, has passed.
        is_chance = worker.launched <= (history.worked if in_runner else history.booted) + _BATCH_SECONDS
        is_new = worker.id in failed and worker.id not in counted
        if is_new and worker.bundle == pool.bundle and not is_chance:
            last = f"{worker.id} {failed[worker.id]}"
            streak = FailureStreak(pool.bundle, [*counted, worker.id], last, in_runner)
    return streak
