"""Tells which workers are to be replaced because their pool has changed. Pure.

An apply that fails halfway can leave a group that names one bundle and launches another. Its new workers are stale
too, so they are replaced in rounds, which grow further apart.
"""

from dataclasses import replace

from provisioner.contract.ledger import PoolHistory
from provisioner.reconciler.model import Pool
from provisioner.workers.lifecycle import Worker

# The second round is for the launches that were under way during the apply.
_SECONDS_TO_NEXT_ROUND = (0, 15 * 60, 3600, 4 * 3600, 24 * 3600)


def watch_changes(pool: Pool, history: PoolHistory, now: float) -> PoolHistory:
    version = " ".join([pool.bundle, pool.image, *sorted(pool.labels)])
    stale = sorted(worker.id for worker in pool.machines if _differs(worker, pool))
    if version != history.version:
        return replace(history, version=version, stale=stale, stale_at=now, stale_rounds=0)
    wait = _SECONDS_TO_NEXT_ROUND[min(history.stale_rounds, len(_SECONDS_TO_NEXT_ROUND) - 1)]
    if {*stale} - {*history.stale} and now - history.stale_at >= wait:
        return replace(history, stale=stale, stale_at=now, stale_rounds=history.stale_rounds + 1)
    return history


def why_stale(worker: Worker, pool: Pool, history: PoolHistory) -> str | None:
    if worker.id not in history.stale or not _differs(worker, pool):
        return None
    return "its pool has changed" if worker.bundle != pool.bundle else "its pool's labels have changed"


def _differs(worker: Worker, pool: Pool) -> bool:
    """New labels promise what an older worker may not have, and a runner keeps those that it registered with."""
    return worker.bundle != pool.bundle or worker.labels not in (None, pool.labels)
