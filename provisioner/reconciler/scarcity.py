"""Remembers for a few minutes what AWS has refused each pool, and says when to ask again. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from provisioner.aws.quotas import quota_of
from provisioner.contract.ledger import LaunchRefusal, Ledger, PoolHistory, Scarcity
from provisioner.reconciler.model import Pool, World
from provisioner.workers.inventory import Group
from provisioner.workers.zone_walk import Attempt, Route

RETRY_SECONDS = 20
# A group tries each of its zones and types well within this.
GROUP_TRIES_SECONDS = 45
_REMEMBERED_SECONDS = 5 * 60
# A pool that still needs a worker has asked again by then, also with only the minute's passes.
_NEEDED_SECONDS = 150

# A pool, and whether its on-demand group is meant.
GroupKey = tuple[str, bool]


def is_refused(scarcity: Scarcity | None, now: float) -> bool:
    """Whether the group is not to be asked for more yet."""
    return bool(scarcity and scarcity.cause and now < scarcity.at + RETRY_SECONDS)


def route(pool: Pool, scarcity: Scarcity | None) -> Route:
    known = scarcity or Scarcity()
    empty = {each.subnet: each.at for each in known.refusals if each.cause == "drought"}
    return Route(pool.reserved, known.served, empty)


def own_attempt(group: Group, refusals: Sequence[LaunchRefusal], short_seconds: float) -> Attempt:
    """What a group's own failed launches amount to. After one empty zone it goes on to the next by itself."""
    owed = group.desired - len(group.instances)
    if refusals[0].cause == "quota":
        return Attempt((), refusals, "quota", owed)
    has_tried_all = short_seconds >= GROUP_TRIES_SECONDS or {each.subnet for each in refusals} >= {
        *group.subnets
    }
    return Attempt((), refusals, "drought" if has_tried_all else None, owed)


def with_attempts(ledger: Ledger, world: World, attempts: Mapping[GroupKey, Attempt], now: float) -> Ledger:
    by_name, pools = {pool.name: pool for pool in world.pools}, dict(ledger.pools)
    running = (each for each in world.instances.values() if each.power in ("pending", "running"))
    machines = {(each.type, each.is_spot) for each in running} | {
        (type, _is_spot(by_name[name], is_fallback))
        for (name, is_fallback), attempt in attempts.items()
        for type, _ in attempt.launched
    }
    # Remembered, since a machine that shuts down still counts and is not listed. By the minute, to spare writes.
    used = ledger.quotas_used | dict.fromkeys(_quotas(machines), now - now % 60)
    for (name, is_fallback), attempt in attempts.items():
        history = pools.get(name) or PoolHistory()
        scarcity = _after(history.scarcity_of(is_fallback), attempt, now)
        pools[name] = _with(history, is_fallback, _filled(scarcity, by_name[name], is_fallback, used))
    return replace(ledger, pools=pools, quotas_used=used)


def watch_scarcity(world: World) -> Ledger:
    """The ledger with the groups' own failures, and without what is no longer true."""
    ledger = with_attempts(world.ledger, world, world.failed_launches, world.now)
    pools = dict(ledger.pools)
    for pool in world.pools:
        for is_fallback in (False, True):
            if scarcity := ledger.history(pool.name).scarcity_of(is_fallback):
                pools[pool.name] = _with(
                    pools[pool.name], is_fallback, _aged(scarcity, pool, is_fallback, world)
                )
    return replace(ledger, pools=pools)


def _with(history: PoolHistory, is_fallback: bool, scarcity: Scarcity | None) -> PoolHistory:
    return (
        replace(history, fallback_scarcity=scarcity) if is_fallback else replace(history, scarcity=scarcity)
    )


def _after(known: Scarcity | None, attempt: Attempt, now: float) -> Scarcity | None:
    known = known or Scarcity()
    still_true = (each for each in known.refusals if (each.type, each.subnet) not in attempt.launched)
    if not (refusals := _latest([*still_true, *attempt.refusals])):
        return None
    if not attempt.cause:
        return (
            Scarcity(refusals, attempt.launched[-1][1])
            if attempt.launched
            else replace(known, refusals=refusals)
        )
    since = known.since if known.cause and not attempt.launched else now
    return replace(known, refusals=refusals, cause=attempt.cause, at=now, since=since, owed=attempt.owed)


def _latest(refusals: Iterable[LaunchRefusal]) -> list[LaunchRefusal]:
    """One for each type and place, the oldest first."""
    by_place = {(each.type, each.subnet): each for each in sorted(refusals, key=lambda each: each.at)}
    return sorted(by_place.values(), key=lambda each: each.at)


def _aged(scarcity: Scarcity, pool: Pool, is_fallback: bool, world: World) -> Scarcity | None:
    now = world.now
    has_launched = any(w.launched > scarcity.at and w.is_fallback == is_fallback for w in pool.workers)
    if not scarcity.cause or has_launched or now - scarcity.at > _NEEDED_SECONDS:
        recent = [each for each in scarcity.refusals if now - each.at < _REMEMBERED_SECONDS]
        return Scarcity(recent, scarcity.served) if recent else None
    return scarcity


def _filled(
    scarcity: Scarcity | None, pool: Pool, is_fallback: bool, used: Mapping[str, float]
) -> Scarcity | None:
    """With the time at which the fleet itself last used the quota that refuses it."""
    if not (scarcity and scarcity.cause == "quota"):
        return scarcity
    named = (each.type for each in scarcity.refusals if each.cause == "quota")
    types = (name for each in named for name in ([each] if each else pool.types))
    quotas = _quotas((name, _is_spot(pool, is_fallback)) for name in types)
    return replace(scarcity, filled_at=max((used.get(code, 0) for code in quotas), default=0))


def _is_spot(pool: Pool, is_fallback: bool) -> bool:
    return pool.spot_share > 0 and not is_fallback


def _quotas(machines: Iterable[tuple[str, bool]]) -> set[str]:
    return {quota.code for type, is_spot in machines if (quota := quota_of(type, is_spot))}
