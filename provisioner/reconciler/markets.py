"""Chooses between spot and on demand: among pools by their price, and within a pool that prefers spot. Pure."""

from dataclasses import replace

from provisioner.contract.ledger import PoolHistory
from provisioner.reconciler.model import Pool

# Spot prices move by zone and hour, and a ranking needs only their usual order: below on demand.
_SPOT_PRICE_SHARE = 0.5
# A group tries each of its zones and types well within the first. After the second, spot gets another chance.
_DROUGHT_AFTER_SECONDS = 45
_ON_DEMAND_SECONDS = 10 * 60


def expected_hourly(pool: Pool, history: PoolHistory, now: float) -> float:
    """What the pool's next worker is likely to cost."""
    share = 0 if now < history.on_demand_until else pool.spot_share
    return pool.hourly * (1 - share * (1 - _SPOT_PRICE_SHARE))


def watch_spot(pool: Pool, history: PoolHistory, now: float) -> PoolHistory:
    """Notices that a pool which prefers spot gets none."""
    if pool.fallback_desired is None:
        return replace(history, spot_short_since=None, on_demand_until=0)
    launches, since = [w.launched for w in pool.workers if not w.is_fallback], history.spot_short_since
    if not pool.launching or len(launches) >= pool.desired - pool.fallback_desired:
        return replace(history, spot_short_since=None)
    if since is None or any(launched > since for launched in launches):
        return replace(history, spot_short_since=now)
    if now - since < _DROUGHT_AFTER_SECONDS:
        return history
    return replace(history, spot_short_since=None, on_demand_until=now + _ON_DEMAND_SECONDS)
