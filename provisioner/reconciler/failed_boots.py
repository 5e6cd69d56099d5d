"""Finds the workers that will never take a job, and says why. Pure."""

from collections.abc import Mapping

from provisioner.contract.ledger import FAILED_BOOTS_TO_SUSPEND, PoolHistory
from provisioner.reconciler.model import Pool, World
from provisioner.workers.lifecycle import SILENT, UNREADABLE, WAKING, Worker

# A worker that has not reported by now has not fetched its bundle.
_FETCH_SECONDS = 10 * 60
# Shares of the time that a pool allows for a whole boot: 22 and 6 minutes on Linux, twice that on Windows. The
# first is longer than a bare-metal start, and than the 10 minutes after which a worker repeats its reports.
_SILENT_SHARE, _WAKING_SHARE = 1 / 4, 1 / 15
# A worker of an older bundle may never repeat a report. One that is found silent in mid-life may be at work.
_LOST_REPORT_SECONDS = 24 * 3600
_SLOW_BOOT_SECONDS = 3 * 60


def silences(world: World) -> dict[str, float]:
    """Since when each worker has been seen without a report. Its age says nothing, since reports can be lost."""
    before = ((w, world.ledger.worker(w.id).silent_since) for pool in world.pools for w in pool.machines)
    return {
        worker.id: since or world.now
        for worker, since in before
        if worker.boot in (SILENT, UNREADABLE, WAKING) or (since and worker.is_remembered)
    }


def failed_workers(pool: Pool, world: World, silent_since: Mapping[str, float]) -> dict[str, str]:
    """The workers that have to be replaced, each with the reason."""
    at_work = world.demand.running if world.demand else ()
    judged = (w for w in pool.machines if not (w.is_remembered or w.is_held or w.id in at_work))
    return {
        worker.id: why
        for worker in judged
        if (why := _failure(worker, pool, world, silent_since.get(worker.id)))
    }


def slow_boots(pool: Pool, history: PoolHistory, now: float) -> set[str]:
    """The workers whose boot may hang, so that no job should count on them. They are left to finish it."""
    # These may be left for a day, in case they are at work.
    silent = {
        worker.id
        for worker in pool.workers
        if worker.boot == SILENT and now - worker.launched > pool.boot_seconds * _SILENT_SHARE
        if worker.bundle != pool.bundle
    }
    if not history.longest_boot:
        return silent
    limit = 2 * history.longest_boot + _SLOW_BOOT_SECONDS
    booting = (worker for worker in pool.workers if worker.boot != "ready" and worker.bundle == pool.bundle)
    slow = [worker for worker in booting if now - worker.launched > limit]
    # If the latest boots are all slow, so would more be.
    is_general = sum(worker.launched > history.booted for worker in slow) >= FAILED_BOOTS_TO_SUSPEND
    return silent if is_general else silent | {worker.id for worker in slow}


def has_had_job(worker: Worker, world: World) -> bool:
    """Whether it has had a job, as known before this pass read its report, which a job could have written."""
    known, demand = world.ledger.runner(worker.id), world.demand
    is_named = demand is not None and (worker.id in demand.running or worker.id in demand.finished)
    return is_named or (known is not None and known.state in ("busy", "done"))


def why_it_left(worker: Worker) -> str:
    return f"left CI: {(worker.fault or '').removesuffix('.')}"


def _failure(worker: Worker, pool: Pool, world: World, silent_since: float | None) -> str | None:
    where = f" at {worker.step}" if worker.step else ""
    is_late = world.now - worker.launched > pool.boot_seconds
    if worker.boot == "failed":
        return f"failed{where}"
    if silent_since is not None:
        return _silence(worker, pool, silent_since, world.now - silent_since)
    if worker.boot != "ready":
        return f"not ready after {pool.boot_seconds / 60:.0f} minutes{where}" if is_late else None
    if worker.job_error and not has_had_job(worker, world):
        return f"could not start {world.limits.system}'s runner: {worker.job_error}"
    # With no job to blame, it counts as a failed boot: a pool whose workers all do this must not launch for ever.
    if worker.has_left and pool.labels and not has_had_job(worker, world):
        return why_it_left(worker)
    # A stale one may date from before the fleet had this CI system, and be at work for something else.
    runner = world.ledger.runner(worker.id)
    has_asked = worker.job or worker.has_unreadable_job or (runner and runner.has_reported)
    if pool.labels and is_late and not has_asked and worker.bundle == pool.bundle:
        return "never asked for a job"
    return None


def _silence(worker: Worker, pool: Pool, since: float, seconds: float) -> str | None:
    if worker.boot == WAKING:
        limit, why = pool.boot_seconds * _WAKING_SHARE, "did not wake from the warm pool within"
    elif worker.bundle == pool.bundle:
        limit, why = pool.boot_seconds * _SILENT_SHARE, "has reported nothing for"
    elif since - worker.launched > _FETCH_SECONDS / 2:
        # Its silence was noticed late, as after an outage of the reconciler, without which it can have no job.
        is_new = pool.labels and since - worker.launched < pool.boot_seconds
        limit = pool.boot_seconds * _SILENT_SHARE if is_new else _LOST_REPORT_SECONDS
        why = "has reported nothing for"
    else:
        return "an apply removed its bundle before it had fetched it" if seconds >= _FETCH_SECONDS else None
    return f"{why} {limit / 60:.0f} minutes" if seconds > limit else None
