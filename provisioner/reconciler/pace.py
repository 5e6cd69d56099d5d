"""How soon after a pass another is worth making, without an event. Pure."""

from collections.abc import Iterator, Sequence

from provisioner.contract.ledger import Ledger
from provisioner.reconciler.model import Action, Pool, World
from provisioner.reconciler.scarcity import RETRY_SECONDS

_AT_ONCE, _SOON, _IN_A_WHILE = 0.5, 2.0, 5.0
# After this long, what has not come will not come sooner for being watched.
_WATCH_SECONDS = 90
_WATCH_REFUSED_SECONDS = 15 * 60
_FOLLOWED_AT_ONCE = ("resize", "end", "replace", "drain", "pause-spot", "resume-spot")


def next_pass_in(world: World, actions: Sequence[Action], ledger: Ledger) -> float | None:
    """Seconds, or None if the minute's pass will do. `ledger` is the one that the pass has made."""
    if world.demand is None:
        return None
    delays = [delay for pool in world.pools if pool.labels for delay in _delays(pool, world, ledger)]
    # New instances are to be registered as soon as they have an id.
    if any(action.verb in _FOLLOWED_AT_ONCE for action in actions):
        delays.append(_AT_ONCE)
    # Such a job is waiting for its caches.
    if world.demand.seeks_jobs and world.can_ask:
        delays.append(_AT_ONCE)
    if any(each.judged == world.now for each in ledger.parallelism.values()):
        delays.append(_AT_ONCE)
    return min(delays, default=None)


def _delays(pool: Pool, world: World, ledger: Ledger) -> Iterator[float]:
    now, history = world.now, ledger.history(pool.name)
    short_since = max(ledger.short_since.get(pool.name, 0), history.spot_short_since or 0)
    if pool.launching and len(pool.workers) < pool.desired and now - short_since < _WATCH_SECONDS:
        yield _SOON
    has_waiting_jobs = ledger.queued.get(pool.name, 0) > len(ledger.unserved)
    scarcity = history.scarcity_at(now)
    if has_waiting_jobs and scarcity and now - scarcity.since < _WATCH_REFUSED_SECONDS:
        yield from [left] if (left := scarcity.at + RETRY_SECONDS - now) > 0 else []
    for worker in pool.workers:
        runner = ledger.runner(worker.id)
        if runner and now - (runner.due_since or 0) < _WATCH_SECONDS:
            yield _SOON
        # It is yet to be registered: the allowance of writes has run out, or its boot is not near its end.
        if runner and runner.wanted and runner.registered_at is None and world.can_ask:
            yield _SOON
        elif has_waiting_jobs and not runner and worker.boot != "ready" and worker.bundle == pool.bundle:
            yield _SOON if pool.is_baked else _IN_A_WHILE
