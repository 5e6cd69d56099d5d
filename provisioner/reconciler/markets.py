"""Chooses between spot and on demand: among pools by their price, and within a pool that prefers spot. Pure."""

from collections.abc import Iterator
from dataclasses import replace

from provisioner.contract.ledger import PoolHistory
from provisioner.reconciler.model import Action, Markets, Pool
from provisioner.reconciler.scarcity import GROUP_TRIES_SECONDS, is_refused

# Spot prices move by zone and hour, and a ranking needs only their usual order: below on demand.
_SPOT_PRICE_SHARE = 0.5
# After this, spot gets another chance. A quota has room again as soon as one of the fleet's workers is gone.
_ON_DEMAND_SECONDS, _OVER_QUOTA_SECONDS = 10 * 60, 60
_MOST_DOUBLINGS = 4


def expected_hourly(pool: Pool, history: PoolHistory, now: float) -> float:
    """What the pool's next worker is likely to cost."""
    share = 0 if now < history.on_demand_until else pool.spot_share
    return pool.hourly * (1 - share * (1 - _SPOT_PRICE_SHARE))


def watch_spot(pool: Pool, history: PoolHistory, now: float) -> PoolHistory:
    """Notices that a pool which prefers spot gets none."""
    if not (markets := pool.markets):
        # A pause outlives `spot: prefer`, since Terraform leaves suspensions alone.
        is_paused = history.pauses_spot and not pool.launching
        return replace(history, spot_short_since=None, on_demand_until=0, droughts=0, pauses_spot=is_paused)
    launches, since = [w.launched for w in pool.workers if not w.is_fallback], history.spot_short_since
    if any(launched > history.on_demand_until for launched in launches):
        history = replace(history, droughts=0)
    if not pool.launching or markets.is_spot_paused:
        return replace(history, spot_short_since=None)
    if (scarcity := history.scarcity) and is_refused(scarcity, now):
        if now < history.on_demand_until:
            return history
        # Workers that stand in for `min` would be replaced at each try.
        if scarcity.cause == "quota" and not pool.min:
            return replace(history, spot_short_since=None, on_demand_until=now + _OVER_QUOTA_SECONDS)
        return _in_drought(pool, markets, history, now)
    if len(launches) >= markets.spot.desired:
        return replace(history, spot_short_since=None)
    if since is None or any(launched > since for launched in launches):
        return replace(history, spot_short_since=now)
    return history if now - since < GROUP_TRIES_SECONDS else _in_drought(pool, markets, history, now)


def _in_drought(pool: Pool, markets: Markets, history: PoolHistory, now: float) -> PoolHistory:
    # Where idle workers have to make room before spot can be tried, each try costs their boots.
    doublings = min(history.droughts, _MOST_DOUBLINGS) if pool.min > markets.headroom else 0
    until = now + _ON_DEMAND_SECONDS * 2**doublings
    return replace(history, spot_short_since=None, on_demand_until=until, droughts=history.droughts + 1)


def needs_spot_paused(pool: Pool, markets: Markets, on_demand: int) -> bool:
    """A group refuses a size below its `min`, and AWS would launch those on top of the on-demand workers."""
    return markets.headroom < pool.max and max(on_demand, markets.on_demand.reach) > markets.headroom


def share_out(pool: Pool, markets: Markets, size: int, on_demand: int, why: str) -> Iterator[Action]:
    """Moves the two groups towards these sizes.

    Each grows only into room that the other has been seen to leave. So no failed call, no pass that is cut short
    and no late launch takes the pool above its `max`.
    """
    name, is_paused = pool.name, markets.is_spot_paused
    if pool.launching and needs_spot_paused(pool, markets, on_demand):
        if not is_paused:
            yield Action("pause-spot", name, name, "on-demand workers stand in for its min")
    elif is_paused and markets.spot.reach + markets.on_demand.reach <= pool.max:
        yield Action("resume-spot", name, name, "there is room for its min")
        is_paused = False
    spot_room = max(markets.spot.desired, pool.max - markets.on_demand.reach)
    if (spot := max(pool.min, min(size - on_demand, spot_room))) != markets.spot.desired:
        yield Action("resize", name, name, why, size=spot)
    beside_spot = min(pool.max - markets.spot.reach, markets.headroom)
    room = pool.max - markets.spot.members if is_paused else beside_spot
    if (on_demand := min(on_demand, max(markets.on_demand.desired, room))) != markets.on_demand.desired:
        yield Action("resize", name, f"{name} on demand", why, size=on_demand, is_fallback=True)
